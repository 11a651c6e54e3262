/* A co-simulation step: the choice of step size and method, and the stops for events. */
#include "instance.h"

#define MOST_ATTEMPTS 50000000L
#define MOST_FORCED_STEPS 1000
#define LEAST_PATIENCE 8
#define MOST_PATIENCE 128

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
        s->x[i] = s->x_new[i];
        s->peak[i] = larger(s->peak[i], fabs(s->x[i]));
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
    const double finest = larger(t == memory->last_event ? 1e-14 * s->step_size : grain, 16 * least);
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

/* Integrate up to `target`, or to just after the first crossing. */
static inline int integrate(Instance *s, double target, long *attempts) {
    const CbModel *m = &s->model;
    Memory *memory = s->memory;
    const int n = m->states.count, watching = m->indicators.count;
    double t = s->v[0];
    int rejections = 0, forced = 0, steps = 0, has_jacobian = 0;

    copy(s->x, states(s), n);
    if (!start_from(s, t)) return 0;
    copy(s->roots, s->v + m->roots.first, m->roots.count);
    for (;;) {
        const double least = 2 * slack(t) + 1e-60, left = target - t;
        const double wish =
            larger(watching ? smaller(memory->next_step, memory->reach) : memory->next_step, least);
        /* Equal parts leave no sliver at the end. */
        double t1 = left <= 1.1 * wish ? target : t + left / ceil(left / wish);
        const double h = t1 - t;
        const int is_least = h <= 1.2 * least;

        if (++*attempts > MOST_ATTEMPTS)
            return fail(s,
                        "At t = %.17g, %ld internal steps have not finished one communication "
                        "step. Take shorter ones, or smooth what jumps to and fro.",
                        t, MOST_ATTEMPTS);
        if (memory->stiff && !has_jacobian) measure_jacobian(s, t);
        has_jacobian = memory->stiff;
        s->unsolved = NULL;
        const double error = attempt(s, t, t1);
        double proposal = h * step_factor(s, error);
        Verdict verdict = error <= 1 ? ACCEPTED : REJECTED;

        if (verdict == REJECTED && isinf(error)) {
            verdict = BROKEN;
        } else if (verdict == REJECTED && is_least && (memory->stiff || rejections)) {
            /* Something jumps unannounced, and is now located as well as the time allows. */
            verdict = ++forced <= MOST_FORCED_STEPS ? ACCEPTED : BROKEN;
        } else if (verdict == REJECTED && memory->stiff && steps < 3 && !watching &&
                   lasting_error(s, h) <= 1) {
            /* A jump of the inputs set off a fast transient. There is no need to follow it, as
             * long as a later step, which meets the full test, leaves it behind. */
            if (t1 < target) verdict = ACCEPTED;
            proposal = t1 < target ? h : h / 3;
        }
        if (verdict == ACCEPTED && watching) verdict = judge_indicators(s, t, &t1, least);
        if (verdict == BROKEN) {
            if (is_least && hop_across(s, t, t1)) verdict = CROSSED;
            else if (is_least && (memory->stiff || rejections || !n)) return fail_stuck(s, t);
            proposal = h / 4;
        }
        /* A step that was cut short for other reasons says nothing against a longer one. */
        if (proposal < h || proposal > memory->next_step || t1 < target)
            memory->next_step = rejections ? smaller(proposal, h) : proposal;

        if (verdict == REJECTED || verdict == BROKEN) {
            copy(s->v + m->roots.first, s->roots, m->roots.count);
            if (!n) continue;
            if (++rejections == 2) measure_noise(s, t);
            if (!memory->stiff &&
                (is_least || ++memory->limited_steps >= LEAST_PATIENCE + memory->patience))
                consider_implicit(s, t, error > 1 ? smaller(h, proposal) : h);
            continue;
        }

        accept(s);
        if (watching) {
            if (!check_impacts(s)) return 0;
            if (verdict == CROSSED) measure_input_rates(s, t1);
            else
                for (int i = 0; i < m->switches.count; i++) {
                    if (m->switch_table[i].kind == CB_TRIGGER)
                        switches(s)[i] = wanted(s, i, s->z_new);
                    s->z[i] = s->z_new[i];
                }
        }
        t = t1;
        const int was_stiff = memory->stiff;
        if (was_stiff) consider_explicit(s, t);
        if (verdict == CROSSED || t == target) return 1;

        copy(s->roots, s->v + m->roots.first, m->roots.count);
        rejections = has_jacobian = 0;
        steps++;
        if (was_stiff) {
            if (!start_from(s, t)) return 0;
        } else if (n) {
            copy(s->k, final_rates(s), n + m->integral_count);
            if (++memory->limited_steps >= LEAST_PATIENCE + memory->patience)
                consider_implicit(s, t, h);
        }
    }
}

RARE static int refuse_step(const Instance *s, double start, double size) {
    if (!(size > 0 && size < INFINITY))
        return refuse(s, "The step size is %g, but must be above 0 and finite.", size);
    if (fabs(start - s->v[0]) <= 1e-9 * fabs(start) + 1e-3 * size)
        return refuse(s, "The step to t = %.17g passes the stop time, %.17g.", start + size,
                      s->memory->stop_time);
    return refuse(s, "The step starts at t = %.17g, but the FMU is at %.17g.", start, s->v[0]);
}

static int step_with_events(Instance *s, double end, StepResult *result) {
    Memory *memory = s->memory;
    double *first_event = s->v + s->model.event_time;
    long attempts = 0;
    *first_event = NO_EVENT;
    if (memory->longest_step == 0) memory->reach = 1e-6 * s->step_size;
    memory->longest_step = larger(memory->longest_step, s->step_size);
    for (;;) {
        int due;
        drive(s, s->v[0]);
        if (!survey(s, &due)) return 0;
        if (due && s->hands_over_events) {
            result->event = 1;
            result->early = s->v[0] < end;
            return 1;
        }
        if (due) {
            if (*first_event == NO_EVENT) *first_event = s->v[0];
            if (!handle_events(s)) return 0;
        }
        if (s->v[0] >= end) return 1;
        const double next = memory->next_time_event;
        if (!integrate(s, next < end - slack(end) ? next : end, &attempts)) return 0;
    }
}

static int do_step(Instance *s, double start, double size, StepResult *result) {
    const CbModel *m = &s->model;
    const double end = start + size, leeway = 1e-9 * fabs(start) + 1e-3 * size;
    long attempts = 0;
    result->event = result->early = 0;
    if (!(size > 0 && isfinite(end) && fabs(start - s->v[0]) <= leeway) ||
        end > s->memory->stop_time + leeway)
        return refuse_step(s, start, size);
    s->v[0] = s->step_start = start;
    s->step_size = size;
    s->driven = NAN;
    s->memory->calculated = 0;
    if (m->event_time >= 0) return step_with_events(s, end, result);
    if (m->states.count) return end == start || integrate(s, end, &attempts);
    if (isinf(attempt_quadrature(s, start, end))) return fail_unsolved(s);
    accept(s);
    return 1;
}
