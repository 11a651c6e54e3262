/* Delayed signals, which are read from a history of cubics. delays.py is the same in Python.
 *
 * A row of the history holds its start and end, and then for each signal its values at four nodes,
 * and whether it begins with a jump. A jump comes out as a time event. No integration reaches
 * further than the shortest delay, so all that it reads has been recorded. */

#define MAX_HISTORY_SPLITS 24 /* How often a step may be halved, to fit cubics to it. */
#define MAX_START_ROUNDS 200  /* Of the search for start values that delays pass round a loop. */
/* The inputs jump a little at every communication point. Without an event, only a jump of this
 * share of a signal's range comes out as one. */
#define LEAST_JUMP 0.1

static const double HISTORY_NODES[4] = {0, 0.25, 0.75, 1};
static const double TEST_NODE = 0.471; /* Off the middle, so that no symmetry hides an error. */

static inline double *history_row(const Instance *s, int row) {
    return s->history + (size_t)row * history_width(s);
}

static double cubic(const double *values, double a) {
    double sum = 0;
    for (int i = 0; i < 4; i++) {
        double term = values[i] - values[0]; /* So that a constant stays exact. */
        for (int j = 0; j < 4; j++)
            if (j != i) term *= (a - HISTORY_NODES[j]) / (HISTORY_NODES[i] - HISTORY_NODES[j]);
        sum += term;
    }
    return values[0] + sum;
}

CB_SHARED void cb_recall(CbInstance *s) {
    for (int n = 0; s->memory->history_rows && n < s->model.delayed.count; n++) {
        const Delay *delay = &s->delays[n];
        const double time = larger(s->v[0] - delay->time, delay->passed);
        int low = 0, high = s->memory->history_rows;
        while (high - low > 1) {
            const int middle = low + (high - low) / 2;
            const double start = *history_row(s, middle);
            if (start <= time && start < delay->ahead) low = middle;
            else high = middle;
        }
        const double *row = history_row(s, low);
        const double a = larger(smaller((time - row[0]) / (row[1] - row[0]), 1), 0);
        s->v[s->model.delayed.first + n] = cubic(row + 2 + 5 * n, a);
    }
}

/* Until the run has begun, each delay gives the value that it is to have before its signal comes. */
COLD static int start_delays(Instance *s) {
    const CbRange delayed = s->model.delayed;
    double *values = s->v + delayed.first;
    const double *wanted = s->signals + 2 * delayed.count;
    memset(values, 0, (size_t)delayed.count * sizeof *values);
    for (int round = 0; round < MAX_START_ROUNDS; round++) {
        int is_settled = 1;
        if (s->model.switches.count && !update_switches(s)) return 0;
        if (!s->model.signals(s, s->v, s->signals)) return fail_unsolved(s);
        for (int n = 0; n < delayed.count; n++)
            is_settled &= fabs(wanted[n] - values[n]) <= 1e-14 * fabs(values[n]);
        if (is_settled) return 1;
        copy(values, wanted, delayed.count);
    }
    return fail(s, "A delay depends on itself, and has no start value. Give it one with before=.");
}

COLD static int begin_history(Instance *s) {
    const int count = s->model.delayed.count;
    if (!start_delays(s)) return 0;
    if (!reserve_history(s, 1)) return fail(s, "There is not enough memory for a delay.");
    double *row = history_row(s, s->memory->history_rows++);
    row[0] = -DBL_MAX / 2;
    row[1] = s->v[0];
    for (int n = 0; n < count; n++) {
        const double value = s->v[s->model.delayed.first + n];
        const Delay delay = {s->signals[count + n], -INFINITY, INFINITY, value, value};
        if (!(delay.time > 0 && isfinite(delay.time)))
            return fail(s, "A delay is %g s. Make it positive.", delay.time);
        s->delays[n] = delay;
        for (int i = 0; i < 5; i++) row[2 + 5 * n + i] = i < 4 ? value : 0;
    }
    return 1;
}

/* The time up to which the history serves. */
static double history_reach(const Instance *s) {
    double reach = INFINITY;
    for (int n = 0; n < s->model.delayed.count; n++)
        reach = smaller(s->v[0] + larger(s->delays[n].time, time_rounding(s->v[0])), reach);
    return reach;
}

