/* A solver's FMUs and their connections, as one model for the native runtime's integrator.
 *
 * Its values `v` are the time, the inputs that the master varies, the states and the derivatives.
 * Each event indicator is a switch, on if the indicator was positive after the last event. */

typedef struct {
    double evaluations; /* Of the rates, since the Jacobian was last asked for. */
    double debt;        /* The evaluations that its age may have cost. Infinite if it is void. */
} JacobianUse;

typedef struct Workspace {
    Instance *integrator;
    int point_size; /* The time, inputs and states, with which `v` begins. */
    int is_loaded, is_taking_inputs;
    int steps, sliding_checks; /* Since the last check, and how many in a row have found it. */
    double last_check;         /* Its time. */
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
    double *v = s->v;
    if (is_broken(solver)) return 0;
    if (w->is_loaded && is_same(v, w->loaded, w->point_size)) return 1;
    for (int i = s->model.states.first; i < w->point_size; i++)
        if (!isfinite(v[i])) return 0;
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
