/* An FMI 3 FMU with a clock of every kind, for all three interfaces. Its description names some.
 *
 * A sample is y = x + d u, and then x = a x + b u. Each sample arms the countdown, whose tick gives
 * `echo` that y. `alarm` ticks whenever level + rate t passes another whole number, with a frame.
 * A trigger takes a sample, and adds its message's bytes to `received`.
 * It fails on any call that the standard forbids, and on a step beyond a tick that it has set. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK, ERROR = 3 };
enum { U, Y, AT, ECHO, A, B, D, PERIOD, DELAY, LEVEL, RATE, RECEIVED, ORDER, GIVEN, OFFSET, REALS };
enum { TIMED = 20, OWN, CHANGING, COUNTDOWN, TRIGGER, ALARM, MESSAGE, FRAME };
enum { INITIALISING, EVENT, STEPPING, SCHEDULED };
enum { NOT_YET_KNOWN, UNCHANGED, CHANGED };

typedef struct {
    double v[REALS], time, x, sampled, due, activated[ALARM];
    bool on[ALARM + 1], is_told, is_new[ALARM], is_evaluated;
    int mode, samples, alarms, sum;
    uint8_t frame[3];
    void (*update_clocks)(void *);
} Model;

static Model *made(void)
{
    Model *m = calloc(1, sizeof *m);
    m->v[D] = 1, m->v[PERIOD] = 0.25, m->v[DELAY] = -1, m->due = INFINITY;
    for (int clock = 0; clock < ALARM; clock++) m->activated[clock] = -INFINITY;
    return m;
}

void *fmi3InstantiateCoSimulation(const char *name, const char *token, const char *path, bool shown,
                                  bool logs, bool has_event_mode)
{
    (void)name, (void)token, (void)path, (void)shown, (void)logs;
    return has_event_mode ? made() : NULL;
}

void *fmi3InstantiateModelExchange(void) { return made(); }

void *fmi3InstantiateScheduledExecution(const char *name, const char *token, const char *path,
                                        bool shown, bool logs, void *environment, void *log,
                                        void (*update_clocks)(void *))
{
    (void)name, (void)token, (void)path, (void)shown, (void)logs, (void)environment, (void)log;
    Model *m = made();
    m->update_clocks = update_clocks;
    return m;
}

void fmi3FreeInstance(Model *m) { free(m); }
int fmi3Terminate(Model *m) { return (void)m, OK; }

int fmi3EnterInitializationMode(Model *m, bool has_tolerance, double tolerance, double start)
{
    (void)has_tolerance, (void)tolerance;
    return m->time = start, OK;
}

int fmi3ExitInitializationMode(Model *m) { return m->mode = m->update_clocks ? SCHEDULED : EVENT, OK; }

static bool samples(const Model *m) { return m->on[TIMED] || m->on[OWN] || m->on[CHANGING] || m->on[TRIGGER]; }
static double indicator(const Model *m) { return m->v[LEVEL] + m->v[RATE] * m->time - (m->alarms + 1); }
static bool is_alarmed(const Model *m) { return m->on[ALARM] || indicator(m) > -1e-13; }

static bool is_accessible(const Model *m, uint32_t at)
{
    if (m->mode == INITIALISING || m->mode == SCHEDULED) return true;
    if (at == U || at == Y || at == AT) return samples(m);
    if (at == MESSAGE) return m->on[TRIGGER];
    return at == ECHO ? m->on[COUNTDOWN] : at != FRAME || m->on[ALARM];
}

static void evaluate(Model *m)
{
    if (samples(m) || m->mode == INITIALISING) m->v[Y] = m->x + m->v[D] * m->v[U], m->v[AT] = m->time;
    if (m->on[COUNTDOWN]) m->v[ECHO] = m->sampled;
    m->is_evaluated = true;
}

static void update(Model *m)
{
    if (m->on[TRIGGER] && m->is_evaluated) m->v[RECEIVED] += m->sum;
    evaluate(m);
    if (samples(m)) {
        m->x = m->v[A] * m->x + m->v[B] * m->v[U], m->sampled = m->v[Y];
        m->is_new[COUNTDOWN] = m->v[DELAY] >= 0;
    }
    if (m->on[OWN]) m->due += m->v[PERIOD];
    if (m->on[CHANGING]) m->samples++, m->is_new[CHANGING] = true;
    m->alarms += m->on[ALARM];
    memset(m->on, 0, sizeof m->on);
    m->is_told = m->is_evaluated = false;
}

int fmi3GetFloat64(Model *m, const uint32_t *at, size_t count, double *values)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_accessible(m, at[i])) return ERROR;
        if (at[i] >= Y && at[i] <= ECHO) evaluate(m);
        values[i] = m->v[at[i]];
    }
    return OK;
}

int fmi3SetFloat64(Model *m, const uint32_t *at, size_t count, const double *values)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_accessible(m, at[i])) return ERROR;
        if (at[i] == PERIOD && values[i] != m->v[PERIOD] && m->mode != INITIALISING) {
            if (m->mode == STEPPING) return ERROR;
            m->is_new[OWN] = true, m->due = m->time + values[i];
        }
        m->v[at[i]] = values[i];
    }
    return OK;
}

int fmi3GetBinary(Model *m, const uint32_t *at, size_t count, size_t *sizes, const uint8_t **values)
{
    memset(m->frame, m->alarms + 1, sizeof m->frame);
    *sizes = 1 + (size_t)m->alarms % 3, *values = m->frame;
    return count == 1 && is_accessible(m, *at) ? OK : ERROR;
}

int fmi3SetBinary(Model *m, const uint32_t *at, size_t count, const size_t *sizes, const uint8_t **values)
{
    m->sum = 0;
    for (size_t i = 0; i < *sizes; i++) m->sum += values[0][i];
    return count == 1 && is_accessible(m, *at) ? OK : ERROR;
}

int fmi3SetClock(Model *m, const uint32_t *at, size_t count, const bool *values)
{
    for (size_t i = 0; i < count; i++) {
        if (m->mode != EVENT || m->on[at[i]] || !values[i] || at[i] == ALARM) return ERROR;
        m->on[at[i]] = true;
    }
    return OK;
}

int fmi3GetClock(Model *m, const uint32_t *at, size_t count, bool *values)
{
    if (m->mode == EVENT) m->on[ALARM] = is_alarmed(m);
    *values = m->on[ALARM] && !m->is_told, m->is_told = m->on[ALARM];
    return count == 1 && *at == ALARM && (m->mode == EVENT || m->mode == SCHEDULED) ? OK : ERROR;
}

int fmi3GetIntervalDecimal(Model *m, const uint32_t *at, size_t count, double *interval, int *qualifier)
{
    const bool is_first = m->mode == INITIALISING && *at != COUNTDOWN;
    if (is_first && *at == OWN) m->due = m->time + m->v[OFFSET];
    *interval = *at == COUNTDOWN ? m->v[DELAY] : m->v[PERIOD] * (*at == OWN ? 1 : m->samples + 1);
    *qualifier = is_first || m->is_new[*at] ? CHANGED : *at == COUNTDOWN ? NOT_YET_KNOWN : UNCHANGED;
    m->is_new[*at] = false;
    return count == 1 && m->mode != STEPPING ? OK : ERROR;
}

/* To the nearest third of a millisecond. */
int fmi3GetIntervalFraction(Model *m, const uint32_t *at, size_t count, uint64_t *counter,
                            uint64_t *resolution, int *qualifier)
{
    double interval;
    const int status = fmi3GetIntervalDecimal(m, at, count, &interval, qualifier);
    return *counter = (uint64_t)llround(interval * 3000), *resolution = 3000, status;
}

