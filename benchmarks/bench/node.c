/* A trivial FMI 2 FMU: an oscillator that its two inputs pull on.
   With -DWORK=seconds, each step also burns that much processor time. */
#define _POSIX_C_SOURCE 200809L
#include <stdlib.h>
#include <time.h>

#include "fmi2Functions.h"

enum { U1, U2, Y1, Y2, COUNT };

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible,
                              fmi2Boolean logging) {
    (void)name, (void)type, (void)guid, (void)resources, (void)callbacks, (void)visible, (void)logging;
    return calloc(COUNT, sizeof(double));
}

void fmi2FreeInstance(fmi2Component c) { free(c); }

fmi2Status fmi2GetReal(fmi2Component c, const fmi2ValueReference r[], size_t n, fmi2Real x[]) {
    for (size_t i = 0; i < n; i++) {
        if (r[i] >= COUNT) return fmi2Error;
        x[i] = ((double *)c)[r[i]];
    }
    return fmi2OK;
}

fmi2Status fmi2SetReal(fmi2Component c, const fmi2ValueReference r[], size_t n,
                       const fmi2Real x[]) {
    for (size_t i = 0; i < n; i++) {
        if (r[i] >= COUNT) return fmi2Error;
        ((double *)c)[r[i]] = x[i];
    }
    return fmi2OK;
}

#ifdef WORK
static double busy_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
#endif

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real h, fmi2Boolean is_final) {
    (void)time, (void)is_final;
    double *v = c;
    /* Symplectic, so the ring swings for ever: no run settles to constants with few digits. */
    v[Y1] += h * (v[Y2] + (v[U1] - v[Y1]));
    v[Y2] += h * ((v[U2] - v[Y2]) - v[Y1]);
#ifdef WORK
    for (double end = busy_time() + WORK; busy_time() < end;) continue;
#endif
    return fmi2OK;
}

const char *fmi2GetVersion(void) { return fmi2Version; }
const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }

/* Importers look up every function, used or not. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define ANSWER(status, name, ...) fmi2Status fmi2##name(__VA_ARGS__) { return status; }
#define C fmi2Component c
#define VALUES const fmi2ValueReference r[], size_t n
#define NONE n ? fmi2Error : fmi2OK

ANSWER(fmi2OK, SetDebugLogging, C, fmi2Boolean on, size_t n, const fmi2String categories[])
ANSWER(fmi2OK, SetupExperiment, C, fmi2Boolean a, fmi2Real b, fmi2Real d, fmi2Boolean e, fmi2Real f)
ANSWER(fmi2OK, EnterInitializationMode, C)
ANSWER(fmi2OK, ExitInitializationMode, C)
ANSWER(fmi2OK, Terminate, C)
ANSWER(NONE, GetInteger, C, VALUES, fmi2Integer x[])
ANSWER(NONE, GetBoolean, C, VALUES, fmi2Boolean x[])
ANSWER(NONE, GetString, C, VALUES, fmi2String x[])
ANSWER(NONE, SetInteger, C, VALUES, const fmi2Integer x[])
ANSWER(NONE, SetBoolean, C, VALUES, const fmi2Boolean x[])
ANSWER(NONE, SetString, C, VALUES, const fmi2String x[])
ANSWER(fmi2Error, Reset, C)
ANSWER(fmi2Error, GetFMUstate, C, fmi2FMUstate *s)
ANSWER(fmi2Error, SetFMUstate, C, fmi2FMUstate s)
ANSWER(fmi2Error, FreeFMUstate, C, fmi2FMUstate *s)
ANSWER(fmi2Error, SerializedFMUstateSize, C, fmi2FMUstate s, size_t *n)
ANSWER(fmi2Error, SerializeFMUstate, C, fmi2FMUstate s, fmi2Byte b[], size_t n)
ANSWER(fmi2Error, DeSerializeFMUstate, C, const fmi2Byte b[], size_t n, fmi2FMUstate *s)
ANSWER(fmi2Error, GetDirectionalDerivative, C, VALUES, const fmi2ValueReference k[], size_t m,
       const fmi2Real seed[], fmi2Real x[])
ANSWER(fmi2Error, SetRealInputDerivatives, C, VALUES, const fmi2Integer k[], const fmi2Real x[])
ANSWER(fmi2Error, GetRealOutputDerivatives, C, VALUES, const fmi2Integer k[], fmi2Real x[])
ANSWER(fmi2Error, CancelStep, C)
ANSWER(fmi2Error, GetStatus, C, const fmi2StatusKind k, fmi2Status *x)
ANSWER(fmi2Error, GetRealStatus, C, const fmi2StatusKind k, fmi2Real *x)
ANSWER(fmi2Error, GetIntegerStatus, C, const fmi2StatusKind k, fmi2Integer *x)
ANSWER(fmi2Error, GetBooleanStatus, C, const fmi2StatusKind k, fmi2Boolean *x)
ANSWER(fmi2Error, GetStringStatus, C, const fmi2StatusKind k, fmi2String *x)
