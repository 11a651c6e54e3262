/* CVODE's two methods, their tolerances, and the choice between them. */

/* Multistep methods take many steps, whose errors add up. Below this, rounding decides. */
#define TOLERANCE 2e-15
#define NEGLIGIBLE 1e-30 /* The least absolute tolerance, which lets a state leave zero. */
/* Over the whole run, since no error estimate sees a narrow pulse that lies inside one step. */
#define MIN_STEPS 1000
/* The step at which Adams's predictor is stable halves with each order, and CVODE may stay at that
 * limit for good. At this order, the step times the spectral radius is then above TRIAL_H_RHO. */
#define MAX_ADAMS_ORDER 8
#define TRIAL_H_RHO 0.01
#define LOOK_AHEAD 1e-7 /* As a share of the run. Steps below a hundredth of it crawl. */
#define MAX_FAILURES 60      /* Of one step. Enough to close in on a jump, down to rounding. */
#define REVIEW_STEPS 128     /* Enough to reach the full step size after a restart. */
#define MAX_TRIAL_DELAY 8192 /* The wait for BDF's next trial doubles up to so many steps. */

static int set_inputs(Solver *s, double time) {
    const Problem *p = s->p;
    for (size_t i = 0; i < p->inputs.count; i++) {
        const double inside = fmin(fmax(time, p->spans[i][0]), p->spans[i][1]);
        if (isnan(s->inputs[i] = s->cobond_source_value(p->sources[i], inside))) return 0;
    }
    const size_t count = p->inputs.count;
    return !count || !s->fmi3SetFloat64(s->fmu, p->inputs.references, count, s->inputs, count);
}

static int load(Solver *s, double time, const double *y) {
    return !s->fmi3SetTime(s->fmu, time) && set_inputs(s, time) &&
           !s->fmi3SetContinuousStates(s->fmu, y, s->n);
}

static int get_rates(Solver *s, double time, const double *y, double *rates) {
    double sum = rates[0] = 0;
    if (!load(s, time, y) || s->fmi3GetContinuousStateDerivatives(s->fmu, rates, s->n)) return 0;
    for (size_t i = 0; i < s->n; i++) sum += rates[i];
    return isfinite(sum);
}

/* The Jacobian where the FMU is, times `seed`. What is undefined counts as zero. */
static int differentiate(Solver *s, const fmi3ValueReference *states, size_t count,
                         const double *seed, double *change) {
    if (s->fmi3GetDirectionalDerivative(s->fmu, s->p->rates.references, s->n, states, count, seed,
                                        count, change, s->n))
        return 0;
    for (size_t i = 0; i < s->n; i++)
        if (!isfinite(change[i])) change[i] = 0;
    return 1;
}

/* CVODE's callbacks. On a result of 1, it tries a shorter step. */

static int rates_callback(double local, Vector y, Vector rates, void *solver) {
    Solver *s = solver;
    return !get_rates(s, to_time(s, local), s->N_VGetArrayPointer(y),
                      s->N_VGetArrayPointer(rates));
}

static int jacobian_callback(double local, Vector y, Vector rates, Matrix jacobian, void *solver,
                             Vector work1, Vector work2, Vector work3) {
    Solver *s = solver;
    const double one = 1;
    double *column = s->SUNDenseMatrix_Data(jacobian);
    (void)rates, (void)work1, (void)work2, (void)work3;
    if (!load(s, to_time(s, local), s->N_VGetArrayPointer(y))) return 1;
    for (size_t j = 0; j < s->n; j++, column += s->n) {
        if (!differentiate(s, s->p->states.references + j, 1, &one, column)) return 1;
        s->time_constant[j] = 1 / fabs(column[j]);
    }
    return 0;
}

/* A state's error is relative to its magnitude, or to the mean of that over time if larger. It
 * need not be less than what the noise in its rate adds in a step, or before that decays. */
static int weights_callback(Vector state, Vector weights, void *solver) {
    Solver *s = solver;
    const double *y = s->N_VGetArrayPointer(state);
    double *w = s->N_VGetArrayPointer(weights);
    for (size_t i = 0; i < s->size; i++) {
        const double size = fabs(y[i]) > s->mean_size[i] ? fabs(y[i]) : s->mean_size[i];
        const int decays = s->method == s->bdf && s->time_constant[i] < s->step;
        const double span = decays ? s->time_constant[i] : s->step;
        w[i] = 1 / (TOLERANCE * size + span * s->noise[i] + s->leeway[i] + NEGLIGIBLE);
    }
    return 0;
}

/* Unlike each other, so that no symmetry of a model cancels them. */
static double scattered(size_t i) { return fmod(0.618034 * (double)(i * i + 1), 1) + 0.5; }

/* How much rounding the time and the states moves each rate. Of three such moves in a row the
 * least counts, so that a jump is not taken for noise. */
