/* The rounding errors of the rates and indicators, which no step can resolve. */

#define NOISE_SHARE (16 * DBL_EPSILON) /* A change of a value that rounding alone could make. */

/* Between -1 and 1, with no order that would make neighbouring states' changes cancel. */
static inline double scatter(int number) {
    uint32_t bits = (uint32_t)number * 2654435761u;
    bits = (bits ^ bits >> 15) * 2654435761u;
    return bits * 0x1p-31 - 1;
}

/* Evaluate the rates and indicators at three neighbouring points, and raise `sizes` to what their
 * changes suggest. Of the two changes the smaller counts, so that a jump is not taken for noise.
 * Pattern 0 moves the time, which may not go back. The others move the inputs and states. */
COLD static int probe_rounding(Instance *s, int pattern, double *sizes) {
    const Workspace *w = ((const Solver *)s->environment)->work;
    const int n = s->model.states.count, count = n + s->model.switches.count;
    const double *first = w->probes, *second = first + count, *third = second + count;
    for (int point = 0; point < 3; point++) {
        double *out = w->probes + point * count;
        s->v[0] = w->kept[0] + (pattern ? 0 : point * NOISE_SHARE * fabs(w->kept[0]));
        for (int i = 1; pattern && i < w->point_size; i++)
            s->v[i] = w->kept[i] * (1 + point * NOISE_SHARE * scatter(2 * i + pattern));
        if (!evaluate_rates(s, s->v, out) || !evaluate_indicators(s, s->v, out + n)) return 0;
    }
    for (int i = 0; i < count; i++) {
        const double change = smaller(fabs(second[i] - first[i]), fabs(third[i] - second[i]));
        sizes[i] = larger(4 * change / NOISE_SHARE, sizes[i]);
    }
    return 1;
}

/* An FMU does not tell the sizes of its terms, so they are inferred from how the rates and
 * indicators move with the last digits of the time, the inputs and the states. */
COLD static int evaluate_rounding(Instance *s, double *v, double *sizes) {
    const Workspace *w = ((const Solver *)s->environment)->work;
    const int has_time = v[0] + 2 * NOISE_SHARE * fabs(v[0]) <= s->step_start + s->step_size;
    int known = 1;
    copy(w->kept, v, w->point_size);
    memset(sizes, 0, (size_t)(s->model.states.count + s->model.switches.count) * sizeof *sizes);
    for (int pattern = !has_time; known && pattern < 3; pattern++)
        known = probe_rounding(s, pattern, sizes);
    copy(v, w->kept, w->point_size);
    return known;
}
