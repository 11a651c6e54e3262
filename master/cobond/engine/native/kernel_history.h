/* The operations on accepted points: the error estimate, the history and the rows. */

/* A signal whose range grows by more than this over the step is still leaving zero. */
static inline double take_off_pace(const double *r)
{
    const double age = r[TIME] - r[RESTART];
    if (age <= 0) return 0;
    return pow((r[END] - r[RESTART]) / age, r[STARTUP_POWER] - 0.5);
}

typedef struct {
    double pace, boost;
} Startup;

static inline Startup startup_growth(const double *r)
{
    const double age = r[END] - r[RESTART];
    if (age >= r[STARTUP]) return (Startup){0, 0};
    return (Startup){take_off_pace(r), pow(r[STARTUP] / age, r[STARTUP_POWER])};
}

/* A gap counts as (gap - allowance) * weight. */
typedef struct {
    Lanes allowance, weight;
} Measure;

static inline Measure measure(Buffers p, ptrdiff_t j, Startup startup)
{
    const Lanes y = AT(p, VALUE, j), old_low = AT(p, LOW, j), old_high = AT(p, HIGH, j);
    const Lanes low = least(old_low, y), high = most(old_high, y), average = AT(p, AVERAGE, j);
    const Lanes usual = DEVIATIONS * most(AT(p, DEVIATION, j), size_of(y - average));
    const Lanes magnitude = least(most(-low, high), size_of(average) + usual), extent = high - low;
    Lanes range = least(extent, usual);
    if (startup.boost > 0) {
        const Mask outgrows = (Mask)(extent > (old_high - old_low) * startup.pace);
        const Lanes expected = most(range, least(extent * startup.boost, AT(p, LAST_RANGE, j)));
        range = either(outgrows & (Mask)(AT(p, GROWN, j) == 0), expected, range);
    }
    const Lanes floor = most(AT(p, KNOWN_RANGE, j), all(TINY_SCALE));
    return (Measure){AT(p, NOISE, j) + ROUNDING * magnitude,
                     1 / most(range, most(LEAST_RANGE * magnitude, floor))};
}

static inline void keep_miss(Buffers p, ptrdiff_t j, Lanes miss, Lanes change, Lanes last_change)
{
    AT(p, MAX_MISS, j) = most(AT(p, MAX_MISS, j), miss);
    AT(p, MAX_SMOOTH_MISS, j) = most(AT(p, MAX_SMOOTH_MISS, j), least(miss, least(change, last_change)));
}

/* `weighs` is a constant where this is inlined, so that a fixed step pays nothing for it. */
static inline __attribute__((always_inline)) int estimate(const Kernel *k, const Operation *op,
                                                          int weighs)
{
    double *r = k->registers;
    const Buffers p = buffers(k);
    const double w0 = r[STEP], w1 = w0 + r[AGE1], w2 = w0 + r[AGE2];
    const double r0 = 1 / w0, r1 = 1 / w1, r2 = 1 / w2;
    const int used = (int)lesser(r[DEGREE], r[POINTS] - 1), highest = (int)r[POINTS] - 1;
    const Startup startup = startup_growth(r);
    Lanes error0 = all(0), error1 = all(0), error2 = all(0), error3 = all(0), row_error = all(0);
    Mask faults = {0};
    EACH_BLOCK(j, op->number[0]) {
        const Measure m = measure(p, j, startup);
        const Lanes g0 = AT(p, VALUE, j) - AT(p, HISTORY0, j), g1 = g0 * r0 - AT(p, HISTORY1, j);
        const Lanes g2 = g1 * r1 - AT(p, HISTORY2, j), g3 = g2 * r2 - AT(p, HISTORY3, j);
        const Lanes gap0 = size_of(g0), gap1 = size_of(g1) * w0;
        const Lanes gap2 = size_of(g2) * (w0 * w1), gap3 = size_of(g3) * (w0 * w1 * w2);
        Lanes miss0 = (gap0 - m.allowance) * m.weight, miss1 = (gap1 - m.allowance) * m.weight;
        Lanes miss2 = (gap2 - m.allowance) * m.weight, miss3 = (gap3 - m.allowance) * m.weight;
        if (weighs) {
            const Lanes weight = AT(p, WEIGHT, j);
            row_error = most(
                row_error, highest == 3 ? miss3 : highest == 2 ? miss2 : highest == 1 ? miss1 : miss0);
            miss0 *= weight, miss1 *= weight, miss2 *= weight, miss3 *= weight;
        }
        error0 = most(error0, miss0), error1 = most(error1, miss1);
        error2 = most(error2, miss2), error3 = most(error3, miss3);
        const Lanes gap = used == 3 ? gap3 : used == 2 ? gap2 : used == 1 ? gap1 : gap0;
        AT(p, SIGNAL_ERROR, j) = used == 3 ? miss3 : used == 2 ? miss2 : used == 1 ? miss1 : miss0;
        keep_miss(p, j, gap, gap0, size_of(AT(p, HISTORY1, j)) * r[AGE1]);
        faults |= not_finite(g0);
    }
    if (any(faults)) return STOP;
    r[ERROR0] = greatest_lane(error0), r[ERROR1] = greatest_lane(error1);
    r[ERROR2] = greatest_lane(error2), r[ERROR3] = greatest_lane(error3);
    if (weighs) r[ROW_ERROR] = greatest_lane(row_error);
    return GO;
}

