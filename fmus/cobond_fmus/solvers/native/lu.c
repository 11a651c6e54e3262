/* The dense linear systems of implicit blocks, by LU factorisation with partial pivoting. */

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
