/* Implicit coupling and algebraic loops, by the method that engine/quasi_newton.py explains. */

enum { LEAST, STALLED, PRECISION, RANK, ROUND, HEAD };

typedef struct {
    size_t n;
    double *head, *guess, *first_guess, *weights, *residual, *result, *inverse, *basis;
} QuasiNewton;

static inline QuasiNewton quasi_newton(const Kernel *k, int offset, size_t n)
{
    double *head = k->workspace + offset, *rows = head + HEAD;
    return (QuasiNewton){n, head, rows, rows + n, rows + 2 * n, rows + 3 * n, rows + 4 * n,
                         rows + 5 * n, rows + 5 * n + n * n};
}

static inline double dot(const double *a, const double *b, size_t n)
{
    double total = 0;
    for (size_t i = 0; i < n; i++) total += a[i] * b[i];
    return total;
}

/* With the guess in place. */
static void begin(const QuasiNewton *q)
{
    for (size_t i = 0; i < q->n; i++) q->first_guess[i] = q->guess[i];
    q->head[LEAST] = INFINITY;
    q->head[STALLED] = q->head[RANK] = q->head[ROUND] = 0;
}

static void note(const QuasiNewton *q, double residual)
{
    if (residual < q->head[LEAST] / 2) q->head[LEAST] = residual, q->head[STALLED] = 0;
    else q->head[STALLED] += 1;
    q->head[ROUND] += 1;
}

static void forget(const QuasiNewton *q)
{
    for (size_t i = 0; i < q->n * q->n; i++) q->inverse[i] = 0;
}

static void update(const QuasiNewton *q, const double *change, const double *result)
{
    const size_t n = q->n;
    size_t rank = (size_t)q->head[RANK];
    double rest[MAX_UNKNOWNS] = {0};
    for (size_t j = 0; j < n; j++) rest[j] = change[j] * q->weights[j];
    const double whole = dot(rest, rest, n);
    if (!(100 * q->head[PRECISION] * q->head[PRECISION] < whole && whole < INFINITY)) return;
    for (const double *direction = q->basis; direction < q->basis + rank * n; direction += n) {
        const double share = dot(direction, rest, n);
        for (size_t j = 0; j < n; j++) rest[j] -= share * direction[j];
    }
    double square = dot(rest, rest, n);
    if (rank == n || !(square > INDEPENDENCE * INDEPENDENCE * whole)) {
        for (size_t j = 0; j < n; j++) rest[j] = change[j] * q->weights[j];
        square = whole, rank = 0;
    }
    for (size_t i = 0; i < n; i++) {
        double *row = q->inverse + i * n;
        const double miss = (result[i] - q->result[i] - dot(row, change, n)) / square;
        for (size_t j = 0; j < n; j++) row[j] += miss * (rest[j] * q->weights[j]);
    }
    for (size_t j = 0; j < n; j++) q->basis[rank * n + j] = rest[j] / sqrt(square);
    q->head[RANK] = (double)rank + 1;
}

static void learn(const QuasiNewton *q, const double *values, List slots)
{
    double result[MAX_UNKNOWNS], change[MAX_UNKNOWNS];
    for (size_t i = 0; i < q->n; i++) {
        result[i] = values[slots.items[i]];
        change[i] = (result[i] - q->guess[i]) - q->residual[i];
    }
    if (q->n && q->head[ROUND] > 1) update(q, change, result);
    for (size_t i = 0; i < q->n; i++) q->residual[i] = result[i] - q->guess[i], q->result[i] = result[i];
}

static void improve(const QuasiNewton *q, double *values, List slots)
{
    for (size_t i = 0; i < q->n; i++)
        values[slots.items[i]] = q->guess[i] = q->result[i] - dot(q->inverse + i * q->n, q->residual, q->n);
}

static OUT_OF_LINE int converge(const Kernel *k, const Operation *op)
{
    double *r = k->registers, *values = k->buffer[VALUE], residual = 0;
    const List slots = op->list[0];
    const QuasiNewton q = quasi_newton(k, op->number[1], slots.count);
    const Startup startup = startup_growth(r);
    if (op->number[2]) {
        const int degree = (int)(r[DEGREE] + r[EXTRA_DEGREE]);
        for (size_t i = 0; i < q.n; i++) q.guess[i] = polynomial(k, slots.items[i], r[STEP], degree);
        begin(&q);
    }
    for (size_t i = 0; i < q.n; i++) {
        const int j = slots.items[i], lane = j % LANES;
        const Measure m = measure(buffers(k), j - lane, startup);
        const double gap = fabs(values[j] - q.guess[i]);
        if (!isfinite(gap)) return r[ITERATION] = FAILED, forget(&q), STOP;
        q.weights[i] = gap * m.weight[lane] > 1 ? 1 / gap : m.weight[lane];
        residual = greater(residual, (gap - m.allowance[lane]) * q.weights[i]);
    }
    if (op->number[2]) q.head[PRECISION] = lesser(greater(r[REDUCTION] * residual, FINEST), r[RESIDUAL]);
    note(&q, residual);
    learn(&q, values, slots);
    if (residual <= q.head[PRECISION] || (q.head[STALLED] > 2 && residual <= r[RESIDUAL])) return GO;
    if (q.head[STALLED] > (double)q.n + PATIENCE) return r[ITERATION] = FAILED, forget(&q), STOP;
    improve(&q, values, slots);
    return JUMP;
}

EXPORT int cobond_run(const Kernel *k, int first, int last, int repeats);

/* Returns -1 once it is solved, and otherwise the index of the operation that stopped. */
static OUT_OF_LINE int solve(const Kernel *k, const Operation *op, int index)
{
    double *values = k->buffer[VALUE];
    const List slots = op->list[1];
    if (!slots.count || k->has_python_members) return index;
    const QuasiNewton q = quasi_newton(k, op->number[1], slots.count);
    for (size_t i = 0; i < q.n; i++) q.guess[i] = values[slots.items[i]];
    begin(&q);
    q.head[PRECISION] = LOOP_PRECISION;
    for (;;) {
        const int stopped = cobond_run(k, op->list[0].items[0], op->list[0].items[1], 1);
        if (stopped >= 0) return stopped;
        double residual = 0, distance = 0;
        for (size_t i = 0; i < q.n; i++) {
            const int j = slots.items[i];
            const double gap = fabs(values[j] - q.guess[i]);
            const double known = greater(-k->buffer[LOW][j], k->buffer[HIGH][j]);
            q.weights[i] = 1 / greater(greater(known, fabs(q.first_guess[i])), TINY_SCALE);
            residual = greater(residual, isfinite(gap) ? gap * q.weights[i] : INFINITY);
        }
        note(&q, residual);
        learn(&q, values, slots);
        if (residual <= LOOP_PRECISION) return -1;
        improve(&q, values, slots);
        for (size_t i = 0; i < q.n; i++)
            distance += fabs(q.guess[i] - q.first_guess[i]) * q.weights[i];
        if (!(distance <= LOOP_REACH) || q.head[STALLED] > (double)q.n + 1) break;
    }
    for (size_t i = 0; i < q.n; i++) values[slots.items[i]] = q.first_guess[i];
    forget(&q);
    return index;
}
