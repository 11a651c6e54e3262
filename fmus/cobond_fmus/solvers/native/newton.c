/* Implicit blocks of equations, by Newton's method. */

/* Measured against the sizes of their terms, residuals of any unit can be compared. */
static double residual_norm(const double *residual, const double *size, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) {
        if (residual[i] != 0 && size[i] != 0) sum += fabs(residual[i]) / size[i];
        else if (!isfinite(residual[i])) return NAN;
    }
    return sum;
}

/* Newton's method with backtracking, from the unknowns' present values, down to rounding. */
static int newton(Instance *s, const CbImplicit *block) {
    const int n = block->unknowns.count;
    double *z = s->v + block->unknowns.first, *residual = s->newton, *size = residual + n;
    double *weight = size + n, *step = weight + n, *from = step + n, *jacobian = from + n;
    block->evaluate(s->v, residual, size, jacobian);
    for (int iteration = 0; iteration < 300; iteration++) {
        const double before = residual_norm(residual, size, n);
        double length = 1, move = 0;
        int halvings = 0;
        for (int i = 0; i < n; i++)
            if (!isfinite(size[i])) return 0;
        if (before <= 2 * n * DBL_EPSILON) return 1;
        if (isnan(before) || !factor(jacobian, s->newton_pivots, n)) return 0;
        copy(step, residual, n);
        substitute(jacobian, s->newton_pivots, n, step);
        copy(weight, size, n);
        copy(from, z, n);
        for (int i = 0; i < n; i++) move += fabs(step[i]) + fabs(z[i]);
        if (move < 1e-40) return 1; /* A multiple root at zero is approached for ever. */
        for (;; length /= 2) {
            for (int i = 0; i < n; i++) z[i] = from[i] - length * step[i];
            block->evaluate(s->v, residual, size, jacobian);
            if (residual_norm(residual, weight, n) < (1 - length / 10) * before) break;
            if (before < 1e-13 || ++halvings > 50) {
                copy(z, from, n);
                return before < 1e-13;
            }
        }
    }
    return 0;
}

CB_SHARED int cb_solve(CbInstance *s, const CbImplicit *block) {
    /* The guess may sit where the slope is zero or undefined, as for z·|z| at 0, or far outside an
     * equation's domain. newton.py tries the same starts, so that both find the same root. */
    static const double shifts[] = {0,   1,    -1,  1e-3, -1e-3, 1e3,  -1e3, 10,   -10,
                                    100, -100, 1e6, -1e6, 1e-6,  -1e-6, 1e9, -1e9};
    const int n = block->unknowns.count;
    double *z = s->v + block->unknowns.first;
    if (!isnan(z[0]) && newton(s, block)) return 1;
    for (size_t k = 0; k < sizeof shifts / sizeof *shifts; k++) {
        for (int i = 0; i < n; i++) z[i] = block->guesses[i] + shifts[k] * (1 + 0.1 * i);
        if (newton(s, block)) return 1;
    }
    z[0] = NAN;
    s->unsolved = block;
    return 0;
}

CB_SHARED void cb_divide(CbInstance *s, const CbImplicit *block, double *change) {
    const int n = block->unknowns.count;
    double *jacobian = s->newton + 2 * n;
    int changes = 0;
    for (int i = 0; i < n; i++) changes |= change[i] != 0;
    if (!changes) return;
    block->evaluate(s->v, s->newton, s->newton + n, jacobian);
    if (factor(jacobian, s->newton_pivots, n)) substitute(jacobian, s->newton_pivots, n, change);
    else
        for (int i = 0; i < n; i++) change[i] = NAN;
}
