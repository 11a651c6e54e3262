/* What the integration methods share.
 *
 * An attempt at a step goes from (t, x, k) to t1. It leaves the time, inputs and states at t1 in
 * `v`, the states also in `x_new`, and the meters' increments in `gain`. It returns its error
 * ratio: the estimated error over the local tolerance, or infinity if the method broke down. */

/* The nodes and weights of the Radau IIA method of order 5. */
static const double NODES[3] = {0.1550510257216822, 0.6449489742783178, 1};
static const double WEIGHTS[3] = {0.37640306270046725, 0.5124858261884216, 1.0 / 9};

/* Bring the time and the inputs to `time`. */
static inline void move_to(Instance *s, double time) {
    s->v[0] = time;
    if (time == s->inputs_time) return;
    s->inputs_time = time;
    request_inputs(s, time);
}

static inline double *states(const Instance *s) { return s->v + s->model.states.first; }

/* The error allowed in state i. It scales with the state's own size, so no unit needs tuning.
 * Near zero its mean size takes over. Unlike a peak, a mean forgets what was brief. */
static inline double local_tolerance(const Instance *s, int i, double x_new, double span) {
    /* The last term lets a state leave zero, where no relative error can be met. */
    const double size = larger(larger(fabs(s->x[i]), fabs(x_new)), s->mean_size[i]) + 1e-25;
    return s->memory->tolerance * size + span * s->noise[i];
}

/* Rounding the time moves the inputs, which matters where one passes through zero. Of two
 * neighbouring changes the smaller counts, so that a jump is not taken for noise. */
COLD static void add_input_noise(Instance *s, double t) {
    const int n = s->model.states.count, width = n + s->model.integral_count;
    const double shift = time_rounding(larger(fabs(t), fabs(s->step_start)));
    const double *first = s->stages, *second = first + width, *third = second + width;
    if (t + 2 * shift > s->step_start + s->step_size) return;
    for (int point = 2; point >= 0; point--) {
        move_to(s, t + point * shift);
        if (!s->model.rates(s, s->v, s->stages + point * width)) return;
    }
    for (int i = 0; i < n; i++) {
        const double change = smaller(fabs(second[i] - first[i]), fabs(third[i] - second[i]));
        if (isfinite(change)) s->noise[i] += change / 8;
    }
}

/* A rate that is the small difference of large terms is mostly rounding, which no step resolves. */
COLD static void measure_noise(Instance *s, double t) {
    const int n = s->model.states.count;
    move_to(s, t);
    copy(states(s), s->x, n);
    if (!s->memory->noise_age) s->memory->noise_age = 1;
    const int known = s->model.rounding(s, s->v, s->sizes);
    for (int i = 0; i < n; i++)
        s->noise[i] = known && isfinite(s->sizes[i]) ? DBL_EPSILON * s->sizes[i] : 0;
    if (s->model.inputs.count) add_input_noise(s, t);
}
