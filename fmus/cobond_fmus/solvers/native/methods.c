/* One attempt at a step, by each of three methods.
 *
 * An attempt goes from (t, x, k) to t1. It leaves the time, inputs and states at t1 in `v`, the
 * states also in `x_new`, and what the meters gained in `gain`. It returns its error as a
 * multiple of what is allowed, which is infinite if it broke down. */
#include "instance.h"

/* The nodes and weights of the Radau IIA method of order 5. */
static const double NODES[3] = {0.1550510257216822, 0.6449489742783178, 1};
static const double WEIGHTS[3] = {0.37640306270046725, 0.5124858261884216, 1.0 / 9};

/* Bring the time and the inputs to `time`. */
static inline void drive(Instance *s, double time) {
    s->v[0] = time;
    if (time == s->driven) return;
    s->driven = time;
    request_inputs(s, time);
}

static inline double *states(const Instance *s) { return s->v + s->model.states.first; }

/* The error allowed in state i. It follows the state's own size, so no unit needs tuning. */
static inline double allowance(const Instance *s, int i, double x_new, double span) {
    /* The last term lets a state leave zero, where no relative error can be met. */
    const double size = larger(larger(fabs(s->x[i]), fabs(x_new)), s->amplitude[i]) + 1e-25;
    return s->memory->tolerance * size + span * s->noise[i];
}

/* A rate that is the small difference of large terms is mostly rounding, which no step resolves. */
RARE static void measure_noise(Instance *s, double t) {
    const int n = s->model.states.count;
    drive(s, t);
    copy(states(s), s->x, n);
    const int known = s->model.rounding(s, s->v, s->sizes);
    for (int i = 0; i < n; i++)
        s->noise[i] = known && isfinite(s->sizes[i]) ? DBL_EPSILON * s->sizes[i] : 0;
}

/* Without states, only the meters are left to integrate. */
static inline double attempt_quadrature(Instance *s, double t, double t1) {
    const int count = s->model.integral_count;
    const double h = t1 - t;
    double *rates = s->stages;
    for (int stage = 0; count && stage < 3; stage++) {
        drive(s, stage == 2 ? t1 : t + NODES[stage] * h);
        if (!s->model.rates(s, s->v, rates + stage * count)) return INFINITY;
    }
    for (int i = 0; i < count; i++)
        s->gain[i] = h * (WEIGHTS[0] * rates[i] + WEIGHTS[1] * rates[count + i] +
                          WEIGHTS[2] * rates[2 * count + i]);
    drive(s, t1);
    return 0;
}

static inline double *final_rates(const Instance *s) {
    return s->stages + 5 * (s->model.states.count + s->model.integral_count);
}

/* The pair of orders 5 and 4 by Dormand and Prince. It leaves the rates at t1 in `final_rates`. */
static inline double attempt_explicit(Instance *s, double t, double t1) {
    const int n = s->model.states.count, width = n + s->model.integral_count;
    const double h = t1 - t, *x = s->x, *k1 = s->k;
    double *k2 = s->stages, *k3 = k2 + width, *k4 = k3 + width, *k5 = k4 + width, *k6 = k5 + width;
    double *k7 = final_rates(s), *y = states(s), error = 0;

#define STAGE(time, result, combination)                                                           \
    drive(s, time);                                                                                \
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
        const double gap = 71.0 / 57600 * k1[i] - 71.0 / 16695 * k3[i] + 71.0 / 1920 * k4[i] -
                           17253.0 / 339200 * k5[i] + 22.0 / 525 * k6[i] - 1.0 / 40 * k7[i];
        if (!isfinite(gap + y[i])) return INFINITY;
        error = larger(error, fabs(h * gap) / allowance(s, i, y[i], h));
        s->x_new[i] = y[i];
    }
    return error;
}

