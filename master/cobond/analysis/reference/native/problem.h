/* What compiled.py hands over, and the functions of other libraries that are called. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fmi3FunctionTypes.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif

typedef struct {
    const fmi3ValueReference *references;
    size_t count;
} List;

typedef struct {
    const char *token;
    List given, inputs, states, rates, columns;
    const double *values;       /* Of the `given` variables. */
    const void *const *sources; /* The kernel's formula or table for each of the `inputs`. */
    const double (*spans)[2];   /* For each source, the times beyond which it is held. */
    const double *times;
    double *rows;
    double *events; /* Their times, in the last call of `reference_advance`. */
    size_t row_count;
    double start, end, time;
    size_t steps, event_count;
} Problem;

/* FMPy ships SUNDIALS 7 without its headers. All its objects are opaque here. */
typedef void *Vector, *Matrix, *Cvode, *Context;
typedef int RatesFunction(double, Vector, Vector, void *);
typedef int WeightsFunction(Vector, Vector, void *);
typedef int JacobianFunction(double, Vector, Vector, Matrix, void *, Vector, Vector, Vector);
enum { CV_ADAMS = 1, CV_BDF = 2, CV_ONE_STEP = 2, CV_TSTOP_RETURN = 1 };

#define OTHER_FUNCTIONS(F)                                                                         \
    F(double, cobond_source_value, const void *, double)                                           \
    F(int, SUNContext_Create, int, Context *)                                                      \
    F(int, SUNContext_ClearErrHandlers, Context)                                                   \
    F(int, SUNContext_Free, Context *)                                                             \
    F(Vector, N_VNew_Serial, int64_t, Context)                                                     \
    F(int, N_VEnableFusedOps_Serial, Vector, int)                                                  \
    F(double *, N_VGetArrayPointer, Vector)                                                        \
    F(void, N_VDestroy, Vector)                                                                    \
    F(Matrix, SUNDenseMatrix, int64_t, int64_t, Context)                                           \
    F(double *, SUNDenseMatrix_Data, Matrix)                                                       \
    F(void, SUNMatDestroy, Matrix)                                                                 \
    F(void *, SUNLinSol_Dense, Vector, Matrix, Context)                                            \
    F(int, SUNLinSolFree, void *)                                                                  \
    F(void *, SUNNonlinSol_FixedPoint, Vector, int, Context)                                       \
    F(int, SUNNonlinSolFree, void *)                                                               \
    F(Cvode, CVodeCreate, int, Context)                                                            \
    F(int, CVodeInit, Cvode, RatesFunction *, double, Vector)                                      \
    F(int, CVodeReInit, Cvode, double, Vector)                                                     \
    F(int, CVodeWFtolerances, Cvode, WeightsFunction *)                                            \
    F(int, CVodeSetUserData, Cvode, void *)                                                        \
    F(int, CVodeSetNonlinearSolver, Cvode, void *)                                                 \
    F(int, CVodeSetLinearSolver, Cvode, void *, Matrix)                                            \
    F(int, CVodeSetJacFn, Cvode, JacobianFunction *)                                               \
    F(int, CVodeSetMaxOrd, Cvode, int)                                                             \
    F(int, CVodeSetMaxStep, Cvode, double)                                                         \
    F(int, CVodeSetMaxErrTestFails, Cvode, int)                                                    \
    F(int, CVodeSetMaxConvFails, Cvode, int)                                                       \
    F(int, CVodeSetMaxHnilWarns, Cvode, int)                                                       \
    F(int, CVodeSetStopTime, Cvode, double)                                                        \
    F(int, CVode, Cvode, double, Vector, double *, int)                                            \
    F(int, CVodeGetLastStep, Cvode, double *)                                                      \
    F(int, CVodeGetDky, Cvode, double, int, Vector)                                                \
    F(void, CVodeFree, Cvode *)

#define FMI_FUNCTIONS(F)                                                                           \
    F(fmi3InstantiateModelExchange) F(fmi3FreeInstance) F(fmi3EnterInitializationMode)             \
    F(fmi3ExitInitializationMode) F(fmi3EnterEventMode) F(fmi3UpdateDiscreteStates)                \
    F(fmi3EnterContinuousTimeMode) F(fmi3CompletedIntegratorStep) F(fmi3SetTime)                   \
    F(fmi3GetFloat64) F(fmi3SetFloat64) F(fmi3GetContinuousStates) F(fmi3SetContinuousStates)      \
    F(fmi3GetContinuousStateDerivatives) F(fmi3GetDirectionalDerivative)                           \
    F(fmi3GetNumberOfEventIndicators) F(fmi3GetEventIndicators)

#define DECLARE_OTHER(result, name, ...) result (*name)(__VA_ARGS__);
#define DECLARE_FMI(name) name##TYPE *name;

typedef void Function(void);
typedef Function *Find(const char *name);

typedef struct {
    OTHER_FUNCTIONS(DECLARE_OTHER)
    FMI_FUNCTIONS(DECLARE_FMI)
    Problem *p;
    fmi3Instance fmu;
    size_t n, indicator_count;
    size_t size; /* Of CVODE's vectors. A model without states gets one that never changes. */

    Context context;
    Cvode adams, bdf, method; /* `method` is whichever of the two is in use. */
    Vector state, between;
    Matrix matrix;
    void *linear_solver, *fixed_point;

    /* CVODE's time is zero at each restart, so that it keeps its resolution late in a run. */
    double origin, local, step;
    double lag; /* What rounding has taken from `local`, the sum of the steps. It would add up. */
    int must_restart;
    double next_event;
    size_t row, splits;

    size_t steps_to_review, trial_delay;
    double longest_step; /* Since the last review. */
    double adams_h_rho;  /* Adams's step times the spectral radius, when BDF took over. */

    double *y, *inputs, *mean_size, *noise, *leeway, *time_constant, *work;
    double *side;    /* The sign that each event indicator had after the last event. */
    double *margins; /* The indicators times `side`: at a step's ends, then at points inside it. */
} Solver;

static double to_time(const Solver *s, double local) { return s->origin + (local + s->lag); }
static double to_local(const Solver *s, double time) { return time - s->origin - s->lag; }

static int find_functions(Solver *s, Find *find) {
#define FIND_OTHER(result, name, ...) (s->name = (result(*)(__VA_ARGS__))find(#name)) &&
#define FIND_FMI(name) (s->name = (name##TYPE *)find(#name)) &&
    return OTHER_FUNCTIONS(FIND_OTHER) FMI_FUNCTIONS(FIND_FMI) 1;
}
