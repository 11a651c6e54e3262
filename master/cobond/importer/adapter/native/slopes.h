/* The Jacobian, from an FMU's directional derivatives or else by forward differences. */

#define DIFFERENCE_SHARE 1.5e-8 /* The square root of the rounding error. */
#define USUAL_EVALUATIONS 7     /* Of an implicit step with two Newton iterations. */
#define MAX_JACOBIAN_AGE 20     /* In steps. */

/* Each state moves in proportion to its size, or to how far it is about to move. */
static void choose_differences(const Instance *s, const Workspace *w) {
    const double span = smaller(s->memory->next_step, s->step_size);
    for (int j = 0; j < s->model.states.count; j++) {
        const double reach = smaller(span * fabs(w->probes[j]), w->nominals[j]);
        const double size = larger(larger(fabs(states(s)[j]), s->mean_size[j]), reach);
        const int has_size = size > DBL_MIN / DBL_EPSILON;
        w->differences[j] = DIFFERENCE_SHARE * (has_size ? size : w->nominals[j]);
    }
}

/* How the rates change as all the states of one colour change by their `differences`. */
static int measure_colour(Instance *s, int colour, int is_exact, double *changes) {
    const Solver *solver = s->environment;
    const Workspace *w = solver->work;
    const int n = s->model.states.count;
    double *x = states(s), *kept = w->kept;
    if (is_exact) {
        for (int j = 0; j < n; j++) kept[j] = solver->colours[j] == colour;
        return differentiate(*solver->fmus, kept, changes);
    }
    copy(kept, x, n);
    for (int j = 0; j < n; j++)
        if (solver->colours[j] == colour) x[j] += w->differences[j];
    const int known = evaluate_rates(s, s->v, changes);
    copy(x, kept, n);
    for (int i = 0; i < n; i++) changes[i] -= w->probes[i];
    return known;
}

static int renew_jacobian(Instance *s) {
    const Solver *solver = s->environment;
    const Workspace *w = solver->work;
    const size_t n = (size_t)s->model.states.count;
    const int is_exact =
        solver->fmu_count == 1 && solver->fmus[0]->function[GetDirectionalDerivative];
    if (!evaluate_rates(s, s->v, w->probes)) return 0;
    choose_differences(s, w);
    for (int colour = 0; colour < solver->colour_count; colour++)
        if (!measure_colour(s, colour, is_exact, w->changes + (size_t)colour * n)) return 0;
    double *slope = w->jacobian;
    EACH_SLOPE(&s->model, i, j) {
        const double change = w->changes[(size_t)solver->colours[j] * n + (size_t)i];
        *slope++ = change / (is_exact ? 1 : w->differences[j]);
    }
    return 1;
}

/* The implicit method asks at every step. It gets the last Jacobian again until the evaluations
 * that this may have cost it, in further iterations and rejected steps, would pay for a new one. */
static int evaluate_jacobian(Instance *s, double *v, double *jacobian) {
    const Solver *solver = s->environment;
    JacobianUse *use = &solver->work->use;
    (void)v;
    use->debt += larger(use->evaluations - USUAL_EVALUATIONS, 0) +
                 larger((double)solver->colour_count / MAX_JACOBIAN_AGE, 1);
    if (!s->memory->stiff || use->debt >= solver->colour_count)
        use->debt = renew_jacobian(s) ? 0 : INFINITY;
    use->evaluations = 0;
    copy(jacobian, solver->work->jacobian, s->model.pattern.slope_count);
    return use->debt < INFINITY;
}