/* The Jacobian at (t, x). A slope that is not finite, as a root's at zero, counts as none. */
static void measure_jacobian(Instance *s, double t) {
    const CbModel *m = &s->model;
    const int n = m->states.count;
    drive(s, t);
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

static int factor_radau(Instance *s, double per_h) {
    const int n = s->model.states.count;
    for (int i = 0; i < n; i++) {
        /* Real and imaginary parts alternate, which keeps a banded matrix banded. */
        double *real = s->real_matrix + i * n, *upper = s->complex_matrix + 4 * i * n;
        double *lower = upper + 2 * n;
        for (int j = 0; j < n; j++) {
            real[j] = upper[2 * j] = lower[2 * j + 1] = -s->jacobian[i * n + j];
            upper[2 * j + 1] = lower[2 * j] = 0;
        }
        real[i] += GAMMA * per_h;
        lower[2 * i + 1] = upper[2 * i] += ALPHA * per_h;
        upper[2 * i + 1] = -(lower[2 * i] = BETA * per_h);
    }
    return factor(s->real_matrix, s->pivots, n) && factor(s->complex_matrix, s->pivots + n, 2 * n);
}

/* A stiff state forgets the rounding of its rate within its time constant. */
static inline double stiff_allowance(const Instance *s, int i, double x_new, double h) {
    const double damping = fabs(s->jacobian[i * (s->model.states.count + 1)]);
    return allowance(s, i, x_new, s->noise[i] == 0 ? 0 : 4 * h / (1 + h * damping));
}

/* Simplified Newton iteration for the states at the three nodes, less `x`, in `collocation`. */
static int collocate(Instance *s, const double *times, double h) {
    const CbModel *m = &s->model;
    const int n = m->states.count, width = n + m->integral_count, inputs = m->inputs.count;
    double *z = s->collocation, *w = z + 3 * n, *real = w + 3 * n, *pairs = real + n;
    double *y = states(s), *u = s->v + m->inputs.first, previous = INFINITY;
    const double per_h = 1 / h;
    if (!factor_radau(s, per_h)) return 0;
    memset(z, 0, 6 * (size_t)n * sizeof *z);
    for (int iteration = 0; iteration < 10; iteration++) {
        double change = 0;
        for (int stage = 0; stage < 3; stage++) {
            if (iteration == 0) {
                drive(s, times[stage]);
                copy(s->stage_inputs + stage * inputs, u, inputs);
            } else {
                s->driven = s->v[0] = times[stage];
                copy(u, s->stage_inputs + stage * inputs, inputs);
            }
            for (int i = 0; i < n; i++) y[i] = s->x[i] + z[stage * n + i];
            if (!m->rates(s, s->v, s->stages + stage * width)) return 0;
        }
        for (int i = 0; i < n; i++) {
            const double *f = s->stages + i, a = w[n + i] * per_h, b = w[2 * n + i] * per_h;
            real[i] = dot3(INVERSE[0], f, width) - GAMMA * per_h * w[i];
            pairs[2 * i] = dot3(INVERSE[1], f, width) - (ALPHA * a - BETA * b);
            pairs[2 * i + 1] = dot3(INVERSE[2], f, width) - (BETA * a + ALPHA * b);
        }
        substitute(s->real_matrix, s->pivots, n, real);
        substitute(s->complex_matrix, s->pivots + n, 2 * n, pairs);
        for (int i = 0; i < n; i++) {
            const double size = fabs(real[i]) + fabs(pairs[2 * i]) + fabs(pairs[2 * i + 1]);
            if (!isfinite(size)) return 0;
            w[i] += real[i];
            w[n + i] += pairs[2 * i];
            w[2 * n + i] += pairs[2 * i + 1];
            for (int stage = 0; stage < 3; stage++) z[stage * n + i] = dot3(BASIS[stage], w + i, n);
            change = larger(change, size / stiff_allowance(s, i, s->x[i] + z[2 * n + i], h));
        }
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
static double radau_error(const Instance *s, const double *gap, double h) {
    double error = 0;
    for (int i = 0; i < s->model.states.count; i++) {
        if (!isfinite(gap[i])) return INFINITY;
        error = larger(error, fabs(gap[i]) / stiff_allowance(s, i, s->x_new[i], h));
    }
    return error / 4;
}

/* Radau IIA, which is L-stable. It needs `jacobian` at (t, x). */
static double attempt_implicit(Instance *s, double t, double t1) {
    const int n = s->model.states.count, width = n + s->model.integral_count;
    const double h = t1 - t, times[3] = {t + NODES[0] * h, t + NODES[1] * h, t1};
    double *z = s->collocation, *gap = z + 3 * n;
    if (!collocate(s, times, h)) return INFINITY;
    for (int i = 0; i < n; i++) {
        states(s)[i] = s->x_new[i] = s->x[i] + z[2 * n + i];
        gap[i] = s->k[i] + dot3(ESTIMATE, z + i, n) / h;
    }
    for (int i = n; i < width; i++) s->gain[i - n] = h * dot3(WEIGHTS, s->stages + i, width);
    substitute(s->real_matrix, s->pivots, n, gap);
    return radau_error(s, gap, h);
}

/* The error of the last implicit attempt, less the part that the next step will damp away. */
static double lasting_error(Instance *s, double h) {
    const int n = s->model.states.count;
    double *gap = s->collocation + 3 * n;
    for (int i = 0; i < n; i++) gap[i] *= GAMMA / h;
    substitute(s->real_matrix, s->pivots, n, gap);
    return radau_error(s, gap, h);
}

static double attempt(Instance *s, double t, double t1) {
    if (!s->model.states.count) return attempt_quadrature(s, t, t1);
    return s->memory->stiff ? attempt_implicit(s, t, t1) : attempt_explicit(s, t, t1);
}

/* Put the last attempt's state at an inner node into `v`. */
static void interpolate(Instance *s, double t, double h, int node) {
    const int n = s->model.states.count;
    const double a = NODES[node], *k1 = final_rates(s);
    drive(s, t + a * h);
    for (int i = 0; i < n; i++) {
        const double rise = s->x_new[i] - s->x[i];
        const double bend = (1 - a) * (h * s->k[i] - rise) - a * (h * k1[i] - rise);
        states(s)[i] = s->x[i] + (s->memory->stiff ? s->collocation[node * n + i]
                                                   : a * rise + a * (1 - a) * bend);
    }
}
