/* Solves one of our own model-exchange FMUs with CVODE, through its events. Functions that return
 * an int return 0 on failure, without a reason: the reference then falls back to SciPy. */
#include "problem.h"

#include "methods.h"

#include "crossings.h"

#define NOISE_STEPS 32 /* The noise is measured anew after so many. */
/* The FMU takes a kink's argument to rest on a knot if it is this close, relative to its size. It
 * has to cover what the solver's errors add up to. */
#define FMU_TOLERANCE (1000 * TOLERANCE)

/* Times closer than this are the same instant. */
static double rounding(double time) { return 8 * (nextafter(fabs(time), INFINITY) - fabs(time)); }

/* With the FMU in Event Mode, handle what is due. Our FMUs finish that in one call. */
static int update(Solver *s) {
    fmi3Boolean again, ends, nominals_changed, states_changed, has_next;
    if (s->fmi3UpdateDiscreteStates(s->fmu, &again, &ends, &nominals_changed, &states_changed,
                                    &has_next, &s->next_event) ||
        s->fmi3EnterContinuousTimeMode(s->fmu) || s->fmi3GetContinuousStates(s->fmu, s->y, s->n) ||
        s->fmi3GetEventIndicators(s->fmu, s->margins, s->indicator_count))
        return 0;
    if (!has_next) s->next_event = INFINITY;
    for (size_t i = 0; i < s->indicator_count; i++) {
        s->side[i] = s->margins[i] > 0 ? 1 : -1;
        s->margins[i] = isfinite(s->margins[i]) ? fabs(s->margins[i]) : 1;
    }
    return s->must_restart = 1;
}

static int write_row(Solver *s) {
    const List columns = s->p->columns;
    double *row = s->p->rows + columns.count * s->row++;
    return !s->fmi3GetFloat64(s->fmu, columns.references, columns.count, row, columns.count);
}

/* The rows of CVODE's last step. One that is very close before an event gets the values after it. */
static int write_rows(Solver *s, double end, int ends_on_event) {
    const Problem *p = s->p;
    const double slack = rounding(fmax(fabs(p->start), fabs(p->end))) + 1e-12 * (p->end - p->start);
    while (s->row < p->row_count && p->times[s->row] < end - (ends_on_event ? slack : 0)) {
        const double local = to_local(s, p->times[s->row]);
        if (!(local > s->local ? interpolate(s, local) : load(s, p->time, s->y)) || !write_row(s))
            return 0;
    }
    return 1;
}

static int restart(Solver *s) {
    s->origin = s->p->time;
    s->local = s->lag = s->must_restart = 0;
    measure_noise(s);
    return !s->CVodeReInit(s->method, 0, s->state);
}

static void move_to(Solver *s, double time, double local) {
    Problem *p = s->p;
    const double share = (local - s->local) / fmax(time - p->start, local - s->local + DBL_MIN);
    for (size_t i = 0; i < s->n; i++) s->mean_size[i] += share * (fabs(s->y[i]) - s->mean_size[i]);
    p->time = time;
    s->local = local;
}

/* One step towards `stop`, and the event that it ends on, if any. */
static int take_step(Solver *s, double stop) {
    Problem *p = s->p;
    double reached;
    fmi3Boolean is_due, ends;
    if (s->must_restart && !restart(s)) return 0;
    if (s->CVodeSetStopTime(s->method, to_local(s, stop))) return 0;
    /* This only scales the first step. Undoing one that is far too long would wipe out a state. */
    const double scale = fmin(to_local(s, stop), s->step > 0 ? 1000 * s->step : INFINITY);
    const int status = s->CVode(s->method, scale, s->between, &reached, CV_ONE_STEP);
    p->steps++;
    /* After a restart, the time resolves far shorter steps. */
    if (status < 0 || reached <= s->local) return s->must_restart = s->local > 0;
    if (s->CVodeGetLastStep(s->method, &s->step)) return 0;
    if (status != CV_TSTOP_RETURN) s->lag += s->step - (reached - s->local);
    s->longest_step = fmax(s->longest_step, s->step);

    const double step_end = reached;
    const Scan found = scan_step(s, &reached);
    const int has_arrived = status == CV_TSTOP_RETURN && reached == step_end;
    const double time = has_arrived ? stop : fmin(to_time(s, reached), stop);
    const int is_event = found == CROSSED || time == stop;
    if (found == LOST || !write_rows(s, time, is_event)) return 0;
    if (s->CVodeGetDky(s->method, reached, 0, s->state)) return 0;
    move_to(s, time, reached);
    if (!load(s, time, s->y) || s->fmi3CompletedIntegratorStep(s->fmu, 1, &is_due, &ends)) return 0;
    /* A kink is an event in model exchange too, but the FMU does not call that one due. */
    if (is_due) p->events[p->event_count++] = time;
    if ((is_event || is_due) && (s->fmi3EnterEventMode(s->fmu) || !update(s))) return 0;

    if (p->steps % NOISE_STEPS == 0) measure_noise(s);
    return --s->steps_to_review || review_method(s);
}