int fmi3GetShiftDecimal(Model *m, const uint32_t *at, size_t count, double *shift)
{
    return *shift = m->v[OFFSET], count == 1 && *at == OWN && m->mode == INITIALISING ? OK : ERROR;
}

int fmi3SetIntervalDecimal(Model *m, const uint32_t *at, size_t count, const double *interval)
{
    return m->v[GIVEN] = *interval, count == 1 && *at == TIMED && m->mode != STEPPING ? OK : ERROR;
}

int fmi3SetShiftDecimal(Model *m, const uint32_t *at, size_t count, const double *shift)
{
    return m->v[OFFSET] = *shift, count == 1 && *at == TIMED && m->mode == INITIALISING ? OK : ERROR;
}

int fmi3EvaluateDiscreteStates(Model *m) { return evaluate(m), m->mode == EVENT ? OK : ERROR; }

int fmi3UpdateDiscreteStates(Model *m, bool *again, bool *terminate, bool *nominals, bool *states,
                             bool *is_timed)
{
    m->on[ALARM] = is_alarmed(m);
    update(m);
    *again = is_alarmed(m), *terminate = *nominals = *states = *is_timed = false;
    return m->mode == EVENT ? OK : ERROR;
}

static int change_mode(Model *m, int from, int to)
{
    const bool is_allowed = m->mode == from && !samples(m);
    return m->mode = to, is_allowed ? OK : ERROR;
}

