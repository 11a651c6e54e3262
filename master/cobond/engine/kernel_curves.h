/* The operations that say what signals and inputs do during a step. */

#define EACH_SLOT(j, list) \
    for (const int32_t *at = (list).items, *end = at + (list).count; at < end && ((j) = *at, 1); at++)

static inline double lesser(double a, double b) { return b < a ? b : a; }
static inline double greater(double a, double b) { return b > a ? b : a; }

static inline void set_curve(const Kernel *k, int j, double c0, double c1, double c2, double c3)
{
    k->plane[CURVE0][j] = c0;
    k->plane[CURVE1][j] = c1;
    k->plane[CURVE2][j] = c2;
    k->plane[CURVE3][j] = c3;
}

static inline int linear(const Kernel *k, const Operation *op)
{
    const List targets = op->list[0];
    const int32_t *ends = op->list[1].items, *sources = op->list[2].items;
    const double *gains = op->weights, *offsets = gains + op->list[2].count;
    for (int p = 0; p < op->number[2]; p++) {
        const double *from = k->plane[op->number[0] + p];
        double *to = k->plane[op->number[1] + p];
        if (op->list[1].count == 0) {
            for (size_t i = 0; i < targets.count; i++)
                to[targets.items[i]] = (p == 0 ? offsets[i] : 0) + gains[i] * from[sources[i]];
            continue;
        }
        int32_t term = 0;
        for (size_t i = 0; i < targets.count; i++) {
            double sum = p == 0 ? offsets[i] : 0;
            for (; term < ends[i]; term++) sum += gains[term] * from[sources[term]];
            to[targets.items[i]] = sum;
        }
    }
    return GO;
}

static inline int copy(const Kernel *k, const Operation *op)
{
    const double *from = k->plane[op->number[0]];
    double *to = k->plane[op->number[1]];
    int j;
    EACH_SLOT(j, op->list[0]) to[j] = from[j];
    return GO;
}

static inline int predict(const Kernel *k, const Operation *op)
{
    const double *r = k->registers, degree = r[DEGREE], a1 = r[AGE1], a2 = r[AGE2];
    int j;
    EACH_SLOT(j, op->list[0]) {
        const double d1 = degree >= 1 ? k->plane[HISTORY1][j] : 0;
        const double d2 = degree >= 2 ? k->plane[HISTORY2][j] : 0;
        const double d3 = degree >= 3 ? k->plane[HISTORY3][j] : 0;
        set_curve(k, j, k->plane[HISTORY0][j], d1 + a1 * (d2 + a2 * d3), d2 + (a1 + a2) * d3, d3);
    }
    return GO;
}

static inline int interpolate(const Kernel *k, const Operation *op)
{
    const double *r = k->registers, h = r[STEP], a1 = r[AGE1];
    const double degree = lesser(greater(r[DEGREE], op->number[0]), r[POINTS]);
    const double r1 = 1 / h, r2 = degree >= 2 ? 1 / (h + a1) : 0;
    const double r3 = degree >= 3 ? 1 / (h + r[AGE2]) : 0;
    int j;
    EACH_SLOT(j, op->list[0]) {
        const double y = k->plane[VALUE][j], d0 = k->plane[HISTORY0][j], e1 = (y - d0) * r1;
        const double e2 = (e1 - k->plane[HISTORY1][j]) * r2, e3 = (e2 - k->plane[HISTORY2][j]) * r3;
        if (degree == 0) set_curve(k, j, y, 0, 0, 0);
        else set_curve(k, j, d0, e1 - h * (e2 + a1 * e3), e2 + (a1 - h) * e3, e3);
    }
    return GO;
}

static inline double curve_mean(const Kernel *k, int j, double h)
{
    return k->plane[CURVE0][j] + h * (k->plane[CURVE1][j] / 2
        + h * (k->plane[CURVE2][j] / 3 + h * k->plane[CURVE3][j] / 4));
}

static inline int mean(const Kernel *k, const Operation *op)
{
    int j;
    EACH_SLOT(j, op->list[0]) k->plane[op->number[0]][j] = curve_mean(k, j, k->registers[STEP]);
    return GO;
}

static inline int final(const Kernel *k, const Operation *op)
{
    const double h = k->registers[STEP];
    int j;
    EACH_SLOT(j, op->list[0]) k->plane[op->number[0]][j] = k->plane[CURVE0][j]
        + h * (k->plane[CURVE1][j] + h * (k->plane[CURVE2][j] + h * k->plane[CURVE3][j]));
    return GO;
}

static inline int head(const Kernel *k, const Operation *op)
{
    int j;
    EACH_SLOT(j, op->list[0]) k->plane[RAW][j] =
        (curve_mean(k, j, k->registers[STEP]) - TAIL * k->plane[TAKEN][j]) / (1 - TAIL);
    return GO;
}

static inline int accumulate(const Kernel *k, const Operation *op)
{
    const double h = k->registers[STEP];
    int j;
    EACH_SLOT(j, op->list[0]) k->plane[INTEGRAL][j] += h * curve_mean(k, j, h);
    return GO;
}

static inline double on_line(const Kernel *k, int j, double time)
{
    return k->plane[LINE_VALUE][j] + k->plane[LINE_SLOPE][j] * (time - k->plane[LINE_TIME][j]);
}

static inline int line(const Kernel *k, const Operation *op)
{
    int j;
    EACH_SLOT(j, op->list[0]) {
        k->plane[VALUE][j] = on_line(k, j, k->registers[END]);
        set_curve(k, j, on_line(k, j, k->registers[TIME]), k->plane[LINE_SLOPE][j], 0, 0);
    }
    return GO;
}
