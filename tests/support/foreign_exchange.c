/* A model-exchange FMU, for FMI 1, 2 or 3, that refuses calls which the standard forbids.
 *
 *   x' = v,  v' = gear * u - k x - d v - g - friction * sign(v)
 *
 * With `floor` it bounces at x = 0. It ticks every `period`, asks for a step event once x has
 * passed `mark`, and ends the run at its `last` tick. Beyond `wall` it refuses its derivatives,
 * or aborts if that is negative. With NOMINAL defined it gives that as its states' nominal value,
 * and has directional derivatives. It counts the calls for these, and for its derivatives.
 */
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { OK, DISCARD = 2, ERROR };
enum { X, V, DX, DV, U, K, D, G, PERIOD, MARK, WALL, REALS };
enum { FRICTION = 30 };
enum { GEAR = REALS, FLOOR, LAST, TICKS, BOUNCES, MARKED, RATE_CALLS, SLOPE_CALLS, END };
enum { FRESH, INITIALISING, EVENT, FLOWING };

typedef struct {
    double r[FRICTION + 1], time, start, completed;
    int n[END], mode;
} Model;

#if FMI == 1
#define F(name) oscillator_fmi##name
typedef char Flag;
#elif FMI == 2
#define F(name) fmi2##name
typedef int Flag;
#else
#define F(name) fmi3##name
typedef bool Flag;
#endif
#define IN(wanted) if (FMI > 1 && m->mode != (wanted)) return ERROR

static Model *create(void)
{
    Model *m = calloc(1, sizeof *m);
    m->n[GEAR] = 1;
    m->r[MARK] = m->r[WALL] = 1e300;
    return m;
}

static double next_tick(const Model *m) { return m->start + (m->n[TICKS] + 1) * m->r[PERIOD]; }

static void derive(Model *m)
{
    double *r = m->r;
    r[DX] = r[V];
    r[DV] = m->n[GEAR] * r[U] - r[K] * r[X] - r[D] * r[V] - r[G];
    r[DV] -= r[FRICTION] * ((r[V] > 0) - (r[V] < 0));
}

static bool is_passing(const Model *m) { return !m->n[MARKED] && m->r[X] > m->r[MARK]; }

static int update(Model *m, Flag *changed, Flag *ends, Flag *is_timed, double *next)
{
    IN(EVENT);
    *changed = m->n[FLOOR] && m->r[X] <= 0 && m->r[V] < 0;
    if (*changed) m->r[X] = 1e-300, m->r[V] *= -0.8, m->n[BOUNCES]++;
    if (is_passing(m)) m->n[MARKED] = 1;
    *is_timed = m->r[PERIOD] > 0;
    if (*is_timed && m->time >= next_tick(m)) m->n[TICKS]++;
    *next = next_tick(m);
    *ends = m->n[LAST] && m->n[TICKS] >= m->n[LAST];
    return OK;
}

static int get_reals(Model *m, const unsigned *at, size_t count, double *values)
{
    derive(m);
    for (size_t i = 0; i < count; i++) values[i] = m->r[at[i]];
    return OK;
}

static int set_reals(Model *m, const unsigned *at, size_t count, const double *values)
{
    for (size_t i = 0; i < count; i++) {
        if (at[i] != U && m->mode > INITIALISING) return ERROR;
        m->r[at[i]] = values[i];
    }
    return OK;
}

static int get_whole(Model *m, const unsigned *at, size_t count, int *values)
{
    for (size_t i = 0; i < count; i++) values[i] = m->n[at[i]];
    return OK;
}

static int set_whole(Model *m, const unsigned *at, size_t count, const int *values)
{
    if (m->mode == FLOWING) return ERROR;
    for (size_t i = 0; i < count; i++) m->n[at[i]] = values[i];
    return OK;
}

static int rates(Model *m, double *values, size_t count)
{
    if (m->r[X] > m->r[WALL] && m->r[WALL] < 0) abort();
    if (m->r[X] > m->r[WALL]) return DISCARD;
    derive(m);
    m->n[RATE_CALLS]++;
    memcpy(values, m->r + DX, count * sizeof *values);
    return OK;
}

int F(SetTime)(Model *m, double time)
{
    IN(FLOWING);
    if (m->mode == FRESH) m->start = m->completed = time;
    m->time = time;
    return time < m->completed ? ERROR : OK;
}

int F(SetContinuousStates)(Model *m, const double *x, size_t count)
{
    IN(FLOWING);
    memcpy(m->r, x, count * sizeof *x);
    return OK;
}

int F(GetContinuousStates)(Model *m, double *x, size_t count)
{
    memcpy(x, m->r, count * sizeof *x);
    return OK;
}

int F(GetEventIndicators)(Model *m, double *z, size_t count)
{
    z[0] = m->n[FLOOR] ? m->r[X] : 1;
    return count == 1 ? OK : ERROR;
}

int F(Terminate)(Model *m) { return m->mode > INITIALISING ? OK : ERROR; }

#ifdef NOMINAL
int F(GetNominalsOfContinuousStates)(Model *m, double *nominals, size_t count)
{
    nominals[0] = nominals[1] = NOMINAL;
    return m && count == 2 ? OK : ERROR;
}

