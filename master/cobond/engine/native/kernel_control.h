/* The operations that size, judge and log the steps. engine/step_control.py explains them. */

static inline int next_grid_step(double *r)
{
    r[GRID] += 1;
    r[END] = r[START] + r[GRID] * r[STEP];
    return GO;
}

static inline int next_batch_step(double *r)
{
    if (r[TIME] + 2 * r[NEXT_STEP] >= r[BATCH_UNTIL]) return STOP;
    r[END] = r[TIME] + r[NEXT_STEP];
    r[STEP] = r[END] - r[TIME];
    return GO;
}

static inline int check_band(const double *r, const Operation *op)
{
    const double error = r[ERROR0 + (int)r[DEGREE]];
    for (int d = 0; d < 4 && op->number[0]; d++)
        if (r[ERROR0 + d] < error) return STOP;
    return !(r[LEAST_ERROR] <= error && error <= r[MOST_ERROR] && r[LEAST_SPREAD] <= r[SPREAD]
             && r[SPREAD] <= r[MOST_SPREAD]);
}

static inline int track_errors(double *r, const Operation *op)
{
    const int used = (int)r[DEGREE];
    const double error = r[ERROR0 + used];
#pragma GCC unroll 4
    for (int d = 0; d < 4; d++) r[WORST0 + d] = greater(r[WORST0 + d], r[ERROR0 + d]);
    if (!op->number[0] || 2 * lesser(lesser(r[ERROR0], r[ERROR1]), r[ERROR2]) >= error) return GO;
    for (int d = 0; d < used; d++)
        if (2 * r[ERROR0 + d] < error) return STOP;
    return GO;
}

static inline double step_ratio(double error, double tolerance, double order)
{
    const double share = error / tolerance;
    return greater(order == 4 ? sqrt(sqrt(share)) : pow(share, 1 / order), LEAST_RATIO);
}

static inline double growth(double ratio, double last_ratio)
{
    const double proportional = last_ratio / ratio, both = SAFETY / ratio * proportional;
    return lesser(greater(pow(both * both * both * proportional, 0.1), MIN_FACTOR), MAX_FACTOR);
}

typedef struct {
    double coupling, rows;
} Ratios;

static inline Ratios ratios(const double *r, int full_points)
{
    static const double interpolation_shares[] = {1, 1.0 / 8, 1.0 / 16, 1.0 / 24, 1.0 / 33, 1.0 / 43};
    if (r[END] <= r[RESTART] + r[UNJUDGED]) return (Ratios){LEAST_RATIO, LEAST_RATIO};
    const double tolerance = r[TOLERANCE], points = r[POINTS], degree = lesser(r[DEGREE], points - 1);
    double error = r[ERROR0 + (int)degree], order = degree + 1;
    const int extra = (int)r[EXTRA_DEGREE];
    if (extra) {
        error = r[ERROR4 + extra - 1], order += extra;
    } else if (points < full_points) {
        const double power = (order + 1) / order * full_points / (full_points + 1);
        error = pow(error, power), order *= power;
    }
    double ratio = step_ratio(error, tolerance, order);
    if (r[SPREAD] > 0) ratio = greater(ratio, step_ratio(r[SPREAD] * r[SPREAD] / 3, tolerance, 2));
    const double row_error = r[ROW_ERROR] * interpolation_shares[(int)points + extra - 1];
    return (Ratios){ratio, step_ratio(row_error, tolerance, points + extra)};
}

static inline double next_row(const double *r)
{
    const double row = r[START] + r[ROW] * r[INTERVAL];
    return row - r[TIME] <= 4 * r[SHORTEST] ? row + r[INTERVAL] : row;
}

static inline double bounded(const double *r, double step)
{
    return lesser(greater(step, r[MIN_STEP]), r[MAX_STEP]);
}

static inline void resize(double *r, Ratios found, int has_passed, int full_points)
{
    const double step = r[STEP], points = r[POINTS], ratio = found.coupling;
    const int is_starting = r[LAST_RATIO] == 0;
    r[ROW_STEP] = step * SAFETY / found.rows;
    if (ratio > 1) {
        r[NEXT_STEP] = bounded(r, step * greater(SAFETY / ratio, MIN_FACTOR * (points > 1)));
        if (is_starting && points > 1) r[LAST_RATIO] = SAFETY;
    }
    if (points == 1 && r[STEPS] != 0) r[FIRST_STEP] = step * lesser(SAFETY / ratio, MAX_START_FACTOR);
    if (!has_passed) return;
    double factor = is_starting ? lesser(SAFETY / (2 * ratio), MAX_START_FACTOR) : 0;
    if (is_starting && (points < full_points || factor >= MAX_FACTOR)) {
        factor = greater(factor, MAX_FACTOR);
    } else {
        factor = is_starting ? greater(factor, 1) : growth(ratio, r[LAST_RATIO]);
        r[LAST_RATIO] = ratio;
    }
    r[NEXT_STEP] = bounded(r, factor < 1 ? step * factor : greater(step * factor, r[NEXT_STEP]));
}

