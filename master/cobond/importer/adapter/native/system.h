/* A solver's FMUs and their connections, as one model for the native runtime's integrator.
 *
 * Its values `v` are the time, the inputs that the master varies, the states and the derivatives.
 * Each event indicator is a switch, on if the indicator was positive after the last event. */

#define NOISE_SHARE (16 * DBL_EPSILON) /* A change of a value that rounding alone could make. */
#define NOMINAL_SHARE 1e-3             /* Of its nominal: the least size that a state counts as. */

typedef struct {
    double evaluations; /* Of the rates, since the Jacobian was last asked for. */
    double debt;        /* The evaluations that its age may have cost. Infinite if it is void. */
} JacobianUse;

typedef struct Workspace {
    Instance *integrator;
    int point_size; /* The time, inputs and states, with which `v` begins. */
    int is_loaded, is_taking_inputs;
    double *loaded; /* The point that the FMUs were given last. */
    double *nominals;
    double *kept, *probes; /* A point while it is perturbed, and three evaluations near it. */
    double *differences;   /* For each state, the change by which its slopes are measured. */
    double *changes;       /* For each colour, how the rates changed. */
    double *jacobian;
    JacobianUse use;
    CbVariable *variables;
    CbSwitch *switch_table;
} Workspace;

#define EACH_FMU(f, solver)                                                                        \
    for (Fmu **each_ = (solver)->fmus, *f; each_ < (solver)->fmus + (solver)->fmu_count &&         \
                                           (f = *each_);                                           \
         each_++)

static void log_message(const Instance *s, int is_error, const char *message) {
    const Solver *solver = s->environment;
    (void)is_error;
    if (!solver->failed_fmu) solver->log(message);
}

/* The master's callback calls `adapter_SetFloat64`, which puts the values into `v`. */
static inline void request_inputs(Instance *s, double time) {
    const Solver *solver = s->environment;
    solver->work->is_taking_inputs = 1;
    EACH_FMU(f, solver)
        if (f->curved.count)
            ((fmi3IntermediateUpdateCallback)f->callback)(f->environment, time, true, false, false,
                                                          false, NULL, NULL);
    solver->work->is_taking_inputs = 0;
}

static int pass_signals(const Solver *solver) {
    for (size_t i = 0; i < solver->transfer_count; i++) {
        const Transfer *t = solver->transfers + i;
        for (size_t j = t->first; t->is_set && j < t->first + t->variables.size; j++) {
            const Term *terms = solver->terms + solver->sums[j].first_term;
            double value = solver->sums[j].offset;
            for (size_t k = 0; k < solver->sums[j].term_count; k++)
                value += terms[k].gain * solver->signals[terms[k].signal];
            solver->signals[j] = value;
        }
        const int call = (t->is_set ? SETTERS : GETTERS) + Float64;
        if (!access_values(t->fmu, call, t->variables, solver->signals + t->first)) return 0;
    }
    return 1;
}

static inline int is_same(const double *a, const double *b, int count) {
    for (int i = 0; i < count; i++)
        if (a[i] != b[i]) return 0;
    return 1;
}

/* Give the FMUs the point in `v`, unless they have it. */
static int load(Instance *s) {
    const Solver *solver = s->environment;
    Workspace *w = solver->work;
    double *v = s->v, sum = 0;
    if (is_broken(solver)) return 0;
    if (w->is_loaded && is_same(v, w->loaded, w->point_size)) return 1;
    for (int i = s->model.states.first; i < w->point_size; i++) sum += v[i];
    if (!isfinite(sum)) return 0;
    /* The standard forbids going back before the last completed step. */
    const double time = larger(v[0], s->memory->completed_time);
    const int has_time = w->is_loaded && v[0] == w->loaded[0];
    w->is_loaded = 0;
    EACH_FMU(f, solver) {
        if (!has_time && !CALL(f, SetTime, WithTime, time)) return 0;
        if (!call_with_vector(f, SetContinuousStates, states(s) + f->first_state, f->states.size))
            return 0;
        double *inputs = v + s->model.inputs.first + f->first_input;
        if (f->curved.count && !access_values(f, SETTERS + Float64, f->curved, inputs)) return 0;
    }
    if (!pass_signals(solver)) return 0;
    copy(w->loaded, v, w->point_size);
    return w->is_loaded = 1;
}

/* The integrator shortens its step where an evaluation fails, as it does at an unsolved block. */
COLD static int refused(Instance *s) {
    static const CbImplicit block = {.names = "the FMU's equations"};
    s->unsolved = &block;
    return 0;
}

static int evaluate_rates(Instance *s, double *v, double *rates) {
    const Solver *solver = s->environment;
    (void)v;
    solver->work->use.evaluations++;
    if (!load(s)) return refused(s);
    EACH_FMU(f, solver)
        if (!call_with_vector(f, GetContinuousStateDerivatives, rates + f->first_state,
                              f->states.size))
            return refused(s);
    return 1;
}

static int evaluate_indicators(Instance *s, double *v, double *z) {
    const Solver *solver = s->environment;
    (void)v;
    if (!load(s)) return refused(s);
    EACH_FMU(f, solver)
        if (!call_with_vector(f, GetEventIndicators, z + f->first_indicator, f->indicator_count))
            return refused(s);
    return 1;
}

static int evaluate_both(Instance *s, double *out) {
    return evaluate_rates(s, s->v, out) &&
           evaluate_indicators(s, s->v, out + s->model.states.count);
}

/* An FMU does not tell the sizes of its terms, so they are inferred from how the rates and
 * indicators move with the last digits of the inputs and states. Of two opposite changes the
 * smaller counts, so that a jump is not taken for noise. */
COLD static int evaluate_rounding(Instance *s, double *v, double *sizes) {
    const Workspace *w = ((const Solver *)s->environment)->work;
    const int count = s->model.states.count + s->model.switches.count;
    double *here = w->probes, *above = here + count, *below = above + count;
    int known = evaluate_both(s, here);
    copy(w->kept, v, w->point_size);
    memset(sizes, 0, (size_t)count * sizeof *sizes);
    for (int pattern = 1; known && pattern <= 2; pattern++) {
        for (int sign = 1; known && sign >= -1; sign -= 2) {
            for (int i = 1; i < w->point_size; i++)
                v[i] = w->kept[i] * (1 + sign * NOISE_SHARE * cos(pattern * (double)i * i));
            known = evaluate_both(s, sign > 0 ? above : below);
        }
        for (int i = 0; known && i < count; i++) {
            const double change = smaller(fabs(above[i] - here[i]), fabs(below[i] - here[i]));
            sizes[i] = larger(4 * change / NOISE_SHARE, sizes[i]);
        }
    }
    copy(v, w->kept, w->point_size);
    return known;
}

/* A nominal of 1 is the default, and says nothing of the state. */
static inline void apply_nominals(Instance *s, const double *nominals) {
    for (int i = 0; i < s->model.states.count; i++)
        if (nominals[i] != 1)
            s->mean_size[i] = larger(s->mean_size[i], NOMINAL_SHARE * nominals[i]);
}

/* Tell the FMUs of an accepted step. Returns whether the integration has to stop there. */
static int complete_step(Instance *s) {
    Solver *solver = s->environment;
    int stops = 0;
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