int fmi3EnterEventMode(Model *m) { return change_mode(m, STEPPING, EVENT); }
int fmi3EnterStepMode(Model *m) { return change_mode(m, EVENT, STEPPING); }
int fmi3EnterContinuousTimeMode(Model *m) { return change_mode(m, EVENT, STEPPING); }

int fmi3SetTime(Model *m, double time) { return m->time = time, time > m->due + 1e-9 ? ERROR : OK; }

int fmi3DoStep(Model *m, double time, double step, bool is_final, bool *event, bool *terminate,
               bool *early, double *reached)
{
    const double alarm = m->v[RATE] > 0 ? (m->alarms + 1 - m->v[LEVEL]) / m->v[RATE] : INFINITY;
    (void)is_final;
    if (m->mode != STEPPING || fabs(time - m->time) > 1e-9) return ERROR;
    *early = alarm < time + step - 1e-14, *terminate = false;
    const int status = fmi3SetTime(m, *reached = *early ? fmax(alarm, time) : time + step);
    return *event = is_alarmed(m), status;
}

int fmi3ActivateModelPartition(Model *m, uint32_t clock, double time)
{
    if (m->mode != SCHEDULED || time <= m->activated[clock]) return ERROR;
    m->time = m->activated[clock] = time, m->on[clock] = m->is_evaluated = true;
    m->v[ORDER] = fmod(10 * m->v[ORDER] + clock - TIMED + 1, 1e9);
    update(m);
    m->on[ALARM] = is_alarmed(m);
    if (m->on[ALARM] || m->is_new[COUNTDOWN]) m->update_clocks(NULL);
    m->alarms += m->on[ALARM], m->on[ALARM] = m->is_told = false;
    return OK;
}

int fmi3GetNumberOfContinuousStates(Model *m, size_t *count) { return (void)m, *count = 0, OK; }
int fmi3GetNumberOfEventIndicators(Model *m, size_t *count) { return (void)m, *count = 1, OK; }
int fmi3GetEventIndicators(Model *m, double *values) { return *values = indicator(m), OK; }

int fmi3GetFMUState(Model *m, Model **state)
{
    if (!*state) *state = malloc(sizeof *m);
    return **state = *m, OK;
}

int fmi3SetFMUState(Model *m, const Model *state) { return *m = *state, OK; }
int fmi3FreeFMUState(Model *m, Model **state) { return (void)m, free(*state), *state = NULL, OK; }

int fmi3SerializedFMUStateSize(Model *m, const Model *state, size_t *size)
{
    return (void)m, *size = sizeof *state, OK;
}

int fmi3SerializeFMUState(Model *m, const Model *state, void *bytes, size_t size)
{
    return (void)m, memcpy(bytes, state, size), OK;
}

int fmi3DeserializeFMUState(Model *m, const void *bytes, size_t size, Model **state)
{
    *state = memcpy(malloc(size), bytes, size);
    return (*state)->update_clocks = m->update_clocks, OK;
}
