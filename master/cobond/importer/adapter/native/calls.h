/* The calls of model exchange, which are the same here for FMI 2 and 3. Each returns 0 if it
 * failed, and leaves the reason in the solver. */
#include "fmi2FunctionTypes.h"
#include "fmi3FunctionTypes.h"

typedef int Plain(void *);
typedef int WithTime(void *, double);
typedef int WithState(void *, void *);
typedef int WithVector(void *, const double *, size_t);
typedef int Access2(void *, const uint32_t *, size_t, const void *);
typedef int Access3(void *, const uint32_t *, size_t, const void *, size_t);

static inline Function announce(const Fmu *f, int call) {
    if (f->note) strcpy(f->note, f->call_text[call]);
    return f->function[call];
}

static inline int checked(const Fmu *f, int call, int status) {
    if (f->note) *f->note = 0;
    if (status <= Status_Warning) return 1;
    Solver *solver = f->solver;
    solver->failed_fmu = f, solver->failed_call = call, solver->failed_status = status;
    return 0;
}

#define CALL(f, call, Type, ...)                                                                   \
    checked(f, call, (int)((Type *)announce(f, call))((f)->component, __VA_ARGS__))

/* After Discard the solver may try another point. After anything worse it calls nothing more. */
static inline int is_broken(const Solver *solver) { return solver->failed_status > Status_Discard; }

static inline int call_plain(const Fmu *f, int call) {
    return checked(f, call, ((Plain *)announce(f, call))(f->component));
}

static inline int call_with_vector(const Fmu *f, int call, const double *values, size_t count) {
    return !count || CALL(f, call, WithVector, values, count);
}

/* FMI 2 has no arrays, and its Booleans are ints. */
static int access_booleans2(const Fmu *f, int call, Variables variables, bool *values) {
    for (size_t i = 0; i < variables.count; i++) {
        fmi2Boolean value = call >= SETTERS && values[i];
        if (!CALL(f, call, Access2, variables.references + i, 1, &value)) return 0;
        values[i] = value != 0;
    }
    return 1;
}

/* `call` is a getter or a setter. */
static inline int access_values(const Fmu *f, int call, Variables variables, void *values) {
    if (f->fmi == 3)
        return CALL(f, call, Access3, variables.references, variables.count, values,
                    variables.size);
    if (call == GETTERS + Boolean || call == SETTERS + Boolean)
        return access_booleans2(f, call, variables, values);
    return CALL(f, call, Access2, variables.references, variables.count, values);
}

static int differentiate(const Fmu *f, const double *seed, double *slopes) {
    const Variables x = f->states, dx = f->derivatives;
    if (f->fmi == 3)
        return CALL(f, GetDirectionalDerivative, fmi3GetDirectionalDerivativeTYPE, dx.references,
                    dx.count, x.references, x.count, seed, x.size, slopes, dx.size);
    return CALL(f, GetDirectionalDerivative, fmi2GetDirectionalDerivativeTYPE, dx.references,
                dx.count, x.references, x.count, seed, slopes);
}

static inline int call_completed_step(Fmu *f) {
    fmi3Boolean event3 = false, end3 = false;
    fmi2Boolean event2 = 0, end2 = 0;
    if (!f->function[CompletedIntegratorStep]) return 1;
    const int done = f->fmi == 3 ? CALL(f, CompletedIntegratorStep, fmi3CompletedIntegratorStepTYPE,
                                        !f->may_roll_back, &event3, &end3)
                                 : CALL(f, CompletedIntegratorStep, fmi2CompletedIntegratorStepTYPE,
                                        !f->may_roll_back, &event2, &end2);
    f->events.wants_event = event3 || event2;
    f->events.wants_end = end3 || end2;
    return done;
}

typedef struct {
    bool again, terminate, nominals_changed, states_changed, is_timed;
    double next_time;
} Update;

static int call_update(const Fmu *f, Update *u) {
    if (f->fmi == 3)
        return CALL(f, UpdateDiscreteStates, fmi3UpdateDiscreteStatesTYPE, &u->again, &u->terminate,
                    &u->nominals_changed, &u->states_changed, &u->is_timed, &u->next_time);
    fmi2EventInfo info = {0};
    const int done = CALL(f, UpdateDiscreteStates, fmi2NewDiscreteStatesTYPE, &info);
    *u = (Update){info.newDiscreteStatesNeeded,
                  info.terminateSimulation,
                  info.nominalsOfContinuousStatesChanged,
                  info.valuesOfContinuousStatesChanged,
                  info.nextEventTimeDefined,
                  info.nextEventTime};
    return done;
}
