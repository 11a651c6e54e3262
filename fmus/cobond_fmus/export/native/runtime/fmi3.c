/* The functions that only FMI 3 has in this form. */

static void log_message(const Instance *s, int is_error, const char *message) {
    ((fmi3LogMessageCallback)s->logger)(s->environment, is_error ? fmi3Error : fmi3OK,
                                        is_error ? "logStatusError" : "logEvents", message);
}

/* No call reports a finished step, since locating an event may go back to the step's start. */
static inline void request_inputs(Instance *s, double time) {
    fmi3Boolean return_early = fmi3False;
    fmi3Float64 return_time = 0;
    if (!s->intermediate_update) return;
    s->memory->mode = INTERMEDIATE_UPDATE;
    ((fmi3IntermediateUpdateCallback)s->intermediate_update)(s->environment, time, fmi3True,
                                                             fmi3False, fmi3False, fmi3False,
                                                             &return_early, &return_time);
    s->memory->mode = STEP;
}

fmi3Instance fmi3InstantiateModelExchange(fmi3String name, fmi3String token, fmi3String resources,
                                          fmi3Boolean visible, fmi3Boolean logging,
                                          fmi3InstanceEnvironment environment,
                                          fmi3LogMessageCallback logger) {
    (void)resources, (void)visible;
    Instance *s = create(cb_model(), name, token, logging, environment, (void (*)(void))logger);
    return choose_interface(s, 0);
}

fmi3Instance fmi3InstantiateCoSimulation(fmi3String name, fmi3String token, fmi3String resources,
                                         fmi3Boolean visible, fmi3Boolean logging,
                                         fmi3Boolean event_mode, fmi3Boolean early_return,
                                         const fmi3ValueReference intermediate[], size_t count,
                                         fmi3InstanceEnvironment environment,
                                         fmi3LogMessageCallback logger,
                                         fmi3IntermediateUpdateCallback update) {
    Instance *s = create(cb_model(), name, token, logging, environment, (void (*)(void))logger);
    (void)resources, (void)visible;
    if (!s) return NULL;
    s->event_mode = event_mode;
    s->returns_at_events = event_mode && early_return;
    for (size_t i = 0; intermediate && i < count; i++)
        if (within(s->model.inputs, intermediate[i]))
            s->intermediate_update = (void (*)(void))update;
    return choose_interface(s, 1);
}

fmi3Status fmi3EnterInitializationMode(fmi3Instance s, fmi3Boolean has_tolerance,
                                       fmi3Float64 tolerance, fmi3Float64 start,
                                       fmi3Boolean has_stop, fmi3Float64 stop) {
    return STATUS(IN(INSTANTIATED) &&
                  set_experiment(s, has_tolerance, tolerance, start, has_stop, stop) &&
                  enter(s, INITIALIZATION));
}

fmi3Status fmi3EnterEventMode(fmi3Instance instance) {
    Instance *s = instance;
    if (!IN(STEP | CONTINUOUS_TIME)) return fmi3Error;
    if (s->co_simulation && !s->event_mode)
        return STATUS(refuse(s, "%s needs eventModeUsed at instantiation.", __func__));
    return STATUS(enter_event_mode(s));
}

/* Some importers call it unasked. Its work is left to fmi3UpdateDiscreteStates. */
fmi3Status fmi3EvaluateDiscreteStates(fmi3Instance s) { return STATUS(IN(RUNNING)); }

fmi3Status fmi3UpdateDiscreteStates(fmi3Instance instance, fmi3Boolean *again,
                                    fmi3Boolean *terminate, fmi3Boolean *nominals_changed,
                                    fmi3Boolean *states_changed, fmi3Boolean *has_next,
                                    fmi3Float64 *next) {
    Instance *s = instance;
    int changed = 0;
    if (!IN(EVENT) || !update_discrete_states(s, &changed, next)) return fmi3Error;
    *again = *terminate = *nominals_changed = fmi3False;
    *states_changed = changed;
    *has_next = *next < NO_NEXT_EVENT;
    return fmi3OK;
}

