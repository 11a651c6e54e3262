/* Kinks: where the argument of abs, sign, minimum, maximum or a table passes a knot.
 *
 * A step ends at each, or it could span a whole pulse and show no error. That is no event: the
 * importer of a co-simulation does not hear of it, and nothing is switched. */

#define MAX_KINK_TRIALS 200 /* Enough to bisect a step down to rounding at every fourth trial. */
#define SLIDING_REACH 100   /* In steps: how far ahead a sign() is looked for. */
#define SLIDING_EVIDENCE 16 /* Takes more steps to gather than an approach from that far. */

static inline int kink_value_count(const CbModel *m) {
    return m->watched_kinks.count + 2 * m->timed_kink_count;
}

/* The nearest knot of kink i that lies strictly above or below z, or else an infinity. */
static double next_knot(const Instance *s, int i, double z, int upward) {
    const CbTable *table = s->model.kink_table[i].table;
    const double zero = 0, *x = table ? table->x : &zero;
    const int count = table ? table->count : 1;
    int low = 0, high = count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (upward ? x[middle] <= z : x[middle] < z) low = middle + 1;
        else high = middle;
    }
    if (upward) return low < count ? x[low] : INFINITY;
    return low ? x[low - 1] : -INFINITY;
}

/* The next time at which a timed kink passes a knot, from what `kinks` gave for the present. */
static double next_kink_time(const Instance *s, const double *z) {
    const int first = s->model.watched_kinks.count, count = s->model.timed_kink_count;
    const double now = s->v[0];
    double next = NO_NEXT_EVENT;
    for (int i = first; i < first + count; i++) {
        const double rate = z[i + count];
        const double blur = 2 * (fabs(rate) * time_rounding(now) + time_rounding(z[i]));
        if (rate == 0 || !isfinite(blur)) continue;
        const double knot = next_knot(s, i, z[i] + copysign(blur, rate), rate > 0);
        const double time = now + (knot - z[i]) / rate;
        if (time > now) next = smaller(time, next);
    }
    return next;
}

/* How far rounding, and errors within the tolerance in the inputs and states, move each argument
 * from `z`, which belongs to `v`. Closer to a knot than that, an argument counts as being on it. */
static void measure_kink_noise(Instance *s, const double *z) {
    const CbModel *m = &s->model;
    double *moved = s->kink_inner + 2 * kink_value_count(m);
    const double *sizes = s->sizes + m->states.count + m->switches.count;
    const int has_sizes = m->rounding(s, s->v, s->sizes);
    for (int i = 0; i < m->watched_kinks.count; i++)
        s->kink_noise[i] = has_sizes && isfinite(sizes[i]) ? 4 * DBL_EPSILON * sizes[i] : 0;
    for (int slot = m->inputs.first; slot < m->discretes.first; slot++) {
        const double value = s->v[slot];
        const double mean = within(m->states, slot) ? s->mean_size[slot - m->states.first] : 0;
        s->v[slot] += s->memory->tolerance * larger(fabs(value), mean);
        const int known = m->kinks(s, s->v, moved);
        s->v[slot] = value;
        for (int i = 0; known && i < m->watched_kinks.count; i++)
            if (isfinite(moved[i] - z[i])) s->kink_noise[i] += fabs(moved[i] - z[i]);
    }
}

/* The first knot on the way from the step's start to `z`, unless either is on it; else NaN. */
static double passed_knot(const Instance *s, int i, const double *z) {
    const double a = s->kink[i], b = z[i], noise = s->kink_noise[i];
    if (!(fabs(b - a) > 2 * noise)) return NAN;
    const double knot = next_knot(s, i, b > a ? a + noise : a - noise, b > a);
    return (b > a ? knot < b - noise : knot > b + noise) ? knot : NAN;
}

static int passes_any_knot(const Instance *s, const double *z) {
    for (int i = 0; i < s->model.watched_kinks.count; i++)
        if (!isnan(passed_knot(s, i, z))) return 1;
    return 0;
}

static int may_hide_kink(const Instance *s) {
    const double *first = s->kink_inner, *second = first + kink_value_count(&s->model);
    for (int i = 0; i < s->model.watched_kinks.count; i++) {
        const double a = s->kink[i], b = s->kink_new[i], middle = (a + b) / 2;
        const double deviation = chord_deviation(a, first[i], second[i], b);
        if (!may_hide_crossing(deviation - 4 * s->kink_noise[i], b - a, 0)) continue;
        const double above = next_knot(s, i, middle, 1), below = next_knot(s, i, above, 0);
        const double clearance = smaller(above - larger(a, b), smaller(a, b) - below);
        if (may_hide_crossing(deviation, b - a, larger(clearance, 0))) return 1;
    }
    return 0;
}

