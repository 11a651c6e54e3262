/* Formulas and tables, as system/sources.py defines them. */

static double unary(int instruction, double a)
{
    switch (instruction) {
    case F_not: return a == 0;
    case F_negate: return -a;
    case F_abs: return fabs(a);
    case F_sign: return (a > 0) - (a < 0);
    case F_floor: return floor(a) + 0.0; /* Python's floor has no negative zero. */
    case F_sqrt: return sqrt(a);
    case F_exp: return exp(a);
    case F_log: return log(a);
    case F_log10: return log10(a);
    case F_sin: return sin(a);
    case F_cos: return cos(a);
    case F_tan: return tan(a);
    case F_asin: return asin(a);
    case F_acos: return acos(a);
    case F_atan: return atan(a);
    case F_sinh: return sinh(a);
    case F_cosh: return cosh(a);
    default: return tanh(a);
    }
}

static double binary(int instruction, double a, double b)
{
    switch (instruction) {
    case F_add: return a + b;
    case F_subtract: return a - b;
    case F_multiply: return a * b;
    case F_divide: return a / b;
    case F_power: return pow(a, b);
    case F_modulo: return a - b * (floor(a / b) + 0.0);
    case F_min: return lesser(a, b);
    case F_max: return greater(a, b);
    case F_atan2: return atan2(a, b);
    case F_less: return a < b;
    case F_less_equal: return a <= b;
    case F_equal: return a == b;
    case F_and: return a != 0 && b != 0;
    default: return a != 0 || b != 0;
    }
}

static double formula(const SourceData *data, double time, const double *values, const int32_t *slots)
{
    double stack[MAX_STACK + 1], *top = stack;
    for (size_t i = 0; i < data->count; i++) {
        const int instruction = data->code[i];
        if (instruction <= F_signal) {
            const double argument = data->arguments[i];
            *++top = instruction == F_number ? argument
                : instruction == F_time ? time : values[slots[(size_t)argument]];
            continue;
        }
        if (instruction == F_where) top -= 2, *top = top[0] != 0 ? top[1] : top[2];
        else if (instruction >= F_not) *top = unary(instruction, *top);
        else top -= 1, *top = binary(instruction, top[0], top[1]);
        if (!isfinite(*top)) *top = NAN;
    }
    return *top;
}

static double table(const SourceData *data, double time)
{
    const double *times = data->times, *values = data->values;
    const size_t count = data->count;
    if (data->repeats) {
        const double period = times[count - 1] - times[0];
        time -= period * floor((time - times[0]) / period);
    }
    size_t after = 0, beyond = count;
    while (after < beyond) {
        const size_t middle = after + (beyond - after) / 2;
        if (times[middle] <= time) after = middle + 1;
        else beyond = middle;
    }
    if (after == 0) return values[0];
    const size_t row = after - 1;
    if (data->held || after == count) return values[row];
    const double share = (time - times[row]) / (times[after] - times[row]);
    return values[row] + share * (values[after] - values[row]);
}

/* For the compiled reference, which has the same inputs as the run. */
EXPORT double cobond_source_value(const SourceData *data, double time)
{
    return data->code ? formula(data, time, NULL, NULL) : table(data, time);
}

static double source_at(const Kernel *k, const Operation *op, double time)
{
    const SourceData *data = k->sources + op->number[0];
    if (k->buffer[PINNED][op->number[1]] != 0) return on_line(k, op->number[1], time);
    time = lesser(greater(time, k->registers[SOURCE_FROM]), k->registers[SOURCE_TO]);
    return data->code ? formula(data, time, NULL, NULL) : table(data, time);
}

static OUT_OF_LINE int source(const Kernel *k, const Operation *op)
{
    const double value = source_at(k, op, k->registers[END]);
    k->buffer[VALUE][op->number[1]] = value;
    return !isfinite(value);
}

static OUT_OF_LINE int source_curve(const Kernel *k, const Operation *op)
{
    const double time = k->registers[TIME], h = k->registers[STEP];
    const int j = op->number[1], degree = op->number[2];
    /* Newton's form on the step's ends, and on one or two points between them. */
    const double s1 = (degree == 2 ? 0.5 : 0.27639320225002106) * h, s2 = 0.7236067977499789 * h;
    const double y0 = k->buffer[HISTORY0][j];
    double e1 = 0, e2 = 0, e3 = 0;
    if (degree >= 1) e1 = (source_at(k, op, k->registers[END]) - y0) / h;
    if (degree >= 2) e2 = ((source_at(k, op, time + s1) - y0) / s1 - e1) / (s1 - h);
    if (degree >= 3)
        e3 = (((source_at(k, op, time + s2) - y0) / s2 - e1) / (s2 - h) - e2) / (s2 - s1);
    set_curve(k, j, y0, e1 - h * (e2 - s1 * e3), e2 - (h + s1) * e3, e3);
    return !isfinite(e1 + e2 + e3);
}

static OUT_OF_LINE int condition(const Kernel *k, const Operation *op)
{
    const SourceData *data = k->sources + op->number[0];
    const double *r = k->registers, span = r[POINTS] > 1 ? r[AGE1] : 0;
    double *values = k->buffer[LAST_CHANGE];
    for (int sample = CONDITION_SAMPLES - 1; sample >= 0; sample--) {
        const double time = r[TIME] - span * sample / CONDITION_SAMPLES;
        int j;
        EACH_SLOT(j, op->list[0]) values[j] = between(k, j, op->number[1], time - r[TIME]);
        if (fabs(formula(data, time, values, op->list[0].items)) > 0) return STOP;
    }
    return GO;
}
