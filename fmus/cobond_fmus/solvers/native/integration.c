/* Integration between events: the choice of step size and of method. */

#define MAX_ATTEMPTS 10000000L /* In one communication step, so that no call hangs. */
#define MAX_FORCED_STEPS 1000  /* Steps of the least size, at one place, kept despite their error. */
#define MIN_TRIAL_STEPS 8      /* A method takes at least this many steps before it is replaced. */
#define MAX_TRIAL_DELAY 128    /* The wait for the next implicit trial doubles up to here. */
#define MAX_NOISE_AGE 32       /* In steps. The noise of a peak must not excuse later errors. */

/* Stiffness depends on parameters and on the state, so it is judged by what each method achieves.
 * The implicit method gets a trial when the explicit one keeps cutting steps that are not far
 * below the fastest time constant. It stays while its longer steps pay for their cost. */

COLD static void consider_implicit(Instance *s, double t, double h) {
    Memory *memory = s->memory;
    memory->limited_steps = 0;
    if (memory->trial_delay < MAX_TRIAL_DELAY) memory->trial_delay = 2 * memory->trial_delay + 1;
    measure_noise(s, t);
    measure_jacobian(s, t);
    const double h_rho = h * spectral_radius(s);
    if (!(h_rho > 0.02)) return;
    memory->explicit_h_rho = smaller(h_rho, 3.3); /* Its limit of stability. */
    memory->stiff = 1;
    memory->efficient_steps = memory->inefficient_steps = 0;
    note(s, "At t = %.17g, the implicit solver takes over.", t);
}

static void consider_explicit(Instance *s, double t) {
    Memory *memory = s->memory;
    /* What an implicit step costs, in explicit ones, grows with the entries in a row. */
    const double n = s->model.states.count;
    const double cost = smaller(1.2 + smaller(0.3 * n, s->model.pattern.count / n), 10);
    const double h_rho = smaller(memory->next_step, s->step_size) * spectral_radius(s);
    if (h_rho > cost * memory->explicit_h_rho) {
        memory->inefficient_steps = 0;
        if (memory->efficient_steps < 2 * MIN_TRIAL_STEPS) memory->efficient_steps++;
        else memory->trial_delay = 0;
    } else if (++memory->inefficient_steps >= MIN_TRIAL_STEPS) {
        memory->stiff = 0;
        memory->next_step /= cost;
        note(s, "At t = %.17g, the explicit solver takes over.", t);
    }
}

/* The factor on the step size after a step with this error ratio. */
static inline double step_factor(const Instance *s, double error) {
    if (s->memory->stiff) return error < 4e-5 ? 10 : larger(0.8 / sqrt(sqrt(error)), 0.2);
    return error < 1e-4 ? 5 : larger(0.8 * pow(error, -0.2), 0.1);
}

/* Whether the error control would leave `next_step` as it is after this explicit step. It mostly
 * would, and this test is cheaper than the call of pow() in `step_factor`. */
static inline int keeps_step_size(const Instance *s, double error, double h) {
    const double ratio = 0.8 * h / s->memory->next_step, square = ratio * ratio;
    return !s->memory->stiff && error < 0.3 && (ratio <= 0.16 || error >= square * square * ratio);
}

COLD static int fail_undefined(Instance *s, double t) {
    const CbModel *m = &s->model;
    int culprit = m->derivatives.first;
    for (int i = m->states.count - 1; i >= 0; i--)
        if (!isfinite(s->k[i])) culprit = m->derivatives.first + i;
    for (int i = m->outputs.first - 1; i >= m->inputs.first; i--)
        if (!isfinite(s->v[i])) culprit = i;
    return fail(s,
                "At t = %.17g, %s is not finite. Look for a division by zero, or a root or "
                "logarithm of a negative number.",
                t, m->variables[culprit].name);
}

COLD static int fail_no_progress(Instance *s, double t) {
    const CbModel *m = &s->model;
    int fastest = 0;
    double most = 0;
    s->v[0] = t;
    copy(states(s), s->x, m->states.count);
    if (s->unsolved) return fail_unsolved(s);
    for (int i = m->inputs.first; i < m->states.first; i++)
        if (!isfinite(s->v[i])) return fail_undefined(s, t);
    for (int i = 0; i < m->states.count; i++) {
        const double pace = fabs(s->k[i]) / local_tolerance(s, i, 0, 0);
        if (pace > most) most = pace, fastest = i;
    }
    return fail(s,
                "At t = %.17g, the solver cannot go on: %s is %g and changes by %g a second. It "
                "grows without bound, or its equation is undefined or jumps to and fro there.",
                t, m->variables[m->states.first + fastest].name, s->x[fastest], s->k[fastest]);
}

COLD static int fail_too_many_steps(Instance *s, double t) {
    return fail(s,
                "At t = %.17g, %ld internal steps have not finished one communication step. Take "
                "shorter ones, or smooth what jumps to and fro, such as a sign().",
                t, MAX_ATTEMPTS);
}