static double next_delayed_jump(const Instance *s) {
    double next = INFINITY;
    for (int n = 0; n < s->model.delayed.count; n++)
        next = smaller(s->delays[n].ahead + s->delays[n].time, next);
    return next;
}

static void pass_delayed_jumps(Instance *s) {
    for (int n = 0; n < s->model.delayed.count; n++) {
        Delay *delay = &s->delays[n];
        if (delay->ahead + delay->time > s->v[0] + time_rounding(s->v[0])) continue;
        delay->passed = delay->ahead;
        delay->ahead = INFINITY;
        for (int r = s->memory->history_rows - 1; *history_row(s, r) > delay->passed; r--)
            if (history_row(s, r)[2 + 5 * n + 4] != 0) delay->ahead = *history_row(s, r);
    }
}

/* Drop the rows that no delay will read again, once they are half of all. */
static void forget_history(Instance *s, double now) {
    const int rows = s->memory->history_rows, old = rows / 2;
    for (int n = 0; n < s->model.delayed.count; n++)
        if (!(*history_row(s, old) < smaller(now - s->delays[n].time, s->delays[n].ahead))) return;
    memmove(s->history, history_row(s, old), (size_t)(rows - old) * history_width(s) * sizeof(double));
    s->memory->history_rows -= old;
}

/* Evaluate the signals at a time within the last attempt, from t to t1. */
static int sample(Instance *s, double t, double t1, double time) {
    move_to(s, time);
    for (int i = 0; i < s->model.states.count; i++)
        states(s)[i] = s->x[i] + dense_change(s, i, t1 - t, (time - t) / (t1 - t));
    return s->model.signals(s, s->v, s->signals) || fail_unsolved(s);
}

/* Append rows for the span from `start` to `end` of the last attempt. */
static int record_span(Instance *s, double t, double t1, double start, double end, int splits) {
    const int count = s->model.delayed.count;
    const double tolerance = s->memory->tolerance, middle = start + (end - start) / 2;
    if (!reserve_history(s, s->memory->history_rows + 1))
        return fail(s, "There is not enough memory for a delay.");
    double *row = history_row(s, s->memory->history_rows);
    int fits = 1;
    for (int i = 0; i < 4; i++) {
        if (!sample(s, t, t1, i == 3 ? end : start + HISTORY_NODES[i] * (end - start))) return 0;
        for (int n = 0; n < count; n++) {
            row[2 + 5 * n + i] = s->signals[n];
            s->delays[n].low = smaller(s->signals[n], s->delays[n].low);
            s->delays[n].high = larger(s->signals[n], s->delays[n].high);
        }
    }
    if (!sample(s, t, t1, start + TEST_NODE * (end - start))) return 0;
    for (int n = 0; n < count; n++) {
        const double size = larger(s->delays[n].high, -s->delays[n].low);
        /* A signal that is all rounding would never fit, so the share of the step counts too. */
        const double allowed = larger(tolerance, 1e-12 * (t1 - t) / (end - start)) * size;
        fits &= !(fabs(cubic(row + 2 + 5 * n, TEST_NODE) - s->signals[n]) > allowed);
    }
    if (!fits && splits < MAX_HISTORY_SPLITS && middle - start > 1e3 * time_rounding(middle))
        return record_span(s, t, t1, start, middle, splits + 1) &&
               record_span(s, t, t1, middle, end, splits + 1);
    const double *last = history_row(s, s->memory->history_rows - 1);
    const int is_event = start == s->memory->last_event || start == s->memory->start_time;
    for (int n = 0; n < count; n++) {
        Delay *delay = &s->delays[n];
        const double jump = fabs(row[2 + 5 * n] - last[2 + 5 * n + 3]);
        const double least = is_event ? 0 : LEAST_JUMP * (delay->high - delay->low);
        const int jumps = jump > least + tolerance * larger(delay->high, -delay->low);
        row[2 + 5 * n + 4] = jumps;
        if (jumps) delay->ahead = smaller(delay->ahead, start);
    }
    row[0] = start;
    row[1] = end;
    s->memory->history_rows++;
    return 1;
}

/* Record the attempt that is about to be accepted, and leave `v` at its end. */
static int record_history(Instance *s, double t, double t1) {
    if (!(t1 > t)) return 1;
    forget_history(s, t);
    if (!record_span(s, t, t1, t, t1, 0)) return 0;
    move_to(s, t1);
    copy(states(s), s->x_new, s->model.states.count);
    return 1;
}
