/* Initialising and stepping the members, by the operations in system.h. */

#define MAX_NEWTON_STEPS 50

static int run(Container *c, const Operation *op, const Operation *end);

static void add_up(Container *c, const Sum *sum) {
    double value = sum->offset;
    for (int k = sum->first_term; k < sum->first_term + sum->terms; k++)
        value += terms[k].gain * c->slots[terms[k].slot];
    c->slots[sum->slot] = value;
    for (int k = sum->first_mapping; k < sum->first_mapping + sum->mappings; k++)
        if (value == mappings[k].from) c->slots[sum->slot] = mappings[k].to;
}

/* Go round a loop from the values `x`, and give how much they have changed. */
static int go_round(Container *c, const Operation *op, const double *x, double *change) {
    const Loop *loop = loops + op->index;
    const int *slots = guessed + loop->first_guessed;
    for (int i = 0; i < loop->count; i++) c->slots[slots[i]] = x[i];
    if (!run(c, op + 1, op + 1 + loop->length)) return 0;
    for (int i = 0; i < loop->count; i++) change[i] = c->slots[slots[i]] - x[i];
    return 1;
}

/* Gauss-Jordan elimination with pivoting. Column j of the matrix is at a + j * n. */
static void solve_linear(int n, double *a, double *b) {
    for (int k = 0; k < n; k++) {
        int pivot = k;
        for (int i = k; i < n; i++)
            if (fabs(a[k * n + i]) > fabs(a[k * n + pivot])) pivot = i;
        for (int j = k; j <= n; j++) {
            double *column = j < n ? a + j * n : b, kept = column[k];
            column[k] = column[pivot], column[pivot] = kept;
        }
        for (int j = n; j > k; j--) {
            double *column = j < n ? a + j * n : b;
            column[k] /= a[k * n + k];
            for (int i = 0; i < n; i++)
                if (i != k) column[i] -= a[k * n + i] * column[k];
        }
    }
}

/* Most loops come only of undeclared dependencies, and rest once each value has gone round. The
 * others need Newton's method. */
static int solve(Container *c, const Operation *op) {
    const Loop *loop = loops + op->index;
    const int n = loop->count;
    double *x = calloc((size_t)n * (size_t)(n + 2), sizeof *x), *change = x + n, *slopes = change + n;
    if (!x) return fail(c, "There is not enough memory.");
    for (int i = 0; i < n; i++) x[i] = c->slots[guessed[loop->first_guessed + i]];
    int rests = 0;
    for (int round = 0; round <= n + MAX_NEWTON_STEPS && go_round(c, op, x, change); round++) {
        double largest = 0;
        for (int i = 0; i < n; i++) largest = fmax(largest, fabs(x[i]));
        rests = 1;
        for (int i = 0; i < n; i++)
            rests &= fabs(change[i]) <= (round > n ? 1e-11 * fabs(x[i]) + 1e-14 * largest : 0);
        if (rests) break;
        for (int j = 0; round >= n && j < n && c->mode != FAILED; j++) {
            const double kept = x[j], delta = 1e-7 * (fabs(kept) + fabs(change[j])) + 1e-12;
            x[j] += delta;
            go_round(c, op, x, slopes + j * n);
            x[j] = kept;
            for (int i = 0; i < n; i++) slopes[j * n + i] = (change[i] - slopes[j * n + i]) / delta;
        }
        if (c->mode == FAILED) break;
        if (round >= n) solve_linear(n, slopes, change);
        for (int i = 0; i < n; i++) x[i] += change[i];
    }
    free(x);
    if (rests || c->mode == FAILED) return rests;
    return fail(c, "No solution of an algebraic loop is found at t = %.9g s.", time_now(c));
}

