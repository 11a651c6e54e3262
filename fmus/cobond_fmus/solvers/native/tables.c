/* Linear interpolation in tables. */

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
