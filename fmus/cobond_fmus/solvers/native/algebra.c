/* Linear systems, implicit blocks and tables. */
#include "instance.h"

/* LU factors in place, by rows, with the pivots inverted. Returns 0 if `a` is singular. */
static int factor(double *a, int *pivots, int n) {
    for (int c = 0; c < n; c++) {
        double *top = a + c * n;
        int best = c;
        for (int r = c + 1; r < n; r++)
            if (fabs(a[r * n + c]) > fabs(a[best * n + c])) best = r;
        pivots[c] = best;
        for (int j = c; best != c && j < n; j++) {
            const double held = top[j];
            top[j] = a[best * n + j];
            a[best * n + j] = held;
        }
        top[c] = 1 / top[c];
        if (top[c] == 0 || !isfinite(top[c])) return 0;
        for (int r = c + 1; r < n; r++) {
            double *row = a + r * n;
            if (row[c] == 0) continue; /* Physical networks are sparse. */
            row[c] *= top[c];
            for (int j = c + 1; j < n; j++) row[j] -= row[c] * top[j];
        }
    }
    return 1;
}

static void substitute(const double *a, const int *pivots, int n, double *b) {
    for (int c = 0; c < n; c++) {
        const double value = b[pivots[c]];
        b[pivots[c]] = b[c];
        b[c] = value;
        for (int r = c + 1; r < n; r++) b[r] -= a[r * n + c] * value;
    }
    for (int r = n - 1; r >= 0; r--) {
        double sum = b[r];
        for (int j = r + 1; j < n; j++) sum -= a[r * n + j] * b[j];
        b[r] = sum * a[r * n + r];
    }
}

/* Measured against the sizes of their terms, residuals of any unit can be compared. */
static double misfit(const double *residual, const double *size, int n) {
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
        const double before = misfit(residual, size, n);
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
            if (misfit(residual, weight, n) < (1 - length / 10) * before) break;
            if (before < 1e-13 || ++halvings > 50) {
                copy(z, from, n);
                return before < 1e-13;
            }
        }
    }
    return 0;
}

CB_SHARED int cb_solve(CbInstance *s, const CbImplicit *block) {
    /* The guess may sit where the slope is zero or undefined, as for z·|z| at 0. */
    static const double shifts[] = {0, 1, -1, 1e-3, -1e-3, 1e3, -1e3};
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

/* The i with x[i] <= x < x[i + 1], for an x inside the table. */
static int segment(const CbTable *table, double x) {
    int low = 0, high = table->count - 1;
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;
        if (table->x[middle] <= x) low = middle;
        else high = middle;
    }
    return low;
}

static double segment_slope(const CbTable *table, int i) {
    return (table->y[i + 1] - table->y[i]) / (table->x[i + 1] - table->x[i]);
}

CB_SHARED double cb_lookup(const CbTable *table, double x) {
    if (isnan(x)) return x;
    if (x <= table->x[0]) return table->y[0];
    if (x >= table->x[table->count - 1]) return table->y[table->count - 1];
    const int i = segment(table, x);
    return table->y[i] + segment_slope(table, i) * (x - table->x[i]);
}

CB_SHARED double cb_lookup_slope(const CbTable *table, double x) {
    if (!(x >= table->x[0] && x < table->x[table->count - 1])) return 0;
    return segment_slope(table, segment(table, x));
}