/* Up to `end`, or to the operation END. */
static int run(Container *c, const Operation *op, const Operation *end) {
    for (int done = 1; op != end && op->kind != END; op++) {
        if (op->period > 1 && c->steps % op->period) continue;
        const int i = op->index;
        switch (op->kind) {
        case GET: done = get(c, variables + i); break;
        case SET: done = set(c, variables + i); break;
        case SUM: add_up(c, sums + i); break;
        case COPY: done = keep_text(c, sums[i].slot, c->texts[terms[sums[i].first_term].slot]); break;
        case STEP: done = step(c, i); break;
        default: done = solve(c, op), op += loops[i].length;
        }
        if (!done) return 0;
    }
    return 1;
}

static void note_new(Container *c, int variable) {
    c->new_count += !c->is_new[variable];
    c->is_new[variable] = c->is_stale = true;
}

/* Pass the new values on to those members that are at the start of a step. */
static int pass_on(Container *c, Moment latest) {
    for (int k = 0; c->new_count && k < VARIABLES; k++) {
        const Variable *v = variables + k;
        if (!c->is_new[k] || v->moment > latest || c->steps % members[v->member].period) continue;
        c->is_new[k] = false, c->new_count--;
        if (!set(c, v)) return 0;
    }
    return 1;
}

static void clear(Container *c) {
    for (int m = 0; m < MEMBERS; m++) release(c, m);
    for (int slot = 0; slot < SLOTS; slot++) free(c->texts[slot]), c->texts[slot] = NULL;
}

static int reset(Container *c) {
    calling = c;
    clear(c);
    c->mode = INSTANTIATED, c->has_ended = false, c->steps = 0, c->start = 0, c->stop = INFINITY;
    memcpy(c->slots, first_values, sizeof c->slots);
    for (int k = 0; first_texts[k].text; k++)
        if (!keep_text(c, first_texts[k].slot, first_texts[k].text)) return 0;
    memset(c->is_new, 0, sizeof c->is_new);
    c->new_count = 0;
    for (int k = 0; k < VARIABLES; k++)
        if (variables[k].is_given) note_new(c, k);
    for (int m = 0; m < MEMBERS; m++)
        if (!instantiate(c, m)) return 0;
    return 1;
}

static void destroy(Container *c) {
    if (!c) return;
    calling = c;
    clear(c);
    calling = NULL;
    free(c->name), free(c->resources), free(c);
}

/* It takes `resources` over. */
static Container *create(const char *name, char *resources, const char *token, bool is_logging,
                         void *environment, Function log) {
    Container *c = calloc(1, sizeof *c);
    if (!c) return free(resources), NULL;
    c->name = copied(name), c->resources = resources, c->is_logging = is_logging;
    c->environment = environment, c->log = log;
    if (!resources || !*resources) fail(c, "It needs the place of its resources.");
    else if (!token || strcmp(token, TOKEN)) fail(c, "The token is not that of its description.");
    else if (reset(c)) return c;
    destroy(c);
    return NULL;
}

/* Begin a call that the standard allows in these modes. */
static int enter(Container *c, int modes) {
    if (!c) return 0;
    calling = c;
    return ((int)c->mode & modes) || (c->mode != FAILED && fail(c, "This call is out of order."));
}

static int configure(Container *c, int m) {
    for (int k = 0; k < VARIABLES; k++) {
        if (variables[k].member != m || variables[k].moment != STRUCTURE) continue;
        if (!call_plain(c, m, EnterConfigurationMode) || !set(c, variables + k) ||
            !call_plain(c, m, ExitConfigurationMode))
            return 0;
        c->is_new[k] = false, c->new_count--;
    }
    return 1;
}

