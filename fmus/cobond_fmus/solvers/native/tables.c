/* Interpolation in tables: linear in one dimension, and by B-splines in up to three. */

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

/* The B-splines that are not zero at x, or their derivatives of an order, by the recurrence of Cox
 * and de Boor. Returns the number of the first. */
static int basis(const CbAxis *axis, double x, int order, double *weight) {
    const int degree = axis->degree;
    const double *t = axis->knots;
    const CbTable inner = {axis->count - degree + 1, t + degree, 0};
    const int span = degree + segment(&inner, x);
    weight[0] = order <= degree;
    for (int level = 1; level <= degree; level++) {
        const int is_slope = level > degree - order;
        double carried = 0;
        for (int j = 0; j < level; j++) {
            const double low = t[span + 1 + j - level], high = t[span + 1 + j];
            const double share = weight[j] / (high - low);
            weight[j] = carried + share * (is_slope ? -level : high - x);
            carried = share * (is_slope ? level : x - low);
        }
        weight[level] = carried;
    }
    return span - degree;
}

CB_SHARED double cb_spline(const CbSpline *table, int orders, double x, double y, double z) {
    const CbAxis *axes = table->axes;
    const double point[] = {x, y, z};
    double weight[3][4] = {{1}, {1}, {1}}, sum = 0;
    int first[3] = {0, 0, 0};
    for (int a = 0; a < 3 && axes[a].degree; a++, orders /= 10)
        first[a] = basis(axes + a, point[a], orders % 10, weight[a]);
    for (int i = 0; i <= axes[0].degree; i++)
        for (int j = 0; j <= axes[1].degree; j++) {
            const int row = (first[0] + i) * axes[1].count + first[1] + j;
            const double *c = table->coefficients + row * axes[2].count + first[2];
            for (int k = 0; k <= axes[2].degree; k++)
                sum += weight[0][i] * weight[1][j] * weight[2][k] * c[k];
        }
    return sum;
}
