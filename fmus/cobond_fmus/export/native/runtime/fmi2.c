/* The functions that only FMI 2 has in this form. */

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

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String token,
                              fmi2String resources, const fmi2CallbackFunctions *callbacks,
                              fmi2Boolean visible, fmi2Boolean logging) {
    (void)resources, (void)visible;
    if (!callbacks) return NULL;
    Instance *s = create(cb_model(), name, token, logging, callbacks->componentEnvironment,
                         (void (*)(void))callbacks->logger);
    return choose_interface(s, type == fmi2CoSimulation);
}

fmi2Status fmi2SetupExperiment(fmi2Component s, fmi2Boolean has_tolerance, fmi2Real tolerance,
                               fmi2Real start, fmi2Boolean has_stop, fmi2Real stop) {
    return STATUS(IN(INSTANTIATED) &&
                  set_experiment(s, has_tolerance, tolerance, start, has_stop, stop));
}

fmi2Status fmi2EnterInitializationMode(fmi2Component s) {
    return STATUS(IN(INSTANTIATED) && enter(s, INITIALIZATION));
}

fmi2Status fmi2GetReal(fmi2Component s, const fmi2ValueReference references[], size_t count,
                       fmi2Real values[]) {
    return STATUS(s && get_values(s, references, count, values));
}

fmi2Status fmi2SetReal(fmi2Component s, const fmi2ValueReference references[], size_t count,
                       const fmi2Real values[]) {
    return STATUS(IN(INSTANTIATED | RUNNING) && (set_inputs(s, references, count, values) ||
                                                 set_any_values(s, references, count, values)));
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
    if (!EXCHANGING(EVENT) ||
        !update_discrete_states(s, &info->valuesOfContinuousStatesChanged, &info->nextEventTime))
        return fmi2Error;
    info->newDiscreteStatesNeeded = info->terminateSimulation = fmi2False;
    info->nominalsOfContinuousStatesChanged = fmi2False;
    info->nextEventTimeDefined = info->nextEventTime < NO_NEXT_EVENT;
    return fmi2OK;
}

/* The rest must exist, although the model description does not offer it. */

#if defined __GNUC__
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif

#define REFERENCES fmi2Component s, const fmi2ValueReference references[], size_t count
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
