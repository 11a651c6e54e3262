/* The operations that say what signals and inputs do during a step. */

#define EACH_SLOT(j, list) \
    for (const int32_t *at = (list).items, *end = at + (list).count; at < end && ((j) = *at, 1); at++)

/* For doubles and for lanes. Its two halves can be worked out at once. */
#define MEAN_OF(c0, c1, c2, c3, h) \
    ((c0 + c1 * (h * 0.5)) + (c2 * (h * h * (1.0 / 3)) + c3 * (h * h * h * 0.25)))

static inline void set_curve(const Kernel *k, int j, double c0, double c1, double c2, double c3)
{
    const double h = k->registers[STEP];
    k->buffer[CURVE0][j] = c0;
    k->buffer[CURVE1][j] = c1;
    k->buffer[CURVE2][j] = c2;
    k->buffer[CURVE3][j] = c3;
    k->buffer[MEAN][j] = MEAN_OF(c0, c1, c2, c3, h);
}

static inline int linear(const Kernel *k, const Operation *op)
{
    const int32_t *targets = op->list[0].items, *ends = op->list[1].items;
    const int32_t *sources = op->list[2].items;
    const size_t count = op->list[0].count;
    const double *gains = op->weights, *offsets = gains + op->list[2].count;
    if (op->list[1].count == 0 && op->number[2] == 1) {
        const double *from = k->buffer[op->number[0]];
        double *to = k->buffer[op->number[1]];
        for (size_t i = 0; i < count; i++) to[targets[i]] = offsets[i] + gains[i] * from[sources[i]];
        return GO;
    }
    for (int p = 0; p < op->number[2]; p++) {
        const double *from = k->buffer[op->number[0] + p];
        double *to = k->buffer[op->number[1] + p];
        if (op->list[1].count == 0) {
            for (size_t i = 0; i < count; i++)
                to[targets[i]] = (p == 0 ? offsets[i] : 0) + gains[i] * from[sources[i]];
            continue;
        }
        int32_t term = 0;
        for (size_t i = 0; i < count; i++) {
            double sum = p == 0 ? offsets[i] : 0;
            for (; term < ends[i]; term++) sum += gains[term] * from[sources[term]];
            to[targets[i]] = sum;
        }
    }
    return GO;
}

static OUT_OF_LINE int copy(const Kernel *k, const Operation *op)
{
    const double *from = k->buffer[op->number[0]];
    double *to = k->buffer[op->number[1]];
    int j;
    EACH_SLOT(j, op->list[0]) to[j] = from[j];
    return GO;
}

static OUT_OF_LINE int lookup(const Kernel *k, const Operation *op)
{
    double *value = k->buffer[op->number[0]];
    const double *const last = op->weights + 2 * op->number[1];
    int j;
    EACH_SLOT(j, op->list[0]) {
        const double *pair = op->weights;
        while (pair < last && pair[0] != value[j]) pair += 2;
        if (pair < last) value[j] = pair[1];
        else if (op->number[2]) return STOP;
    }
    return GO;
}

/* It runs on to the end of a block. Whatever needs those slots' curves sets them afterwards. */
static inline int predict(const Kernel *k, const Operation *op)
{
    const double *r = k->registers, degree = r[DEGREE], h = r[STEP], a1 = r[AGE1], a2 = r[AGE2];
    const Buffers p = buffers(k);
    EACH_BLOCK(j, op->number[0]) {
        const Lanes c0 = AT(p, HISTORY0, j), d1 = degree >= 1 ? AT(p, HISTORY1, j) : all(0);
        const Lanes d2 = degree >= 2 ? AT(p, HISTORY2, j) : all(0);
        const Lanes c3 = degree >= 3 ? AT(p, HISTORY3, j) : all(0);
        const Lanes c1 = d1 + a1 * (d2 + a2 * c3), c2 = d2 + (a1 + a2) * c3;
        AT(p, CURVE0, j) = c0, AT(p, CURVE1, j) = c1, AT(p, CURVE2, j) = c2, AT(p, CURVE3, j) = c3;
        AT(p, MEAN, j) = MEAN_OF(c0, c1, c2, c3, h);
    }
    return GO;
}

static OUT_OF_LINE int hold(const Kernel *k, const Operation *op)
{
    int j;
    EACH_SLOT(j, op->list[0]) set_curve(k, j, k->buffer[HISTORY0][j], 0, 0, 0);
    return GO;
}

