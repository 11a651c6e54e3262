/* Prediction of degree 4 and 5, which engine/high_degree.py explains. */

typedef struct {
    double fourth[6], fifth[6];
} Terms;

static inline void reduce_to_cubic(double *c, double h)
{
    for (int n = 5; n >= 4; n--)
        c[n - 1] += 2 * h * c[n], c[n - 2] -= 1.2 * h * h * c[n], c[n - 3] += 0.2 * h * h * h * c[n];
}

static inline Terms newton_terms(const double ages[5], double h)
{
    Terms t = {{1}, {0}};
#pragma GCC unroll 4
    for (int n = 0; n < 4; n++)
#pragma GCC unroll 5
        for (int i = 4; i >= 0; i--) t.fourth[i] = t.fourth[i] * ages[n] + (i ? t.fourth[i - 1] : 0);
    for (int i = 0; i < 6; i++) t.fifth[i] = t.fourth[i] * ages[4] + (i ? t.fourth[i - 1] : 0);
    reduce_to_cubic(t.fourth, h), reduce_to_cubic(t.fifth, h);
    return t;
}

static inline void add_terms(const Kernel *k, int j, const Terms *t, double d4, double d5)
{
    double c[4];
    if (k->registers[EXTRA_DEGREE] < 2) d5 = 0;
    for (int n = 1; n < 4; n++) c[n] = k->buffer[CURVE0 + n][j] + d4 * t->fourth[n] + d5 * t->fifth[n];
    set_curve(k, j, k->buffer[CURVE0][j], c[1], c[2], c[3]);
}

/* One over the time from END back to each point of the history. */
typedef struct {
    double of[5];
} Inverses;

static inline Inverses inverse_spans(const double *r)
{
    const double h = r[STEP];
    return (Inverses){
        {1 / h, 1 / (h + r[AGE1]), 1 / (h + r[AGE2]), 1 / (h + r[AGE3]), 1 / (h + r[AGE4])}};
}

typedef struct {
    Lanes fourth, fifth;
} Differences;

static inline Differences differences(Buffers p, ptrdiff_t j, const Inverses *inverses)
{
    const double *x = inverses->of;
    const Lanes e1 = (AT(p, VALUE, j) - AT(p, HISTORY0, j)) * x[0], e2 = (e1 - AT(p, HISTORY1, j)) * x[1];
    const Lanes e3 = (e2 - AT(p, HISTORY2, j)) * x[2], e4 = (e3 - AT(p, HISTORY3, j)) * x[3];
    return (Differences){e4, (e4 - AT(p, HISTORY4, j)) * x[4]};
}

static OUT_OF_LINE int predict_higher(const Kernel *k, const Operation *op)
{
    const double *r = k->registers, ages[] = {0, r[AGE1], r[AGE2], r[AGE3], r[AGE4]};
    const Terms terms = newton_terms(ages, r[STEP]);
    int j;
    EACH_SLOT(j, op->list[0]) add_terms(k, j, &terms, k->buffer[HISTORY4][j], k->buffer[HISTORY5][j]);
    return GO;
}

static OUT_OF_LINE int interpolate_higher(const Kernel *k, const Operation *op)
{
    const double *r = k->registers, ages[] = {-r[STEP], 0, r[AGE1], r[AGE2], r[AGE3]};
    const Terms terms = newton_terms(ages, r[STEP]);
    const Inverses inverses = inverse_spans(r);
    int j;
    EACH_SLOT(j, op->list[0]) {
        const int lane = j % LANES;
        const Differences d = differences(buffers(k), j - lane, &inverses);
        add_terms(k, j, &terms, d.fourth[lane], d.fifth[lane]);
    }
    return GO;
}

static OUT_OF_LINE int estimate_higher(const Kernel *k, const Operation *op)
{
    double *r = k->registers;
    const double h = r[STEP], extra = r[ROW_EXTRA_DEGREE] = r[EXTRA_DEGREE];
    if (r[MORE_POINTS] == 0) return GO;
    const double span4 = h * (h + r[AGE1]) * (h + r[AGE2]) * (h + r[AGE3]) * (h + r[AGE4]);
    const double span5 = span4 * (h + r[AGE5]), last_inverse = 1 / (h + r[AGE5]);
    const Buffers p = buffers(k);
    const Inverses inverses = inverse_spans(r);
    const Startup startup = startup_growth(r);
    Lanes error4 = all(0), error5 = all(0), row_error = all(0);
    EACH_BLOCK(j, op->number[0]) {
        const Measure m = measure(p, j, startup);
        const Lanes e5 = differences(p, j, &inverses).fifth, e6 = (e5 - AT(p, HISTORY5, j)) * last_inverse;
        const Lanes miss4 = (size_of(e5) * span4 - 2 * m.allowance) * m.weight;
        const Lanes miss5 = (size_of(e6) * span5 - 4 * m.allowance) * m.weight;
        error4 = most(error4, miss4 * AT(p, WEIGHT, j)), error5 = most(error5, miss5 * AT(p, WEIGHT, j));
        row_error = most(row_error, extra > 1 ? miss5 : miss4);
    }
    r[ERROR4] = greatest_lane(error4), r[ERROR5] = greatest_lane(error5);
    if (extra != 0) r[ROW_ERROR] = greatest_lane(row_error);
    return GO;
}

static OUT_OF_LINE int commit_higher(const Kernel *k, const Operation *op)
{
    double *r = k->registers;
    const double h = r[STEP];
    if (r[POINTS] == 4) {
        const Buffers p = buffers(k);
        const Inverses inverses = inverse_spans(r);
        EACH_BLOCK(j, op->number[0]) {
            const Differences d = differences(p, j, &inverses);
            AT(p, HISTORY4, j) = d.fourth, AT(p, HISTORY5, j) = d.fifth;
        }
        r[MORE_POINTS] = lesser(r[MORE_POINTS] + 1, 2);
    }
    r[AGE5] = h + r[AGE4], r[AGE4] = h + r[AGE3], r[AGE3] = h + r[AGE2];
    return GO;
}
