/* An FMU for FMI 2 and 3 that returns Error for any call which the standard, or its own
 * description, does not allow, and that misbehaves on request.
 *
 *     x' = v      v' = a1 x + a2 v + b1 u1 + b2 u2      y = c1 x + c2 v + d1 u1 + d2 u2
 *
 * Its instantiation token holds a letter for each capability that its description declares. */
#define _POSIX_C_SOURCE 199309L
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "fmi2Functions.h"
#include "fmi3Functions.h"

enum { TIME, X, V, Y, U1, U2, A1, A2, B1, B2, C1, C2, D1, D2, FAULT, FAULT_TIME, LONGEST, FORGETS,
       WORK, GRAIN, REALS, GEAR = REALS, GEAR_SEEN };
enum { SEGFAULT = 1, ABORT, EXIT, HANG, FAIL, DIE, NOT_A_NUMBER, TERMINATE, KICK };
enum { OK, WARNING, DISCARD, ERROR, FATAL };
enum { INSTANTIATED = 1, INITIALIZING = 2, EVENT = 4, STEPPING = 8, UPDATING = 16, DISCARDED = 32,
       TERMINATED = 64, FAILED = 128, DEAD = 256 };

typedef struct {
    double real[REALS], slope[2][3], first_step;
    int gear, mode, was_set, is_updated, has_ended;
} State;

typedef struct {
    State now;
    double stop;
    int fmi, uses_events, is_curved, states;
    char token[32], name[64];
    void *environment;
    fmi2CallbackLogger log2;
    fmi3LogMessageCallback log3;
    fmi3IntermediateUpdateCallback update;
} Fmu;

static int say(Fmu *f, int status, const char *message)
{
    if (f->log3) f->log3(f->environment, status, "", message);
    if (f->log2) f->log2(f->environment, f->name, status, "", "%s", message);
    if (status >= ERROR) f->now.mode = status == FATAL ? DEAD : FAILED;
    return status;
}

