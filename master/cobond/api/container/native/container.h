/* What ../program.py writes into system.h, and the instance that works on it. */
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fmi2FunctionTypes.h"
#include "fmi3FunctionTypes.h"

enum { OK, WARNING, DISCARD, ERROR };

typedef enum {
    Float64, Float32, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Boolean, String,
    TYPE_COUNT
} Type;

typedef struct {
    const char *name, *folder, *library, *token;
    const char *prefix; /* Of its functions' names, in FMI 1. */
    int fmi;
    long period;      /* Its step, in steps of the container. */
    double tolerance; /* 0 if there is none. */
    int start_time;   /* The variable that takes it, in an FMU that ignores the FMI call's; or -1. */
} Member;

/* When a variable is first set: in Configuration Mode, or before or during initialisation. */
typedef enum { STRUCTURE, EARLY, LATE } Moment;

/* Of a member. Its elements lie in consecutive slots. */
typedef struct {
    int member;
    Type type;
    uint32_t reference;
    int first, count;
    Moment moment;
    bool is_given; /* The scenario has a value for it. */
} Variable;

typedef struct {
    int slot;
    double gain;
} Term;

/* slot = offset + the terms, and then replaced if it is among the `from` of the mappings. */
typedef struct {
    int slot;
    double offset;
    int first_term, terms, first_mapping, mappings;
} Sum;

typedef struct {
    double from, to;
} Mapping;

/* The `length` operations that follow are repeated until these slots of `guessed` agree. */
typedef struct {
    int length, first_guessed, count;
} Loop;

/* `index` is that of a variable, a sum, a member or a loop. COPY passes text on, as a sum says. */
typedef struct {
    enum { END, GET, SET, SUM, COPY, STEP, LOOP } kind;
    int index;
    long period; /* It is skipped but at every so many steps. */
} Operation;

/* A variable of the container. Its value reference is its place in the table, plus 1. */
typedef struct {
    int slot;
    int variable; /* That to which a value is passed on, or -1 for an output. */
    Type type;
} Exposed;

typedef struct {
    int slot;
    const char *text;
} FirstText;

#include "system.h"

typedef void (*Function)(void);

enum Call {
    Instantiate, FreeInstance, SetupExperiment, EnterConfigurationMode, ExitConfigurationMode,
    EnterInitializationMode, ExitInitializationMode, DoStep, GetBooleanStatus, Terminate,
    GETTERS, SETTERS = GETTERS + TYPE_COUNT, CALL_COUNT = SETTERS + TYPE_COUNT
};

typedef struct {
    void *library, *instance;
    Function function[CALL_COUNT];
    bool is_fatal;
} Nested;

typedef struct {
    char *name, *resources;
    void *environment;
    Function log;
    bool is_logging, is_stale, has_ended;
    enum { INSTANTIATED = 1, INITIALISING = 2, STEPPING = 4, TERMINATED = 8, FAILED = 16 } mode;
    double start, stop;
    long long steps;
    Nested nested[MEMBERS];
    double slots[SLOTS];
    char *texts[SLOTS];
    bool is_new[VARIABLES + 1]; /* It has a value that its member has yet to be given. */
    int new_count;
    uint64_t scratch[WIDEST]; /* Room for any one variable, in its own type. */
} Container;