static int enter_initialization(Container *c) {
    if (!enter(c, INSTANTIATED)) return 0;
    const bool has_stop = isfinite(c->stop);
    const double stop = has_stop ? c->stop : 0;
    for (int m = 0; m < MEMBERS; m++) {
        const double tolerance = members[m].tolerance;
        if (members[m].start_time >= 0) c->slots[variables[members[m].start_time].first] = c->start;
        /* Some FMUs put every value back to its default as the experiment is set up. */
        if (members[m].fmi == 2 && !CALL(fmi2SetupExperimentTYPE, SetupExperiment, INSTANCE,
                                         tolerance > 0, tolerance, c->start, has_stop, stop))
            return 0;
        if (!configure(c, m)) return 0;
    }
    if (!pass_on(c, EARLY)) return 0;
    for (int m = 0; m < MEMBERS; m++) {
        const double tolerance = members[m].tolerance;
        const int fmi = members[m].fmi, call = EnterInitializationMode;
        if (fmi == 1 ? !CALL(Initialize1, call, INSTANCE, c->start, has_stop, stop)
            : fmi == 2 ? !call_plain(c, m, call)
                       : !CALL(fmi3EnterInitializationModeTYPE, call, INSTANCE, tolerance > 0,
                               tolerance, c->start, has_stop, stop))
            return 0;
    }
    c->mode = INITIALISING;
    return c->is_stale = true;
}

static int find_start(Container *c) {
    if (!c->is_stale) return 1;
    c->is_stale = false;
    return pass_on(c, LATE) && run(c, starting, NULL);
}

static int exit_initialization(Container *c) {
    if (!enter(c, INITIALISING) || !find_start(c)) return 0;
    for (int m = 0; m < MEMBERS; m++)
        if (members[m].fmi > 1 && !call_plain(c, m, ExitInitializationMode)) return 0;
    c->mode = STEPPING;
    return run(c, beginning, NULL);
}

/* Take all the steps that end by this time. */
static int advance(Container *c, double end) {
    if (!enter(c, STEPPING)) return 0;
    const double slack = 1e-6 * STEP_SIZE + 1e-15 * fabs(end);
    while (!c->has_ended && time_now(c) + STEP_SIZE <= end + slack) {
        if (!pass_on(c, LATE)) return 0;
        c->steps++;
        if (!run(c, stepping, NULL)) return 0;
    }
    return 1;
}

static int terminate(Container *c) {
    if (!enter(c, STEPPING)) return 0;
    for (int m = 0; m < MEMBERS; m++)
        if (!call_plain(c, m, Terminate)) return 0;
    return c->mode = TERMINATED;
}

/* Get or set the container's own variables. Its Booleans are of the type `Flag`. */
static int access_values(Container *c, Type type, bool is_set, const uint32_t *references,
                         size_t count, void *values) {
    if (!enter(c, INSTANTIATED | INITIALISING | STEPPING | (is_set ? 0 : TERMINATED))) return 0;
    bool has_read = c->mode != INITIALISING;
    for (size_t i = 0; i < count; i++) {
        if (!references[i] && type == Float64 && !is_set) {
            ((double *)values)[i] = time_now(c);
            continue;
        }
        const Exposed *e = references[i] - 1 < EXPOSED ? exposed + references[i] - 1 : NULL;
        if (!e || e->type != type || (is_set && e->variable < 0))
            return fail(c, "The value reference %u does not suit this call.", (unsigned)references[i]);
        double *x = c->slots + e->slot;
        if (is_set) {
            if (type == String && !keep_text(c, e->slot, ((const char **)values)[i])) return 0;
            if (type == Float64) *x = ((double *)values)[i];
            if (type == Int32) *x = ((int32_t *)values)[i];
            if (type == Boolean) *x = ((Flag *)values)[i] != 0;
            note_new(c, e->variable);
            continue;
        }
        if (e->variable < 0 && !has_read && !(has_read = find_start(c) && run(c, glancing, NULL)))
            return 0;
        if (type == String) ((const char **)values)[i] = c->texts[e->slot] ? c->texts[e->slot] : "";
        if (type == Float64) ((double *)values)[i] = *x;
        if (type == Int32) ((int32_t *)values)[i] = (int32_t)lrint(*x);
        if (type == Boolean) ((Flag *)values)[i] = *x != 0;
    }
    return 1;
}