/* As `indicators_are_resolved`, into `kink_new`. The noise is measured only if it matters. */
static int kinks_are_resolved(Instance *s, double t, double t1, int *resolved) {
    const CbModel *m = &s->model;
    if (!m->kinks(s, s->v, s->kink_new)) return 0;
    for (int node = 0; node < 2; node++) {
        interpolate(s, t, t1 - t, node);
        if (!m->kinks(s, s->v, s->kink_inner + node * kink_value_count(m))) return 0;
    }
    move_to(s, t1);
    copy(states(s), s->x_new, m->states.count);
    memset(s->kink_noise, 0, (size_t)m->watched_kinks.count * sizeof *s->kink_noise);
    if (!may_hide_kink(s) && !passes_any_knot(s, s->kink_new)) return 1;
    measure_kink_noise(s, s->kink_new);
    if (may_hide_kink(s)) *resolved = 0;
    return 1;
}

/* Shorten the last attempt until it ends on the first knot that it passed, by the Illinois method.
 * Returns the error ratio of that shorter attempt. */
static double end_on_kink(Instance *s, double t, double *t1) {
    const CbModel *m = &s->model;
    const int count = m->watched_kinks.count;
    const double resolution = larger(4 * DBL_EPSILON * larger(fabs(t), fabs(*t1)), DBL_MIN);
    double *z_low = s->kink_inner, *z_high = s->kink_probe, *z = s->kink_new;
    double low = t, high = *t1, low_weight = 1, high_weight = 1, earlier_width = high - low;
    copy(z_low, s->kink, count);
    copy(z_high, z, count);
    for (int trial = 1; trial <= MAX_KINK_TRIALS; trial++) {
        const int is_last = high - low <= resolution, moved_high = *t1 == high;
        double fraction = 1;
        for (int i = 0; i < count; i++) {
            const double knot = passed_knot(s, i, z_high);
            const double a = low_weight * (z_low[i] - knot), b = high_weight * (z_high[i] - knot);
            fraction = smaller(a / (a - b), fraction);
        }
        if (trial % 4 == 0) {
            if (high - low > earlier_width / 2) fraction = 0.5;
            earlier_width = high - low;
        }
        *t1 = is_last ? high : larger(low + resolution / 2, low + fraction * (high - low));
        const double error = attempt(s, t, *t1);
        if (isinf(error) || !m->kinks(s, s->v, z)) break;
        if (is_last) return error;
        if (passes_any_knot(s, z)) {
            high = *t1;
            copy(z_high, z, count);
            high_weight = 1;
            if (moved_high && trial > 1) low_weight /= 2;
            continue;
        }
        for (int i = 0; i < count; i++)
            if (fabs(z[i] - passed_knot(s, i, z_high)) <= s->kink_noise[i]) return error;
        low = *t1;
        copy(z_low, z, count);
        low_weight = 1;
        if (!moved_high) high_weight /= 2;
    }
    return INFINITY;
}

/* One Euler step of `v` by `span` in time, and the kinks' arguments after it. */
COLD static int probe_kinks(Instance *s, double span, double *z) {
    const CbModel *m = &s->model;
    if (!m->rates(s, s->v, s->stages)) return 0;
    move_to(s, s->v[0] + span);
    for (int i = 0; i < m->states.count; i++) states(s)[i] += span * s->stages[i];
    return m->kinks(s, s->v, z);
}

/* The sign() that (t, x) is sliding on, or -1. Its argument heads for zero and beyond it turns
 * back, and it does not slow down on the way, as it would if the jump had been smoothed. */
COLD static int sliding_kink(Instance *s, double t) {
    const CbModel *m = &s->model;
    const int n = m->states.count, width = kink_value_count(m);
    const double span = smaller(SLIDING_REACH * s->memory->next_step,
                                (s->step_start + s->step_size - t) / 2);
    double *here = s->kink, *beyond = s->kink_inner, *back = beyond + width;
    double *far = back + width, *near = s->kink_probe;
    int known = probe_kinks(s, span, beyond) && probe_kinks(s, span, back);
    move_to(s, t);
    for (int i = 0; i < n; i++) states(s)[i] = s->x[i] - span * s->k[i];
    known = known && m->kinks(s, s->v, far) && probe_kinks(s, span, near);
    move_to(s, t);
    copy(states(s), s->x, n);
    for (int i = 0; known && i < m->watched_kinks.count; i++) {
        const double approach = beyond[i] - here[i];
        const int turns = here[i] * beyond[i] <= 0 && approach * (back[i] - beyond[i]) < 0;
        const int is_sudden = fabs(near[i] - far[i] - approach) < 0.1 * fabs(approach);
        if (*m->kink_table[i].jump && turns && is_sudden) return i;
    }
    return -1;
}

/* Fail on a sliding mode, in which no step could be long enough to be of use. */
COLD static int check_sliding(Instance *s, double t) {
    Memory *memory = s->memory;
    const int kink = sliding_kink(s, t);
    memory->sliding += kink >= 0 ? 2 : -(memory->sliding > 0);
    return memory->sliding < SLIDING_EVIDENCE ||
           fail(s,
                "At t = %.17g, %s chatters, as in friction that sticks. Smooth the jump, with "
                "tanh(v / v_small) for instance.",
                t, s->model.kink_table[kink].jump);
}
