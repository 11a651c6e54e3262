/* What Python and the kernel share. The enumerations and constants repeat those of
 * engine/ and system/sources.py, which explain them; a test holds the two sides equal. */
#ifndef COBOND_KERNEL_H
#define COBOND_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

enum Register {
    TIME, END, STEP, DEGREE, POINTS, AGE1, AGE2, STEPS, ERROR0, ERROR1, ERROR2, ERROR3, WORST0,
    WORST1, WORST2, WORST3, SPREAD, NEXT_STEP, BATCH_UNTIL, LEAST_ERROR, MOST_ERROR, LEAST_SPREAD,
    MOST_SPREAD, START, GRID, RESTART, UNJUDGED, STARTUP, SOURCE_FROM, SOURCE_TO, INTERVAL, ROW,
    ROWS_UNTIL, EPSILON, PENDING, FORK, TOLERANCE, LAST_RATIO, MIN_STEP, MAX_STEP, ROUGH_STEPS,
    STARTUP_POWER, STEP_SQUARES, ROUGH_LIMIT, SHORTEST, FIRST_STEP, ROW_ERROR, ROW_STEP, REJECTED,
    RETRIES, LEAST_RETRY, ITERATION, RESIDUAL, REDUCTION, LOGGED, LOG_STRIDE, EVENTS, ROUNDS,
    MORE_POINTS, EXTRA_DEGREE, ROW_EXTRA_DEGREE, AGE3, AGE4, AGE5, ERROR4, ERROR5, STOP_TIME,
    CALL
};

enum Report { STATUS, EVENT, TERMINATE, REACHED, NEXT_EVENT, DO_STEPS };

enum Buffer {
    VALUE, CURVE0, CURVE1, CURVE2, CURVE3, HISTORY0, HISTORY1, HISTORY2, HISTORY3, HISTORY4,
    HISTORY5, PREVIOUS, LOW, HIGH, KNOWN_RANGE, LAST_RANGE, AVERAGE, DEVIATION, WEIGHT, NOISE,
    GROWN, TAKEN, RAW, PINNED, LINE_VALUE, LINE_SLOPE, LINE_TIME, LAST_CHANGE, MAX_MISS,
    MAX_SMOOTH_MISS, MEAN, SIGNAL_ERROR, INTEGRAL
};

enum Type {
    Float64, Float32, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Boolean
};

enum Part { WHOLE, FIRST_PART, LAST_PART, TO_EVENT };

enum Iteration { OFF, ON, FAILED };

enum Kind {
    Get, Set, SetSlopes, DoStep, Save, Restore, EnterEventMode, LeaveEventMode, UpdateStates,
    EnterStepMode, CorrectOutputs, Linear, Copy, Lookup, Predict, PredictHigher, InterpolateHigher,
    EstimateHigher, CommitHigher, Hold, Interpolate, Limit, EndValue, FirstPartValue, Accumulate,
    Source, SourceCurve, Line, Estimate, TrackChanges, Spread, Commit, RestartHistory, LogStep,
    Power, Rows, Condition, Envelop, Watch, NextGridStep, NextBatchStep, NextControlledStep,
    CheckBand, ControlStep, RestartStep, Converge, Jump, BeginEvent, RepeatEvent, TrackErrors,
    CheckEventTime, Fork, Solve, PassStrings
};

enum Instruction {
    F_number, F_time, F_signal, F_add, F_subtract, F_multiply, F_divide, F_power, F_modulo, F_min,
    F_max, F_atan2, F_less, F_less_equal, F_equal, F_and, F_or, F_not, F_negate, F_abs, F_sign,
    F_floor, F_sqrt, F_exp, F_log, F_log10, F_sin, F_cos, F_tan, F_asin, F_acos, F_atan, F_sinh,
    F_cosh, F_tanh, F_where
};

#define LEAST_RANGE 1e-3
#define DEVIATIONS 3
#define KEPT_STEPS 2000
#define KEPT_EVENTS 1000
#define SAFETY 0.8
#define MIN_FACTOR 0.2
#define MAX_FACTOR 2.5
#define MAX_START_FACTOR 10
#define LEAST_RATIO 0.04
#define ROUGH_RATIO 0.25
#define MAX_RETRIES 3
#define MAX_UNKNOWNS 64
#define INDEPENDENCE 0.1
#define FINEST 1e-14
#define PATIENCE 5
#define LOOP_PRECISION 1e-13
#define LOOP_REACH 0.25
#define ROUNDING 2e-14
#define TINY_SCALE 1e-300
#define NO_EVENT -1e307
#define CONDITION_SAMPLES 16
#define SPAN_LENGTH 0
#define SPAN_NUMBER 1
#define SPAN_END 2
#define ENVELOPE_HEAD 4
#define BOUND 0
#define PEAK_BOUND 1
#define PEAK 2
#define WATCH_CELLS 4
#define PEAK_SAMPLES 32
#define BLOCK 4
#define INSIDE 0.999999999
#define TAIL 0.0625
#define MAX_STACK 128

typedef void (*Function)(void);

typedef struct {
    const int32_t *items;
    size_t count;
} List;

/* An operation's fields, sorted by type and otherwise in their order. */
typedef struct {
    int32_t kind;
    int32_t number[3];
    List list[4];
    const double *weights;
} Operation;

/* An operation as the loop reads it. The common FMI calls have here all that they need. */
typedef struct {
    int32_t way;
    uint32_t count; /* Of the references and values. For a DoStep, 1 if it is final. */
    double index;
    const Operation *operation;
    void *instance;
    Function function;
    const int32_t *references;
    double *values; /* Side by side in their buffer; for a DoStep, the member's report. */
} Shortcut;

/* A formula has code and arguments; a table has times and values. */
typedef struct {
    const int32_t *code;
    const double *arguments, *times, *values;
    size_t count;
    int32_t held, repeats;
} SourceData;

struct Kernel;

typedef struct {
    void *instance; /* Null where only Python can call it. */
    int32_t fmi, reuses_state, is_rigid, may_rewind;
    double *report, *scratch;
    Function do_step, get[Boolean + 1], set[Boolean + 1];
    Function get_state, set_state, free_state, set_input_derivatives, directional_derivative;
    Function enter_event_mode, update_discrete_states, enter_step_mode;
    void **saved;
    List curved_references, curved_slots;
    const struct Kernel *kernel;
} Member;

typedef struct Kernel {
    double *registers, *buffer[INTEGRAL + 1], *rows;
    size_t row_capacity, row_width;
    size_t operation_count;
    const Operation *operations;
    Shortcut *shortcuts;
    const SourceData *sources;
    Member *members;
    double *workspace;
    int32_t has_python_members;
} Kernel;

#endif
