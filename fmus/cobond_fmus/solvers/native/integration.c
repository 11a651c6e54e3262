/* Integration between events: the choice of step size and of method. */
#include "instance.h"

#define MOST_ATTEMPTS 10000000L
#define MOST_FORCED_STEPS 1000
#define LEAST_PATIENCE 8
#define MOST_PATIENCE 128

/* A state that swings through zero keeps its amplitude meanwhile, and one that dies away loses it
 * by this factor a step, down to this share of its peak. */
#define FADING 0.99
#define LEAST_AMPLITUDE 1e-3

/* Stiffness depends on parameters and on the state, so it is judged by what each method achieves.
 * The implicit method gets a trial when the explicit one keeps cutting steps that are not far
 * below the fastest time constant. It stays while its longer steps pay for their cost. */

RARE static void consider_implicit(Instance *s, double t, double h) {
    Memory *memory = s->memory;
    memory->limited_steps = 0;
    if (memory->patience < MOST_PATIENCE) memory->patience = 2 * memory->patience + 1;
    measure_noise(s, t);
    measure_jacobian(s, t);
    const double reach = h * spectral_radius(s);
    if (!(reach > 0.02)) return;
    memory->explicit_reach = smaller(reach, 3.3); /* Its limit of stability. */
    memory->stiff = 1;
    memory->paid_steps = memory->unpaid_steps = 0;
    note(s, "At t = %.17g, the implicit solver takes over.", t);
}

static void consider_explicit(Instance *s, double t) {
    Memory *memory = s->memory;
    const double cost = smaller(1.2 + 0.3 * s->model.states.count, 10);
    const double reach = smaller(memory->next_step, s->step_size) * spectral_radius(s);
    if (reach > cost * memory->explicit_reach) {
        memory->unpaid_steps = 0;
        if (memory->paid_steps < 2 * LEAST_PATIENCE) memory->paid_steps++;
        else memory->patience = 0;
    } else if (++memory->unpaid_steps >= LEAST_PATIENCE) {
        memory->stiff = 0;
        memory->next_step /= cost;
        note(s, "At t = %.17g, the explicit solver takes over.", t);
    }
}

/* By how much to change a step that had this error. */
static inline double step_factor(const Instance *s, double error) {
    if (s->memory->stiff) return error < 4e-5 ? 10 : larger(0.8 / sqrt(sqrt(error)), 0.2);
    return error < 1e-4 ? 5 : larger(0.8 * pow(error, -0.2), 0.1);
}

/* Whether an explicit step's factor would lie between 1 and what `next_step` asks for already.
 * Most do, and this spares them the power. */
static inline int bears_out(const Instance *s, double error, double h) {
    const double ratio = 0.8 * h / s->memory->next_step, square = ratio * ratio;
    return !s->memory->stiff && error < 0.3 && (ratio <= 0.16 || error >= square * square * ratio);
}