static OUT_OF_LINE int weighed_estimate(const Kernel *k, const Operation *op)
{
    return estimate(k, op, 1);
}

static inline int track_changes(const Kernel *k, const Operation *op)
{
    const Buffers p = buffers(k);
    Mask faults = {0};
    EACH_BLOCK(j, op->number[0]) {
        const Lanes change = size_of(AT(p, VALUE, j) - AT(p, HISTORY0, j));
        faults |= not_finite(change);
        keep_miss(p, j, change, change, AT(p, LAST_CHANGE, j));
        AT(p, LAST_CHANGE, j) = change;
    }
    return any(faults);
}

static OUT_OF_LINE int spread(const Kernel *k, const Operation *op)
{
    const Buffers p = buffers(k);
    const Startup startup = startup_growth(k->registers);
    double largest = 0;
    int j;
    EACH_SLOT(j, op->list[0]) {
        const int lane = j % LANES, block = j - lane;
        const Measure m = measure(p, block, startup);
        const Lanes change = size_of(AT(p, VALUE, block) - AT(p, HISTORY0, block));
        largest = greater(largest, ((change - m.allowance) * m.weight)[lane]);
    }
    k->registers[SPREAD] = largest;
    return GO;
}

static OUT_OF_LINE void note_growth(const Kernel *k, int signals)
{
    const double pace = take_off_pace(k->registers), *value = k->buffer[VALUE];
    const double *low = k->buffer[LOW], *high = k->buffer[HIGH];
    for (int j = 0; j < signals; j++) {
        const double old = high[j] - low[j];
        if (old > 0 && greater(high[j], value[j]) - lesser(low[j], value[j]) <= old * pace)
            k->buffer[GROWN][j] = 1;
    }
}

static inline int commit(const Kernel *k, const Operation *op)
{
    double *r = k->registers;
    const Buffers p = buffers(k);
    const double h = r[STEP], a1 = r[AGE1], points = r[POINTS], age = r[TIME] - r[RESTART];
    const int signals = op->number[0];
    if (age < r[STARTUP] && age > r[UNJUDGED]) note_growth(k, signals);
    for (int j = op->number[1]; j < signals; j++) k->buffer[PREVIOUS][j] = k->buffer[HISTORY0][j];
    if (op->number[2]) {
        const double r0 = 1 / h, r1 = points >= 2 ? 1 / (h + a1) : 0;
        const double r2 = points >= 3 ? 1 / (h + r[AGE2]) : 0;
        EACH_BLOCK(j, signals) {
            const Lanes e1 = (AT(p, VALUE, j) - AT(p, HISTORY0, j)) * r0;
            const Lanes e2 = (e1 - AT(p, HISTORY1, j)) * r1, e3 = (e2 - AT(p, HISTORY2, j)) * r2;
            AT(p, HISTORY1, j) = e1, AT(p, HISTORY2, j) = e2, AT(p, HISTORY3, j) = e3;
        }
    }
    if (op->number[2] > 1) {
        const double weight = h / (r[END] - r[START]);
        r[STEP_SQUARES] += h * h;
        EACH_BLOCK(j, signals) {
            const Lanes y = AT(p, VALUE, j);
            AT(p, AVERAGE, j) += weight * (y - AT(p, AVERAGE, j));
            AT(p, DEVIATION, j) += weight * (size_of(y - AT(p, AVERAGE, j)) - AT(p, DEVIATION, j));
        }
    }
    EACH_BLOCK(j, signals) {
        const Lanes y = AT(p, VALUE, j);
        AT(p, HISTORY0, j) = y;
        AT(p, LOW, j) = least(AT(p, LOW, j), y), AT(p, HIGH, j) = most(AT(p, HIGH, j), y);
    }
    r[AGE2] = h + a1, r[AGE1] = h;
    if (points < 4) r[POINTS] = points + 1;
    r[TIME] = r[END];
    r[STEPS] += 1;
    return GO;
}

