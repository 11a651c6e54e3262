/* A co-simulation step, and its stops for events. */

COLD static int refuse_step(const Instance *s, double start, double size) {
    if (!(size > 0 && size < INFINITY))
        return refuse(s, "The step size is %g, but must be above 0 and finite.", size);
    if (fabs(start - s->v[0]) <= 1e-9 * fabs(start) + 1e-3 * size)
        return refuse(s, "The step to t = %.17g passes the stop time, %.17g.", start + size,
                      s->memory->stop_time);
    return refuse(s, "The step starts at t = %.17g, but the FMU is at %.17g.", start, s->v[0]);
}

static int step_with_events(Instance *s, double end, StepResult *result) {
    Memory *memory = s->memory;
    double *first_event = s->v + s->model.event_time;
    long attempts = 0;
    *first_event = NO_EVENT;
    if (memory->longest_step == 0) memory->event_step = 1e-6 * s->step_size;
    memory->longest_step = larger(memory->longest_step, s->step_size);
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
        if (!integrate(s, next < end - time_rounding(end) ? next : end, &attempts)) return 0;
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
    if (m->states.count) return end == start || integrate(s, end, &attempts);
    if (isinf(attempt_quadrature(s, start, end))) return fail_unsolved(s);
    accept(s, start, end);
    return 1;
}
