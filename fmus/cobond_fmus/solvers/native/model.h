/* What a generated model and the shared runtime know of each other.
 *
 * A model's values lie in one array `v`, indexed by value reference. Behind the FMU's variables
 * come its switches, the unknowns and operands of its implicit blocks, and scratch space. */
#ifndef COBOND_MODEL_H
#define COBOND_MODEL_H

#include <math.h>

/* Built as one file, an FMU exports nothing but the FMI functions. */
#ifndef CB_SHARED
#define CB_SHARED extern
#endif

#if defined __GNUC__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE
#endif

typedef struct {
    int first, count;
} CbRange;

typedef struct {
    const char *name;
    double start; /* NaN where it is computed from parameters. */
    double minimum, maximum, above;
} CbVariable;

typedef enum {
    CB_CONDITION, /* It follows its indicator, and the equations read it. */
    CB_TRIGGER,   /* Only its turning on matters: it fires an event, and no equation reads it. */
    CB_TIMED      /* It is on from a known time, which stands in place of its indicator. */
} CbSwitchKind;

typedef struct {
    const char *text;
    CbSwitchKind kind;
    int inclusive;
    int at_start; /* It is off until the run has started, so that it fires if it is on then. */
    int missed;   /* The slot that says that it was on from the start and never fired, or 0. */
} CbSwitch;

typedef struct {
    int slot;
    int sink; /* The meter that is credited with what an event takes from this one, or -1. */
} CbStore;

typedef struct {
    const char *names;
    CbRange unknowns;
    const double *guesses;
    /* `size` is what each residual's rounding error is proportional to. */
    void (*evaluate)(const double *v, double *residual, double *size, double *jacobian);
} CbImplicit;

typedef struct {
    int count;
    const double *x, *y;
} CbTable;

typedef struct {
    int degree, count; /* An axis that is not used has the degree 0, and one coefficient. */
    const double *knots;
} CbAxis;

/* A tensor-product B-spline. Among its coefficients, the last axis varies fastest. */
typedef struct {
    CbAxis axes[3];
    const double *coefficients;
} CbSpline;

typedef struct {
    const CbTable *table; /* Its x values are the knots. Without one, the only knot is zero. */
    const char *jump;     /* The text of a sign(), and otherwise empty. */
} CbKink;

/* A row of a table that stands for each element of a long array. A count of 0 ends their list. */
typedef struct {
    int row, count;
    const char *closing;  /* What follows the index in a variable's name: ")" or nothing. */
    const double *starts; /* One for each element, if they differ. */
} CbArray;

/* Entries of the Jacobian along a straight line. Slopes that meet in one entry add up. */
typedef struct {
    int count, row, row_step, column, column_step;
} CbSlopes;

typedef struct {
    int first, diagonal, end;
} CbRow;

/* Where the Jacobian, and the LU factors made from it, may differ from zero. */
typedef struct {
    int count;
    const int *order;   /* The states, in the order of their elimination. */
    const CbRow *rows;  /* For each state, the numbers of the entries in its row. */
    const int *columns; /* For each entry, a state. Within a row they follow `order`. */
    int slope_count;
    const int *slope_entries; /* The entry of each slope that the model gives. */
} CbPattern;

typedef struct CbInstance CbInstance;

/* Each of these returns 0 if an implicit block has no solution, else 1. */
typedef int CbEvaluate(CbInstance *s, double *v, double *out);

typedef struct {
    const char *token;
    int variable_count, value_count;
    int scratch_count; /* The last values, which mean nothing between calls. */
    CbRange parameters, inputs, states, discretes, outputs, derivatives, indicators;
    CbRange switches, roots, delayed;
    /* Their indicators for model exchange. The next timed kink's time follows, if there is any. */
    CbRange watched_kinks;
    int timed_kink_count;
    int event_time; /* Followed by the next event's time; -1 in a model without events. */
    int clock_count, integral_count, store_count, largest_implicit;
    const CbVariable *variables;
    const CbSwitch *switch_table;
    const CbKink *kink_table; /* The watched kinks, then the timed ones. */
    const CbArray *variables_arrays, *switch_table_arrays, *kink_table_arrays; /* Or NULL. */
    const int *integrals; /* The meters that are integrated. */
    const CbStore *stores;

    CbEvaluate *rates;     /* The states' derivatives, then the integrals' rates. */
    CbEvaluate *calculate; /* Outputs, stored energies and indicators, by slot. */
    CbEvaluate *monitor;   /* Each switch's indicator, then each clock's period and offset. */
    CbEvaluate *start;     /* The start values that are computed, by slot. It may be left out. */
    CbEvaluate *signals;   /* What each delay records, then their times, then their first values. */
    CbEvaluate *kinks;     /* Each kink's argument, then the rates of the timed ones. */
    CbEvaluate *rounding;  /* The size of each derivative's, switch's and watched kink's terms. */
    /* From the changes of the time, parameters, inputs, states and discretes in `out`, those of
     * the outputs, derivatives, stored energies and indicators, by slot. */
    CbEvaluate *tangent;
    /* The derivatives' slopes by the states, in the order of `slopes`. A model may leave out both.
     * Its Jacobian then counts as full, and comes from `tangent`, a column at a time. */
    CbEvaluate *jacobian;
    const CbSlopes *slopes;
    int slope_runs;
    CbPattern pattern; /* Each instance makes its own. */
    int is_linear; /* In the states, with a Jacobian that is constant between events. */
    /* The states and discretes, by slot, after the switches and then clocks marked in `fired`. */
    int (*update)(CbInstance *s, double *v, const double *fired, double *out);
} CbModel;

CB_SHARED const CbModel *cb_model(void);

CB_SHARED int cb_solve(CbInstance *s, const CbImplicit *block);
/* Divide `change` by the Jacobian of a block that has been solved. */
CB_SHARED void cb_divide(CbInstance *s, const CbImplicit *block, double *change);
/* Put the delayed signals at the present time into `v`. */
CB_SHARED void cb_recall(CbInstance *s);
CB_SHARED double cb_lookup(const CbTable *table, double x);
CB_SHARED double cb_lookup_slope(const CbTable *table, double x);
/* Each decimal digit of `orders`, from the last, is the order of one axis's derivative. */
CB_SHARED double cb_spline(const CbSpline *table, int orders, double x, double y, double z);

/* Unlike fmin and fmax, these pass a NaN on. */
static inline double cb_min(double a, double b) { return a < b || a != a ? a : b; }
static inline double cb_max(double a, double b) { return a > b || a != a ? a : b; }
static inline double cb_sign(double a) { return a > 0 ? 1 : a < 0 ? -1 : a; }

/* The chain rule, where a branch not taken or a slope not needed may be undefined. */
static inline double cb_chain(double slope, double change) {
    return slope == 0 || change == 0 ? 0 : slope * change;
}

#endif
