/* The FMI 2 functions. */
#include "fmi2Functions.h"

#define STATUS(done) ((done) ? fmi2OK : fmi2Error)

/* The logger takes a format, and some importers pass on no arguments: so escape, not "%s". */
static void log_message(const Instance *s, int is_error, const char *message) {
    char format[2048], *end = format;
    for (; *message && end < format + sizeof format - 2; *end++ = *message++)
        if (*message == '%' || *message == '#') *end++ = *message;
    *end = '\0';
    ((fmi2CallbackLogger)s->logger)(s->environment, s->name, is_error ? fmi2Error : fmi2OK,
                                    is_error ? "logStatusError" : "logEvents", format);
}

static inline void request_inputs(Instance *s, double time) {
    const double a = time - s->step_start, b = a * a / 2, c = a * b / 3;
    if (!s->memory->has_slopes) return;
    for (int i = 0; i < s->model.inputs.count; i++) {
        const double *slopes = s->slopes + HIGHEST_INPUT_DERIVATIVE * i;
        s->v[s->model.inputs.first + i] = s->u[i] + (a * slopes[0] + b * slopes[1] + c * slopes[2]);
    }
}

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }

const char *fmi2GetVersion(void) { return fmi2Version; }

fmi2Status fmi2SetDebugLogging(fmi2Component s, fmi2Boolean on, size_t count,
                               const fmi2String categories[]) {
    return STATUS(s && set_logging(s, on, count, categories));
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String token,
                              fmi2String resources, const fmi2CallbackFunctions *callbacks,
                              fmi2Boolean visible, fmi2Boolean logging) {
    (void)resources, (void)visible;
    if (!callbacks) return NULL;
    return choose_interface(create(name, token, logging, callbacks->componentEnvironment,
                                   (void (*)(void))callbacks->logger),
                            type == fmi2CoSimulation);
}

void fmi2FreeInstance(fmi2Component s) { destroy(s); }

fmi2Status fmi2SetupExperiment(fmi2Component s, fmi2Boolean has_tolerance, fmi2Real tolerance,
                               fmi2Real start, fmi2Boolean has_stop, fmi2Real stop) {
    return STATUS(IN(INSTANTIATED) &&
                  set_experiment(s, has_tolerance, tolerance, start, has_stop, stop));
}

fmi2Status fmi2EnterInitializationMode(fmi2Component s) {
    return STATUS(IN(INSTANTIATED) && enter(s, INITIALIZATION));
}

fmi2Status fmi2ExitInitializationMode(fmi2Component s) {
    return STATUS(IN(INITIALIZATION) && leave_initialization(s));
}

fmi2Status fmi2Terminate(fmi2Component s) {
    return STATUS(IN(EVENT | STEP | CONTINUOUS_TIME) && enter(s, TERMINATED));
}

fmi2Status fmi2Reset(fmi2Component s) { return STATUS(s && reset(s)); }

fmi2Status fmi2GetReal(fmi2Component s, const fmi2ValueReference references[], size_t count,
                       fmi2Real values[]) {
    return STATUS(s && get_values(s, references, count, values));
}

fmi2Status fmi2SetReal(fmi2Component s, const fmi2ValueReference references[], size_t count,
                       const fmi2Real values[]) {
    return STATUS(IN(INSTANTIATED | RUNNING) && (set_inputs(s, references, count, values) ||
                                                 set_any_values(s, references, count, values)));
}

fmi2Status fmi2GetFMUstate(fmi2Component s, fmi2FMUstate *state) {
    return STATUS(s && save(s, state));
}

fmi2Status fmi2SetFMUstate(fmi2Component s, fmi2FMUstate state) {
    return STATUS(s && restore(s, state));
}

fmi2Status fmi2FreeFMUstate(fmi2Component s, fmi2FMUstate *state) {
    return STATUS(s && discard(state));
}

