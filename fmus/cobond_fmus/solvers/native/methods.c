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

/* The last attempt's change of state i, at the share `a` of its length h. This is each method's own
 * dense output, which unlike the cubic of `interpolate` is as accurate as its error estimate. */
static double dense_change(const Instance *s, int i, double h, double a) {
    const int n = s->model.states.count, width = n + s->model.integral_count;
    const double rise = s->x_new[i] - s->x[i], *k = s->stages + i;
    if (s->memory->stiff) {
        double change = 0;
        for (int node = 0; node < 3; node++) {
            double weight = a / NODES[node];
            for (int j = 0; j < 3; j++)
                if (j != node) weight *= (a - NODES[j]) / (NODES[node] - NODES[j]);
            change += weight * (node < 2 ? s->collocation[node * n + i] : rise);
        }
        return change;
    }
    const double hermite = (1 - a) * (h * s->k[i] - rise) - a * (h * k[5 * width] - rise);
    const double quartic =
        -12715105075.0 / 11282082432.0 * s->k[i] + 87487479700.0 / 32700410799.0 * k[width] -
        10690763975.0 / 1880347072.0 * k[2 * width] + 701980252875.0 / 199316789632.0 * k[3 * width] -
        1453857185.0 / 822651844.0 * k[4 * width] + 69997945.0 / 29380423.0 * k[5 * width];
    return a * (rise + (1 - a) * (hermite + a * (1 - a) * h * quartic));
}
