/* The operations on accepted points: the error estimate, the history and the rows. */

/* How much t^2.5 grows over the step. A signal that outgrows it is still taking off. */
static inline double take_off_pace(const double *r)
{
    const double age = r[TIME] - r[RESTART];
    if (age <= 0) return 0;
    const double ratio = (r[END] - r[RESTART]) / age;
    return ratio * ratio * sqrt(ratio);
}

typedef struct {
    double pace, boost;
} Youth;

static inline Youth youth(const double *r)
{
    const double ratio = r[YOUTH] / (r[END] - r[RESTART]);
    return ratio > 1 ? (Youth){take_off_pace(r), ratio * ratio * ratio} : (Youth){0, 0};
}

static inline double scale_of(const Kernel *k, int j, Youth young, double *allowance)
{
    const double y = k->plane[VALUE][j], old_low = k->plane[LOW][j], old_high = k->plane[HIGH][j];
    const double low = lesser(old_low, y), high = greater(old_high, y);
    const double magnitude = greater(-low, high);
    double range = high - low;
    if (young.boost > 0 && k->plane[GROWN][j] == 0 && range > (old_high - old_low) * young.pace)
        range *= young.boost;
    *allowance = k->plane[NOISE][j] + ROUNDING * magnitude;
    return greater(range, greater(LEAST_RANGE * magnitude, k->plane[FLOOR][j]));
}

/* Dividing only when the record is broken keeps the common path short. */
#define CONSIDER(degree, gap) do { \
        const double excess = (gap) - allowance; \
        if (excess > error##degree * scale) error##degree = excess / scale, r[CULPRIT##degree] = j; \
    } while (0)

static inline int estimate(const Kernel *k, const Operation *op)
{
    double *r = k->registers, error0 = 0, error1 = 0, error2 = 0, error3 = 0, allowance;
    const int signals = op->number[0];
    const double w0 = r[STEP], w1 = w0 + r[AGE1], w2 = w0 + r[AGE2];
    const double r0 = 1 / w0, r1 = 1 / w1, r2 = 1 / w2;
    const Youth young = youth(r);
    for (int j = 0; j < signals; j++) {
        const double change = k->plane[VALUE][j] - k->plane[HISTORY0][j];
        if (!isfinite(change)) return STOP;
        const double scale = scale_of(k, j, young, &allowance);
        CONSIDER(0, fabs(change));
        const double g1 = change * r0 - k->plane[HISTORY1][j];
        const double g2 = g1 * r1 - k->plane[HISTORY2][j], g3 = g2 * r2 - k->plane[HISTORY3][j];
        CONSIDER(1, fabs(g1) * w0);
        CONSIDER(2, fabs(g2) * (w0 * w1));
        CONSIDER(3, fabs(g3) * (w0 * w1 * w2));
    }
    r[ERROR0] = error0, r[ERROR1] = error1, r[ERROR2] = error2, r[ERROR3] = error3;
    return GO;
}

static inline int track(const Kernel *k, const Operation *op)
{
    const double *value = k->plane[VALUE], *last = k->plane[HISTORY0];
    double *swing = k->plane[SWING];
    for (int j = 0, signals = op->number[0]; j < signals; j++) {
        const double change = fabs(value[j] - last[j]);
        if (change <= swing[j]) continue;
        if (!isfinite(change)) return STOP;
        swing[j] = change;
    }
    return GO;
}

static inline int spread(const Kernel *k, const Operation *op)
{
    const Youth young = youth(k->registers);
    double largest = 0, allowance;
    int j;
    EACH_SLOT(j, op->list[0]) {
        const double scale = scale_of(k, j, young, &allowance);
        const double excess = fabs(k->plane[VALUE][j] - k->plane[HISTORY0][j]) - allowance;
        if (excess > largest * scale) largest = excess / scale;
    }
    k->registers[MEAN_SPREAD] = largest;
    return GO;
}

