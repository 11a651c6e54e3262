/* An FMI 3 co-simulation FMU that passes a value of every type from an input to an output.
 * A pair's value references are 2 n and 2 n + 1. It insists on Event Mode for discrete inputs.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK, ERROR = 3 };
enum { PAIRS = 14, ARRAY = 13, MOST = 8, SIZE = 100, LENGTH, CHECKSUM, RESOURCE, STEPS, CLOCKED };
enum { FRESH, CONFIGURING, INITIALISING, EVENT, STEPPING };
#ifdef NO_EVENT_MODE
#define EVENT STEPPING
#define IS_HELD(m) false
#else
#define IS_HELD(m) ((m)->mode == STEPPING)
#endif

typedef struct {
    unsigned char cells[PAIRS][MOST * 8];
    char text[64];
    unsigned char bytes[64];
    size_t byte_count;
    uint64_t size;
    int32_t resource;
    int mode;
} Model;

/* Shared by all instances of one loaded library. */
static int32_t steps;

#ifdef COMPANION
int32_t companion(void);
#else
static int32_t companion(void) { return 0; }
#endif

void *fmi3InstantiateCoSimulation(const char *name, const char *token, const char *resources)
{
    (void)name, (void)token;
    Model *m = calloc(1, sizeof *m);
    char path[4096];
    snprintf(path, sizeof path, "%snumber.txt", resources);
    FILE *file = fopen(path, "r");
    if (file) {
        if (fscanf(file, "%d", &m->resource) != 1) m->resource = -1;
        fclose(file);
    }
    m->resource += companion();
    m->size = 2;
    return m;
}

static int pass(Model *m, int from, int to)
{
    if (m->mode != from) return ERROR;
    m->mode = to;
    return OK;
}

void fmi3FreeInstance(Model *m) { free(m); }
int fmi3Terminate(Model *m) { return m->mode >= EVENT ? OK : ERROR; }
int fmi3EnterConfigurationMode(Model *m) { return pass(m, FRESH, CONFIGURING); }
int fmi3ExitConfigurationMode(Model *m) { return pass(m, CONFIGURING, FRESH); }
int fmi3EnterInitializationMode(Model *m) { return pass(m, FRESH, INITIALISING); }
int fmi3ExitInitializationMode(Model *m) { return pass(m, INITIALISING, EVENT); }
int fmi3EnterEventMode(Model *m) { return pass(m, STEPPING, EVENT); }
int fmi3EnterStepMode(Model *m) { return pass(m, EVENT, STEPPING); }
int fmi3UpdateDiscreteStates(Model *m) { return pass(m, EVENT, EVENT); }

int fmi3DoStep(Model *m)
{
    steps++;
    return pass(m, STEPPING, STEPPING);
}

static int32_t special(const Model *m, uint32_t at)
{
    int32_t sum = 0;
    for (size_t i = 0; i < m->byte_count; i++) sum += m->bytes[i];
    if (at == LENGTH) return (int32_t)strlen(m->text);
    return at == CHECKSUM ? sum : at == RESOURCE ? m->resource : steps;
}

static int copy(Model *m, const uint32_t *at, size_t count, void *values, size_t bytes,
                size_t each, bool is_set)
{
    unsigned char *next = values;
    for (size_t i = 0; i < count; i++) {
        int32_t number = special(m, at[i]);
        size_t size = at[i] / 2 == ARRAY ? each * m->size : each;
        void *cell = at[i] == SIZE ? (void *)&m->size : at[i] > SIZE ? (void *)&number
                                                                    : m->cells[at[i] / 2];
        bool is_smooth = at[i] / 2 == 0 || at[i] / 2 == ARRAY;
        if (at[i] == CLOCKED || (is_set && IS_HELD(m) && !is_smooth)) return ERROR;
        if (is_set && (at[i] == SIZE) != (m->mode == CONFIGURING)) return ERROR;
        memcpy(is_set ? cell : next, is_set ? next : cell, size);
        next += size;
    }
    return next == (unsigned char *)values + bytes ? OK : ERROR;
}

#define ACCESS(Name, type) \
    int fmi3Get##Name(Model *m, const uint32_t *at, size_t count, type *values, size_t size) \
    { return copy(m, at, count, values, size * sizeof(type), sizeof(type), false); } \
    int fmi3Set##Name(Model *m, const uint32_t *at, size_t count, type *values, size_t size) \
    { return copy(m, at, count, values, size * sizeof(type), sizeof(type), true); }

ACCESS(Float64, double) ACCESS(Float32, float) ACCESS(Boolean, bool)
ACCESS(Int8, int8_t) ACCESS(Int16, int16_t) ACCESS(Int32, int32_t) ACCESS(Int64, int64_t)
ACCESS(UInt8, uint8_t) ACCESS(UInt16, uint16_t) ACCESS(UInt32, uint32_t) ACCESS(UInt64, uint64_t)

/* The text at 201 is the input; that at 202 grows with the 32-bit integer. */
int fmi3GetString(Model *m, const uint32_t *at, size_t count, const char **values)
{
    int32_t number;
    memcpy(&number, m->cells[4], sizeof number);
    values[0] = at[0] == 202 ? &"\xff\xff\xff\xff\xff"[5 - number] : m->text;
    return count == 1 ? OK : ERROR;
}

int fmi3SetString(Model *m, const uint32_t *at, size_t count, const char **values)
{
    snprintf(m->text, sizeof m->text, "%s", values[0]);
    return at[0] == 200 && count == 1 && !IS_HELD(m) ? OK : ERROR;
}

int fmi3GetBinary(Model *m, const uint32_t *at, size_t count, size_t *sizes, const void **values)
{
    (void)at;
    sizes[0] = m->byte_count, values[0] = m->byte_count ? m->bytes : NULL;
    return count == 1 ? OK : ERROR;
}

int fmi3SetBinary(Model *m, const uint32_t *at, size_t count, size_t *sizes, const void **values)
{
    memcpy(m->bytes, values[0], m->byte_count = sizes[0]);
    return at[0] == 210 && count == 1 && !IS_HELD(m) ? OK : ERROR;
}
