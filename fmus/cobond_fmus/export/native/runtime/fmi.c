/* The functions that FMI 2 and 3 share. FMI(Reset) is fmi2Reset or fmi3Reset. */

#if COBOND_FMI == 3
#include "fmi3Functions.h"
#define FMI(name) fmi3##name
#define EITHER(name2, name3) fmi3##name3
#else
#include "fmi2Functions.h"
#define FMI(name) fmi2##name
#define EITHER(name2, name3) fmi2##name2
#endif

#define STATUS(done) ((done) ? FMI(OK) : FMI(Error))
/* The bodies of functions that must exist, although the model description does not offer them. */
#define NONE_OF_TYPE { return STATUS(other_type(s, count, __func__)); }
#define UNSUPPORTED { return STATUS(s && refuse(s, "%s is not supported by this FMU.", __func__)); }

const char *FMI(GetVersion)(void) { return FMI(Version); }

FMI(Status) FMI(SetDebugLogging)(void *s, FMI(Boolean) on, size_t count,
                                 const FMI(String) categories[]) {
    return STATUS(IN(OUTSIDE_A_STEP) && set_logging(s, on, count, categories));
}

void FMI(FreeInstance)(void *s) { destroy(s); }

FMI(Status) FMI(ExitInitializationMode)(void *s) {
    return STATUS(IN(INITIALIZATION) && leave_initialization(s));
}

FMI(Status) FMI(Terminate)(void *s) {
    return STATUS(IN(EVENT | STEP | CONTINUOUS_TIME) && enter(s, TERMINATED));
}

FMI(Status) FMI(Reset)(void *s) { return STATUS(IN(OUTSIDE_A_STEP) && reset(s)); }

/* Saved states */

FMI(Status) EITHER(GetFMUstate, GetFMUState)(void *s, void **state) {
    return STATUS(IN(OUTSIDE_A_STEP) && save(s, state));
}

FMI(Status) EITHER(SetFMUstate, SetFMUState)(void *s, void *state) {
    return STATUS(IN(OUTSIDE_A_STEP) && restore(s, state));
}

FMI(Status) EITHER(FreeFMUstate, FreeFMUState)(void *s, void **state) {
    if (s && state) {
        free(*state);
        *state = NULL;
    }
    return STATUS(s);
}

FMI(Status) EITHER(SerializedFMUstateSize, SerializedFMUStateSize)(void *s, void *state,
                                                                   size_t *size) {
    if (!IN(OUTSIDE_A_STEP) || !is_own(s, state)) return FMI(Error);
    *size = ((const Snapshot *)state)->size;
    return FMI(OK);
}

FMI(Status) EITHER(SerializeFMUstate, SerializeFMUState)(void *s, void *state, FMI(Byte) bytes[],
                                                         size_t size) {
    return STATUS(IN(OUTSIDE_A_STEP) && serialize(s, state, bytes, size));
}

FMI(Status) EITHER(DeSerializeFMUstate, DeserializeFMUState)(void *s, const FMI(Byte) bytes[],
                                                             size_t size, void **state) {
    return STATUS(IN(OUTSIDE_A_STEP) && deserialize(s, bytes, size, state));
}

/* Model exchange */

FMI(Status) FMI(EnterContinuousTimeMode)(void *s) {
    return STATUS(EXCHANGING(EVENT) && enter(s, CONTINUOUS_TIME) && mark_step_start(s));
}

FMI(Status) FMI(CompletedIntegratorStep)(void *s, FMI(Boolean) no_rollback, FMI(Boolean) *event,
                                         FMI(Boolean) *terminate) {
    int due = 0;
    const int done = EXCHANGING(CONTINUOUS_TIME) && complete_step(s, &due);
    (void)no_rollback;
    *event = due;
    *terminate = FMI(False);
    return STATUS(done);
}

FMI(Status) FMI(SetTime)(void *instance, double time) {
    Instance *s = instance;
    if (!EXCHANGING(EVENT | CONTINUOUS_TIME)) return FMI(Error);
    if (!isfinite(time)) return STATUS(refuse(s, "The time must be finite."));
    s->v[0] = time;
    s->memory->calculated = 0;
    return FMI(OK);
}

FMI(Status) FMI(SetContinuousStates)(void *instance, const double x[], size_t count) {
    Instance *s = instance;
    if (!EXCHANGING(CONTINUOUS_TIME) || !ONE_PER_STATE) return FMI(Error);
    copy(states(s), x, (int)count);
    s->memory->calculated = 0;
    return FMI(OK);
}

FMI(Status) FMI(GetContinuousStates)(void *s, double x[], size_t count) {
    if (!EXCHANGING(READABLE | FAILED) || !ONE_PER_STATE) return FMI(Error);
    copy(x, states(s), (int)count);
    return FMI(OK);
}

FMI(Status) EITHER(GetDerivatives, GetContinuousStateDerivatives)(void *instance, double rates[],
                                                                  size_t count) {
    Instance *s = instance;
    if (!EXCHANGING(READABLE) || !ONE_PER_STATE) return FMI(Error);
    if (!evaluate_for_importer(s, s->model.rates, s->stages)) return FMI(Error);
    copy(rates, s->stages, (int)count);
    return FMI(OK);
}

FMI(Status) FMI(GetNominalsOfContinuousStates)(void *s, double nominals[], size_t count) {
    if (!EXCHANGING(OUTSIDE_A_STEP) || !ONE_PER_STATE) return FMI(Error);
    for (size_t i = 0; i < count; i++) nominals[i] = 1;
    return FMI(OK);
}

FMI(Status) FMI(GetEventIndicators)(void *s, double indicators[], size_t count) {
    return STATUS(EXCHANGING(READABLE) && has_length(s, count, indicator_count(s), __func__) &&
                  get_indicators(s, indicators));
}