/* Evaluate the rates at `t`, where `v` holds the states. */
static inline int start_from(Instance *s, double t) {
    const CbModel *m = &s->model;
    double sum = 0;
    if (!m->states.count) return 1;
    move_to(s, t);
    if (!m->rates(s, s->v, s->k)) return fail_unsolved(s);
    for (int i = 0; i < m->states.count; i++) sum += s->k[i];
    return isfinite(sum) || fail_undefined(s, t);
}

static inline void note_sizes(Instance *s, const double *x, double t, double t1) {
    const double share = (t1 - t) / larger(t1 - s->memory->start_time, t1 - t + DBL_MIN);
    for (int i = 0; i < s->model.states.count; i++)
        s->mean_size[i] += share * (fabs(x[i]) - s->mean_size[i]);
}

static inline void accept(Instance *s, double t, double t1) {
    const CbModel *m = &s->model;
    note_sizes(s, s->x_new, t, t1);
    for (int i = 0; i < m->states.count; i++) s->x[i] = s->x_new[i];
    for (int i = 0; i < m->integral_count; i++) s->v[m->integrals[i]] += s->gain[i];
}

typedef enum { REJECTED, ACCEPTED, CROSSED, BROKE_DOWN } Outcome;

static inline int is_watching(const CbModel *m) {
    return m->indicators.count || m->watched_kinks.count;
}

/* Judge an accurate attempt by the indicators and kinks, and end it at the first that it passes. */
static Outcome judge_crossings(Instance *s, double t, double *t1, double min_step,
                               double *proposal) {
    const CbModel *m = &s->model;
    Memory *memory = s->memory;
    const double h = *t1 - t;
    /* The first step after an event may need to be far shorter, as a rebound can be tiny. */
    const double finest = larger(memory->finest_step, 1e-9 * s->step_size);
    const double shortest =
        larger(t == memory->last_event ? 1e-14 * s->step_size : finest, 16 * min_step);
    int resolved = 1;
    if (m->watched_kinks.count && !kinks_are_resolved(s, t, *t1, &resolved)) return BROKE_DOWN;
    if (m->indicators.count && !indicators_are_resolved(s, t, *t1, &resolved)) return BROKE_DOWN;
    if (!resolved && h > shortest) {
        memory->event_step = h / 3;
        return REJECTED;
    }
    /* An indicator that keeps jumping is never resolved, and must not stall the run. */
    memory->finest_step =
        resolved ? 0.8 * finest : smaller(4 * larger(finest, h), 0.01 * s->step_size);
    memory->event_step = larger(memory->event_step, 2 * h);
    if (h > 16 * min_step && passes_any_knot(s, s->kink_new)) {
        if (end_on_kink(s, t, t1) > 1) {
            *proposal = (*t1 - t) / 2;
            return REJECTED;
        }
        if (m->indicators.count && !m->monitor(s, s->v, s->z_new)) return BROKE_DOWN;
    }
    if (!m->indicators.count || !any_crosses(s, s->z_new)) return ACCEPTED;
    return locate(s, t, t1) ? CROSSED : BROKE_DOWN;
}

/* How far one integration has come. */
typedef struct {
    double t, target;
    double min_step; /* The shortest step that the time resolves. */
    int steps, forced, rejections;
} Progress;

/* Where the next attempt ends. Equal steps avoid a tiny last one before the target. */
static inline double next_end(const Instance *s, const Progress *p) {
    const Memory *memory = s->memory;
    const double limit = is_watching(&s->model) ? memory->event_step : INFINITY;
    const double h = larger(smaller(memory->next_step, limit), p->min_step),
                 left = p->target - p->t;
    return left <= 1.1 * h ? p->target : p->t + left / ceil(left / h);
}

/* Whether no shorter step is left to try, nor the other method. */
static inline int is_last_resort(const Instance *s, const Progress *p, double h) {
    return h <= 1.2 * p->min_step && (s->memory->stiff || p->rejections || !s->model.states.count);
}

/* Two kinds of attempt are kept although they miss the tolerance. */
static Outcome judge_inaccurate(Instance *s, Progress *p, double t1, double *proposal) {
    const double h = t1 - p->t;
    /* A discontinuity without an indicator, now located to the resolution of the time. */
    if (is_last_resort(s, p, h)) {
        s->memory->noise_age = MAX_NOISE_AGE; /* Or else noise that is not yet known. */
        return ++p->forced <= MAX_FORCED_STEPS ? ACCEPTED : BROKE_DOWN;
    }
    /* A jump of the inputs set off a fast transient. There is no need to follow it, as long as a
     * later step, which meets the full test, leaves it behind. */
    if (!s->memory->stiff || p->steps >= 3 || s->model.indicators.count || filtered_error(s, h) > 1)
        return REJECTED;
    *proposal = t1 < p->target ? h : h / 3;
    return t1 < p->target ? ACCEPTED : REJECTED;
}