RARE static int fail_undefined(Instance *s, double t) {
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

RARE static int fail_stuck(Instance *s, double t) {
    const CbModel *m = &s->model;
    int fastest = 0;
    double most = 0;
    s->v[0] = t;
    copy(states(s), s->x, m->states.count);
    if (s->unsolved) return fail_unsolved(s);
    for (int i = m->inputs.first; i < m->states.first; i++)
        if (!isfinite(s->v[i])) return fail_undefined(s, t);
    for (int i = 0; i < m->states.count; i++) {
        const double pace = fabs(s->k[i]) / allowance(s, i, 0, 0);
        if (pace > most) most = pace, fastest = i;
    }
    return fail(s,
                "At t = %.17g, the solver cannot go on: %s is %g and changes by %g a second. It "
                "grows without bound, or its equation is undefined or jumps to and fro there.",
                t, m->variables[m->states.first + fastest].name, s->x[fastest], s->k[fastest]);
}

RARE static int fail_endless(Instance *s, double t) {
    return fail(s,
                "At t = %.17g, %ld internal steps have not finished one communication step. Take "
                "shorter ones, or smooth what jumps to and fro, such as a sign().",
                t, MOST_ATTEMPTS);
}

/* Evaluate the rates at `t`, where `v` holds the states. */
static inline int start_from(Instance *s, double t) {
    const CbModel *m = &s->model;
    double sum = 0;
    if (!m->states.count) return 1;
    drive(s, t);
    if (!m->rates(s, s->v, s->k)) return fail_unsolved(s);
    for (int i = 0; i < m->states.count; i++) sum += s->k[i];
    return isfinite(sum) || fail_undefined(s, t);
}

static inline void accept(Instance *s) {
    const CbModel *m = &s->model;
    for (int i = 0; i < m->states.count; i++) {
        const double size = fabs(s->x[i] = s->x_new[i]);
        const double peak = s->peak[i] = larger(s->peak[i], size);
        s->amplitude[i] = larger(larger(FADING * s->amplitude[i], size), LEAST_AMPLITUDE * peak);
    }
    for (int i = 0; i < m->integral_count; i++) s->v[m->integrals[i]] += s->gain[i];
}

typedef enum { REJECTED, ACCEPTED, CROSSED, BROKEN } Verdict;

/* Judge an accurate attempt by the indicators, and end it at a crossing. */
static Verdict judge_indicators(Instance *s, double t, double *t1, double least) {
    Memory *memory = s->memory;
    const double h = *t1 - t;
    /* The rebound from an event may be of any length. */
    const double grain = larger(memory->grain, 1e-9 * s->step_size);
    const double finest =
        larger(t == memory->last_event ? 1e-14 * s->step_size : grain, 16 * least);
    int resolved = 0;
    if (!indicators_are_resolved(s, t, *t1, &resolved)) return BROKEN;
    if (!resolved && h > finest) {
        memory->reach = h / 3;
        return REJECTED;
    }
    /* An indicator that keeps jumping is never resolved, and must not stall the run. */
    memory->grain = resolved ? 0.8 * grain : smaller(4 * larger(grain, h), 0.01 * s->step_size);
    memory->reach = larger(memory->reach, 2 * h);
    if (!any_crosses(s, s->z_new)) return ACCEPTED;
    return locate(s, t, t1) ? CROSSED : BROKEN;
}

/* How far one integration has come. */
typedef struct {
    double t, target;
    double least; /* The shortest step that the time resolves. */
    int steps, forced, rejections;
} Progress;

/* Where the next attempt ends. Equal parts leave no sliver before the target. */
static inline double next_end(const Instance *s, const Progress *p) {
    const Memory *memory = s->memory;
    const double reach = s->model.indicators.count ? memory->reach : INFINITY;
    const double wish = larger(smaller(memory->next_step, reach), p->least),
                 left = p->target - p->t;
    return left <= 1.1 * wish ? p->target : p->t + left / ceil(left / wish);
}

/* Whether no shorter step is left to try, nor the other method. */
static inline int is_last_resort(const Instance *s, const Progress *p, double h) {
    return h <= 1.2 * p->least && (s->memory->stiff || p->rejections || !s->model.states.count);
}

/* Two kinds of attempt are kept although they miss the tolerance. */
static Verdict judge_inaccurate(Instance *s, Progress *p, double t1, double *proposal) {
    const double h = t1 - p->t;
    /* Something jumps unannounced, and is now located as well as the time allows. */
    if (is_last_resort(s, p, h)) return ++p->forced <= MOST_FORCED_STEPS ? ACCEPTED : BROKEN;
    /* A jump of the inputs set off a fast transient. There is no need to follow it, as long as a
     * later step, which meets the full test, leaves it behind. */
    if (!s->memory->stiff || p->steps >= 3 || s->model.indicators.count || lasting_error(s, h) > 1)
        return REJECTED;
    *proposal = t1 < p->target ? h : h / 3;
    return t1 < p->target ? ACCEPTED : REJECTED;
}

/* Attempt a step to `t1`, which a crossing brings forward, and choose the size of the next. */
static inline Verdict try_step(Instance *s, Progress *p, double *t1) {
    Memory *memory = s->memory;
    const double h = *t1 - p->t;
    s->unsolved = NULL;
    const double error = attempt(s, p->t, *t1);
    if (*t1 == p->target && !s->model.indicators.count && bears_out(s, error, h)) return ACCEPTED;
    double proposal = h * step_factor(s, error);
    Verdict verdict = ACCEPTED;
    if (error > 1) verdict = isinf(error) ? BROKEN : judge_inaccurate(s, p, *t1, &proposal);
    if (verdict == ACCEPTED && s->model.indicators.count)
        verdict = judge_indicators(s, p->t, t1, p->least);
    if (verdict == BROKEN) {
        proposal = h / 4;
        if (h <= 1.2 * p->least && hop_across(s, p->t, *t1)) verdict = CROSSED;
        else if (!is_last_resort(s, p, h)) verdict = REJECTED;
    }
    /* A step that was cut short for other reasons says nothing against a longer one. */
    if (proposal < h || proposal > memory->next_step || *t1 < p->target)
        memory->next_step = p->rejections ? smaller(proposal, h) : proposal;
    return verdict;
}

static inline int is_out_of_patience(Memory *memory) {
    return ++memory->limited_steps >= LEAST_PATIENCE + memory->patience;
}

static void prepare_retry(Instance *s, Progress *p, double h) {
    const CbModel *m = &s->model;
    Memory *memory = s->memory;
    copy(s->v + m->roots.first, s->roots, m->roots.count);
    if (!m->states.count) return;
    if (++p->rejections == 2) measure_noise(s, p->t);
    const double next = larger(smaller(h, memory->next_step), p->least);
    if (!memory->stiff && (next <= 2 * p->least || is_out_of_patience(memory)))
        consider_implicit(s, p->t, next);
}

/* Carry the indicators over a step without a crossing, in which a trigger may have turned off. */
static void pass_indicators(Instance *s) {
    for (int i = 0; i < s->model.switches.count; i++) {
        if (s->model.switch_table[i].kind == CB_TRIGGER) switches(s)[i] = wanted(s, i, s->z_new);
        s->z[i] = s->z_new[i];
    }
}

/* Integrate up to `target`, or to just after the first crossing. */
static inline int integrate(Instance *s, double target, long *attempts) {
    const CbModel *m = &s->model;
    const int n = m->states.count;
    Progress p = {s->v[0], target, 0, 0, 0, 0};
    copy(s->x, states(s), n);
    if (!start_from(s, p.t)) return 0;
    for (;;) {
        const int stiff = s->memory->stiff;
        if (++*attempts > MOST_ATTEMPTS) return fail_endless(s, p.t);
        if (!p.rejections) {
            copy(s->roots, s->v + m->roots.first, m->roots.count);
            if (stiff) measure_jacobian(s, p.t);
        }
        p.least = 2 * slack(p.t) + 1e-60;
        double t1 = next_end(s, &p);
        const double h = t1 - p.t;
        const Verdict verdict = try_step(s, &p, &t1);
        if (verdict == BROKEN) return fail_stuck(s, p.t);
        if (verdict == REJECTED) {
            prepare_retry(s, &p, h);
            continue;
        }
        accept(s);
        if (m->indicators.count) {
            if (!check_impacts(s)) return 0;
            if (verdict == CROSSED) measure_input_rates(s, t1);
            else pass_indicators(s);
        }
        if (stiff) consider_explicit(s, t1);
        if (verdict == CROSSED || t1 == target) return 1;
        p.t = t1;
        p.rejections = 0;
        p.steps++;
        if (stiff && !start_from(s, t1)) return 0;
        if (!stiff && n) {
            copy(s->k, final_rates(s), n + m->integral_count);
            if (is_out_of_patience(s->memory)) consider_implicit(s, t1, h);
        }
    }
}
