/* The Jacobian, for the implicit method and for detecting stiffness. */

/* For a model without `jacobian`. */
static void measure_columns(Instance *s) {
    const CbModel *m = &s->model;
    const int n = m->states.count;
    int *columns = s->own_pattern + n;
    memset(s->d, 0, (size_t)m->outputs.first * sizeof *s->d);
    for (int j = 0; j < n; j++) {
        s->d[m->states.first + j] = 1;
        const int known = m->tangent(s, s->v, s->d);
        s->d[m->states.first + j] = 0;
        for (int i = 0; i < n; i++) {
            s->jacobian_new[i * n + j] = known ? s->d[m->derivatives.first + i] : 0;
            columns[i * n + j] = j;
        }
    }
}

/* The Jacobian at (t, x). A slope that is not finite, as a root's at zero, counts as none. */
static void measure_jacobian(Instance *s, double t) {
    const CbModel *m = &s->model;
    const size_t size = (size_t)m->pattern.count * sizeof *s->jacobian;
    move_to(s, t);
    copy(states(s), s->x, m->states.count);
    memset(s->jacobian_new, 0, size);
    if (!m->jacobian) measure_columns(s);
    else if (m->jacobian(s, s->v, s->given_slopes))
        for (int k = 0; k < m->pattern.slope_count; k++)
            s->jacobian_new[m->pattern.slope_entries[k]] += s->given_slopes[k];
    if (!memcmp(s->jacobian, s->jacobian_new, size)) return;
    for (int e = 0; e < m->pattern.count; e++)
        s->jacobian[e] = isfinite(s->jacobian_new[e]) ? s->jacobian_new[e] : 0;
    s->factored_step = 0;
    s->radius = -1;
}

/* The size of the Jacobian's largest eigenvalue, roughly, by power iteration. */
static double measure_radius(const Instance *s) {
    const CbPattern pattern = s->model.pattern;
    const int n = s->model.states.count;
    double *a = s->collocation, *b = a + n, growth = 1;
    if (n == 1) return fabs(s->jacobian[0]);
    for (int i = 0; i < n; i++) a[i] = (i % 2 ? -1 : 1) / (1 + 0.37 * i);
    for (int round = 0; round < 6; round++) {
        double size = 0;
        for (int i = 0; i < n; i++) {
            double sum = 0;
            for (int e = pattern.rows[i].first; e < pattern.rows[i].end; e++)
                sum += s->jacobian[e] * a[pattern.columns[e]];
            size = larger(size, fabs(b[i] = sum));
        }
        if (size == 0) return 0;
        for (int i = 0; i < n; i++) a[i] = b[i] / size;
        /* Over an even number of rounds, the units of an oscillator's two states cancel. */
        if (round >= 2) growth *= size;
    }
    return sqrt(sqrt(growth));
}

static double spectral_radius(Instance *s) {
    if (s->radius < 0) s->radius = measure_radius(s);
    return s->radius;
}
