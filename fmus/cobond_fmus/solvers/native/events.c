/* Switches, clocks, and the updates that they make. */

#define MAX_EVENT_ROUNDS 100   /* Of the event iteration at one instant. */
#define MAX_RANDOM_ROUNDS 1000 /* Of the search for consistent switches in `update_switches`. */
#define INDICATOR_ROUNDING (8 * DBL_EPSILON) /* Relative to the size of its terms. */
#define BURST_EVENTS 100       /* More state events than this count as chattering, */
#define BURST_SPAN 1e-6        /* if they fall within this share of the time simulated. */

static inline double *switches(const Instance *s) { return s->v + s->model.switches.first; }

/* Whether switch i should be on, now that `monitor` has given `z`. */
static inline int wanted(const Instance *s, int i, const double *z) {
    const CbSwitch *which = &s->model.switch_table[i];
    if (which->kind == CB_TIMED) return s->v[0] + time_rounding(s->v[0]) >= z[i];
    return which->inclusive ? z[i] >= -s->z_shift[i] : z[i] > -s->z_shift[i];
}

static inline int must_flip(const Instance *s, int i, const double *z) {
    const int on = switches(s)[i] != 0;
    return wanted(s, i, z) != on && !(on && s->model.switch_table[i].kind == CB_TRIGGER);
}

/* Let the switches follow their indicators, which may read other switches. Nothing fires.
 *
 * A chain of n switches is consistent after n rounds. In an algebraic loop, flipping all at once
 * can cycle for ever, so later rounds flip a pseudo-random subset.
 *
 * At the corner of a curve such as a diode's, each branch may ask for the other, because the flat
 * one has rounded its indicator to zero. That branch is kept, by shifting the threshold as far as
 * the rounding reaches. Beyond the new threshold both branches agree. */
static int update_switches(Instance *s) {
    const CbModel *m = &s->model;
    int flipped = 0;
    uint32_t draw = 0;
    for (int round = 0; round < m->switches.count + MAX_RANDOM_ROUNDS; round++) {
        if (!m->monitor(s, s->v, s->z_probe)) return fail_unsolved(s);
        const int is_cycling = round > m->switches.count;
        if (is_cycling && !m->rounding(s, s->v, s->sizes)) return fail_unsolved(s);
        flipped = -1;
        for (int i = 0; i < m->switches.count; i++) {
            const double on = wanted(s, i, s->z_probe);
            if (on == switches(s)[i]) continue;
            if (is_cycling && m->switch_table[i].kind == CB_CONDITION) {
                const double reach = INDICATOR_ROUNDING * s->sizes[m->states.count + i];
                if (fabs(s->z_probe[i]) < reach && isfinite(reach)) {
                    s->z_shift[i] = on != 0 ? -reach : reach;
                    continue;
                }
            }
            flipped = i;
            draw = 1664525u * draw + 1013904223u;
            if (!is_cycling || draw >> 31) switches(s)[i] = on;
        }
        if (flipped < 0) return 1;
    }
    return fail(s,
                "At t = %.17g, the condition %s chatters: whichever way it falls, it reverses "
                "itself. Give it hysteresis, or smooth it.",
                s->v[0], m->switch_table[flipped].text);
}

static double clock_rounding(const Instance *s, int clock) {
    const double offset = s->z[s->model.switches.count + 2 * clock + 1];
    return time_rounding(larger(fabs(s->v[0]), fabs(offset)));
}

/* Ticks are counted from the offset, so that they never drift. */
static double next_tick(const Instance *s, int clock) {
    const double *timing = s->z + s->model.switches.count + 2 * clock;
    const double period = timing[0], offset = timing[1];
    const double after = s->ticked[clock];
    const double count = larger(floor((after - offset) / period), 0);
    const double tick = offset + count * period;
    return tick > after ? tick : offset + (count + 1) * period;
}

static int is_due(const Instance *s, int clock, double tick) {
    return tick <= s->v[0] + clock_rounding(s, clock);
}

/* Ticks before the present are not made up for, when a run starts or a period changes. */
static void skip_past_ticks(Instance *s) {
    const double now = s->v[0];
    for (int i = 0; i < s->model.clock_count; i++)
        s->ticked[i] = larger(s->ticked[i], now - 2 * time_rounding(now) - DBL_MIN);
}

