/* What follows each accepted step of the integrator. */

#define NOMINAL_SHARE 1e-3 /* Of its nominal: the least size that a state counts as. */
#define STEPS_PER_CHECK 500 /* Within one communication step, between checks for a sliding mode. */
#define SLIDING_CHECKS 3 /* So many in a row must find it. */

/* A nominal of 1 is the default, and says nothing of the state. */
static inline void apply_nominals(Instance *s, const double *nominals) {
    for (int i = 0; i < s->model.states.count; i++)
        if (nominals[i] != 1)
            s->mean_size[i] = larger(s->mean_size[i], NOMINAL_SHARE * nominals[i]);
}

/* The state whose rate jumps to and fro at the point in `v`, or -1. Some steps ahead that rate has
 * the other sign. Ten times as far ahead it is still the same, so it is no steep slope. And from
 * the first of these points, the flow leads back across the jump. */
COLD static int sliding_state(Instance *s, double step) {
    const Workspace *w = ((const Solver *)s->environment)->work;
    const int n = s->model.states.count;
    const double reach = SLIDING_REACH * step;
    double *here = w->probes, *near = here + n, *far = near + n, *back = w->kept, *x = states(s);
    int known = evaluate_rates(s, s->v, here);
    for (int i = 0; i < n; i++) x[i] = s->x[i] + 10 * reach * here[i];
    known = known && evaluate_rates(s, s->v, far);
    for (int i = 0; i < n; i++) x[i] = s->x[i] + reach * here[i];
    known = known && evaluate_rates(s, s->v, near);
    for (int i = 0; i < n; i++) x[i] += 100 * reach * near[i];
    known = known && evaluate_rates(s, s->v, back);
    copy(x, s->x, n);
    for (int i = 0; known && i < n; i++) {
        const double drift = larger(fabs(far[i] - near[i]), fabs(back[i] - here[i]));
        if (here[i] * near[i] < 0 && drift < 0.1 * fabs(near[i] - here[i])) return i;
    }
    return -1;
}

/* Fail on a sliding mode that has no event indicator, where no step is long enough to be of use. */
COLD static int check_progress(Instance *s) {
    Workspace *w = ((const Solver *)s->environment)->work;
    const int i = sliding_state(s, (s->v[0] - w->last_check) / STEPS_PER_CHECK);
    w->steps = 0, w->last_check = s->v[0];
    w->sliding_checks = i < 0 ? 0 : w->sliding_checks + 1;
    return w->sliding_checks < SLIDING_CHECKS ||
           fail(s,
                "At t = %.17g, the rate of %s chatters, as with sign(v) in friction that sticks. "
                "Smooth the jump, with tanh(v / v_small) for instance.",
                s->v[0], s->model.variables[s->model.states.first + i].name);
}

/* Tell the FMUs of an accepted step. Returns whether the integration has to stop there. */
static int complete_step(Instance *s) {
    Solver *solver = s->environment;
    int stops = 0;
    if (++solver->work->steps == STEPS_PER_CHECK && !check_progress(s)) return 1;
    if (is_broken(solver)) return 1;
    solver->failed_fmu = NULL, solver->failed_status = Status_OK;
    if (!load(s)) return 1;
    s->memory->completed_time = larger(s->v[0], s->memory->completed_time);
    apply_nominals(s, solver->work->nominals);
    EACH_FMU(f, solver) {
        if (!call_completed_step(f)) return 1;
        stops |= f->events.wants_event | f->events.wants_end;
    }
    return stops;
}
