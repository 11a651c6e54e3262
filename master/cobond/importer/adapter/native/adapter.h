/* What Python and the adapter share. ../structures.py repeats it; a test holds the two equal. */
#ifndef COBOND_ADAPTER_H
#define COBOND_ADAPTER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

enum Status { Status_OK, Status_Warning, Status_Discard, Status_Error };

enum Type {
    Float64, Float32, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Boolean, TYPE_COUNT
};

/* The FMU's functions, by their FMI 3 names. A getter and a setter for each type follow. */
enum Call {
    SetTime, SetContinuousStates, GetContinuousStates, GetContinuousStateDerivatives,
    GetEventIndicators, GetNominalsOfContinuousStates, GetDirectionalDerivative,
    CompletedIntegratorStep, EnterEventMode, UpdateDiscreteStates, EnterContinuousTimeMode,
    GetFMUState, SetFMUState, FreeFMUState,
    GETTERS, SETTERS = GETTERS + TYPE_COUNT, CALL_COUNT = SETTERS + TYPE_COUNT
};

typedef void (*Function)(void);

typedef struct {
    const uint32_t *references;
    size_t count;
    size_t size; /* How many elements they have in all. */
} Variables;

/* An input or a tunable parameter. Its key is its type times 2^32, plus its value reference. */
typedef struct {
    uint64_t key, size, is_continuous;
} Settable;

/* What is saved of an FMU beside its own state. */
typedef struct {
    double next_time;
    int32_t in_continuous_time, wants_event, wants_end;
} EventState;

struct Solver;

typedef struct {
    void *component;
    int32_t fmi, may_roll_back;
    Function function[CALL_COUNT]; /* Those for nominals and directional derivatives may be null. */

    /* While a call lasts, its text stands at `note`, unless that is null. */
    char *note;
    const char *call_text[CALL_COUNT];

    const Settable *settables; /* Sorted by key. */
    size_t settable_count;
    void *scratch; /* Room for any one of them. */

    /* The inputs that vary within a step, and the master's callback that sets them. */
    Variables curved;
    Function callback;
    void *environment;

    /* The references of the first two are needed only for directional derivatives. */
    Variables states, derivatives;
    size_t indicator_count;
    size_t first_input, first_state, first_indicator; /* Among all of the solver's. */

    EventState events;
    struct Solver *solver;
} Fmu;

/* Reads variables into the solver's `signals` from `first` on, or computes these and sets them. */
typedef struct {
    Fmu *fmu;
    Variables variables;
    size_t first;
    int32_t is_set;
} Transfer;

typedef struct {
    double gain;
    size_t signal;
} Term;

typedef struct {
    double offset;
    size_t first_term, term_count;
} Sum;

/* One integrator, for one FMU or for several that are connected. */
typedef struct Solver {
    Fmu **fmus;
    size_t fmu_count;
    const Transfer *transfers; /* The connections between them, in the order of evaluation. */
    size_t transfer_count;
    double *signals;
    const Sum *sums; /* For each signal. */
    const Term *terms;

    /* The arrays of a `Sparsity` (../sparsity.py). */
    const int32_t *slopes, *colours;
    int32_t slope_runs, colour_count;

    double time_resolution;
    void (*log)(const char *message);

    /* The last call that failed. */
    const Fmu *failed_fmu;
    int32_t failed_call, failed_status;

    struct Workspace *work;
} Solver;

#endif
