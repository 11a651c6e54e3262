/* Each FMU's events. The master iterates them across all of its members. */

#define MAX_EVENT_ITERATIONS 100

static inline Instance *integrator_of(const Fmu *f) { return f->solver->work->integrator; }

/* Mark the FMUs that have a state or time event at the point in `v`. */
static int find_events(Instance *s) {
    const Solver *solver = s->environment;
    if (s->model.switches.count && !evaluate_indicators(s, s->v, s->z)) return 0;
    EACH_FMU(f, solver) {
        f->events.wants_event |= f->events.next_time <= s->v[0] + time_rounding(s->v[0]);
        for (size_t i = 0; i < f->indicator_count; i++)
            f->events.wants_event |= must_flip(s, (int)(f->first_indicator + i), s->z);
    }
    return 1;
}

static int enter_event_mode(Fmu *f) {
    Instance *s = integrator_of(f);
    if (!f->events.in_continuous_time) return 1;
    /* An FMU recognises its time event only once its own time has been reached. */
    if (f->events.next_time <= s->v[0] + f->solver->time_resolution) {
        s->memory->completed_time = s->v[0] = larger(s->v[0], f->events.next_time);
        if (!CALL(f, SetTime, WithTime, s->v[0]) ||
            !call_with_vector(f, SetContinuousStates, states(s) + f->first_state, f->states.size))
            return 0;
    }
    f->events.in_continuous_time = f->events.wants_event = 0;
    return call_plain(f, EnterEventMode);
}

static int update_discrete_states(Fmu *f, Update *u) {
    *u = (Update){.terminate = f->events.wants_end};
    if (u->terminate) return 1;
    if (!call_update(f, u)) return 0;
    /* Some FMUs go on announcing a time event that they have had. */
    u->is_timed = u->is_timed && u->next_time > integrator_of(f)->memory->completed_time;
    f->events.next_time = u->is_timed ? u->next_time : INFINITY;
    f->events.wants_end = u->terminate;
    return 1;
}

static int leave_event_mode(Fmu *f) {
    Instance *s = integrator_of(f);
    double *nominals = f->solver->work->nominals + f->first_state, *z = s->z + f->first_indicator;
    const size_t n = f->states.size;
    if (f->events.wants_end || f->events.in_continuous_time) return 1;
    if (!call_plain(f, EnterContinuousTimeMode) ||
        !call_with_vector(f, GetContinuousStates, states(s) + f->first_state, n) ||
        !call_with_vector(f, GetEventIndicators, z, f->indicator_count))
        return 0;
    if (f->function[GetNominalsOfContinuousStates] &&
        !call_with_vector(f, GetNominalsOfContinuousStates, nominals, n))
        return 0;
    for (size_t i = 0; i < n; i++)
        if (!(nominals[i] > 0 && nominals[i] < INFINITY)) nominals[i] = 1;
    apply_nominals(s, f->solver->work->nominals);
    for (size_t i = 0; i < f->indicator_count; i++) switches(s)[f->first_indicator + i] = z[i] > 0;
    s->memory->last_event = s->v[0];
    f->solver->work->use.debt = INFINITY;
    f->events.in_continuous_time = 1;
    return 1;
}

/* Iterate an event that the master does not take part in. */
static int finish_event(Fmu *f) {
    Update u;
    for (int iteration = 0; iteration < MAX_EVENT_ITERATIONS; iteration++) {
        if (!update_discrete_states(f, &u)) return 0;
        if (!u.again) return leave_event_mode(f);
    }
    Instance *s = integrator_of(f);
    return fail(s, "At t = %.17g, an event iteration never ends. Give its switch some hysteresis.",
                s->v[0]);
}

static int compare_keys(const void *a, const void *b) {
    const uint64_t first = ((const Settable *)a)->key, second = ((const Settable *)b)->key;
    return (first > second) - (first < second);
}

/* Of a variable that is not listed, the FMU itself will say what is wrong. */
static Settable settable(const Fmu *f, int type, uint32_t reference) {
    const Settable wanted = {(uint64_t)type << 32 | reference, 1, 1};
    const Settable *found =
        bsearch(&wanted, f->settables, f->settable_count, sizeof wanted, compare_keys);
    return found ? *found : wanted;
}

/* A discrete input may change only in Event Mode, which the master has not entered. */
COLD static int set_with_event(Fmu *f, int type, Variables variables, char *values) {
    static const size_t bytes[TYPE_COUNT] = {8, 4, 1, 1, 2, 2, 4, 4, 8, 8, sizeof(bool)};
    for (size_t i = 0; i < variables.count; i++) {
        const Settable each = settable(f, type, variables.references[i]);
        const Variables one = {variables.references + i, 1, each.size};
        int is_new = 1;
        if (!each.is_continuous) {
            if (!access_values(f, GETTERS + type, one, f->scratch)) return 0;
            is_new = memcmp(f->scratch, values, each.size * bytes[type]) != 0;
            if (is_new && !enter_event_mode(f)) return 0;
        }
        if (is_new && !access_values(f, SETTERS + type, one, values)) return 0;
        values += each.size * bytes[type];
    }
    return f->events.in_continuous_time || finish_event(f);
}

static inline int set_values(Fmu *f, int type, Variables variables, void *values) {
    for (size_t i = 0; f->events.in_continuous_time && i < variables.count; i++)
        if (!settable(f, type, variables.references[i]).is_continuous)
            return set_with_event(f, type, variables, values);
    return access_values(f, SETTERS + type, variables, values);
}