/* Evaluate `z` and the next time event at the present, and say whether an event is due. */
static int detect_events(Instance *s, int *due) {
    const CbModel *m = &s->model;
    double next = NO_NEXT_EVENT;
    *due = 0;
    if (!m->monitor(s, s->v, s->z)) return fail_unsolved(s);
    for (int i = 0; i < m->switches.count; i++) {
        if (must_flip(s, i, s->z)) *due = 1;
        else switches(s)[i] = wanted(s, i, s->z);
        if (m->switch_table[i].kind == CB_TIMED && switches(s)[i] == 0)
            next = smaller(s->z[i], next);
    }
    for (int i = 0; i < m->clock_count; i++) {
        const double *timing = s->z + m->switches.count + 2 * i;
        if (!(timing[0] > 4 * clock_rounding(s, i)) || !isfinite(timing[0] + timing[1]))
            return fail(s,
                        "At t = %.17g, a sampling period of %g from %g cannot be kept. Make it "
                        "positive, and long enough for the time to resolve.",
                        s->v[0], timing[0], timing[1]);
        const double tick = next_tick(s, i);
        *due |= is_due(s, i, tick);
        next = smaller(next, tick);
    }
    if (m->delayed.count) {
        next = smaller(next, next_delayed_jump(s));
        *due |= next_delayed_jump(s) <= s->v[0] + time_rounding(s->v[0]);
    }
    s->memory->next_time_event = s->v[m->event_time + 1] = next;
    return 1;
}

/* How fast each indicator moves, into `rates`; zero where that is not known. */
static void indicator_rates(Instance *s, double *rates) {
    const CbModel *m = &s->model;
    memset(s->d, 0, (size_t)m->variable_count * sizeof *s->d);
    int known = m->rates(s, s->v, s->stages), slot = m->indicators.first;
    s->d[0] = 1;
    copy(s->d + m->inputs.first, s->input_rates, m->inputs.count);
    copy(s->d + m->states.first, s->stages, m->states.count);
    known = known && m->tangent(s, s->v, s->d);
    for (int i = 0; i < m->switches.count; i++)
        rates[i] = m->switch_table[i].kind != CB_TIMED && known ? s->d[slot++] : 0;
}

/* Make the updates of what has fired. An event that turns its own indicator back is an impact:
 * remember where, so that passing through the obstacle later is noticed. */
static int apply_updates(Instance *s) {
    const CbModel *m = &s->model;
    const int count = m->states.count + m->discretes.count, total = m->switches.count;
    double *before = s->z_inner, *after = s->z_inner + total;
    indicator_rates(s, before);
    copy(s->updated + m->states.first, states(s), count);
    if (!m->update(s, s->v, s->fired, s->updated)) return fail_unsolved(s);
    copy(states(s), s->updated + m->states.first, count);
    indicator_rates(s, after);
    if (!m->monitor(s, s->v, s->z_probe)) return fail_unsolved(s);
    for (int i = 0; i < total; i++)
        if (s->fired[i] != 0) {
            /* Once the rebounds are as small as the solver's error, one may fire on its way out. */
            const int stopped = before[i] > 0 ? after[i] <= 1e-6 * before[i]
                                              : after[i] > before[i] && isfinite(s->impact[i]);
            s->impact[i] = stopped && s->z_probe[i] == s->z_new[i] ? s->z_new[i] : INFINITY;
        }
    return 1;
}

/* A step from `z` to `z_new` must not carry an indicator on beyond an impact. */
static int check_impacts(Instance *s) {
    for (int i = 0; i < s->model.switches.count; i++) {
        const double z = s->z_new[i];
        if (isfinite(z)) s->z_peak[i] = larger(s->z_peak[i], fabs(z));
        if (switches(s)[i] != 0 && z > s->z[i] &&
            z > s->impact[i] + s->memory->tolerance * s->z_peak[i])
            return fail(s,
                        "At t = %.17g, the impacts at %s accumulate: the rebounds have died out, "
                        "and nothing holds the contact. Model it with a spring and a damper, or "
                        "stop earlier.",
                        s->memory->last_event, s->model.switch_table[i].text);
    }
    return 1;
}

static int count_state_event(Instance *s, int which) {
    Memory *memory = s->memory;
    const double now = s->v[0], span = now - memory->burst_start;
    if (span > BURST_SPAN * larger(now - memory->start_time, memory->longest_step)) {
        memory->burst_start = now;
        memory->burst_events = 0;
    }
    if (++memory->burst_events <= BURST_EVENTS) return 1;
    return fail(s,
                "At t = %.17g, the condition %s chatters, or its events accumulate: %d came "
                "within %.3g s. Give it hysteresis, or smooth it.",
                now, s->model.switch_table[which].text, BURST_EVENTS, span);
}

