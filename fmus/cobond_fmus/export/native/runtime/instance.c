/* An instance's memory, its modes and its messages. */

/* Log a message. It returns 0, which is what a function that fails returns. */
COLD static int report(const Instance *s, int is_error, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (s->logger) log_message(s, is_error, message);
    return 0;
}

/* After `refuse` nothing has changed. After `fail` only a reset or a saved state can help. */
#define refuse(s, ...) report(s, 1, __VA_ARGS__)
#define fail(s, ...) (report(s, 1, __VA_ARGS__), (s)->memory->mode = FAILED, 0)
#define note(s, ...) ((void)((s)->log_events && report(s, 0, __VA_ARGS__)))

#define UNSOLVED                                                                                   \
    "At t = %.17g, no solution was found for %s. Check that the equations have one for these "     \
    "inputs and parameters."

COLD static int fail_unsolved(Instance *s) {
    return fail(s, UNSOLVED, s->v[0], s->unsolved->names);
}

COLD static const char *mode_name(int mode) {
    switch (mode) {
    case INSTANTIATED: return "before initialization";
    case INITIALIZATION: return "in Initialization Mode";
    case EVENT: return "in Event Mode";
    case STEP: return "in Step Mode";
    case INTERMEDIATE_UPDATE: return "in Intermediate Update Mode";
    case CONTINUOUS_TIME: return "in Continuous-Time Mode";
    case TERMINATED: return "after termination";
    default: return "after an error; reset the instance or restore a state";
    }
}

static inline int allowed(const Instance *s, int modes, const char *call) {
    if (!s) return 0;
    if (s->memory->mode & modes) return 1;
    return refuse(s, "%s is not allowed %s.", call, mode_name(s->memory->mode));
}

#define IN(modes) allowed(s, modes, __func__)

static int enter(Instance *s, Mode mode) {
    s->memory->mode = mode;
    return 1;
}

COLD static int reset(Instance *s) {
    const CbModel *m = &s->model;
    Memory *memory = s->memory;
    memset(memory, 0, s->memory_size);
    for (int i = 0; i < m->variable_count; i++) s->v[i] = m->variables[i].start;
    for (int i = 0; i < m->roots.count; i++) s->v[m->roots.first + i] = NAN;
    for (int i = 0; i < m->switches.count; i++) s->impact[i] = INFINITY;
    if (m->start) m->start(s, s->v, s->v);
    memory->mode = INSTANTIATED;
    memory->tolerance = DEFAULT_TOLERANCE;
    memory->stop_time = memory->next_step = INFINITY;
    memory->next_time_event = NO_NEXT_EVENT;
    memory->last_event = memory->burst_start = NO_EVENT;
    if (m->event_time >= 0) {
        s->v[m->event_time] = NO_EVENT;
        s->v[m->event_time + 1] = NO_NEXT_EVENT;
    }
    return 1;
}

COLD static void destroy(Instance *s) {
    if (!s) return;
    free(s->memory);
    free(s->history);
    free(s->newton_pivots);
    free(s->factors);
    free(s->own_pattern);
    free(s->own_variables);
    free(s->own_switches);
    free(s->own_kinks);
    free(s->name);
    free(s);
}

static int reserve_history(Instance *s, int rows) {
    if ((size_t)rows <= s->history_capacity) return 1;
    const size_t size = 2 * (size_t)rows * history_width(s) * sizeof(double);
    double *history = rows < INT_MAX / 2 ? realloc(s->history, size) : NULL;
    if (!history) return 0;
    s->history = history;
    s->history_capacity = 2 * (size_t)rows;
    return 1;
}