static OUT_OF_LINE int restart_history(const Kernel *k, const Operation *op)
{
    double *r = k->registers, *const *p = k->buffer;
    for (int j = 0; j < op->number[0]; j++)
        if (!isfinite(p[VALUE][j])) return STOP;
    for (int j = 0; j < op->number[0]; j++) {
        const double y = p[HISTORY0][j] = p[PREVIOUS][j] = p[VALUE][j];
        p[LOW][j] = lesser(p[LOW][j], y), p[HIGH][j] = greater(p[HIGH][j], y);
        if (r[STEPS] == 0) p[AVERAGE][j] = y;
        p[HISTORY1][j] = p[HISTORY2][j] = p[HISTORY3][j] = 0;
    }
    r[POINTS] = 1, r[RESTART] = r[TIME];
    r[MORE_POINTS] = r[EXTRA_DEGREE] = r[ROW_EXTRA_DEGREE] = 0;
    const size_t count = (size_t)r[PENDING];
    if (count && k->rows[(count - 1) * k->row_width] >= r[TIME] - 4 * r[SHORTEST])
        r[PENDING] -= 1, r[ROW] -= 1;
    return GO;
}

static OUT_OF_LINE int power(const Kernel *k, const Operation *op)
{
    const double *r = k->registers, h = r[AGE1];
    const int i = op->number[0], j = op->number[2];
    for (int n = 0; n < 3; n++) { /* Simpson's rule. */
        const double since = h * n / 2, s = since - h, weight = h * (n == 1 ? 4 : 1) / 6;
        const double u = i < 0 ? 1 : op->number[1] ? k->buffer[TAKEN][i] : k->buffer[CURVE0][i]
            + since * (k->buffer[CURVE1][i]
                + since * (k->buffer[CURVE2][i] + since * k->buffer[CURVE3][i]));
        const double y = j < 0 ? 1 : k->buffer[HISTORY0][j] + s * (k->buffer[HISTORY1][j]
            + (s + h) * (k->buffer[HISTORY2][j] + (s + r[AGE2]) * k->buffer[HISTORY3][j]));
        k->buffer[INTEGRAL][op->list[0].items[0]] += weight * (u * y);
        k->buffer[INTEGRAL][op->list[0].items[1]] += weight * fabs(u * y);
    }
    return GO;
}

/* What the history makes of a signal at s from TIME. */
static inline double polynomial(const Kernel *k, int j, double s, int degree)
{
    const double *r = k->registers, ages[] = {0, r[AGE1], r[AGE2], r[AGE3], r[AGE4]};
    double value = k->buffer[HISTORY0 + degree][j];
    for (int n = degree - 1; n >= 0; n--) value = k->buffer[HISTORY0 + n][j] + (s + ages[n]) * value;
    return value;
}

/* A signal at s <= 0 from TIME, within the last step. Those from `continuous` on are held. */
static inline double between(const Kernel *k, int j, int continuous, double s)
{
    const double *r = k->registers;
    if (s >= -r[EPSILON]) return k->buffer[HISTORY0][j];
    if (j >= continuous) return k->buffer[PREVIOUS][j];
    if (r[ROW_EXTRA_DEGREE] == 0) return polynomial(k, j, s, 3);
    return r[ROW_EXTRA_DEGREE] == 1 ? polynomial(k, j, s, 4) : polynomial(k, j, s, 5);
}

static inline int rows(const Kernel *k, const Operation *op)
{
    double *r = k->registers;
    const List slots = op->list[0];
    for (;;) {
        const double time = r[START] + r[ROW] * r[INTERVAL], s = time - r[TIME];
        if (s > r[EPSILON] || time > r[ROWS_UNTIL]) return GO;
        if (r[PENDING] >= (double)k->row_capacity) return STOP;
        double *cell = k->rows + (size_t)r[PENDING] * (slots.count + 1);
        int j;
        *cell++ = time;
        if (s >= -r[EPSILON]) {
            EACH_SLOT(j, slots) *cell++ = k->buffer[HISTORY0][j];
        } else {
            EACH_SLOT(j, slots) *cell++ = between(k, j, op->number[0], s);
        }
        r[ROW] += 1;
        r[PENDING] += 1;
    }
}
