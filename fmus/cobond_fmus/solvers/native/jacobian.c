/* The Jacobian, for the implicit method and for detecting stiffness. */

/* The Jacobian at (t, x). A slope that is not finite, as a root's at zero, counts as none. */
static void measure_jacobian(Instance *s, double t) {
    const CbModel *m = &s->model;
    const int n = m->states.count;
    move_to(s, t);
    copy(states(s), s->x, n);
    memset(s->d, 0, (size_t)m->outputs.first * sizeof *s->d);
    for (int j = 0; j < n; j++) {
        s->d[m->states.first + j] = 1;
        const int known = m->tangent(s, s->v, s->d);
        s->d[m->states.first + j] = 0;
        for (int i = 0; i < n; i++) {
            const double slope = s->d[m->derivatives.first + i];
            s->jacobian[i * n + j] = known && isfinite(slope) ? slope : 0;
        }
    }
}

/* The size of the Jacobian's largest eigenvalue, roughly, by power iteration. */
static double spectral_radius(const Instance *s) {
    const int n = s->model.states.count;
    double *a = s->collocation, *b = a + n, growth = 1;
    if (n == 1) return fabs(s->jacobian[0]);
    for (int i = 0; i < n; i++) a[i] = (i % 2 ? -1 : 1) / (1 + 0.37 * i);
    for (int round = 0; round < 6; round++) {
        double size = 0;
        for (int i = 0; i < n; i++) {
            b[i] = 0;
            for (int j = 0; j < n; j++) b[i] += s->jacobian[i * n + j] * a[j];
            size = larger(size, fabs(b[i]));
        }
        if (size == 0) return 0;
        for (int i = 0; i < n; i++) a[i] = b[i] / size;
        /* Over an even number of rounds, the units of an oscillator's two states cancel. */
        if (round >= 2) growth *= size;
    }
    return sqrt(sqrt(growth));
}