fmi2Status fmi2SerializedFMUstateSize(fmi2Component s, fmi2FMUstate state, size_t *size) {
    if (!s || !is_own(s, state)) return fmi2Error;
    *size = snapshot_size(s);
    return fmi2OK;
}

fmi2Status fmi2SerializeFMUstate(fmi2Component s, fmi2FMUstate state, fmi2Byte bytes[],
                                 size_t size) {
    return STATUS(s && serialize(s, state, bytes, size));
}

fmi2Status fmi2DeSerializeFMUstate(fmi2Component s, const fmi2Byte bytes[], size_t size,
                                   fmi2FMUstate *state) {
    return STATUS(s && deserialize(s, bytes, size, state));
}

fmi2Status fmi2GetDirectionalDerivative(fmi2Component s, const fmi2ValueReference unknowns[],
                                        size_t count, const fmi2ValueReference knowns[],
                                        size_t known_count, const fmi2Real seed[],
                                        fmi2Real sensitivity[]) {
    return STATUS(IN(READABLE) && directional_derivative(s, unknowns, count, knowns, known_count,
                                                         seed, sensitivity));
}

/* Co-simulation */

fmi2Status fmi2SetRealInputDerivatives(fmi2Component instance,
                                       const fmi2ValueReference references[], size_t count,
                                       const fmi2Integer orders[], const fmi2Real values[]) {
    Instance *s = instance;
    if (!IN(INSTANTIATED | INITIALIZATION | STEP)) return fmi2Error;
    for (size_t i = 0; i < count; i++) {
        if (!within(s->model.inputs, references[i]))
            return STATUS(refuse(s, "The value reference %u is no input's.", references[i]));
        if (orders[i] < 1 || orders[i] > HIGHEST_INPUT_DERIVATIVE)
            return STATUS(refuse(s, "Input derivatives are of order 1 to %d, not %d.",
                                 HIGHEST_INPUT_DERIVATIVE, orders[i]));
    }
    for (size_t i = 0; i < count; i++) {
        const int input = (int)references[i] - s->model.inputs.first;
        s->slopes[HIGHEST_INPUT_DERIVATIVE * input + orders[i] - 1] = values[i];
        s->memory->has_slopes = 1;
    }
    return fmi2OK;
}

/* A step consumes the input derivatives, and leaves the inputs at their final values. */
fmi2Status fmi2DoStep(fmi2Component instance, fmi2Real start, fmi2Real size,
                      fmi2Boolean no_rollback) {
    Instance *s = instance;
    StepResult result;
    (void)no_rollback;
    if (!IN(STEP)) return fmi2Error;
    const int inputs = s->model.inputs.count;
    if (s->memory->has_slopes) copy(s->u, s->v + s->model.inputs.first, inputs);
    if (!do_step(s, start, size, &result)) return fmi2Error;
    if (s->memory->has_slopes)
        memset(s->slopes, 0, HIGHEST_INPUT_DERIVATIVE * (size_t)inputs * sizeof *s->slopes);
    s->memory->has_slopes = 0;
    return fmi2OK;
}

fmi2Status fmi2GetRealStatus(fmi2Component s, const fmi2StatusKind kind, fmi2Real *value) {
    if (!s) return fmi2Error;
    if (kind != fmi2LastSuccessfulTime) return fmi2Discard;
    *value = ((Instance *)s)->v[0];
    return fmi2OK;
}

fmi2Status fmi2GetBooleanStatus(fmi2Component s, const fmi2StatusKind kind, fmi2Boolean *value) {
    if (!s) return fmi2Error;
    if (kind != fmi2Terminated) return fmi2Discard;
    *value = fmi2False;
    return fmi2OK;
}

/* Model exchange */

fmi2Status fmi2EnterEventMode(fmi2Component s) {
    return STATUS(EXCHANGING(EVENT | CONTINUOUS_TIME) && enter_event_mode(s));
}