static inline int commit(const Kernel *k, const Operation *op)
{
    double *r = k->registers, *restrict d0 = k->plane[HISTORY0];
    double *restrict low = k->plane[LOW], *restrict high = k->plane[HIGH];
    const double *restrict value = k->plane[VALUE], h = r[STEP];
    const int signals = op->number[0];
    for (int j = op->number[1]; j < signals; j++) k->plane[PREVIOUS][j] = d0[j];
    if (op->number[2]) {
        double *restrict d1 = k->plane[HISTORY1], *restrict d2 = k->plane[HISTORY2];
        double *restrict d3 = k->plane[HISTORY3];
        const double r0 = 1 / h, r1 = r[POINTS] >= 2 ? 1 / (h + r[AGE1]) : 0;
        const double r2 = r[POINTS] >= 3 ? 1 / (h + r[AGE2]) : 0;
        for (int j = 0; j < signals; j++) {
            const double e1 = (value[j] - d0[j]) * r0, e2 = (e1 - d1[j]) * r1;
            d3[j] = (e2 - d2[j]) * r2, d2[j] = e2, d1[j] = e1;
        }
    }
    const double age = r[TIME] - r[RESTART];
    if (age > r[GRACE] && age < r[YOUTH]) {
        const double pace = take_off_pace(r);
        for (int j = 0; j < signals; j++) {
            const double old = high[j] - low[j];
            if (old > 0 && greater(high[j], value[j]) - lesser(low[j], value[j]) <= old * pace)
                k->plane[GROWN][j] = 1;
        }
    }
    for (int j = 0; j < signals; j++) {
        const double y = value[j];
        d0[j] = y, low[j] = lesser(low[j], y), high[j] = greater(high[j], y);
    }
    r[AGE2] = h + r[AGE1], r[AGE1] = h;
    r[POINTS] = lesser(r[POINTS] + 1, 4);
    r[TIME] = r[END];
    r[STEPS] += 1;
    return GO;
}

static int power(const Kernel *k, const Operation *op)
{
    const double *r = k->registers, h = r[AGE1];
    const int i = op->number[0], j = op->number[2];
    for (int n = 0; n < 3; n++) { /* Simpson's rule. */
        const double since = h * n / 2, s = since - h, weight = h * (n == 1 ? 4 : 1) / 6;
        const double u = i < 0 ? 1 : op->number[1] ? k->plane[TAKEN][i] : k->plane[CURVE0][i]
            + since * (k->plane[CURVE1][i]
                + since * (k->plane[CURVE2][i] + since * k->plane[CURVE3][i]));
        const double y = j < 0 ? 1 : k->plane[HISTORY0][j] + s * (k->plane[HISTORY1][j]
            + (s + h) * (k->plane[HISTORY2][j] + (s + r[AGE2]) * k->plane[HISTORY3][j]));
        k->plane[INTEGRAL][op->list[0].items[0]] += weight * (u * y);
        k->plane[INTEGRAL][op->list[0].items[1]] += weight * fabs(u * y);
    }
    return GO;
}

/* A signal at s <= 0 from TIME, within the last step. Those from `continuous` on are held. */
static inline double between(const Kernel *k, int j, int continuous, double s)
{
    const double *r = k->registers;
    if (s >= -r[SNAP]) return k->plane[HISTORY0][j];
    if (j >= continuous) return k->plane[PREVIOUS][j];
    return k->plane[HISTORY0][j] + s * (k->plane[HISTORY1][j]
        + (s + r[AGE1]) * (k->plane[HISTORY2][j] + (s + r[AGE2]) * k->plane[HISTORY3][j]));
}

static inline int rows(const Kernel *k, const Operation *op)
{
    double *r = k->registers;
    const List slots = op->list[0];
    for (;;) {
        const double time = r[START] + r[ROW] * r[INTERVAL], s = time - r[TIME];
        if (s > r[SNAP] || time > r[ROWS_UNTIL]) return GO;
        if (r[PENDING] >= (double)k->row_capacity) return STOP;
        double *cell = k->rows + (size_t)r[PENDING] * (slots.count + 1);
        int j;
        *cell++ = time;
        if (s >= -r[SNAP]) {
            EACH_SLOT(j, slots) *cell++ = k->plane[HISTORY0][j];
        } else {
            EACH_SLOT(j, slots) *cell++ = between(k, j, op->number[0], s);
        }
        r[ROW] += 1;
        r[PENDING] += 1;
    }
}

static inline int watch(const Kernel *k, const Operation *op)
{
    double *r = k->registers;
    for (int d = 0; d < 4; d++) r[WORST0 + d] = greater(r[WORST0 + d], r[ERROR0 + d]);
    if (op->number[0])
        for (int d = 0; d < (int)r[DEGREE]; d++)
            if (2 * r[ERROR0 + d] < r[ERROR0 + (int)r[DEGREE]]) return STOP;
    return GO;
}
