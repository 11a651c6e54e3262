/* A co-simulation FMU for x' = u - x, for FMI 1 or 2, with the habits of some exporters: it takes
 * only first derivatives of its input, and logs only when asked. With `euler`, a step is one
 * Euler step. It fails from the time `fails` on. In FMI 1, it loses its start value if a real is
 * set after initialisation before any is read.
 */
#include <math.h>
#include <stddef.h>
#include <stdlib.h>

enum { OK, ERROR = 3 };
enum { X, U, EULER, FAILS, REALS };

typedef void Logger(void *, const char *, int, const char *, const char *, ...);
typedef struct {
    double r[REALS], slope;
    char flags[2];
    Logger *logger;
    int is_logging, is_unread;
} Model;

#if FMI == 1
#define F(name) lag_fmi##name
#else
#define F(name) fmi2##name
#endif

static Model *create(void)
{
    Model *m = calloc(1, sizeof *m);
    m->r[X] = 1, m->r[FAILS] = 1e300;
    return m;
}

int F(GetReal)(Model *m, const unsigned *at, size_t count, double *values)
{
    m->is_unread = 0;
    for (size_t i = 0; i < count; i++) values[i] = m->r[at[i]];
    return OK;
}

int F(SetReal)(Model *m, const unsigned *at, size_t count, const double *values)
{
    if (m->is_unread) m->r[X] = 0;
    for (size_t i = 0; i < count; i++) m->r[at[i]] = values[i];
    return OK;
}

int F(DoStep)(Model *m, double time, double step)
{
    double *r = m->r, steady = r[U] - m->slope;
    if (time >= r[FAILS]) {
        if (m->is_logging) m->logger(NULL, "lag", ERROR, "logStatusError", "worn out at %g", time);
        return ERROR;
    }
    if (r[EULER]) r[X] += step * (r[U] - r[X]);
    else r[X] += m->slope * step + (r[X] - steady) * expm1(-step);
    return OK;
}

#if FMI == 1
void *F(InstantiateSlave)(void) { return create(); }
int F(InitializeSlave)(Model *m) { return m->is_unread = 1, OK; }
int F(TerminateSlave)(void) { return OK; }
void F(FreeSlaveInstance)(Model *m) { free(m); }

int F(GetBoolean)(Model *m, const unsigned *at, size_t count, char *values)
{
    for (size_t i = 0; i < count; i++) values[i] = m->flags[at[i] % 2];
    return OK;
}

int F(SetBoolean)(Model *m, const unsigned *at, size_t count, const char *values)
{
    for (size_t i = 0; i < count; i++) m->flags[at[i] % 2] = values[i];
    return OK;
}
#else
void *fmi2Instantiate(char *name, int kind, char *guid, char *resources, Logger **callbacks)
{
    (void)name, (void)kind, (void)guid, (void)resources;
    Model *m = create();
    m->logger = callbacks[0];
    return m;
}

int fmi2SetDebugLogging(Model *m, int is_on) { return m->is_logging = is_on, OK; }
int fmi2SetupExperiment(void) { return OK; }
int fmi2EnterInitializationMode(void) { return OK; }
int fmi2ExitInitializationMode(void) { return OK; }
int fmi2Terminate(void) { return OK; }
void fmi2FreeInstance(Model *m) { free(m); }

int fmi2SetRealInputDerivatives(Model *m, unsigned *at, size_t count, int *orders, double *values)
{
    m->slope = values[0];
    return count == 1 && at[0] == U && orders[0] == 1 ? OK : ERROR;
}
#endif
