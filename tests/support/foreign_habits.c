/* A co-simulation FMU for FMI 2 and 3, with habits that real exporters have.
 *
 *     x' = k      y = 2 u + k      z = p      seen = gear      gear_out counts the seconds, from 1 to 3
 *
 * fmi2SetupExperiment puts every value back to its default, and initialisation caps p at 100.
 * `phase` is a text that changes at t = 0.5. From `fault_time` on, it does what `fault` says.
 * Any call that comes after Fatal, or after its request to terminate, is printed. */
#define _POSIX_C_SOURCE 200112L
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK, WARNING, DISCARD, ERROR, FATAL };
enum { X, Y, Z, U, K, P, FAULT, FAULT_TIME, GEAR, SEEN, GEAR_OUT, MODE, VALUES };
enum { DISCARDS = 1, FAILS, DIES, CRASHES, ENDS_IN_STEP, ENDS_IN_EVENT, PRINTS };

typedef struct {
    double v[VALUES], time;
    bool in_step_mode, has_ended;
} State;

typedef struct {
    State now;
    bool uses_events, is_logging;
    void *logger, *environment;
    char name[64];
} Model;

static FILE *diary;
static const State fresh = {{[K] = 1, [P] = 1, [GEAR] = 10, [MODE] = 10}};

static int say(Model *m, int status, const char *text)
{
#if FMI == 2
    typedef void Logger(void *, const char *, int, const char *, const char *, ...);
    ((Logger *)m->logger)(m->environment, m->name, status, "", "%s", text);
#else
    ((void (*)(void *, int, const char *, const char *))m->logger)(m->environment, status, "", text);
#endif
    return status;
}

static int call(const Model *m, const char *name)
{
    if (getenv("HABITS_DEAD") || (m && m->now.has_ended)) printf("too late: %s\n", name), fflush(stdout);
    return OK;
}

static Model *create(const char *name, void *logger, void *environment, bool is_logging)
{
    call(NULL, "Instantiate");
    Model *m = calloc(1, sizeof *m);
    m->now = fresh, m->logger = logger, m->environment = environment, m->is_logging = is_logging;
    snprintf(m->name, sizeof m->name, "%s", name);
    return m;
}

static double get(Model *m, unsigned at)
{
    double *v = m->now.v;
    v[Y] = 2 * v[U] + v[K], v[Z] = v[P], v[SEEN] = v[GEAR];
    v[GEAR_OUT] = fmin(1 + floor(m->now.time + 1e-9), 3);
    return v[at];
}

static int set(Model *m, unsigned at, double value)
{
    if (m->uses_events && m->now.in_step_mode && at != U) return say(m, ERROR, "not in Event Mode");
    m->now.v[at] = value;
    return call(m, "Set");
}

#define ACCESS(get_name, set_name, type) \
    int get_name(Model *m, const unsigned *at, size_t count, type *values) \
    { for (size_t i = 0; i < count; i++) values[i] = (type)get(m, at[i]); return call(NULL, "Get"); } \
    int set_name(Model *m, const unsigned *at, size_t count, const type *values) \
    { for (size_t i = 0; i < count; i++) if (set(m, at[i], (double)values[i])) return ERROR; return OK; }

static bool is_due(const Model *m, int fault)
{
    return m->now.v[FAULT] == fault && m->now.time > m->now.v[FAULT_TIME] - 1e-9;
}

static int step(Model *m, double time, double size)
{
    call(m, "DoStep");
    if (m->is_logging) say(m, OK, "stepping");
    if (is_due(m, DISCARDS)) return say(m, DISCARD, FMI == 2 ? "#r3# is ##1" : "#3# is ##1");
    if (is_due(m, FAILS)) return ERROR;
    /* Unlike a static variable, the environment is shared with other copies of the library. */
    if (is_due(m, DIES)) return setenv("HABITS_DEAD", "1", 1), FATAL;
    if (is_due(m, CRASHES)) printf("last words\n"), raise(SIGSEGV);
    if (is_due(m, PRINTS)) {
        diary = diary ? diary : fopen(getenv("HABITS_DIARY"), "w");
        printf("printed\n"), fprintf(diary, "written\n");
    }
    m->now.v[X] += size * m->now.v[K], m->now.time = time + size;
    m->now.has_ended = is_due(m, ENDS_IN_STEP);
    return OK;
}

static void close_diary(void) __attribute__((destructor));
static void close_diary(void)
{
    if (diary) fprintf(diary, "closed\n"), fclose(diary);
}

#if FMI == 2
#define F(name) fmi2##name
ACCESS(fmi2GetReal, fmi2SetReal, double)
ACCESS(fmi2GetInteger, fmi2SetInteger, int)

void *fmi2Instantiate(char *name, int kind, char *guid, char *folder, void **calls, int a, int logs)
{
    return create(name, calls[0], calls[4], logs);
}

int fmi2SetupExperiment(Model *m) { return m->now = fresh, OK; }
int fmi2DoStep(Model *m, double time, double size) { return step(m, time, size); }
int fmi2GetBooleanStatus(Model *m, int kind, int *value) { return *value = 0, OK; }
#else
#define F(name) fmi3##name
ACCESS(fmi3GetFloat64, fmi3SetFloat64, double)
ACCESS(fmi3GetInt64, fmi3SetInt64, int64_t)
ACCESS(fmi3GetInt32, fmi3SetInt32, int32_t)

void *fmi3InstantiateCoSimulation(char *name, char *token, char *folder, bool is_visible, bool logs,
                                  bool uses_events, bool may_return, void *curved, size_t count,
                                  void *environment, void *logger)
{
    Model *m = create(name, logger, environment, logs);
    m->uses_events = uses_events;
    return m;
}

int fmi3DoStep(Model *m, double time, double size, bool is_final, bool *event, bool *terminate,
               bool *early)
{
    const int status = step(m, time, size);
    *event = *early = false, *terminate = m->now.has_ended;
    return status;
}

int fmi3GetFMUState(Model *m, State **state) { return *(*state = malloc(sizeof(State))) = m->now, OK; }
int fmi3SetFMUState(Model *m, const State *state) { return m->now = *state, OK; }
int fmi3FreeFMUState(Model *m, State **state) { return free(*state), call(NULL, "FreeFMUState"); }
int fmi3EnterEventMode(Model *m) { return m->now.in_step_mode = false, call(m, "EnterEventMode"); }
int fmi3EnterStepMode(Model *m) { return m->now.in_step_mode = true, call(m, "EnterStepMode"); }

int fmi3UpdateDiscreteStates(Model *m, bool *again, bool *terminate)
{
    call(m, "UpdateDiscreteStates");
    *again = *terminate = m->now.has_ended = is_due(m, ENDS_IN_EVENT);
    return OK;
}
#endif

int F(GetString)(Model *m, const unsigned *at, size_t count, const char **values)
{
    values[0] = m->now.time < 0.5 - 1e-9 ? "idle" : "=hot, \"very\"";
    return OK;
}

int F(SetDebugLogging)(Model *m) { return OK; }
int F(EnterInitializationMode)(Model *m) { return OK; }
int F(ExitInitializationMode)(Model *m) { return m->now.v[P] = fmin(m->now.v[P], 100), OK; }
int F(Terminate)(Model *m) { return call(NULL, "Terminate"); }
void F(FreeInstance)(Model *m) { call(NULL, "FreeInstance"), free(m); }
