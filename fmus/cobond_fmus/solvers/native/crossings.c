/* Finding where an indicator crosses zero within a step. */

static inline int crosses(const Instance *s, int i, const double *z) {
    return s->model.switch_table[i].kind != CB_TIMED && must_flip(s, i, z);
}

static int any_crosses(const Instance *s, const double *z) {
    for (int i = 0; i < s->model.switches.count; i++)
        if (crosses(s, i, z)) return 1;
    return 0;
}

/* The larger gap from the chord at the two inner nodes, scaled to the middle of a parabola. */
static inline double chord_deviation(double a, double first, double second, double b) {
    return larger(1.9 * fabs(first - a - NODES[0] * (b - a)),
                  1.1 * fabs(second - a - NODES[1] * (b - a)));
}

static inline int may_hide_crossing(double deviation, double change, double clearance) {
    return deviation > 0.1 * fabs(change) + 0.25 * clearance;
}

/* Evaluate the indicators at the end of the last attempt, into `z_new`, and judge whether the
 * step may hide a crossing. An indicator can cross and come back within a step that has no error,
 * as for a ball in flight. So each must be nearly linear in time, or stay clear of zero. */
static int indicators_are_resolved(Instance *s, double t, double t1, int *resolved) {
    const CbModel *m = &s->model;
    const int width = m->switches.count + 2 * m->clock_count;
    const double *first = s->z_inner, *second = first + width;
    if (!m->monitor(s, s->v, s->z_new)) return 0;
    for (int node = 0; node < 2; node++) {
        interpolate(s, t, t1 - t, node);
        if (!m->monitor(s, s->v, s->z_inner + node * width)) return 0;
    }
    move_to(s, t1);
    copy(states(s), s->x_new, m->states.count);
    for (int i = 0; i < m->switches.count; i++) {
        if (m->switch_table[i].kind == CB_TIMED) continue;
        const double a = s->z[i], b = s->z_new[i];
        const double deviation = chord_deviation(a, first[i], second[i], b);
        const double clearance = (a > 0) == (b > 0) ? smaller(fabs(a), fabs(b)) : 0;
        if (!may_hide_crossing(deviation, b - a, clearance)) continue;
        if (!m->rounding(s, s->v, s->sizes)) return 0;
        const double size = s->sizes[m->states.count + i];
        if (!isfinite(size) || deviation > 4 * DBL_EPSILON * size) *resolved = 0;
    }
    return 1;
}

/* How the inputs move just before `time`, which tells an impact from a mere change of speed. */
static void measure_input_rates(Instance *s, double time) {
    const double earlier = larger(s->step_start, time - 1e-6 * s->step_size);
    const double *u = s->v + s->model.inputs.first;
    if (!(earlier < time)) return;
    move_to(s, earlier);
    copy(s->input_rates, u, s->model.inputs.count);
    move_to(s, time);
    for (int i = 0; i < s->model.inputs.count; i++)
        s->input_rates[i] = (u[i] - s->input_rates[i]) / (time - earlier);
}

/* Shorten the last attempt until it ends just after its first crossing, by the Illinois method.
 * Each trial is a real step, so the states and meters at the event lose no accuracy. */
static int locate(Instance *s, double t, double *t1) {
    const CbModel *m = &s->model;
    const int count = m->switches.count;
    const double resolution = larger(4 * DBL_EPSILON * larger(fabs(t), fabs(*t1)), DBL_MIN);
    double *z_low = s->z_inner, *z_high = s->z_new, low = t, high = *t1, last = high;
    double low_weight = 1, high_weight = 1, earlier_width = high - low;
    copy(z_low, s->z, count);
    for (int trial = 1; high - low > resolution; trial++) {
        double fraction = 1;
        for (int i = 0; i < count; i++)
            if (crosses(s, i, z_high)) {
                const double a = low_weight * (z_low[i] + s->z_shift[i]);
                const double b = high_weight * (z_high[i] + s->z_shift[i]);
                fraction = smaller(a / (a - b), fraction);
            }
        if (trial % 4 == 0) {
            if (high - low > earlier_width / 2) fraction = 0.5;
            earlier_width = high - low;
        }
        const int moved_high = last == high;
        last = larger(low + resolution / 2,
                      smaller(low + fraction * (high - low), high - resolution / 2));
        if (isinf(attempt(s, t, last)) || !m->monitor(s, s->v, s->z_probe)) return 0;
        if (any_crosses(s, s->z_probe)) {
            high = last;
            copy(z_high, s->z_probe, count);
            high_weight = 1;
            if (moved_high && trial > 1) low_weight /= 2;
        } else {
            low = last;
            copy(z_low, s->z_probe, count);
            low_weight = 1;
            if (!moved_high) high_weight /= 2;
        }
    }
    if (last != high && isinf(attempt(s, t, high))) return 0;
    *t1 = high;
    return 1;
}

/* An equation may be undefined beyond its switch, so that no attempt gets across. From within
 * rounding of it, one Euler step does. */
COLD static int euler_across_switch(Instance *s, double t, double t1) {
    const CbModel *m = &s->model;
    const int n = m->states.count;
    move_to(s, t1);
    for (int i = 0; i < n; i++) states(s)[i] = s->x_new[i] = s->x[i] + (t1 - t) * s->k[i];
    memset(s->gain, 0, (size_t)m->integral_count * sizeof *s->gain);
    return m->indicators.count && m->monitor(s, s->v, s->z_new) && any_crosses(s, s->z_new);
}