static OUT_OF_LINE int interpolate(const Kernel *k, const Operation *op)
{
    const double *r = k->registers, h = r[STEP], a1 = r[AGE1];
    const double degree = lesser(greater(r[DEGREE], op->number[0]), r[POINTS]);
    const double r1 = 1 / h, r2 = degree >= 2 ? 1 / (h + a1) : 0;
    const double r3 = degree >= 3 ? 1 / (h + r[AGE2]) : 0;
    int j;
    EACH_SLOT(j, op->list[0]) {
        const double y = k->buffer[VALUE][j], d0 = k->buffer[HISTORY0][j], e1 = (y - d0) * r1;
        const double e2 = (e1 - k->buffer[HISTORY1][j]) * r2, e3 = (e2 - k->buffer[HISTORY2][j]) * r3;
        if (degree == 0) set_curve(k, j, y, 0, 0, 0);
        else set_curve(k, j, d0, e1 - h * (e2 + a1 * e3), e2 + (a1 - h) * e3, e3);
    }
    return GO;
}

static inline double curve_mean(const Kernel *k, int j, double h)
{
    return MEAN_OF(k->buffer[CURVE0][j], k->buffer[CURVE1][j], k->buffer[CURVE2][j],
                   k->buffer[CURVE3][j], h);
}

static OUT_OF_LINE int limit_curves(const Kernel *k, const Operation *op)
{
    const double h = k->registers[STEP], *limits = op->weights;
    int j;
    EACH_SLOT(j, op->list[0]) {
        const double low = *limits++, high = *limits++, c0 = k->buffer[CURVE0][j];
        const double c1 = k->buffer[CURVE1][j], c2 = k->buffer[CURVE2][j], c3 = k->buffer[CURVE3][j];
        const double discriminant = c2 * c2 - 3 * c3 * c1;
        const double q = discriminant > 0 ? -(c2 + copysign(sqrt(discriminant), c2)) : 0;
        const double turns[] = {h, q != 0 ? c1 / q : h, c3 != 0 ? q / (3 * c3) : h};
        double share = 1;
        for (int i = 0; i < 3 && low <= c0 && c0 <= high; i++) {
            const double s = turns[i], change = s * (c1 + s * (c2 + s * c3));
            const double room = INSIDE * ((change > 0 ? high : low) - c0);
            if (s > 0 && s <= h && fabs(change) > fabs(room)) share = lesser(share, room / change);
        }
        set_curve(k, j, c0, share * c1, share * c2, share * c3);
    }
    return GO;
}

static OUT_OF_LINE int end_value(const Kernel *k, const Operation *op)
{
    const double h = k->registers[STEP];
    int j;
    EACH_SLOT(j, op->list[0]) k->buffer[TAKEN][j] = k->buffer[CURVE0][j]
        + h * (k->buffer[CURVE1][j] + h * (k->buffer[CURVE2][j] + h * k->buffer[CURVE3][j]));
    return GO;
}

static OUT_OF_LINE int first_part_value(const Kernel *k, const Operation *op)
{
    int j;
    EACH_SLOT(j, op->list[0]) k->buffer[RAW][j] =
        (curve_mean(k, j, k->registers[STEP]) - TAIL * k->buffer[TAKEN][j]) / (1 - TAIL);
    return GO;
}

static OUT_OF_LINE int accumulate(const Kernel *k, const Operation *op)
{
    const double h = k->registers[STEP];
    int j;
    EACH_SLOT(j, op->list[0]) k->buffer[INTEGRAL][j] += h * curve_mean(k, j, h);
    return GO;
}

static inline double on_line(const Kernel *k, int j, double time)
{
    return k->buffer[LINE_VALUE][j] + k->buffer[LINE_SLOPE][j] * (time - k->buffer[LINE_TIME][j]);
}

static OUT_OF_LINE int line(const Kernel *k, const Operation *op)
{
    int j;
    EACH_SLOT(j, op->list[0]) {
        k->buffer[VALUE][j] = on_line(k, j, k->registers[END]);
        set_curve(k, j, on_line(k, j, k->registers[TIME]), k->buffer[LINE_SLOPE][j], 0, 0);
    }
    return GO;
}
