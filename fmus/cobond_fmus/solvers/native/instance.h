/* One instance of a model, whichever FMI version drives it.
 *
 * The runtime is compiled as one file, runtime.c, so that a step's parts can be inlined. */
#ifndef COBOND_INSTANCE_H
#define COBOND_INSTANCE_H

#include <float.h>
#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#define NO_EVENT (-1e308)
#define NO_NEXT_EVENT 1e308
#define DEFAULT_TOLERANCE 1e-8
#define HIGHEST_INPUT_DERIVATIVE 3

#if defined __GNUC__
#define COLD __attribute__((cold, noinline))
#else
#define COLD
#endif

typedef enum {
    INSTANTIATED = 1,
    INITIALIZATION = 2,
    EVENT = 4,
    STEP = 8,
    INTERMEDIATE_UPDATE = 16,
    CONTINUOUS_TIME = 32,
    TERMINATED = 64,
    FAILED = 128
} Mode;

enum { OUTPUTS = 1, DERIVATIVES = 2 };

#define RUNNING (INITIALIZATION | EVENT | STEP | CONTINUOUS_TIME)
#define READABLE (RUNNING | TERMINATED)
#define OUTSIDE_A_STEP (INSTANTIATED | RUNNING | TERMINATED | FAILED)

/* The scalars that decide what an instance does next. Its arrays follow in the same block of
 * memory, so that saving the state is one copy. */
typedef struct {
    double tolerance, start_time, stop_time;
    double next_step;      /* What the error control would try next. */
    double event_step;     /* The longest step that resolves event indicators and kinks. */
    double finest_step;    /* The shortest step that is tried in order to resolve them. */
    double explicit_h_rho; /* The explicit method's last step, times the spectral radius. */
    double longest_step;   /* The importer's longest communication step so far. */
    double next_time_event, last_event, burst_start;
    double completed_time; /* Of the last step that a model-exchange solver completed. */
    int mode;
    int calculated; /* Which values in `v` are up to date: OUTPUTS, DERIVATIVES or both. */
    int has_slopes, stiff;
    int limited_steps, trial_delay;         /* Decide when the implicit method is next tried. */
    int efficient_steps, inefficient_steps; /* Implicit steps worth their cost, and not. */
    int noise_age; /* Counts steps, from 1, to renew `noise`; 0 until that is first measured. */
    int burst_events;
    int sliding; /* The evidence that a sign() flips to and fro. */
    int history_rows;
} Memory;

typedef struct {
    double time;
    double passed, ahead; /* When its signal made the last jump that has come out, and the next. */
    double low, high;     /* The signal's range so far. */
} Delay;

/* An entry of Radau's real system, and the same entry of its complex one. */
typedef struct {
    double real, re, im;
} Triple;

struct CbInstance {
    CbModel model;
    Memory *memory;
    size_t memory_size;
    double *v;

    /* Saved with `memory`. */
    double *mean_size;      /* For each state, its magnitude's mean over the time simulated. */
    double *noise;          /* For each state, its rate's rounding error. */
    double *slopes;         /* For each input, its derivatives at the step's start. */
    double *input_rates;    /* The inputs' rates at the crossing that is being handled. */
    double *z;              /* What `monitor` gave at the current time. */
    double *z_peak;         /* For each indicator, its largest size. */
    double *z_shift;        /* For each indicator, what is added to it; see `update_switches`. */
    double *impact;         /* For each indicator, its value when an event reversed it. */
    double *ticked;         /* For each clock, the time up to which it has ticked. */
    double *kink_low, *kink_high; /* In model exchange, the arguments that end a smooth piece. */
    double *x, *k;          /* The states and rates at the solver's current time. */
    double *u;              /* The inputs at a step's start. */
    Delay *delays;

    /* What the delays have recorded. It grows, and a saved state holds a copy. */
    double *history;
    size_t history_capacity; /* In rows. */

    /* Working space. */
    double *signals;
    double *x_new, *gain, *stages, *stage_inputs, *roots, *sizes;
    double *jacobian_new, *collocation;
    double *z_new, *z_probe, *z_inner, *switches_before, *fired, *updated, *stored, *d;
    double *kink, *kink_new, *kink_probe, *kink_inner, *kink_noise;
    double *newton;
    int *newton_pivots;
    Triple *correction;
    double *given_slopes;

    /* What the instance's copy of the model points to. */
    int *own_pattern;
    CbVariable *own_variables;
    CbSwitch *own_switches;
    CbKink *own_kinks;

    /* What follows from the Jacobian is kept until that changes. None of it needs saving, since
     * computing it again would give the same. */
    double *jacobian;
    Triple *factors;
    double factored_step; /* The step size of `factors`, or 0. */
    double radius;        /* The spectral radius, or -1. */

    double step_start, step_size;
    double inputs_time; /* The time that the inputs were last evaluated for. */
    const CbImplicit *unsolved;
    uint64_t kind; /* A hash of the model and interface, which a saved state must match. */

    int co_simulation, event_mode, returns_at_events, log_events;
    char *name;
    void *environment;
    void (*logger)(void); /* Cast back by the FMI layer. */
    void (*intermediate_update)(void);
};

typedef CbInstance Instance;

typedef struct {
    int event, early;
} StepResult;

/* Provided by the FMI layer. */
static void log_message(const Instance *s, int is_error, const char *message);
static inline void request_inputs(Instance *s, double time);

/* Provided by delays.c. */
static int begin_history(Instance *s);
static double next_delayed_jump(const Instance *s);
static void pass_delayed_jumps(Instance *s);

static inline size_t history_width(const Instance *s) {
    return 2 + 5 * (size_t)s->model.delayed.count;
}

static inline int within(CbRange range, unsigned slot) {
    return slot - (unsigned)range.first < (unsigned)range.count;
}

static inline void copy(double *to, const double *from, int count) {
    /* One value is the common case, and far cheaper than a call. */
    if (count == 1) *to = *from;
    else if (count) memcpy(to, from, (size_t)count * sizeof *to);
}

static inline double smaller(double a, double b) { return a < b ? a : b; }
static inline double larger(double a, double b) { return a > b ? a : b; }

/* Times closer than this are the same instant. */
static inline double time_rounding(double time) { return 8 * DBL_EPSILON * fabs(time); }

#endif
