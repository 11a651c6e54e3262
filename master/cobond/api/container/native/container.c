/* An FMU for co-simulation, of FMI 2 or 3, that steps the FMUs in its resources. */
#include "container.h"

#if FMI == 2
typedef fmi2Boolean Flag;
#else
typedef fmi3Boolean Flag;
#endif

#include "nested.h"
#include "master.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

#define JOIN(version, name) fmi##version##name
#define NAMED(version, name) JOIN(version, name)
#define FUNCTION(name) EXPORT int NAMED(FMI, name)
#define RESULT(done) ((done) ? OK : ERROR)
/* Importers look for every function, whatever the description offers. */
#define LACKING(name)                                                                              \
    FUNCTION(name)(Container *c) { return c ? tell(c, ERROR, #name " is not offered."), ERROR : ERROR; }

FUNCTION(SetDebugLogging)(Container *c, Flag is_on) { return c ? c->is_logging = is_on, OK : ERROR; }
FUNCTION(ExitInitializationMode)(Container *c) { return RESULT(exit_initialization(c)); }
FUNCTION(Terminate)(Container *c) { return RESULT(terminate(c)); }
FUNCTION(Reset)(Container *c) { return RESULT(c && reset(c)); }
EXPORT void NAMED(FMI, FreeInstance)(Container *c) { destroy(c); }

/* FMI 3 adds the number of values, which for scalars is that of the references. */
#define ACCESSORS(name, type)                                                                      \
    FUNCTION(Get##name)(Container *c, const uint32_t *references, size_t count, void *values) {    \
        return RESULT(access_values(c, type, false, references, count, values));                   \
    }                                                                                              \
    FUNCTION(Set##name)(Container *c, const uint32_t *references, size_t count, void *values) {    \
        return RESULT(access_values(c, type, true, references, count, values));                    \
    }

ACCESSORS(Boolean, Boolean) ACCESSORS(String, String)
LACKING(GetDirectionalDerivative)

#if FMI == 2

ACCESSORS(Real, Float64) ACCESSORS(Integer, Int32)

static void tell(const Container *c, int status, const char *message) {
    if (c->log && (status != OK || c->is_logging))
        ((fmi2CallbackLogger)c->log)(c->environment, c->name, (fmi2Status)status, "", "%s", message);
}

static char *path_of(const char *uri) {
    if (!uri || strncmp(uri, "file:", 5)) return NULL;
    uri += strncmp(uri, "file://localhost/", 17) ? strncmp(uri, "file://", 7) ? 5 : 7 : 16;
    uri += uri[0] == '/' && uri[1] && uri[2] == ':'; /* A drive's letter follows. */
    char *path = copied(uri), *end = path;
    for (unsigned code; path && *uri; uri++)
        if (*uri == '%' && uri[1] && uri[2] && sscanf(uri + 1, "%2x", &code) == 1)
            *end++ = (char)code, uri += 2;
        else *end++ = *uri;
    if (path) *end = 0;
    return path;
}

EXPORT const char *fmi2GetVersion(void) { return "2.0"; }
EXPORT const char *fmi2GetTypesPlatform(void) { return "default"; }

EXPORT Container *fmi2Instantiate(const char *name, fmi2Type type, const char *token, const char *uri,
                                  const fmi2CallbackFunctions *callbacks, Flag is_visible,
                                  Flag is_logging) {
    (void)is_visible;
    if (type != fmi2CoSimulation || !callbacks) return NULL;
    return create(name, path_of(uri), token, is_logging, callbacks->componentEnvironment,
                  (Function)callbacks->logger);
}

FUNCTION(SetupExperiment)(Container *c, Flag has_tolerance, double tolerance, double start,
                          Flag has_stop, double stop) {
    (void)has_tolerance, (void)tolerance;
    if (!enter(c, INSTANTIATED)) return ERROR;
    c->start = start, c->stop = has_stop ? stop : INFINITY;
    return OK;
}

FUNCTION(EnterInitializationMode)(Container *c) { return RESULT(enter_initialization(c)); }

FUNCTION(DoStep)(Container *c, double time, double size) {
    return !advance(c, time + size) ? ERROR : c->has_ended ? DISCARD : OK;
}

FUNCTION(GetBooleanStatus)(Container *c, fmi2StatusKind kind, Flag *value) {
    return c && kind == fmi2Terminated ? *value = c->has_ended, OK : DISCARD;
}

FUNCTION(GetRealStatus)(Container *c, fmi2StatusKind kind, double *value) {
    return c && kind == fmi2LastSuccessfulTime ? *value = time_now(c), OK : DISCARD;
}

LACKING(GetStatus) LACKING(GetIntegerStatus) LACKING(GetStringStatus) LACKING(CancelStep)
LACKING(SetRealInputDerivatives) LACKING(GetRealOutputDerivatives)
LACKING(GetFMUstate) LACKING(SetFMUstate) LACKING(FreeFMUstate)
LACKING(SerializedFMUstateSize) LACKING(SerializeFMUstate) LACKING(DeSerializeFMUstate)

#else

ACCESSORS(Float64, Float64) ACCESSORS(Float32, Float32) ACCESSORS(Int8, Int8) ACCESSORS(UInt8, UInt8)
ACCESSORS(Int16, Int16) ACCESSORS(UInt16, UInt16) ACCESSORS(Int32, Int32) ACCESSORS(UInt32, UInt32)
ACCESSORS(Int64, Int64) ACCESSORS(UInt64, UInt64)

static void tell(const Container *c, int status, const char *message) {
    if (c->log && (status != OK || c->is_logging))
        ((fmi3LogMessageCallback)c->log)(c->environment, (fmi3Status)status, "", message);
}

EXPORT const char *fmi3GetVersion(void) { return "3.0"; }
EXPORT void *fmi3InstantiateModelExchange(void) { return NULL; }
EXPORT void *fmi3InstantiateScheduledExecution(void) { return NULL; }

EXPORT Container *fmi3InstantiateCoSimulation(const char *name, const char *token, const char *path,
                                              Flag is_visible, Flag is_logging, Flag has_event_mode,
                                              Flag may_return_early, const uint32_t *required,
                                              size_t count, void *environment, Function log) {
    (void)is_visible, (void)has_event_mode, (void)may_return_early, (void)required, (void)count;
    return create(name, copied(path), token, is_logging, environment, log);
}

FUNCTION(EnterInitializationMode)(Container *c, Flag has_tolerance, double tolerance, double start,
                                  Flag has_stop, double stop) {
    (void)has_tolerance, (void)tolerance;
    if (!enter(c, INSTANTIATED)) return ERROR;
    c->start = start, c->stop = has_stop ? stop : INFINITY;
    return RESULT(enter_initialization(c));
}

FUNCTION(DoStep)(Container *c, double time, double size, Flag is_final, Flag *event, Flag *ends,
                 Flag *is_early, double *reached) {
    (void)is_final;
    if (!advance(c, time + size)) return ERROR;
    *event = *is_early = false, *ends = c->has_ended;
    *reached = c->has_ended ? time_now(c) : time + size;
    return OK;
}

LACKING(GetBinary) LACKING(SetBinary) LACKING(GetClock) LACKING(SetClock)
LACKING(EnterEventMode) LACKING(EnterStepMode) LACKING(EnterContinuousTimeMode)
LACKING(EnterConfigurationMode) LACKING(ExitConfigurationMode)
LACKING(EvaluateDiscreteStates) LACKING(UpdateDiscreteStates) LACKING(ActivateModelPartition)
LACKING(GetNumberOfVariableDependencies) LACKING(GetVariableDependencies)
LACKING(GetFMUState) LACKING(SetFMUState) LACKING(FreeFMUState)
LACKING(SerializedFMUStateSize) LACKING(SerializeFMUState) LACKING(DeserializeFMUState)
LACKING(GetAdjointDerivative) LACKING(GetOutputDerivatives)
LACKING(GetIntervalDecimal) LACKING(GetIntervalFraction) LACKING(GetShiftDecimal)
LACKING(GetShiftFraction) LACKING(SetIntervalDecimal) LACKING(SetIntervalFraction)
LACKING(SetShiftDecimal) LACKING(SetShiftFraction)
LACKING(CompletedIntegratorStep) LACKING(SetTime) LACKING(SetContinuousStates)
LACKING(GetContinuousStates) LACKING(GetContinuousStateDerivatives) LACKING(GetEventIndicators)
LACKING(GetNominalsOfContinuousStates) LACKING(GetNumberOfContinuousStates)
LACKING(GetNumberOfEventIndicators)

#endif
