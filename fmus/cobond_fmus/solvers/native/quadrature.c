/* Radau quadrature, for a model without states: only its meters need integrating. */

static inline double attempt_quadrature(Instance *s, double t, double t1) {
    const int count = s->model.integral_count;
    const double h = t1 - t;
    double *rates = s->stages;
    for (int stage = 0; count && stage < 3; stage++) {
        move_to(s, stage == 2 ? t1 : t + NODES[stage] * h);
        if (!s->model.rates(s, s->v, rates + stage * count)) return INFINITY;
    }
    for (int i = 0; i < count; i++)
        s->gain[i] = h * (WEIGHTS[0] * rates[i] + WEIGHTS[1] * rates[count + i] +
                          WEIGHTS[2] * rates[2 * count + i]);
    move_to(s, t1);
    return 0;
}
