/* Model exchange, where the importer's solver moves the time and the states. */

static int is_exchanging(const Instance *s, int modes, const char *call) {
    if (s && s->co_simulation) return refuse(s, "%s is for model exchange only.", call);
    return allowed(s, modes, call);
}

static int has_length(const Instance *s, size_t given, int count, const char *call) {
    return given == (size_t)count ||
           refuse(s, "%s takes %d values, not %lu.", call, count, (unsigned long)given);
}

static int indicator_count(const Instance *s) {
    return s->model.indicators.count + s->model.watched_kinks.count;
}

#define EXCHANGING(modes) is_exchanging(s, modes, __func__)
#define ONE_PER_STATE has_length(s, count, ((Instance *)s)->model.states.count, __func__)

/* Positive exactly if the switch should be on, and never zero, where solvers overlook a root. */
static int get_indicators(Instance *s, double *indicators) {
    const CbModel *m = &s->model;
    if (!evaluate_for_importer(s, m->monitor, s->z_new)) return 0;
    for (int i = 0; i < m->switches.count; i++)
        if (m->switch_table[i].kind != CB_TIMED)
            *indicators++ = s->z_new[i] + s->z_shift[i] + (wanted(s, i, s->z_new) ? 1e-100 : -1e-100);
    if (!calculate_kinks(s)) return 0;
    copy(indicators, s->v + m->watched_kinks.first, m->watched_kinks.count);
    return 1;
}

/* Remember the present as the start of the solver's next step. */
static int mark_step_start(Instance *s) {
    const CbModel *m = &s->model;
    s->memory->completed_time = s->v[0];
    copy(s->x, states(s), m->states.count);
    copy(s->u, s->v + m->inputs.first, m->inputs.count);
    return !m->integral_count || m->rates(s, s->v, s->k) || fail_unsolved(s);
}

/* The meters are no states, or they would act on the solver. They advance by Simpson's rule, on
 * the cubic through the states and the line through the inputs. */
static int advance_meters(Instance *s) {
    const CbModel *m = &s->model;
    const int n = m->states.count;
    const double now = s->v[0], h = now - s->memory->completed_time;
    double *u = s->v + m->inputs.first, *middle = s->stages, *end = final_rates(s);
    if (!m->integral_count || h == 0) return 1;
    if (!m->rates(s, s->v, end)) return fail_unsolved(s);
    copy(s->x_new, states(s), n);
    copy(s->stage_inputs, u, m->inputs.count);
    s->v[0] = now - h / 2;
    for (int i = 0; i < n; i++)
        states(s)[i] = (s->x[i] + s->x_new[i]) / 2 + h * (s->k[i] - end[i]) / 8;
    for (int i = 0; i < m->inputs.count; i++) u[i] = (u[i] + s->u[i]) / 2;
    const int has_middle = m->rates(s, s->v, middle);
    s->v[0] = now;
    copy(states(s), s->x_new, n);
    copy(u, s->stage_inputs, m->inputs.count);
    for (int i = n; i < n + m->integral_count; i++) {
        const double ends = (s->k[i] + end[i]) / 2;
        s->v[m->integrals[i - n]] += h * (has_middle ? (ends + 2 * middle[i]) / 3 : ends);
    }
    return 1;
}

static int complete_step(Instance *s, int *event) {
    const CbModel *m = &s->model;
    Memory *memory = s->memory;
    *event = 0;
    memory->longest_step = larger(memory->longest_step, s->v[0] - memory->completed_time);
    note_sizes(s, states(s), memory->completed_time, larger(s->v[0], memory->completed_time));
    if (!advance_meters(s) || !mark_step_start(s)) return 0;
    if (m->event_time < 0) return 1;
    if (!m->monitor(s, s->v, s->z_new)) return fail_unsolved(s);
    return check_impacts(s) && detect_events(s, event);
}

static int enter_event_mode(Instance *s) {
    int due;
    if (s->memory->mode == CONTINUOUS_TIME && !complete_step(s, &due)) return 0;
    s->memory->mode = EVENT;
    s->memory->calculated = 0;
    return 1;
}

/* Only an event can stop the importer's solver, so in model exchange a kink is one. */
static int update_discrete_states(Instance *s, int *states_changed, double *next_time) {
    const CbModel *m = &s->model;
    const size_t size = (size_t)m->states.count * sizeof(double);
    memcpy(s->x_new, states(s), size);
    if (!handle_events(s)) return 0;
    *states_changed = memcmp(s->x_new, states(s), size) != 0;
    *next_time = s->memory->next_time_event;
    if (s->co_simulation) return 1;
    if (!enter_pieces(s) || !calculate_kinks(s)) return 0;
    if (m->timed_kink_count) *next_time = smaller(*next_time, s->v[m->variable_count - 1]);
    return 1;
}