/* Attempt a step to `t1`, which a crossing brings forward, and choose the size of the next. */
static inline Outcome try_step(Instance *s, Progress *p, double *t1) {
    Memory *memory = s->memory;
    const double h = *t1 - p->t;
    s->unsolved = NULL;
    const double error = attempt(s, p->t, *t1);
    if (*t1 == p->target && !is_watching(&s->model) && keeps_step_size(s, error, h))
        return ACCEPTED;
    double proposal = h * step_factor(s, error);
    Outcome outcome = ACCEPTED;
    if (error > 1) outcome = isinf(error) ? BROKE_DOWN : judge_inaccurate(s, p, *t1, &proposal);
    if (outcome == ACCEPTED && is_watching(&s->model))
        outcome = judge_crossings(s, p->t, t1, p->min_step, &proposal);
    if (outcome == BROKE_DOWN) {
        proposal = h / 4;
        if (h <= 1.2 * p->min_step && euler_across_switch(s, p->t, *t1)) outcome = CROSSED;
        else if (!is_last_resort(s, p, h)) outcome = REJECTED;
    }
    /* A step that was cut short for other reasons says nothing against a longer one. */
    if (proposal < h || proposal > memory->next_step || *t1 < p->target)
        memory->next_step = p->rejections ? smaller(proposal, h) : proposal;
    return outcome;
}

static inline int is_trial_due(Memory *memory) {
    return ++memory->limited_steps >= MIN_TRIAL_STEPS + memory->trial_delay;
}

static void prepare_retry(Instance *s, Progress *p, double h) {
    const CbModel *m = &s->model;
    Memory *memory = s->memory;
    copy(s->v + m->roots.first, s->roots, m->roots.count);
    if (!m->states.count) return;
    if (++p->rejections == 2) measure_noise(s, p->t);
    const double next = larger(smaller(h, memory->next_step), p->min_step);
    if (!memory->stiff && (next <= 2 * p->min_step || is_trial_due(memory)))
        consider_implicit(s, p->t, next);
}

/* Carry the indicators over a step without a crossing, in which a trigger may have turned off. */
static void pass_indicators(Instance *s) {
    for (int i = 0; i < s->model.switches.count; i++) {
        if (s->model.switch_table[i].kind == CB_TRIGGER) switches(s)[i] = wanted(s, i, s->z_new);
        s->z[i] = s->z_new[i];
    }
}

/* A user of this solver may define this, to see each accepted step and to stop after it. */
#ifndef STOPS_AFTER_STEP
#define STOPS_AFTER_STEP(s) 0
#endif

/* Integrate up to `target`, or to just after the first crossing. */
static inline int integrate(Instance *s, double target, long *attempts) {
    const CbModel *m = &s->model;
    const int n = m->states.count;
    Progress p = {s->v[0], target, 0, 0, 0, 0};
    copy(s->x, states(s), n);
    if (!start_from(s, p.t)) return 0;
    if (m->watched_kinks.count && !m->kinks(s, s->v, s->kink)) return fail_unsolved(s);
    for (;;) {
        const int stiff = s->memory->stiff;
        if (++*attempts > MAX_ATTEMPTS) return fail_too_many_steps(s, p.t);
        if (!p.rejections) {
            copy(s->roots, s->v + m->roots.first, m->roots.count);
            if (s->memory->noise_age && ++s->memory->noise_age > MAX_NOISE_AGE) {
                s->memory->noise_age = 1;
                measure_noise(s, p.t);
                if (m->watched_kinks.count && !check_sliding(s, p.t)) return 0;
            }
            if (stiff) measure_jacobian(s, p.t);
        }
        p.min_step = 2 * time_rounding(p.t) + 1e-60;
        double t1 = next_end(s, &p);
        const double h = t1 - p.t;
        const Outcome outcome = try_step(s, &p, &t1);
        if (outcome == BROKE_DOWN) return fail_no_progress(s, p.t);
        if (outcome == REJECTED) {
            prepare_retry(s, &p, h);
            continue;
        }
        if (m->delayed.count && !record_history(s, p.t, t1)) return 0;
        accept(s, p.t, t1);
        if (m->indicators.count) {
            if (!check_impacts(s)) return 0;
            if (outcome == CROSSED) measure_input_rates(s, t1);
            else pass_indicators(s);
        }
        if (stiff) consider_explicit(s, t1);
        if (STOPS_AFTER_STEP(s) || outcome == CROSSED || t1 == target) return 1;
        copy(s->kink, s->kink_new, m->watched_kinks.count);
        p.t = t1;
        p.rejections = 0;
        p.steps++;
        if (h > 1e6 * p.min_step) p.forced = 0;
        if (stiff && !start_from(s, t1)) return 0;
        if (!stiff && n) {
            copy(s->k, final_rates(s), n + m->integral_count);
            if (is_trial_due(s->memory)) consider_implicit(s, t1, h);
        }
    }
}
