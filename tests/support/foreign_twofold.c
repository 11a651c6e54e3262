/* An FMI 2 FMU with both interfaces, for x' = -x from x = 1.
 *
 * Co-simulation is exact. Model exchange has `rate` in place of 1, gives NaN from the time `nan`
 * on, and fails from the time `fails` on.
 */
#include <math.h>
#include <stdlib.h>

enum { X, Y, DX, RATE, NOT_A_NUMBER, FAILS, TIME, COUNT };
typedef struct { double r[COUNT]; } Model;
typedef struct { int flags[5]; double next; } EventInfo;

void *fmi2Instantiate(void)
{
    Model *m = calloc(1, sizeof *m);
    *m = (Model){{[X] = 1, [RATE] = 1, [NOT_A_NUMBER] = 1e300, [FAILS] = 1e300}};
    return m;
}

int fmi2GetReal(Model *m, const unsigned *references, size_t count, double *values)
{
    m->r[Y] = m->r[TIME] < m->r[NOT_A_NUMBER] ? m->r[X] : NAN;
    for (size_t n = 0; n < count; n++) values[n] = m->r[references[n]];
    return 0;
}

int fmi2SetReal(Model *m, const unsigned *references, size_t count, const double *values)
{
    for (size_t n = 0; n < count; n++) m->r[references[n]] = values[n];
    return 0;
}

int fmi2GetDerivatives(Model *m, double *rates)
{
    *rates = -m->r[RATE] * m->r[X];
    return m->r[TIME] < m->r[FAILS] ? 0 : 3;
}

int fmi2DoStep(Model *m, double time, double step) { return m->r[X] *= exp(-step), 0; }
int fmi2SetTime(Model *m, double time) { return m->r[TIME] = time, 0; }
int fmi2GetContinuousStates(Model *m, double *x) { return *x = m->r[X], 0; }
int fmi2SetContinuousStates(Model *m, const double *x) { return m->r[X] = *x, 0; }
int fmi2NewDiscreteStates(Model *m, EventInfo *info) { return *info = (EventInfo){{0}, 0}, 0; }
int fmi2CompletedIntegratorStep(Model *m, int _, int *event, int *end) { return *event = *end = 0; }
int fmi2SetupExperiment(void) { return 0; }
int fmi2EnterInitializationMode(void) { return 0; }
int fmi2ExitInitializationMode(void) { return 0; }
int fmi2EnterEventMode(void) { return 0; }
int fmi2EnterContinuousTimeMode(void) { return 0; }
int fmi2Terminate(void) { return 0; }
void fmi2FreeInstance(Model *m) { free(m); }
