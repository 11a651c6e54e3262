/* Radau's two linear systems, (shift - J) x = b for a real and a complex shift, by sparse LU.
 *
 * The pivots are the diagonal entries, in the order that the model gives, so the factors' pattern
 * is known beforehand and no state's unit matters. Where such a pivot is poor, Newton's method does
 * not converge, and the shorter step that follows has a larger shift and so a heavier diagonal.
 * Both systems go through the same loops, where each fills the other's waits. */

/* a - b·c, for both systems. */
static inline Triple less_product(Triple a, Triple b, Triple c) {
    const Triple result = {a.real - b.real * c.real, a.re - (b.re * c.re - b.im * c.im),
                           a.im - (b.re * c.im + b.im * c.re)};
    return result;
}

static inline Triple product(Triple a, Triple b) {
    const Triple result = {a.real * b.real, a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    return result;
}

/* Into `factors`, with the pivots inverted. `row` is working space. Returns 0 if a pivot fails. */
static int factor_shifted(Instance *s, Triple shift, Triple *row) {
    const CbRow *rows = s->model.pattern.rows;
    const int *columns = s->model.pattern.columns;
    Triple *factors = s->factors;
    for (int position = 0; position < s->model.states.count; position++) {
        const int i = s->model.pattern.order[position];
        const CbRow own = rows[i];
        for (int e = own.first; e < own.end; e++) {
            const Triple entry = {-s->jacobian[e], -s->jacobian[e], 0};
            row[columns[e]] = entry;
        }
        row[i].real += shift.real, row[i].re += shift.re, row[i].im = shift.im;
        for (int e = own.first; e < own.diagonal; e++) {
            const CbRow above = rows[columns[e]];
            const Triple ratio = factors[e] = product(row[columns[e]], factors[above.diagonal]);
            if (ratio.real == 0 && ratio.re == 0 && ratio.im == 0) continue;
            for (int f = above.diagonal + 1; f < above.end; f++)
                row[columns[f]] = less_product(row[columns[f]], ratio, factors[f]);
        }
        for (int e = own.diagonal + 1; e < own.end; e++) factors[e] = row[columns[e]];
        const Triple pivot = row[i];
        const double scale = 1 / (pivot.re * pivot.re + pivot.im * pivot.im);
        const Triple inverse = {1 / pivot.real, pivot.re * scale, -pivot.im * scale};
        if (scale == 0 || !isfinite(scale + inverse.real)) return 0;
        factors[own.diagonal] = inverse;
    }
    return 1;
}

static void solve_both(const Instance *s, Triple *b) {
    const CbPattern pattern = s->model.pattern;
    const Triple *factors = s->factors;
    const int n = s->model.states.count;
    for (int position = 0; position < n; position++) {
        const int i = pattern.order[position];
        Triple sum = b[i];
        for (int e = pattern.rows[i].first; e < pattern.rows[i].diagonal; e++)
            sum = less_product(sum, factors[e], b[pattern.columns[e]]);
        b[i] = sum;
    }
    for (int position = n - 1; position >= 0; position--) {
        const int i = pattern.order[position], diagonal = pattern.rows[i].diagonal;
        Triple sum = b[i];
        for (int e = pattern.rows[i].end - 1; e > diagonal; e--)
            sum = less_product(sum, factors[e], b[pattern.columns[e]]);
        b[i] = product(sum, factors[diagonal]);
    }
}

static void solve_real(const Instance *s, double *b) {
    const CbPattern pattern = s->model.pattern;
    const Triple *factors = s->factors;
    const int n = s->model.states.count;
    for (int position = 0; position < n; position++) {
        const int i = pattern.order[position];
        double sum = b[i];
        for (int e = pattern.rows[i].first; e < pattern.rows[i].diagonal; e++)
            sum -= factors[e].real * b[pattern.columns[e]];
        b[i] = sum;
    }
    for (int position = n - 1; position >= 0; position--) {
        const int i = pattern.order[position], diagonal = pattern.rows[i].diagonal;
        double sum = b[i];
        for (int e = pattern.rows[i].end - 1; e > diagonal; e--)
            sum -= factors[e].real * b[pattern.columns[e]];
        b[i] = sum * factors[diagonal].real;
    }
}
