/* The implicit method: Radau IIA of order 5, which is L-stable. */

/* The inverse of the Radau matrix is BASIS · [[GAMMA], [ALPHA, -BETA], [BETA, ALPHA]] · INVERSE,
 * which splits Newton's system into one real and one complex system of the model's size. */
static const double GAMMA = 3.637834252744496, ALPHA = 2.6810828736277523,
                    BETA = 3.0504301992474105;
static const double BASIS[3][3] = {
    {0.09443876248897524, -0.1412552950209542, -0.030029194105147424},
    {0.2502131229653333, 0.20412935229379994, 0.3829421127572619},
    {1, 1, 0}};
static const double INVERSE[3][3] = {
    {4.178718591551905, 0.32768282076106237, 0.5233764454994495},
    {-4.178718591551905, -0.32768282076106237, 0.47662355450055044},
    {-0.5028726349457868, 2.571926949855605, -0.5960392048282249}};
static const double ESTIMATE[3] = {-10.048809399827416, 1.382142733160749, -1.0 / 3};

static inline double dot3(const double *row, const double *column, int stride) {
    return row[0] * column[0] + row[1] * column[stride] + row[2] * column[2 * stride];
}

static int factor_radau(Instance *s, double h) {
    const Triple shift = {GAMMA / h, ALPHA / h, BETA / h};
    if (h != s->factored_step) s->factored_step = factor_shifted(s, shift, s->correction) ? h : 0;
    return s->factored_step != 0;
}

/* Rounding errors of a stiff state's rate add up only over its time constant, not over h. */
static inline double stiff_tolerance(const Instance *s, int i, double x_new, double h) {
    const double damping = fabs(s->jacobian[s->model.pattern.rows[i].diagonal]);
    return local_tolerance(s, i, x_new, s->noise[i] == 0 ? 0 : 4 * h / (1 + h * damping));
}

/* Simplified Newton iteration for the states at the three nodes, less `x`, in `collocation`. */
static int collocate(Instance *s, const double *times, double h) {
    const CbModel *m = &s->model;
    const int n = m->states.count, width = n + m->integral_count, inputs = m->inputs.count;
    double *z = s->collocation, *w = z + 3 * n;
    Triple *correction = s->correction;
    double *y = states(s), *u = s->v + m->inputs.first, previous = INFINITY;
    const double per_h = 1 / h;
    if (!factor_radau(s, h)) return 0;
    memset(z, 0, 6 * (size_t)n * sizeof *z);
    for (int iteration = 0; iteration < 10; iteration++) {
        double change = 0;
        for (int stage = 0; stage < 3; stage++) {
            if (iteration == 0) {
                move_to(s, times[stage]);
                copy(s->stage_inputs + stage * inputs, u, inputs);
            } else {
                s->inputs_time = s->v[0] = times[stage];
                copy(u, s->stage_inputs + stage * inputs, inputs);
            }
            for (int i = 0; i < n; i++) y[i] = s->x[i] + z[stage * n + i];
            if (!m->rates(s, s->v, s->stages + stage * width)) return 0;
        }
        if (m->is_linear && iteration) return 1;
        for (int i = 0; i < n; i++) {
            const double *f = s->stages + i, a = w[n + i] * per_h, b = w[2 * n + i] * per_h;
            correction[i].real = dot3(INVERSE[0], f, width) - GAMMA * per_h * w[i];
            correction[i].re = dot3(INVERSE[1], f, width) - (ALPHA * a - BETA * b);
            correction[i].im = dot3(INVERSE[2], f, width) - (BETA * a + ALPHA * b);
        }
        solve_both(s, correction);
        for (int i = 0; i < n; i++) {
            const Triple move = correction[i];
            const double size = fabs(move.real) + fabs(move.re) + fabs(move.im);
            if (!isfinite(size)) return 0;
            w[i] += move.real;
            w[n + i] += move.re;
            w[2 * n + i] += move.im;
            for (int stage = 0; stage < 3; stage++) z[stage * n + i] = dot3(BASIS[stage], w + i, n);
            if (m->is_linear) continue;
            change = larger(change, size / stiff_tolerance(s, i, s->x[i] + z[2 * n + i], h));
        }
        /* One correction solves a linear model. Only meters need the rates at that solution. */
        if (m->is_linear && m->integral_count) continue;
        if (change < 0.1) return 1;
        /* The first correction is the whole step, so it says little about the contraction. */
        if (iteration >= 2) {
            const double contraction = change / previous;
            if (contraction >= 1) return change < 1;
            if (change * contraction / (1 - contraction) < 0.01) return 1;
        }
        previous = change;
    }
    return 0;
}

/* The estimate is of order 3 and the solution of order 5, so it may exceed the tolerance. */
static double radau_error(const Instance *s, const double *estimate, double h) {
    double error = 0;
    for (int i = 0; i < s->model.states.count; i++) {
        if (!isfinite(estimate[i])) return INFINITY;
        error = larger(error, fabs(estimate[i]) / stiff_tolerance(s, i, s->x_new[i], h));
    }
    return error / 4;
}

/* It needs `jacobian` at (t, x). */
static double attempt_implicit(Instance *s, double t, double t1) {
    const int n = s->model.states.count, width = n + s->model.integral_count;
    const double h = t1 - t, times[3] = {t + NODES[0] * h, t + NODES[1] * h, t1};
    double *z = s->collocation, *estimate = z + 3 * n;
    if (!collocate(s, times, h)) return INFINITY;
    for (int i = 0; i < n; i++) {
        states(s)[i] = s->x_new[i] = s->x[i] + z[2 * n + i];
        estimate[i] = s->k[i] + dot3(ESTIMATE, z + i, n) / h;
    }
    for (int i = n; i < width; i++) s->gain[i - n] = h * dot3(WEIGHTS, s->stages + i, width);
    solve_real(s, estimate);
    return radau_error(s, estimate, h);
}

/* The error of the last implicit attempt, less the part that the next step will damp away. */
static double filtered_error(Instance *s, double h) {
    const int n = s->model.states.count;
    double *estimate = s->collocation + 3 * n;
    for (int i = 0; i < n; i++) estimate[i] *= GAMMA / h;
    solve_real(s, estimate);
    return radau_error(s, estimate, h);
}