/* The arrays of doubles are cut from one block, the saved ones first. */
COLD static int allocate(Instance *s) {
    CbModel *m = &s->model;
    s->own_pattern = m->jacobian ? make_sparse_pattern(m, &m->pattern)
                                 : make_full_pattern(m->states.count, &m->pattern);
    if (!s->own_pattern || !write_out_arrays(s)) return 0;
    const size_t entries = (size_t)m->pattern.count;
    const size_t n = (size_t)m->states.count, inputs = (size_t)m->inputs.count;
    const size_t rates = n + (size_t)m->integral_count, switches = (size_t)m->switches.count;
    const size_t clocks = (size_t)m->clock_count, watched = switches + 2 * clocks;
    const size_t implicit = (size_t)m->largest_implicit, slots = (size_t)m->variable_count;
    const size_t kinks = (size_t)m->watched_kinks.count;
    const size_t kink_values = kinks + 2 * (size_t)m->timed_kink_count;
    const size_t delays = (size_t)m->delayed.count;
    double *delay_space;
    const struct {
        double **array;
        size_t count;
    } parts[] = {
        {&s->mean_size, n},
        {&s->noise, n},
        {&s->slopes, HIGHEST_INPUT_DERIVATIVE * inputs},
        {&s->input_rates, inputs},
        {&s->z, watched},
        {&s->z_peak, switches},
        {&s->z_shift, switches},
        {&s->impact, switches},
        {&s->ticked, clocks},
        {&s->kink_low, kinks},
        {&s->kink_high, kinks},
        {&s->x, n},
        {&s->k, rates},
        {&s->u, inputs},
        {&delay_space, delays * sizeof(Delay) / sizeof(double)},
        {&s->v, (size_t)m->value_count},
        {&s->x_new, n},
        {&s->signals, 3 * delays},
        {&s->gain, (size_t)m->integral_count},
        {&s->stages, 6 * rates},
        {&s->stage_inputs, 3 * inputs},
        {&s->roots, (size_t)m->roots.count},
        {&s->sizes, n + switches + kinks},
        {&s->jacobian, entries},
        {&s->jacobian_new, entries},
        {&s->given_slopes, (size_t)m->pattern.slope_count},
        {&s->collocation, 6 * n},
        {&s->z_new, watched},
        {&s->z_probe, watched},
        {&s->z_inner, 2 * watched},
        {&s->switches_before, switches},
        {&s->fired, switches + clocks},
        {&s->updated, slots},
        {&s->stored, (size_t)m->store_count},
        {&s->d, slots},
        {&s->kink, kink_values},
        {&s->kink_new, kink_values},
        {&s->kink_probe, kink_values},
        {&s->kink_inner, 3 * kink_values},
        {&s->kink_noise, kinks},
        {&s->newton, implicit * (implicit + 5)},
    };
    const size_t part_count = sizeof parts / sizeof *parts;
    size_t total = 0;
    for (size_t i = 0; i < part_count; i++) total += parts[i].count;
    s->memory = calloc(1, sizeof(Memory) + total * sizeof(double));
    s->newton_pivots = calloc(implicit + 1, sizeof(int));
    s->factors = calloc(entries + n + 1, sizeof(Triple));
    if (!s->memory || !s->newton_pivots || !s->factors) return 0;
    s->correction = s->factors + entries;
    double *next = (double *)(s->memory + 1);
    for (size_t i = 0; i < part_count; next += parts[i++].count) *parts[i].array = next;
    s->delays = (Delay *)delay_space;
    s->memory_size = (size_t)((char *)(s->x_new - m->scratch_count) - (char *)s->memory);
    return 1;
}

COLD static Instance *create(const CbModel *model, const char *name, const char *token, int logging,
                             void *environment, void (*logger)(void)) {
    Instance *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    if (!name) name = "";
    s->model = *model;
    s->environment = environment;
    s->logger = logger;
    s->log_events = logging;
    s->name = malloc(strlen(name) + 1);
    if (s->name) {
        strcpy(s->name, name);
        if (!token || strcmp(token, s->model.token))
            refuse(s, "The instantiation token is not this binary's, which is %s.", s->model.token);
        else if (!allocate(s))
            refuse(s, "There is not enough memory for an instance.");
        else if (reset(s))
            return s;
    }
    destroy(s);
    return NULL;
}

/* Errors are always logged, as an Error without its reason helps nobody. */
COLD static int set_logging(Instance *s, int on, size_t count, const char *const categories[]) {
    int events = count == 0;
    for (size_t i = 0; i < count; i++) {
        const char *category = categories && categories[i] ? categories[i] : "";
        if (!strcmp(category, "logEvents")) events = 1;
        else if (strcmp(category, "logStatusError"))
            return refuse(s, "There is no log category %s. Use logEvents or logStatusError.",
                          category);
    }
    if (events) s->log_events = on;
    return 1;
}

COLD static int set_experiment(Instance *s, int has_tolerance, double tolerance, double start,
                               int has_stop, double stop) {
    if (!isfinite(start)) return refuse(s, "The start time must be finite.");
    if (has_tolerance && !(tolerance > 0))
        return refuse(s, "The tolerance is %g, but must be above 0.", tolerance);
    /* Below this range rounding decides, and above it the error estimates mean nothing. */
    s->memory->tolerance =
        has_tolerance ? smaller(larger(tolerance, 1e-14), 1e-3) : DEFAULT_TOLERANCE;
    s->memory->start_time = s->v[0] = start;
    s->memory->stop_time = has_stop ? stop : INFINITY;
    s->memory->calculated = 0;
    return 1;
}