static inline int one_each(const Instance *s, size_t references, size_t values, const char *call) {
    return references == values || refuse(s, "%s takes one value for each reference.", call);
}

fmi3Status fmi3GetFloat64(fmi3Instance s, const fmi3ValueReference references[], size_t count,
                          fmi3Float64 values[], size_t value_count) {
    return STATUS(IN(OUTSIDE_A_STEP) && one_each(s, count, value_count, __func__) &&
                  get_values(s, references, count, values));
}

#define SETTABLE (INSTANTIATED | RUNNING | INTERMEDIATE_UPDATE)

NOINLINE static fmi3Status set_checked(Instance *s, const fmi3ValueReference references[],
                                      size_t count, const double values[], size_t value_count) {
    return STATUS(allowed(s, SETTABLE, "fmi3SetFloat64") &&
                  one_each(s, count, value_count, "fmi3SetFloat64") &&
                  set_any_values(s, references, count, values));
}

/* It is called at every stage of a step, so sound inputs take the shortest way. */
fmi3Status fmi3SetFloat64(fmi3Instance instance, const fmi3ValueReference references[],
                          size_t count, const fmi3Float64 values[], size_t value_count) {
    Instance *s = instance;
    if (s && s->memory->mode & SETTABLE && count == value_count &&
        set_inputs(s, references, count, values))
        return fmi3OK;
    return set_checked(s, references, count, values, value_count);
}

fmi3Status fmi3GetDirectionalDerivative(fmi3Instance s, const fmi3ValueReference unknowns[],
                                        size_t unknown_count, const fmi3ValueReference knowns[],
                                        size_t known_count, const fmi3Float64 seed[],
                                        size_t seed_count, fmi3Float64 sensitivity[],
                                        size_t count) {
    return STATUS(
        IN(READABLE) && one_each(s, known_count, seed_count, __func__) &&
        one_each(s, unknown_count, count, __func__) &&
        directional_derivative(s, unknowns, count, knowns, known_count, seed, sensitivity));
}

/* Co-simulation */

fmi3Status fmi3EnterStepMode(fmi3Instance instance) {
    Instance *s = instance;
    if (!IN(EVENT)) return fmi3Error;
    if (!s->co_simulation) return STATUS(refuse(s, "%s is for co-simulation only.", __func__));
    s->memory->calculated = 0;
    return STATUS(enter(s, STEP));
}

fmi3Status fmi3DoStep(fmi3Instance instance, fmi3Float64 start, fmi3Float64 size,
                      fmi3Boolean no_rollback, fmi3Boolean *event, fmi3Boolean *terminate,
                      fmi3Boolean *early, fmi3Float64 *reached) {
    Instance *s = instance;
    StepResult result;
    (void)no_rollback;
    if (!IN(STEP)) return fmi3Error;
    const int done = do_step(s, start, size, &result);
    *event = result.event;
    *terminate = fmi3False;
    *early = result.early;
    *reached = s->v[0];
    return STATUS(done);
}

/* Model exchange */

fmi3Status fmi3GetNumberOfEventIndicators(fmi3Instance s, size_t *count) {
    if (!EXCHANGING(OUTSIDE_A_STEP)) return fmi3Error;
    *count = (size_t)indicator_count(s);
    return fmi3OK;
}

fmi3Status fmi3GetNumberOfContinuousStates(fmi3Instance s, size_t *count) {
    if (!EXCHANGING(OUTSIDE_A_STEP)) return fmi3Error;
    *count = (size_t)((Instance *)s)->model.states.count;
    return fmi3OK;
}

/* The rest must exist, although the model description does not offer it. */

#if defined __GNUC__
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif

#define REFERENCES fmi3Instance s, const fmi3ValueReference references[], size_t count
#define OTHER_TYPE(Type)                                                                           \
    fmi3Status fmi3Get##Type(REFERENCES, fmi3##Type values[], size_t n) NONE_OF_TYPE               \
    fmi3Status fmi3Set##Type(REFERENCES, const fmi3##Type values[], size_t n) NONE_OF_TYPE

