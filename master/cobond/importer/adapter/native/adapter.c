/* Model-exchange FMUs of FMI 2 and 3 under the native runtime's integrator, behind the functions
 * of FMI 3 co-simulation: adapter_DoStep has the signature of fmi3DoStep, and takes an `Fmu`.
 *
 * FMUs that share a solver are each a member to the master, which steps them one after the other.
 * The first DoStep advances them all, and the others find that done. */
#include "adapter.h"

struct CbInstance;
static int complete_step(struct CbInstance *s);
#define STOPS_AFTER_STEP complete_step

/* The runtime's own events and co-simulation step go unused. */
#pragma GCC diagnostic ignored "-Wunused-function"
#include "runtime.c"

#include "calls.h"
#include "system.h"
#include "rounding.h"
#include "slopes.h"
#include "completion.h"
#include "start.h"
#include "event_mode.h"

static inline int status_of(const Fmu *f, int done) {
    return done ? Status_OK : f->solver->failed_fmu ? f->solver->failed_status : Status_Error;
}

#define ACCESSORS(type)                                                                            \
    EXPORT int adapter_Get##type(Fmu *f, const uint32_t *at, size_t count, void *values,           \
                                 size_t size) {                                                    \
        const Variables variables = {at, count, size};                                             \
        return status_of(f, access_values(f, GETTERS + type, variables, values));                  \
    }                                                                                              \
    EXPORT int adapter_Set##type(Fmu *f, const uint32_t *at, size_t count, void *values,           \
                                 size_t size) {                                                    \
        const Workspace *w = f->solver->work;                                                      \
        if (type != Float64 || !w || !w->is_taking_inputs)                                         \
            return status_of(f, set_values(f, type, (Variables){at, count, size}, values));        \
        copy(w->integrator->v + 1 + f->first_input, values, (int)size);                            \
        return Status_OK;                                                                          \
    }

ACCESSORS(Float64) ACCESSORS(Float32) ACCESSORS(Boolean)
ACCESSORS(Int8) ACCESSORS(Int16) ACCESSORS(Int32) ACCESSORS(Int64)
ACCESSORS(UInt8) ACCESSORS(UInt16) ACCESSORS(UInt32) ACCESSORS(UInt64)

/* Integrate up to `end`, or to the first event or wish to end the run. */
static int advance(Solver *solver, double start, double size) {
    Instance *s = solver->work->integrator;
    const double end = start + size;
    long attempts = 0;
    s->step_start = start, s->step_size = size, s->inputs_time = NAN;
    solver->work->is_loaded = solver->work->steps = solver->work->sliding_checks = 0;
    solver->work->last_check = start;
    note_step_size(s);
    for (;;) {
        double next = INFINITY;
        EACH_FMU(f, solver)
            if (f->events.wants_end) return 1;
        if (s->model.switches.count) move_to(s, s->v[0]);
        if (!find_events(s)) return 0;
        EACH_FMU(f, solver) {
            if (f->events.wants_event) return 1;
            next = smaller(next, f->events.next_time);
        }
        if (s->v[0] >= end) return 1;
        if (!integrate(s, next < end - time_rounding(end) ? next : end, &attempts)) return 0;
        if (solver->failed_fmu || s->memory->mode == FAILED) return 0;
    }
}

EXPORT int adapter_DoStep(Fmu *f, double time, double size, bool is_final, bool *event,
                          bool *terminate, bool *early, double *reached) {
    const Solver *solver = f->solver;
    const Instance *s = integrator_of(f);
    const double end = time + size, nearly = end - time_rounding(end);
    (void)is_final;
    if (s->v[0] < nearly && !advance(f->solver, time, size)) return Status_Error;
    *terminate = f->events.wants_end;
    *early = s->v[0] < nearly;
    /* Only the FMU that ends the run says so. For the others, the step then counts as done. */
    if (*early && !*terminate)
        EACH_FMU(other, solver)
            if (other->events.wants_end) *early = false;
    *event = !*terminate && (*early || f->events.wants_event);
    *reached = *early ? larger(s->v[0], time) : end;
    return Status_OK;
}

EXPORT void adapter_get_time(const Fmu *f, double *time) { *time = integrator_of(f)->v[0]; }

EXPORT void adapter_set_time(Fmu *f, double time) {
    Instance *s = integrator_of(f);
    s->v[0] = s->memory->start_time = s->memory->completed_time = time;
    f->events.next_time = INFINITY;
}

EXPORT int adapter_EnterEventMode(Fmu *f) { return status_of(f, enter_event_mode(f)); }

EXPORT int adapter_UpdateDiscreteStates(Fmu *f, bool *again, bool *terminate,
                                        bool *nominals_changed, bool *states_changed,
                                        bool *is_timed, double *next_time) {
    Update u;
    const int done = update_discrete_states(f, &u);
    *again = u.again, *terminate = u.terminate, *nominals_changed = u.nominals_changed;
    *states_changed = u.states_changed, *is_timed = u.is_timed, *next_time = u.next_time;
    return status_of(f, done);
}

/* Within a step, the master handles an event with the member that reported it. That is the first
 * of a solver's FMUs, whichever of them the event belongs to. */
EXPORT int adapter_EnterStepMode(Fmu *f) {
    int done = leave_event_mode(f);
    EACH_FMU(other, f->solver)
        if (done && other->events.in_continuous_time && other->events.wants_event)
            done = enter_event_mode(other) && finish_event(other);
    return status_of(f, done);
}

/* A saved state. That of a solver's first FMU is followed by the integrator's memory, and by the
 * Jacobian while the implicit method uses it, so that a step can be repeated to the last digit. */
typedef struct {
    void *own;
    EventState events;
    JacobianUse use;
} Saved;

static inline size_t jacobian_size(const Instance *s) {
    return s->memory->stiff ? (size_t)s->model.pattern.slope_count * sizeof(double) : 0;
}

EXPORT int adapter_state_size(const Fmu *f) {
    const Instance *s = integrator_of(f);
    return (int)(sizeof(Saved) + (f == *f->solver->fmus) * (s->memory_size + jacobian_size(s)));
}

EXPORT int adapter_GetFMUState(Fmu *f, Saved **state) {
    const Workspace *w = f->solver->work;
    const Instance *s = w->integrator;
    const int is_first = f == *f->solver->fmus;
    void *own = *state ? (*state)->own : NULL;
    Saved *saved = realloc(*state, (size_t)adapter_state_size(f));
    if (!saved) return Status_Error;
    *saved = (Saved){own, f->events, w->use};
    *state = saved;
    if (is_first) {
        memcpy(saved + 1, s->memory, s->memory_size);
        memcpy((char *)(saved + 1) + s->memory_size, w->jacobian, jacobian_size(s));
    }
    return status_of(f, CALL(f, GetFMUState, WithState, &saved->own));
}

EXPORT int adapter_SetFMUState(Fmu *f, const Saved *saved) {
    Workspace *w = f->solver->work;
    const Instance *s = w->integrator;
    f->events = saved->events;
    if (f == *f->solver->fmus) {
        w->use = saved->use;
        memcpy(s->memory, saved + 1, s->memory_size);
        memcpy(w->jacobian, (const char *)(saved + 1) + s->memory_size, jacobian_size(s));
    }
    return status_of(f, CALL(f, SetFMUState, WithState, saved->own));
}

EXPORT int adapter_FreeFMUState(Fmu *f, Saved **state) {
    const int done = !*state || !(*state)->own || CALL(f, FreeFMUState, WithState, &(*state)->own);
    free(*state);
    *state = NULL;
    return status_of(f, done);
}