static void measure_noise(Solver *s) {
    double *y = s->work, *before = y + s->size, *after = before + s->size;
    for (int move = 0; move <= 3; move++) {
        const double share = 4 * DBL_EPSILON * move;
        for (size_t i = 0; i < s->n; i++)
            y[i] = s->y[i] * (1 + share * scattered(i) * (i % 2 ? 1 : -1));
        if (!get_rates(s, s->p->time + share * fabs(s->p->time), y, after)) {
            memset(s->noise, 0, s->n * sizeof *s->noise);
            return;
        }
        for (size_t i = 0; i < s->n; i++) {
            s->noise[i] = move ? fmin(fabs(after[i] - before[i]), s->noise[i]) : INFINITY;
            before[i] = after[i];
        }
    }
}

/* Roughly: the rate at which the Jacobian's powers grow, once the states' units no longer show. */
static double spectral_radius(Solver *s) {
    double *vector = s->work, *image = vector + s->size, growth = 0;
    if (!load(s, s->p->time, s->y)) return 0;
    for (size_t i = 0; i < s->n; i++) vector[i] = scattered(i) - 1;
    for (int power = 0; power < 18; power++) {
        double size = 0;
        if (!differentiate(s, s->p->states.references, s->n, vector, image)) return 0;
        for (size_t i = 0; i < s->n; i++) size = fmax(size, fabs(image[i]));
        if (size == 0) return 0;
        for (size_t i = 0; i < s->n; i++) vector[i] = image[i] / size;
        if (power >= 6) growth += log(size) / 12;
    }
    return exp(growth);
}

/* A state that has always been zero allows no error, so no step gets past a kink that sets it
 * moving. While the steps crawl, it may err as if its rate changed a rounding of the time late. */
static void review_leeway(Solver *s, double rho) {
    const double time = s->p->time, span = s->p->end - s->p->start, ahead = LOOK_AHEAD * span;
    const double delay = 64 * DBL_EPSILON * fmax(fabs(time), 1e-3 * span);
    double *y = s->work, *now = y + s->size, *later = now + s->size;
    memset(s->leeway, 0, s->n * sizeof *s->leeway);
    /* Euler's method looks ahead, and cannot if the steps are short for a fast transient. */
    if (fmax(s->longest_step, ahead * ahead * rho) > 0.01 * ahead) return;
    if (!get_rates(s, time, s->y, now)) return;
    for (size_t i = 0; i < s->n; i++) y[i] = s->y[i] + ahead * now[i];
    if (!get_rates(s, time + ahead, y, later)) return;
    for (size_t i = 0; i < s->n; i++) s->leeway[i] = delay * fabs(later[i] - now[i]);
}

static int create_method(Solver *s, int kind, Cvode *method) {
    const Cvode cv = *method = s->CVodeCreate(kind, s->context);
    return cv && !s->CVodeInit(cv, rates_callback, 0, s->state) && !s->CVodeSetUserData(cv, s) &&
           !s->CVodeWFtolerances(cv, weights_callback) &&
           !s->CVodeSetMaxStep(cv, (s->p->end - s->p->start) / MIN_STEPS) &&
           !s->CVodeSetMaxErrTestFails(cv, MAX_FAILURES) &&
           !s->CVodeSetMaxConvFails(cv, MAX_FAILURES) && !s->CVodeSetMaxHnilWarns(cv, -1);
}

static int create_adams(Solver *s) {
    return create_method(s, CV_ADAMS, &s->adams) && !s->CVodeSetMaxOrd(s->adams, MAX_ADAMS_ORDER) &&
           (s->fixed_point = s->SUNNonlinSol_FixedPoint(s->state, 0, s->context)) &&
           !s->CVodeSetNonlinearSolver(s->adams, s->fixed_point);
}

static int create_bdf(Solver *s) {
    return create_method(s, CV_BDF, &s->bdf) &&
           (s->matrix = s->SUNDenseMatrix((int64_t)s->n, (int64_t)s->n, s->context)) &&
           (s->linear_solver = s->SUNLinSol_Dense(s->state, s->matrix, s->context)) &&
           !s->CVodeSetLinearSolver(s->bdf, s->linear_solver, s->matrix) &&
           !s->CVodeSetJacFn(s->bdf, jacobian_callback);
}

/* Adams is far more accurate over long oscillations. BDF gets a trial when
 * Adams's steps are not far below the fastest time constant, and stays while its own are twice as
 * long. The wait for the next trial doubles with each one that fails. */
static int review_method(Solver *s) {
    const double rho = spectral_radius(s), h_rho = s->longest_step * rho;
    review_leeway(s, rho);
    s->longest_step = 0;
    s->steps_to_review = REVIEW_STEPS;
    if (s->method == s->adams) {
        if (!(h_rho > TRIAL_H_RHO)) return 1;
        if (!s->bdf && !create_bdf(s)) return 0;
        s->adams_h_rho = h_rho;
        s->method = s->bdf;
    } else if (h_rho > 2 * s->adams_h_rho) {
        s->trial_delay = 0;
        return 1;
    } else {
        if (s->trial_delay < MAX_TRIAL_DELAY) s->trial_delay = 2 * s->trial_delay + REVIEW_STEPS;
        s->steps_to_review += s->trial_delay;
        s->method = s->adams;
    }
    return s->must_restart = 1;
}
