/* One interface to whichever method is in use. */

static double attempt(Instance *s, double t, double t1) {
    if (!s->model.states.count) return attempt_quadrature(s, t, t1);
    return s->memory->stiff ? attempt_implicit(s, t, t1) : attempt_explicit(s, t, t1);
}

/* Put the last attempt's state at an inner node into `v`. */
static void interpolate(Instance *s, double t, double h, int node) {
    const int n = s->model.states.count;
    const double a = NODES[node], *k1 = final_rates(s);
    move_to(s, t + a * h);
    for (int i = 0; i < n; i++) {
        const double rise = s->x_new[i] - s->x[i];
        const double deviation = (1 - a) * (h * s->k[i] - rise) - a * (h * k1[i] - rise);
        states(s)[i] = s->x[i] + (s->memory->stiff ? s->collocation[node * n + i]
                                                   : a * rise + a * (1 - a) * deviation);
    }
}