/* One round of an event. Updates see the values before it, the switches among them. */
static int event_round(Instance *s, int *cause) {
    const CbModel *m = &s->model;
    const int total = m->switches.count;
    pass_delayed_jumps(s);
    copy(s->switches_before, switches(s), total);
    if (!update_switches(s)) return 0;
    copy(s->z_new, s->z_probe, total);
    for (int i = 0; i < total; i++) {
        const double now = switches(s)[i], before = s->switches_before[i];
        s->fired[i] = now > before;
        if (now > before && m->switch_table[i].missed) s->v[m->switch_table[i].missed] = 0;
        if (now != before) {
            note(s, "At t = %.17g, %s turns %s.", s->v[0], m->switch_table[i].text,
                 now != 0 ? "true" : "false");
            if (m->switch_table[i].kind != CB_TIMED) *cause = i;
        }
        switches(s)[i] = before;
        s->switches_before[i] = now;
    }
    for (int i = 0; i < m->clock_count; i++) {
        s->fired[total + i] = is_due(s, i, next_tick(s, i));
        if (s->fired[total + i] != 0) s->ticked[i] = s->v[0] + clock_rounding(s, i);
    }
    if (!apply_updates(s)) return 0;
    copy(switches(s), s->switches_before, total);
    return 1;
}

/* Handle all that is due at the present, and all that follows from it. */
static int handle_events(Instance *s) {
    const CbModel *m = &s->model;
    int due, cause = -1;
    if (m->event_time < 0) return 1;
    s->memory->calculated = 0;
    if (!detect_events(s, &due)) return 0;
    if (!due) return 1;
    if (m->store_count && !m->calculate(s, s->v, s->v)) return fail_unsolved(s);
    for (int i = 0; i < m->store_count; i++) s->stored[i] = s->v[m->stores[i].slot];
    for (int round = 0; due; round++) {
        if (round == MAX_EVENT_ROUNDS)
            return fail(s,
                        "At t = %.17g, events chatter: they set each other off without end, the "
                        "last at %s. Let an update end the condition that causes it.",
                        s->v[0], cause < 0 ? "a time event" : m->switch_table[cause].text);
        if (!event_round(s, &cause) || !detect_events(s, &due)) return 0;
    }
    if (m->store_count && !m->calculate(s, s->v, s->v)) return fail_unsolved(s);
    for (int i = 0; i < m->store_count; i++)
        if (m->stores[i].sink >= 0)
            s->v[m->stores[i].sink] += s->stored[i] - s->v[m->stores[i].slot];
    memset(s->input_rates, 0, (size_t)m->inputs.count * sizeof *s->input_rates);
    s->memory->last_event = s->v[0];
    return cause < 0 || count_state_event(s, cause);
}

/* An event whose condition is true at the start either fires then, or is marked as missed if its
 * updates would have changed anything. */
COLD static void arm_events(Instance *s) {
    const CbModel *m = &s->model;
    const int count = m->states.count + m->discretes.count;
    double *updated = s->updated + m->states.first;
    memset(s->fired, 0, (size_t)(m->switches.count + m->clock_count) * sizeof *s->fired);
    for (int i = 0; i < m->switches.count; i++) {
        const CbSwitch *which = &m->switch_table[i];
        if (which->at_start) switches(s)[i] = 0;
        if (!which->missed || switches(s)[i] == 0) continue;
        copy(updated, states(s), count);
        s->fired[i] = 1;
        if (m->update(s, s->v, s->fired, s->updated))
            for (int j = 0; j < count; j++)
                if (updated[j] != states(s)[j]) s->v[which->missed] = 1;
        s->fired[i] = 0;
    }
}

COLD static int leave_initialization(Instance *s) {
    const CbModel *m = &s->model;
    int due;
    s->memory->mode = s->co_simulation && !s->event_mode ? STEP : EVENT;
    s->memory->calculated = 0;
    if (m->event_time < 0) return 1;
    for (int i = 0; i < m->clock_count; i++) s->ticked[i] = -INFINITY;
    skip_past_ticks(s);
    if ((m->delayed.count && !begin_history(s)) || !update_switches(s)) return 0;
    arm_events(s);
    if (!detect_events(s, &due)) return 0;
    return !s->co_simulation || s->returns_at_events || handle_events(s);
}