OTHER_TYPE(Float32)
OTHER_TYPE(Int8)
OTHER_TYPE(UInt8)
OTHER_TYPE(Int16)
OTHER_TYPE(UInt16)
OTHER_TYPE(Int32)
OTHER_TYPE(UInt32)
OTHER_TYPE(Int64)
OTHER_TYPE(UInt64)
OTHER_TYPE(Boolean)
OTHER_TYPE(String)
fmi3Status fmi3GetBinary(REFERENCES, size_t sizes[], fmi3Binary values[], size_t n) NONE_OF_TYPE
fmi3Status fmi3SetBinary(REFERENCES, const size_t sizes[], const fmi3Binary values[], size_t n)
    NONE_OF_TYPE
fmi3Status fmi3GetClock(REFERENCES, fmi3Clock values[]) NONE_OF_TYPE
fmi3Status fmi3SetClock(REFERENCES, const fmi3Clock values[]) NONE_OF_TYPE

fmi3Status fmi3GetNumberOfVariableDependencies(fmi3Instance s, fmi3ValueReference reference,
                                               size_t *count) UNSUPPORTED
fmi3Status fmi3GetVariableDependencies(fmi3Instance s, fmi3ValueReference dependent,
                                       size_t elements[], fmi3ValueReference independents[],
                                       size_t their_elements[], fmi3DependencyKind kinds[],
                                       size_t count) UNSUPPORTED
fmi3Status fmi3GetAdjointDerivative(REFERENCES, const fmi3ValueReference knowns[],
                                    size_t known_count, const fmi3Float64 seed[], size_t seed_count,
                                    fmi3Float64 sensitivity[], size_t n) UNSUPPORTED
fmi3Status fmi3EnterConfigurationMode(fmi3Instance s) UNSUPPORTED
fmi3Status fmi3ExitConfigurationMode(fmi3Instance s) UNSUPPORTED
fmi3Status fmi3GetIntervalDecimal(REFERENCES, fmi3Float64 intervals[],
                                  fmi3IntervalQualifier qualifiers[]) UNSUPPORTED
fmi3Status fmi3GetIntervalFraction(REFERENCES, fmi3UInt64 counters[], fmi3UInt64 resolutions[],
                                   fmi3IntervalQualifier qualifiers[]) UNSUPPORTED
fmi3Status fmi3GetShiftDecimal(REFERENCES, fmi3Float64 shifts[]) UNSUPPORTED
fmi3Status fmi3GetShiftFraction(REFERENCES, fmi3UInt64 counters[], fmi3UInt64 resolutions[])
    UNSUPPORTED
fmi3Status fmi3SetIntervalDecimal(REFERENCES, const fmi3Float64 intervals[]) UNSUPPORTED
fmi3Status fmi3SetIntervalFraction(REFERENCES, const fmi3UInt64 counters[],
                                   const fmi3UInt64 resolutions[]) UNSUPPORTED
fmi3Status fmi3SetShiftDecimal(REFERENCES, const fmi3Float64 shifts[]) UNSUPPORTED
fmi3Status fmi3SetShiftFraction(REFERENCES, const fmi3UInt64 counters[],
                                const fmi3UInt64 resolutions[]) UNSUPPORTED
fmi3Status fmi3GetOutputDerivatives(REFERENCES, const fmi3Int32 orders[], fmi3Float64 values[],
                                    size_t n) UNSUPPORTED
fmi3Status fmi3ActivateModelPartition(fmi3Instance s, fmi3ValueReference clock, fmi3Float64 time)
    UNSUPPORTED

fmi3Instance fmi3InstantiateScheduledExecution(
    fmi3String name, fmi3String token, fmi3String resources, fmi3Boolean visible,
    fmi3Boolean logging, fmi3InstanceEnvironment environment, fmi3LogMessageCallback logger,
    fmi3ClockUpdateCallback update, fmi3LockPreemptionCallback lock,
    fmi3UnlockPreemptionCallback unlock) {
    if (logger)
        logger(environment, fmi3Error, "logStatusError", "Scheduled execution is not offered.");
    return NULL;
}