fmi2Status fmi2NewDiscreteStates(fmi2Component instance, fmi2EventInfo *info) {
    Instance *s = instance;
    if (!EXCHANGING(EVENT) || !update_discrete_states(s, &info->valuesOfContinuousStatesChanged))
        return fmi2Error;
    info->newDiscreteStatesNeeded = info->terminateSimulation = fmi2False;
    info->nominalsOfContinuousStatesChanged = fmi2False;
    info->nextEventTime = s->memory->next_time_event;
    info->nextEventTimeDefined = info->nextEventTime < NO_NEXT_EVENT;
    return fmi2OK;
}

fmi2Status fmi2EnterContinuousTimeMode(fmi2Component s) {
    return STATUS(EXCHANGING(EVENT) && enter_continuous_time(s));
}

fmi2Status fmi2CompletedIntegratorStep(fmi2Component s, fmi2Boolean no_rollback, fmi2Boolean *event,
                                       fmi2Boolean *terminate) {
    (void)no_rollback;
    *event = *terminate = fmi2False;
    return STATUS(EXCHANGING(CONTINUOUS_TIME) && complete_step(s, event));
}

fmi2Status fmi2SetTime(fmi2Component s, fmi2Real time) {
    return STATUS(EXCHANGING(EVENT | CONTINUOUS_TIME) && set_time(s, time));
}

fmi2Status fmi2SetContinuousStates(fmi2Component s, const fmi2Real x[], size_t count) {
    return STATUS(EXCHANGING(CONTINUOUS_TIME) && ONE_PER_STATE && set_states(s, x));
}

fmi2Status fmi2GetContinuousStates(fmi2Component s, fmi2Real x[], size_t count) {
    return STATUS(EXCHANGING(READABLE | FAILED) && ONE_PER_STATE && get_states(s, x));
}

fmi2Status fmi2GetDerivatives(fmi2Component s, fmi2Real rates[], size_t count) {
    return STATUS(EXCHANGING(READABLE) && ONE_PER_STATE && get_derivatives(s, rates));
}

fmi2Status fmi2GetNominalsOfContinuousStates(fmi2Component s, fmi2Real nominals[], size_t count) {
    return STATUS(EXCHANGING(OUTSIDE_A_STEP) && ONE_PER_STATE && get_nominals(s, nominals));
}

fmi2Status fmi2GetEventIndicators(fmi2Component instance, fmi2Real indicators[], size_t count) {
    Instance *s = instance;
    return STATUS(EXCHANGING(READABLE) &&
                  has_length(s, count, s->model.indicators.count, __func__) &&
                  get_indicators(s, indicators));
}

/* The rest must exist, although the model description does not offer it. */

#if defined __GNUC__
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif

#define REFERENCES fmi2Component s, const fmi2ValueReference references[], size_t count
#define NONE_OF_TYPE { return STATUS(other_type(s, count, __func__)); }
#define UNSUPPORTED { return STATUS(unsupported(s, __func__)); }
#define NO_STATUS { return s ? fmi2Discard : fmi2Error; }
#define OTHER_TYPE(Type)                                                                           \
    fmi2Status fmi2Get##Type(REFERENCES, fmi2##Type values[]) NONE_OF_TYPE                         \
    fmi2Status fmi2Set##Type(REFERENCES, const fmi2##Type values[]) NONE_OF_TYPE

OTHER_TYPE(Integer)
OTHER_TYPE(Boolean)
OTHER_TYPE(String)

fmi2Status fmi2GetRealOutputDerivatives(REFERENCES, const fmi2Integer orders[], fmi2Real values[])
    UNSUPPORTED
fmi2Status fmi2CancelStep(fmi2Component s) UNSUPPORTED
fmi2Status fmi2GetStatus(fmi2Component s, const fmi2StatusKind kind, fmi2Status *value) NO_STATUS
fmi2Status fmi2GetIntegerStatus(fmi2Component s, const fmi2StatusKind kind, fmi2Integer *value)
    NO_STATUS
fmi2Status fmi2GetStringStatus(fmi2Component s, const fmi2StatusKind kind, fmi2String *value)
    NO_STATUS
