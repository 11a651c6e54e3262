/* x' = u, for FMI 2 or 3, with habits of real exporters that its parameters switch on.
 * It returns Error wherever the master is careless with time. It also compiles as C++. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fmi2Functions.h"
#include "fmi3Functions.h"

enum { U, X, SEEN, CALLS, ELAPSED, STOP, TICKS, TIME, COUNTS, PERIOD, SHORTEST, GRID, ORDERS, BLUR,
       FRAGILE, ROOT, ENDS, SLOPE, CURVATURE, JERK, SIZE };
enum { OK, WARNING, DISCARD, ERROR };

typedef struct {
    double v[SIZE], promised;
} Fmu;

#ifdef __cplusplus
struct Clock {
    static double &elapsed() { static double seconds; return seconds; }
};
#define elapsed Clock::elapsed()
#else
static double elapsed;
#endif

#define V (((Fmu *)f)->v)

static void *create(void)
{
    Fmu *f = (Fmu *)calloc(1, sizeof *f);
    V[ORDERS] = 3, f->promised = -INFINITY;
    return f;
}

static int get(void *f, const unsigned *references, size_t count, double *values)
{
    V[ELAPSED] = elapsed;
#ifdef WRITE_ONLY
    if (count && references[0] == WRITE_ONLY) return ERROR;
#endif
    for (size_t i = 0; i < count; i++) values[i] = V[references[i]];
    return OK;
}

static int set(void *f, const unsigned *references, size_t count, const double *values)
{
    for (size_t i = 0; i < count; i++) V[references[i]] = values[i];
    if (V[FRAGILE] && V[U] != 0) puts("a last word"), fflush(stdout), raise(SIGSEGV);
    return OK;
}

static int step(void *f, double time, double h, int is_final)
{
    if (time + h > V[STOP] || (V[ROOT] && V[U] < 0)) return ERROR;
    if (h < V[SHORTEST]) return DISCARD;
    if (is_final) ((Fmu *)f)->promised = time;
    if (V[GRID]) h = V[GRID] * floor(h / V[GRID] + 1e-9);
    V[X] += (V[COUNTS] ? V[COUNTS] : h)
            * (V[U] + h * (V[SLOPE] / 2 + h * (V[CURVATURE] / 6 + h * V[JERK] / 24)));
    V[SEEN] = V[U], V[CALLS] += 1, V[TIME] = time + h, elapsed += h;
    V[SLOPE] = V[CURVATURE] = V[JERK] = 0;
    return OK;
}

static int get_state(void *f, void **state)
{
    if (!*state) *state = malloc(sizeof V);
    memcpy(*state, V, sizeof V);
    return OK;
}

static int set_state(void *f, void *state)
{
    const double x = V[X];
    memcpy(V, state, sizeof V);
    V[X] += V[BLUR] * (x - V[X]);
    return V[TIME] < ((Fmu *)f)->promised - 1e-12 ? ERROR : OK;
}

#if FMI == 2
#define STATUS(status) (fmi2Status)(status)
void *fmi2Instantiate(fmi2String a, fmi2Type b, fmi2String c, fmi2String d,
                      const fmi2CallbackFunctions *e, int g, int h) { return create(); }
void fmi2FreeInstance(void *f) { free(f); }
fmi2Status fmi2EnterInitializationMode(void *f) { return fmi2OK; }
fmi2Status fmi2ExitInitializationMode(void *f) { return fmi2OK; }
fmi2Status fmi2Terminate(void *f) { return fmi2OK; }
fmi2Status fmi2GetReal(void *f, const unsigned r[], size_t n, double v[]) { return STATUS(get(f, r, n, v)); }
fmi2Status fmi2SetReal(void *f, const unsigned r[], size_t n, const double v[]) { return STATUS(set(f, r, n, v)); }
fmi2Status fmi2DoStep(void *f, double t, double h, int is_final) { return STATUS(step(f, t, h, is_final)); }
fmi2Status fmi2GetFMUstate(void *f, void **state) { return STATUS(get_state(f, state)); }
fmi2Status fmi2SetFMUstate(void *f, void *state) { return STATUS(set_state(f, state)); }
fmi2Status fmi2FreeFMUstate(void *f, void **state) { return free(*state), *state = NULL, fmi2OK; }
fmi2Status fmi2GetBooleanStatus(void *f, const fmi2StatusKind kind, int *is) { return fmi2Discard; }

fmi2Status fmi2SetupExperiment(void *f, int a, double b, double start, int c, double stop)
{
    V[TIME] = start, V[STOP] = stop;
    return fmi2OK;
}

/* With no orders at all, it ignores them in silence. */
fmi2Status fmi2SetRealInputDerivatives(void *f, const unsigned r[], size_t n, const int orders[],
                                       const double values[])
{
    for (size_t i = 0; i < n; i++)
        if (orders[i] > V[ORDERS]) return V[ORDERS] ? fmi2Warning : fmi2OK;
    for (size_t i = 0; i < n; i++) V[SLOPE + orders[i] - 1] = values[i];
    return fmi2OK;
}
#else
#define STATUS(status) (fmi3Status)(status)
void *fmi3InstantiateCoSimulation(fmi3String a, fmi3String b, fmi3String c, bool d, bool e, bool g,
                                  bool h, const unsigned i[], size_t j, void *k,
                                  fmi3LogMessageCallback l, fmi3IntermediateUpdateCallback m) { return create(); }
void fmi3FreeInstance(void *f) { free(f); }
fmi3Status fmi3ExitInitializationMode(void *f) { return fmi3OK; }
fmi3Status fmi3EnterEventMode(void *f) { return fmi3OK; }
fmi3Status fmi3EnterStepMode(void *f) { return fmi3OK; }
fmi3Status fmi3Terminate(void *f) { return fmi3OK; }
fmi3Status fmi3GetFloat64(void *f, const unsigned r[], size_t n, double v[], size_t m) { return STATUS(get(f, r, n, v)); }
fmi3Status fmi3SetFloat64(void *f, const unsigned r[], size_t n, const double v[], size_t m) { return STATUS(set(f, r, n, v)); }
fmi3Status fmi3GetFMUState(void *f, void **state) { return STATUS(get_state(f, state)); }
fmi3Status fmi3SetFMUState(void *f, void *state) { return STATUS(set_state(f, state)); }
fmi3Status fmi3FreeFMUState(void *f, void **state) { return free(*state), *state = NULL, fmi3OK; }

fmi3Status fmi3EnterInitializationMode(void *f, bool a, double b, double start, bool c, double stop)
{
    V[TIME] = start, V[STOP] = stop;
    return fmi3OK;
}

fmi3Status fmi3DoStep(void *f, double time, double h, bool is_final, bool *event, bool *terminate,
                      bool *early, double *reached)
{
    *event = *early = false, *terminate = V[ENDS] && time + h > V[ENDS];
    const int status = step(f, time, *terminate ? V[ENDS] - time : h, is_final);
    *reached = V[TIME];
    return STATUS(status);
}

fmi3Status fmi3UpdateDiscreteStates(void *f, bool *again, bool *terminate, bool *nominals,
                                    bool *changed, bool *is_timed, double *next)
{
    *again = *terminate = *nominals = *changed = false, *is_timed = V[PERIOD] > 0;
    V[TICKS] += *is_timed && V[TIME] >= (V[TICKS] + 1) * V[PERIOD];
    *next = (V[TICKS] + 1) * V[PERIOD];
    return fmi3OK;
}
#endif
