/* What is kept of the steps between rows: the signals' envelope, and whether one passes a limit. */

static OUT_OF_LINE void open_span(const double *r, double *head, int spans, int width)
{
    double number, *cells = head + ENVELOPE_HEAD + 2 * width;
    while ((number = floor((r[TIME] - r[START]) / head[SPAN_LENGTH])) >= spans) {
        for (ptrdiff_t n = 0; n < spans; n++) {
            double *low = cells + n * 2 * width, *high = low + width;
            const int is_used = 2 * n < spans;
            const double *first = cells + is_used * n * 4 * width, *second = first + 2 * width;
            for (int j = 0; j < width; j++) {
                low[j] = is_used ? lesser(first[j], second[j]) : INFINITY;
                high[j] = is_used ? greater(first[width + j], second[width + j]) : -INFINITY;
            }
        }
        head[SPAN_LENGTH] *= 2;
    }
    head[SPAN_NUMBER] = greater(number, 0);
    head[SPAN_END] = r[START] + (number + 1) * head[SPAN_LENGTH];
}

static OUT_OF_LINE int envelop(const Kernel *k, const Operation *op)
{
    const int width = (op->number[0] + BLOCK - 1) & -BLOCK;
    const double *newest = k->buffer[HISTORY0];
    double *head = k->workspace + op->number[1];
    double *last = head + ENVELOPE_HEAD, *travel = last + width;
    if (k->registers[TIME] >= head[SPAN_END]) {
        if (head[SPAN_END] == -INFINITY)
            for (int j = 0; j < width; j++) last[j] = newest[j], travel[j] = 0;
        open_span(k->registers, head, op->number[2], width);
    }
    double *low = last + (1 + (ptrdiff_t)head[SPAN_NUMBER]) * 2 * width, *high = low + width;
    EACH_BLOCK(j, width) {
        const Lanes y = *(const Lanes *)(newest + j);
        *(Lanes *)(travel + j) += size_of(y - *(Lanes *)(last + j));
        *(Lanes *)(last + j) = y;
        *(Lanes *)(low + j) = least(*(Lanes *)(low + j), y);
        *(Lanes *)(high + j) = most(*(Lanes *)(high + j), y);
    }
    return GO;
}

static OUT_OF_LINE int watch(const Kernel *k, const Operation *op)
{
    const double *r = k->registers, h = r[AGE1], age = r[AGE2];
    double *const *p = k->buffer;
    const int is_judged = op->number[2] && r[POINTS] == 4 && h > r[MIN_STEP]
        && r[TIME] > r[RESTART] + r[UNJUDGED];
    const int degree = 3 + (int)r[ROW_EXTRA_DEGREE];
    int has_passed = 0;
    for (size_t i = 0; i < op->list[0].count; i++) {
        const int j = op->list[0].items[i];
        const double sign = op->weights[i], d1 = p[HISTORY1][j], d2 = p[HISTORY2][j], d3 = p[HISTORY3][j];
        double *cells = k->workspace + op->number[1] + i * WATCH_CELLS;
        if (is_judged && j < op->number[0] && sign * (d1 - h * (d2 + (age - h) * d3)) > 0
            && sign * (d1 + h * (d2 + age * d3)) < 0)
            for (int n = 1; n < PEAK_SAMPLES; n++)
                cells[PEAK] = greater(cells[PEAK], sign * polynomial(k, j, -h * n / PEAK_SAMPLES, degree));
        has_passed |= sign * p[HISTORY0][j] > cells[BOUND] || cells[PEAK] > cells[PEAK_BOUND];
    }
    return has_passed;
}