int F(GetDirectionalDerivative)(Model *m, const unsigned *of, size_t rows, const unsigned *by,
                                size_t columns, const double *seed,
#if FMI == 3
                                size_t seeds,
#endif
                                double *slopes)
{
    if (rows != 2 || columns != 2 || of[0] != DX || of[1] != DV || by[0] != X || by[1] != V)
        return ERROR;
    slopes[0] = seed[1];
    slopes[1] = -m->r[K] * seed[0] - m->r[D] * seed[1];
    m->n[SLOPE_CALLS]++;
    return OK;
}
#endif

#if FMI < 3
int F(GetReal)(Model *m, const unsigned *a, size_t n, double *v) { return get_reals(m, a, n, v); }
int F(SetReal)(Model *m, const unsigned *a, size_t n, double *v) { return set_reals(m, a, n, v); }
int F(GetInteger)(Model *m, const unsigned *a, size_t n, int *v) { return get_whole(m, a, n, v); }
int F(SetInteger)(Model *m, const unsigned *a, size_t n, int *v) { return set_whole(m, a, n, v); }
int F(GetDerivatives)(Model *m, double *values, size_t n) { return rates(m, values, n); }
#endif

#if FMI == 1
typedef struct {
    Flag converged, renamed, changed, ends, is_timed;
    double next;
} Info;

void *F(InstantiateModel)(void) { return create(); }
void F(FreeModelInstance)(Model *m) { free(m); }

int F(EventUpdate)(Model *m, Flag partly, Info *info)
{
    info->converged = !partly;
    return update(m, &info->changed, &info->ends, &info->is_timed, &info->next);
}

int F(Initialize)(Model *m)
{
    m->mode = EVENT;
    return OK;
}

int F(CompletedIntegratorStep)(Model *m, Flag *event)
{
    m->completed = m->time;
    *event = is_passing(m);
    return OK;
}
#else
static int pass(Model *m, int from, int to)
{
    IN(from);
    m->mode = to;
    m->completed = m->time;
    return OK;
}

void F(FreeInstance)(Model *m) { free(m); }
int F(ExitInitializationMode)(Model *m) { return pass(m, INITIALISING, EVENT); }
int F(EnterEventMode)(Model *m) { return pass(m, FLOWING, EVENT); }
int F(EnterContinuousTimeMode)(Model *m) { return pass(m, EVENT, FLOWING); }

int F(CompletedIntegratorStep)(Model *m, Flag is_final, Flag *event, Flag *ends)
{
    (void)is_final;
    *event = is_passing(m), *ends = false;
    return pass(m, FLOWING, FLOWING);
}

static int capture(Model *m, Model **state)
{
    *state = memcpy(malloc(sizeof *m), m, sizeof *m);
    return OK;
}

static int forget(Model **state)
{
    free(*state);
    *state = NULL;
    return OK;
}
#endif

#if FMI == 2
typedef struct {
    Flag again, ends, renamed, changed, is_timed;
    double next;
} Info;

void *fmi2Instantiate(void) { return create(); }
int fmi2EnterInitializationMode(Model *m) { return pass(m, FRESH, INITIALISING); }
int fmi2GetFMUstate(Model *m, Model **state) { return capture(m, state); }
int fmi2SetFMUstate(Model *m, Model *state) { return *m = *state, OK; }
int fmi2FreeFMUstate(Model *m, Model **state) { return (void)m, forget(state); }

int fmi2SetupExperiment(Model *m, Flag has_tolerance, double tolerance, double start)
{
    (void)has_tolerance, (void)tolerance;
    m->time = m->start = start;
    return OK;
}

int fmi2NewDiscreteStates(Model *m, Info *info)
{
    info->again = false;
    return update(m, &info->changed, &info->ends, &info->is_timed, &info->next);
}
#elif FMI == 3
void *fmi3InstantiateModelExchange(void) { return create(); }
int fmi3GetFMUState(Model *m, Model **state) { return capture(m, state); }
int fmi3SetFMUState(Model *m, Model *state) { return *m = *state, OK; }
int fmi3FreeFMUState(Model *m, Model **state) { return (void)m, forget(state); }
int fmi3GetFloat64(Model *m, unsigned *a, size_t n, double *v) { return get_reals(m, a, n, v); }
int fmi3SetFloat64(Model *m, unsigned *a, size_t n, double *v) { return set_reals(m, a, n, v); }
int fmi3GetInt32(Model *m, unsigned *a, size_t n, int *v) { return get_whole(m, a, n, v); }
int fmi3SetInt32(Model *m, unsigned *a, size_t n, int *v) { return set_whole(m, a, n, v); }
int fmi3GetContinuousStateDerivatives(Model *m, double *v, size_t n) { return rates(m, v, n); }
int fmi3GetNumberOfContinuousStates(Model *m, size_t *n) { return (void)m, *n = 2, OK; }
int fmi3GetNumberOfEventIndicators(Model *m, size_t *n) { return (void)m, *n = 1, OK; }

int fmi3EnterInitializationMode(Model *m, Flag has_tolerance, double tolerance, double start)
{
    (void)has_tolerance, (void)tolerance;
    m->time = m->start = start;
    return pass(m, FRESH, INITIALISING);
}

int fmi3UpdateDiscreteStates(Model *m, Flag *again, Flag *ends, Flag *renamed, Flag *changed,
                             Flag *is_timed, double *next)
{
    *again = *renamed = false;
    return update(m, changed, ends, is_timed, next);
}
#endif