static inline void choose_degree(double *r)
{
    const int last = (int)r[POINTS] - 1;
    int best = 0;
    for (int d = 1; d < last; d++) best = r[ERROR0 + d] < r[ERROR0 + best] ? d : best;
    r[DEGREE] = r[ERROR0 + last] <= r[ERROR0 + best] ? 3 : best;
    const int has_fourth = r[DEGREE] == 3 && r[MORE_POINTS] >= 1 && 2 * r[ERROR4] < r[ERROR3];
    r[EXTRA_DEGREE] = has_fourth + (has_fourth && r[MORE_POINTS] >= 2 && 2 * r[ERROR5] < r[ERROR4]);
}

static OUT_OF_LINE int control_step(double *r, const Operation *op)
{
    const Ratios found = ratios(r, op->number[1]);
    const int has_passed =
        found.coupling <= 1 && (found.rows <= 1 || next_row(r) >= r[END] - 4 * r[SHORTEST]);
    const int is_rough = r[POINTS] == 4 && found.coupling > ROUGH_RATIO && 2 * r[ERROR3] > r[ERROR2];
    if (r[ROUGH_STEPS] + is_rough >= r[ROUGH_LIMIT]) return STOP;
    if (!has_passed && (r[STEP] <= r[LEAST_RETRY] || r[RETRIES] >= MAX_RETRIES)) return STOP;
    r[ROUGH_STEPS] += is_rough;
    resize(r, found, has_passed, op->number[1]);
    if (op->number[2] && (has_passed || r[POINTS] == 4)) choose_degree(r);
    r[REJECTED] += !has_passed, r[RETRIES] = has_passed ? 0 : r[RETRIES] + 1;
    return has_passed ? GO : JUMP;
}

static OUT_OF_LINE int restart_step(double *r)
{
    r[NEXT_STEP] = bounded(r, r[FIRST_STEP] != 0 ? r[FIRST_STEP] : r[NEXT_STEP] * pow(r[TOLERANCE], 0.375));
    r[LAST_RATIO] = r[ROW_STEP] = 0;
    return GO;
}

/* The earliest time event of these members, or BATCH_UNTIL if that comes no later. */
static inline double next_limit(const Kernel *k, List members)
{
    const double *r = k->registers;
    double limit = INFINITY;
    int m;
    EACH_SLOT(m, members) limit = lesser(limit, k->members[m].report[NEXT_EVENT]);
    return limit > r[BATCH_UNTIL] - r[EPSILON] ? r[BATCH_UNTIL] : limit;
}

static OUT_OF_LINE int next_controlled_step(const Kernel *k, const Operation *op)
{
    double *r = k->registers, limit = next_limit(k, op->list[0]), size = r[NEXT_STEP];
    const double time = r[TIME], row_step = greater(r[ROW_STEP], r[MIN_STEP]);
    if (time >= limit - r[EPSILON]) return STOP;
    if (r[POINTS] > 1) size = lesser(size, greater(MAX_START_FACTOR * r[AGE1], r[MIN_STEP]));
    if (size > row_step) {
        const double row = next_row(r);
        if (row - time < row_step) size = row_step;
        else if (row < limit - 4 * r[SHORTEST]) limit = row;
    }
    const double remaining = limit - time;
    r[END] = 2 * size < remaining ? time + size : 1.05 * size >= remaining ? limit : time + remaining / 2;
    r[STEP] = r[END] - time;
    return GO;
}

static inline int log_step(const Kernel *k)
{
    double *r = k->registers, *log = k->workspace;
    if (r[STEPS] < r[LOGGED] * r[LOG_STRIDE]) return GO;
    const size_t count = (size_t)r[LOGGED]++;
    log[2 * count] = r[TIME], log[2 * count + 1] = r[STEP];
    if (count + 1 < KEPT_STEPS) return GO;
    for (size_t i = 1; i < KEPT_STEPS / 2; i++) log[2 * i] = log[4 * i], log[2 * i + 1] = log[4 * i + 1];
    r[LOGGED] = KEPT_STEPS / 2, r[LOG_STRIDE] *= 2;
    return GO;
}

static OUT_OF_LINE int begin_event(const Kernel *k, const Operation *op)
{
    double *r = k->registers;
    const double time = r[TIME];
    if (next_limit(k, op->list[0]) > time + r[EPSILON] || time >= r[BATCH_UNTIL] - r[EPSILON]
        || time - r[RESTART] <= r[UNJUDGED])
        return JUMP;
    if (r[EVENTS] < KEPT_EVENTS) k->workspace[2 * KEPT_STEPS + (size_t)r[EVENTS]] = time;
    r[EVENTS] += 1, r[ROUNDS] = 0;
    return GO;
}

static OUT_OF_LINE int repeat_event(const Kernel *k, const Operation *op)
{
    double *r = k->registers, *before = k->buffer[LAST_CHANGE];
    const double *value = k->buffer[VALUE];
    int is_moving = r[ROUNDS] == 0, m;
    EACH_SLOT(m, op->list[0]) is_moving |= k->members[m].report[EVENT] != 0;
    for (int j = 0; j < op->number[1]; j++) {
        is_moving |= value[j] < before[j] || value[j] > before[j];
        before[j] = value[j];
    }
    return !is_moving ? GO : ++r[ROUNDS] < op->number[2] ? JUMP : STOP;
}