#define NEED(condition) \
    do { if (!(condition)) return say(f, ERROR, "violated: " #condition); } while (0)
#define BEGIN(modes) Fmu *f = instance; if (f->now.mode == DEAD) abort(); NEED(f->now.mode & (modes))
#define DECLARES(letter) (strchr(f->token, letter) != NULL)

static Fmu *create(int fmi, const char *name, const char *token, void *environment)
{
    Fmu *f = calloc(1, sizeof *f);
    f->fmi = fmi, f->environment = environment, f->now.mode = INSTANTIATED;
    f->now.real[LONGEST] = 1e300;
    strncpy(f->token, token, sizeof f->token - 1);
    strncpy(f->name, name, sizeof f->name - 1);
    return f;
}

static void destroy(Fmu *f)
{
    if (f->now.mode == DEAD || (f->states && f->now.mode != FAILED)) abort();
    free(f);
}

static int move(void *instance, int from, int to)
{
    BEGIN(from);
    f->now.mode = to, f->now.was_set = f->now.is_updated = 0;
    return OK;
}

static int get(void *instance, const unsigned *references, size_t count, double *values)
{
    BEGIN(INITIALIZING | EVENT | STEPPING | DISCARDED | TERMINATED);
    NEED(f->now.mode != STEPPING || !f->now.was_set || DECLARES('g'));
    double *r = f->now.real;
    r[Y] = r[C1] * r[X] + r[C2] * r[V] + r[D1] * r[U1] + r[D2] * r[U2];
    for (size_t i = 0; i < count; i++) {
        NEED(references[i] < REALS);
        values[i] = r[references[i]];
        if (r[GRAIN] && references[i] <= Y) values[i] = r[GRAIN] * trunc(values[i] / r[GRAIN]);
    }
    return OK;
}

static int set(void *instance, const unsigned *references, size_t count, const double *values)
{
    BEGIN(INSTANTIATED | INITIALIZING | EVENT | STEPPING | UPDATING);
    for (size_t i = 0; i < count; i++) {
        const unsigned r = references[i];
        const int is_input = r == U1 || r == U2, mode = f->now.mode;
        NEED(r < REALS && r != Y && r != TIME);
        NEED(is_input ? f->fmi == 3 || mode != INSTANTIATED : mode <= INITIALIZING);
        const int is_continuous = fabs(values[i] - f->now.real[r]) <= 1e-12 * fabs(values[i]);
        NEED(mode != STEPPING || !f->uses_events || !f->is_curved || is_continuous);
        f->now.real[r] = values[i];
    }
    f->now.was_set = 1, f->now.is_updated = 0;
    return OK;
}

static int set_gear(void *instance, const unsigned *references, const int *values)
{
    BEGIN(INSTANTIATED | INITIALIZING | EVENT | STEPPING);
    NEED(references[0] == GEAR && (f->now.mode != STEPPING || !f->uses_events));
    f->now.gear = values[0], f->now.was_set = 1, f->now.is_updated = 0;
    return OK;
}

static int get_gear(void *instance, int *values)
{
    values[0] = ((Fmu *)instance)->now.gear;
    return get(instance, NULL, 0, NULL);
}

static void inputs_at(Fmu *f, const double *start, double s)
{
    double *r = f->now.real;
    for (int i = 0; i < 2; i++) {
        const double *d = f->now.slope[i];
        if (!f->is_curved) r[U1 + i] = start[i] + s * (d[0] + s * (d[1] / 2 + s * d[2] / 6));
    }
    if (f->is_curved) {
        bool wants_return = false;
        double when = 0;
        f->now.mode = UPDATING;
        f->update(f->environment, r[TIME] + s, true, false, false, false, &wants_return, &when);
        if (f->now.mode == UPDATING) f->now.mode = STEPPING;
    }
}

static void integrate(Fmu *f, double step)
{
    double *r = f->now.real;
    const double start[] = {r[U1], r[U2]}, at[] = {0, 0.5, 0.5, 1}, weight[] = {1, 2, 2, 1};
    const int pieces = (int)ceil(step / 2e-4);
    const double h = step / pieces;
    for (int piece = 0; piece < pieces; piece++) {
        double dx = 0, dv = 0, sum_x = 0, sum_v = 0;
        for (int stage = 0; stage < 4; stage++) {
            const double x = r[X] + at[stage] * h * dx, v = r[V] + at[stage] * h * dv;
            inputs_at(f, start, (piece + at[stage]) * h);
            dx = v, dv = r[A1] * x + r[A2] * v + r[B1] * r[U1] + r[B2] * r[U2];
            sum_x += weight[stage] * dx, sum_v += weight[stage] * dv;
        }
        r[X] += h * sum_x / 6, r[V] += h * sum_v / 6;
    }
    memset(f->now.slope, 0, sizeof f->now.slope);
    r[TIME] += step;
}

static int misbehave(Fmu *f, double before)
{
    double *r = f->now.real;
    if (before > r[FAULT_TIME] || r[TIME] <= r[FAULT_TIME] + (r[FAULT] == KICK ? 0 : 1e-9)) return OK;
    if (r[FAULT] && r[FAULT] <= NOT_A_NUMBER) say(f, OK, "the bearing is getting hot");
    switch ((int)r[FAULT]) {
    case SEGFAULT: return *(volatile int *)(size_t)f->now.mode;
    case ABORT: abort();
    case EXIT: exit(0);
    case HANG: for (;;) nanosleep(&(struct timespec){1, 0}, NULL);
    case FAIL: return say(f, ERROR, "the bearing has seized");
    case DIE: return say(f, FATAL, "the bearing has seized");
    case NOT_A_NUMBER: r[V] = NAN; break;
    case TERMINATE: f->now.has_ended = 1; break;
    case KICK: r[V] += 1, r[X] += r[TIME] - r[FAULT_TIME]; break;
    }
    return OK;
}

static int do_step(void *instance, double time, double step)
{
    BEGIN(STEPPING);
    double *r = f->now.real;
    NEED(step > 0 && fabs(time - r[TIME]) <= 1e-14 * (1 + fabs(time)) && time + step <= f->stop);
    NEED(!f->now.has_ended);
    NEED(DECLARES('v') || !f->now.first_step || step == f->now.first_step);
    r[TIME] = time, f->now.was_set = 0, f->now.first_step = step;
    if (step > r[LONGEST]) {
        if (f->fmi == 2) integrate(f, r[LONGEST]), f->now.mode = DISCARDED;
        return DISCARD;
    }
    if (r[WORK]) nanosleep(&(struct timespec){0, (long)(1e9 * r[WORK])}, NULL);
    integrate(f, step);
    NEED(f->now.mode == STEPPING);
    f->now.was_set = 0;
    return misbehave(f, time - (r[FAULT] == KICK ? 0 : 1e-9));
}

static int get_state(void *instance, void **state)
{
    BEGIN(INITIALIZING | EVENT | STEPPING);
    NEED(DECLARES('r'));
    if (!*state) *state = malloc(sizeof(State)), f->states++;
    *(State *)*state = f->now;
    return OK;
}

static int set_state(void *instance, void *state)
{
    BEGIN(EVENT | STEPPING | DISCARDED);
    NEED(DECLARES('r') && state);
    const double v = f->now.real[V];
    f->now = *(State *)state;
    if (f->now.real[FORGETS]) f->now.real[V] = v;
    return OK;
}

static int free_state(void *instance, void **state)
{
    if (*state) ((Fmu *)instance)->states--;
    free(*state), *state = NULL;
    return OK;
}

static int directional(void *instance, const unsigned *unknowns, size_t outputs,
                       const unsigned *knowns, size_t inputs, const double *seed, double *result)
{
    BEGIN(INITIALIZING | EVENT | STEPPING);
    NEED(DECLARES('d') && !(f->now.mode == STEPPING && f->now.was_set));
    for (size_t i = 0; i < outputs; i++) {
        result[i] = 0;
        for (size_t j = 0; j < inputs; j++) {
            NEED(knowns[j] == U1 || knowns[j] == U2);
            if (unknowns[i] == Y) result[i] += f->now.real[D1 + knowns[j] - U1] * seed[j];
        }
    }
    return OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String token, fmi2String folder,
                              const fmi2CallbackFunctions *calls, fmi2Boolean a, fmi2Boolean b)
{
    Fmu *f = create(2, name, token, calls->componentEnvironment);
    f->log2 = calls->logger;
    return f;
}

fmi2Status fmi2SetupExperiment(void *instance, fmi2Boolean has_tolerance, double tolerance,
                               double start, fmi2Boolean has_stop, double stop)
{
    BEGIN(INSTANTIATED);
    f->now.real[TIME] = start, f->stop = has_stop ? stop : INFINITY;
    return OK;
}

fmi2Status fmi2DoStep(void *instance, double time, double step, fmi2Boolean is_final)
{
    const int status = do_step(instance, time, step);
    State *now = &((Fmu *)instance)->now;
    if (status != OK || !now->has_ended) return status;
    now->mode = DISCARDED;
    return DISCARD;
}

fmi2Status fmi2SetRealInputDerivatives(void *instance, const unsigned references[], size_t count,
                                       const int orders[], const double values[])
{
    BEGIN(INITIALIZING | STEPPING);
    NEED(DECLARES('i'));
    for (size_t i = 0; i < count; i++) f->now.slope[references[i] - U1][orders[i] - 1] = values[i];
    return OK;
}

fmi2Status fmi2GetBooleanStatus(void *instance, const fmi2StatusKind kind, fmi2Boolean *value)
{
    BEGIN(DISCARDED);
    *value = f->now.has_ended;
    return OK;
}

fmi2Status fmi2GetRealStatus(void *f, const fmi2StatusKind kind, double *value)
{
    *value = ((Fmu *)f)->now.real[TIME];
    return OK;
}

void fmi2FreeInstance(void *f) { destroy(f); }
fmi2Status fmi2EnterInitializationMode(void *f) { return move(f, INSTANTIATED, INITIALIZING); }
fmi2Status fmi2ExitInitializationMode(void *f) { return move(f, INITIALIZING, STEPPING); }
fmi2Status fmi2Terminate(void *f) { return move(f, STEPPING | DISCARDED, TERMINATED); }
fmi2Status fmi2GetReal(void *f, const unsigned r[], size_t n, double v[]) { return get(f, r, n, v); }
fmi2Status fmi2SetReal(void *f, const unsigned r[], size_t n, const double v[]) { return set(f, r, n, v); }
fmi2Status fmi2GetInteger(void *f, const unsigned r[], size_t n, int v[]) { return get_gear(f, v); }
fmi2Status fmi2SetInteger(void *f, const unsigned r[], size_t n, const int v[]) { return set_gear(f, r, v); }
fmi2Status fmi2GetFMUstate(void *f, void **state) { return get_state(f, state); }
fmi2Status fmi2SetFMUstate(void *f, void *state) { return set_state(f, state); }
fmi2Status fmi2FreeFMUstate(void *f, void **state) { return free_state(f, state); }

fmi2Status fmi2GetDirectionalDerivative(void *f, const unsigned y[], size_t ny, const unsigned u[],
                                        size_t nu, const double seed[], double result[])
{
    return directional(f, y, ny, u, nu, seed, result);
}

fmi3Instance fmi3InstantiateCoSimulation(
    fmi3String name, fmi3String token, fmi3String folder, bool is_visible, bool is_logging,
    bool uses_events, bool may_return, const fmi3ValueReference curved[], size_t count,
    void *environment, fmi3LogMessageCallback log, fmi3IntermediateUpdateCallback update)
{
    if ((uses_events && !strchr(token, 'e')) || (count && (!strchr(token, 'i') || !update)))
        return NULL;
    Fmu *f = create(3, name, token, environment);
    f->log3 = log, f->update = update, f->uses_events = uses_events, f->is_curved = count > 0;
    return f;
}

fmi3Status fmi3EnterInitializationMode(void *instance, bool has_tolerance, double tolerance,
                                       double start, bool has_stop, double stop)
{
    Fmu *f = instance;
    f->now.real[TIME] = start, f->stop = has_stop ? stop : INFINITY;
    return move(f, INSTANTIATED, INITIALIZING);
}

fmi3Status fmi3ExitInitializationMode(void *f)
{
    return move(f, INITIALIZING, ((Fmu *)f)->uses_events ? EVENT : STEPPING);
}

fmi3Status fmi3EnterEventMode(void *f) { return move(f, ((Fmu *)f)->uses_events ? STEPPING : 0, EVENT); }
fmi3Status fmi3EnterStepMode(void *f) { return move(f, ((Fmu *)f)->now.is_updated ? EVENT : 0, STEPPING); }

fmi3Status fmi3UpdateDiscreteStates(void *instance, bool *again, bool *terminate, bool *nominals,
                                    bool *changed, bool *is_timed, double *next)
{
    BEGIN(EVENT);
    *again = *terminate = *nominals = *changed = *is_timed = false;
    f->now.is_updated = 1;
    return OK;
}

fmi3Status fmi3DoStep(void *f, double time, double step, bool is_final, bool *event,
                      bool *terminate, bool *early, double *reached)
{
    const int status = do_step(f, time, step);
    *event = *early = false, *terminate = ((Fmu *)f)->now.has_ended, *reached = time + step;
    return status;
}

void fmi3FreeInstance(void *f) { destroy(f); }
fmi3Status fmi3Terminate(void *f) { return move(f, STEPPING | EVENT, TERMINATED); }
fmi3Status fmi3GetFloat64(void *f, const unsigned r[], size_t n, double v[], size_t m) { return get(f, r, n, v); }
fmi3Status fmi3SetFloat64(void *f, const unsigned r[], size_t n, const double v[], size_t m) { return set(f, r, n, v); }
fmi3Status fmi3GetInt32(void *f, const unsigned r[], size_t n, int v[], size_t m) { return get_gear(f, v); }
fmi3Status fmi3SetInt32(void *f, const unsigned r[], size_t n, const int v[], size_t m) { return set_gear(f, r, v); }
fmi3Status fmi3GetFMUState(void *f, void **state) { return get_state(f, state); }
fmi3Status fmi3SetFMUState(void *f, void *state) { return set_state(f, state); }
fmi3Status fmi3FreeFMUState(void *f, void **state) { return free_state(f, state); }

fmi3Status fmi3GetDirectionalDerivative(void *f, const unsigned y[], size_t ny, const unsigned u[],
                                        size_t nu, const double seed[], size_t ns, double result[],
                                        size_t nr)
{
    return directional(f, y, ny, u, nu, seed, result);
}
