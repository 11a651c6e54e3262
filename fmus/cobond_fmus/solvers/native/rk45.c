/* The explicit method: the pair of orders 5 and 4 by Dormand and Prince. */

static inline double *final_rates(const Instance *s) {
    return s->stages + 5 * (s->model.states.count + s->model.integral_count);
}

/* It leaves the rates at t1 in `final_rates`. */
static inline double attempt_explicit(Instance *s, double t, double t1) {
    const int n = s->model.states.count, width = n + s->model.integral_count;
    const double h = t1 - t, *x = s->x, *k1 = s->k;
    double *k2 = s->stages, *k3 = k2 + width, *k4 = k3 + width, *k5 = k4 + width, *k6 = k5 + width;
    double *k7 = final_rates(s), *y = states(s), error = 0;

#define STAGE(time, result, combination)                                                           \
    move_to(s, time);                                                                              \
    for (int i = 0; i < n; i++) y[i] = x[i] + h * (combination);                                   \
    if (!s->model.rates(s, s->v, result)) return INFINITY
#define SOLUTION                                                                                   \
    35.0 / 384 * k1[i] + 500.0 / 1113 * k3[i] + 125.0 / 192 * k4[i] - 2187.0 / 6784 * k5[i] +      \
        11.0 / 84 * k6[i]

    STAGE(t + 0.2 * h, k2, 0.2 * k1[i]);
    STAGE(t + 0.3 * h, k3, 3.0 / 40 * k1[i] + 9.0 / 40 * k2[i]);
    STAGE(t + 0.8 * h, k4, 44.0 / 45 * k1[i] - 56.0 / 15 * k2[i] + 32.0 / 9 * k3[i]);
    STAGE(t + 8.0 / 9 * h, k5,
          19372.0 / 6561 * k1[i] - 25360.0 / 2187 * k2[i] + 64448.0 / 6561 * k3[i] -
              212.0 / 729 * k4[i]);
    STAGE(t1, k6,
          9017.0 / 3168 * k1[i] - 355.0 / 33 * k2[i] + 46732.0 / 5247 * k3[i] +
              49.0 / 176 * k4[i] - 5103.0 / 18656 * k5[i]);
    STAGE(t1, k7, SOLUTION);
    for (int i = n; i < width; i++) s->gain[i - n] = h * (SOLUTION);
#undef STAGE
#undef SOLUTION

    for (int i = 0; i < n; i++) {
        const double estimate = 71.0 / 57600 * k1[i] - 71.0 / 16695 * k3[i] + 71.0 / 1920 * k4[i] -
                           17253.0 / 339200 * k5[i] + 22.0 / 525 * k6[i] - 1.0 / 40 * k7[i];
        if (!isfinite(estimate + y[i])) return INFINITY;
        error = larger(error, fabs(h * estimate) / local_tolerance(s, i, y[i], h));
        s->x_new[i] = y[i];
    }
    return error;
}