/* Go towards `until` in at most `steps` steps, and handle the events that are due there. */
EXPORT int reference_advance(Solver *s, double until, size_t steps) {
    const double nearly = until - rounding(until);
    for (s->p->event_count = 0; steps-- && s->p->time < until;)
        if (!take_step(s, s->next_event < nearly ? s->next_event : until)) return 0;
    return 1;
}

/* To be called once the spans of the sources have changed. */
EXPORT int reference_pass_breakpoint(Solver *s) {
    return load(s, s->p->time, s->y) && !s->fmi3EnterEventMode(s->fmu) && update(s);
}

/* Write the rows that lie at the end. */
EXPORT int reference_finish(Solver *s) {
    while (s->row < s->p->row_count)
        if (!load(s, s->p->time, s->y) || !write_row(s)) return 0;
    return 1;
}

EXPORT void reference_free(Solver *s) {
    if (s->adams) s->CVodeFree(&s->adams);
    if (s->bdf) s->CVodeFree(&s->bdf);
    if (s->fixed_point) s->SUNNonlinSolFree(s->fixed_point);
    if (s->linear_solver) s->SUNLinSolFree(s->linear_solver);
    if (s->matrix) s->SUNMatDestroy(s->matrix);
    if (s->state) s->N_VDestroy(s->state);
    if (s->between) s->N_VDestroy(s->between);
    if (s->context) s->SUNContext_Free(&s->context);
    if (s->fmu) s->fmi3FreeInstance(s->fmu);
    free(s->mean_size);
    free(s);
}

static int allocate(Solver *s) {
    const size_t size = s->size = s->n ? s->n : 1, count = s->indicator_count;
    const size_t total = 7 * size + s->p->inputs.count + (2 * MAX_DEPTH + 5) * count;
    if (!(s->mean_size = calloc(total, sizeof(double)))) return 0;
    s->noise = s->mean_size + size;
    s->leeway = s->noise + size;
    s->time_constant = s->leeway + size;
    s->work = s->time_constant + size;
    s->inputs = s->work + 3 * size;
    s->side = s->inputs + s->p->inputs.count;
    s->margins = s->side + count;
    if (s->SUNContext_Create(0, &s->context) || s->SUNContext_ClearErrHandlers(s->context) ||
        !(s->state = s->N_VNew_Serial((int64_t)size, s->context)) ||
        !(s->between = s->N_VNew_Serial((int64_t)size, s->context)))
        return 0;
    s->y = s->N_VGetArrayPointer(s->state);
    s->y[0] = 0;
    return !s->N_VEnableFusedOps_Serial(s->state, 1);
}

static int initialise(Solver *s) {
    const Problem *p = s->p;
    const List given = p->given;
    s->fmu = s->fmi3InstantiateModelExchange("reference", p->token, NULL, 0, 0, NULL, NULL);
    return s->fmu && !s->fmi3GetNumberOfEventIndicators(s->fmu, &s->indicator_count) &&
           allocate(s) &&
           !s->fmi3SetFloat64(s->fmu, given.references, given.count, p->values, given.count) &&
           !s->fmi3EnterInitializationMode(s->fmu, 1, FMU_TOLERANCE, p->start, 0, 0) &&
           set_inputs(s, p->start) && !s->fmi3ExitInitializationMode(s->fmu) && update(s) &&
           create_adams(s);
}

/* A solver at the start time, or NULL. `find` gives the address of each function by its name. */
EXPORT Solver *reference_new(Problem *p, Find *find) {
    Solver *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    s->p = p;
    s->n = p->states.count;
    s->steps_to_review = REVIEW_STEPS;
    p->time = p->start;
    if (find_functions(s, find) && initialise(s)) {
        s->method = s->adams;
        return s;
    }
    reference_free(s);
    return NULL;
}
