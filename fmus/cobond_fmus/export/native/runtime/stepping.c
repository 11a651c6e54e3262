/* A co-simulation step, and its stops for events. */

COLD static int refuse_step(const Instance *s, double start, double size) {
    if (!(size > 0 && size < INFINITY))
        return refuse(s, "The step size is %g, but must be above 0 and finite.", size);
    if (fabs(start - s->v[0]) <= 1e-9 * fabs(start) + 1e-3 * size)
        return refuse(s, "The step to t = %.17g passes the stop time, %.17g.", start + size,
                      s->memory->stop_time);
    return refuse(s, "The step starts at t = %.17g, but the FMU is at %.17g.", start, s->v[0]);
}

/* Integrate up to `limit`, or to a timed kink before it, or to just after a crossing. */
static int integrate_to_kink(Instance *s, double limit, long *attempts) {
    double next = INFINITY;
    if (s->model.timed_kink_count) {
        if (!s->model.kinks(s, s->v, s->kink)) return fail_unsolved(s);
        next = next_kink_time(s, s->kink);
    }
    if (s->model.delayed.count) next = smaller(next, history_reach(s));
    return integrate(s, next < limit - time_rounding(limit) ? next : limit, attempts);
}

static void note_step_size(Instance *s) {
    Memory *memory = s->memory;
    if (memory->longest_step == 0) memory->event_step = 1e-6 * s->step_size;
    memory->longest_step = larger(memory->longest_step, s->step_size);
}

static int step_with_kinks(Instance *s, double end) {
    long attempts = 0;
    note_step_size(s);
    move_to(s, s->v[0]);
    while (s->v[0] < end)
        if (!integrate_to_kink(s, end, &attempts)) return 0;
    return 1;
}

static int step_with_events(Instance *s, double end, StepResult *result) {
    Memory *memory = s->memory;
    double *first_event = s->v + s->model.event_time;
    long attempts = 0;
    *first_event = NO_EVENT;
    note_step_size(s);
    for (;;) {
        int due;
        move_to(s, s->v[0]);
        if (!detect_events(s, &due)) return 0;
        if (due && s->returns_at_events) {
            result->event = 1;
            result->early = s->v[0] < end;
            return 1;
        }
        if (due) {
            if (*first_event == NO_EVENT) *first_event = s->v[0];
            if (!handle_events(s)) return 0;
        }
        if (s->v[0] >= end) return 1;
        const double next = memory->next_time_event;
        if (!integrate_to_kink(s, next < end - time_rounding(end) ? next : end, &attempts))
            return 0;
    }
}

static int do_step(Instance *s, double start, double size, StepResult *result) {
    const CbModel *m = &s->model;
    const double end = start + size, leeway = 1e-9 * fabs(start) + 1e-3 * size;
    long attempts = 0;
    result->event = result->early = 0;
    if (!(size > 0 && isfinite(end) && fabs(start - s->v[0]) <= leeway) ||
        end > s->memory->stop_time + leeway)
        return refuse_step(s, start, size);
    s->v[0] = s->step_start = start;
    s->step_size = size;
    s->inputs_time = NAN;
    s->memory->calculated = 0;
    if (m->event_time >= 0) return step_with_events(s, end, result);
    if (m->states.count && kink_value_count(m)) return step_with_kinks(s, end);
    if (m->states.count) return end == start || integrate(s, end, &attempts);
    if (isinf(attempt_quadrature(s, start, end))) return fail_unsolved(s);
    accept(s, start, end);
    return 1;
}
