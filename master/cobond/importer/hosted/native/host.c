/* The process that holds one FMU instance, and makes the calls that the proxy sends it.
 * FMI 1 gives its logger no environment, so the one instance's state is global. */
#define _POSIX_C_SOURCE 200809L
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "channel.h"
#include "fmi2FunctionTypes.h"
#include "fmi3FunctionTypes.h"

typedef void (*Function)(void);

static Channel channel;
static void *library, *instance;
static Function functions[CALLS];
static __thread int is_in_call;

#ifdef _WIN32
#include "host_windows.h"
#else
#include "host_posix.h"
#endif

static int serve(void);

static void log_text(int status, const char *text)
{
    Shared *shared = channel.shared;
    /* The master listens only during a call, and only to the thread that makes it. */
    if (!is_in_call) {
        fprintf(stderr, "%s\n", text);
        return;
    }
    const size_t used = shared->used;
    shared->cells[0].word = status, shared->cells[1].word = copy_in(&channel, text, strlen(text) + 1);
    send_message(&channel, LOG);
    serve();
    shared->used = used;
}

static void log_formatted(void *environment, const char *name, fmi2Status status,
                          const char *category, const char *format, ...)
{
    (void)environment, (void)name, (void)category;
    char text[1 << 14];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format ? format : "", values);
    va_end(values);
    log_text((int)status, text);
}

static void log_plain(void *environment, fmi3Status status, const char *category, const char *text)
{
    (void)environment, (void)category;
    log_text((int)status, text ? text : "");
}

static void update(void *environment, double time, bool is_asked, bool may_get, bool is_finished,
                   bool can_return, bool *wants_return, double *when)
{
    (void)environment;
    Cell *cells = channel.shared->cells;
    cells[0].real = time, cells[1].word = is_asked, cells[2].word = may_get;
    cells[3].word = is_finished, cells[4].word = can_return;
    send_message(&channel, INTERMEDIATE_UPDATE);
    serve();
    if (wants_return) *wants_return = cells[0].word;
    if (when && cells[0].word) *when = cells[1].real;
}

static void update_clocks(void *environment)
{
    (void)environment;
    send_message(&channel, CLOCK_UPDATE);
    serve();
}

/* Model partitions run one after the other, so there is no preemption to lock out. */
static void no_lock(void) {}

static int host_load(void *unused, const char **path, const char **folder, const char **fault)
{
    (void)unused;
    return (library = open_library(*path, *folder, fault)) ? STATUS_OK : STATUS_ERROR;
}

/* Let the library's `symbol` serve the call of this name. */
static int host_find(void *unused, const char **name, const char **symbol)
{
#define NAME(name, ...) #name,
    static const char *const names[] = {EACH_CALL(NAME)};
    const Function function = exported(library, *symbol);
    (void)unused;
    for (int call = 0; call < CALLS; call++)
        if (!strcmp(names[call], *name)) functions[call] = function;
    return function ? STATUS_OK : STATUS_ERROR;
}

typedef struct {
    fmi2CallbackLogger log;
    fmi2CallbackAllocateMemory allocate;
    fmi2CallbackFreeMemory free;
} ModelCallbacks1;

typedef struct {
    ModelCallbacks1 common;
    Function step_finished;
} SlaveCallbacks1;

typedef void *InstantiateModel1(const char *, const char *, ModelCallbacks1, char);
typedef void *InstantiateSlave1(const char *, const char *, const char *, const char *, double,
                                char, char, SlaveCallbacks1, char);

/* `texts` holds the function's standard name, its symbol, and then its arguments that are text.
 * `flags` holds its Booleans, after the type in FMI 2. */
static int host_instantiate(void *unused, const char **texts, size_t text_count, const int *flags,
                            size_t flag_count, const fmi3ValueReference *curved, size_t count)
{
    static const fmi2CallbackFunctions callbacks = {log_formatted, calloc, free, NULL, NULL};
    const ModelCallbacks1 old = {log_formatted, calloc, free};
    const char *name = texts[0], **t = texts + 2;
    const Function f = exported(library, texts[1]);
    (void)unused, (void)text_count, (void)flag_count;
    if (!strcmp(name, "fmi1InstantiateModel"))
        instance = ((InstantiateModel1 *)f)(t[0], t[1], old, (char)flags[0]);
    else if (!strcmp(name, "fmi1InstantiateSlave"))
        instance = ((InstantiateSlave1 *)f)(t[0], t[1], t[2], t[3], 0, (char)flags[0], (char)flags[1],
                                            (SlaveCallbacks1){old, NULL}, (char)flags[2]);
    else if (!strcmp(name, "fmi2Instantiate"))
        instance = ((fmi2InstantiateTYPE *)f)(t[0], (fmi2Type)flags[0], t[1], t[2], &callbacks,
                                              flags[1], flags[2]);
    else if (!strcmp(name, "fmi3InstantiateModelExchange"))
        instance = ((fmi3InstantiateModelExchangeTYPE *)f)(t[0], t[1], t[2], flags[0], flags[1], NULL,
                                                           log_plain);
    else if (!strcmp(name, "fmi3InstantiateScheduledExecution"))
        instance = ((fmi3InstantiateScheduledExecutionTYPE *)f)(
            t[0], t[1], t[2], flags[0], flags[1], NULL, log_plain, update_clocks, no_lock, no_lock);
    else
        instance = ((fmi3InstantiateCoSimulationTYPE *)f)(
            t[0], t[1], t[2], flags[0], flags[1], flags[2], flags[3], curved, count, NULL, log_plain,
            count ? update : NULL);
    return instance ? STATUS_OK : STATUS_ERROR;
}

#define WORD(i) , Word
#define REAL(i) , double
#define PASS_WORD(i) , cells[i].word
#define PASS_REAL(i) , cells[i].real
#define INVOKE(name, shape, ...) \
    case CALL_##name: \
        return ((int (*)(void *shape(WORD, REAL)))functions[call])(instance shape(PASS_WORD, PASS_REAL));

static int invoke(int call, const Cell *cells)
{
    switch (call) { EACH_CALL(INVOKE) }
    return STATUS_ERROR;
}

static int answer(int call)
{
    const Argument *arguments = ARGUMENTS[call];
    Cell cells[MOST_ARGUMENTS];
    memcpy(cells, channel.shared->cells, sizeof cells);
    for (int i = 0; i < MOST_ARGUMENTS; i++) {
        const Argument a = arguments[i];
        if (a.way != BY_VALUE) cells[i].word = (Word)address_of(&channel, cells[i].word);
        if (a.points_to != PLAIN && cells[i].word)
            resolve_items(&channel, (Word *)cells[i].word, count_of(a, cells));
    }
    is_in_call++;
    int status = invoke(call, cells);
    for (int i = 0; i < MOST_ARGUMENTS; i++) {
        const Argument a = arguments[i];
        if (a.way != BOTH_WAYS || a.points_to == PLAIN || !cells[i].word) continue;
        const size_t *lengths = a.points_to == BYTES ? (size_t *)cells[i - 1].word : NULL;
        if (!copy_items_in(&channel, (Word *)cells[i].word, count_of(a, cells), lengths))
            log_text(status = STATUS_ERROR, "The call's results are too large to pass back.");
    }
    is_in_call--;
    return status;
}

/* Answer calls until the master returns from a callback, or quits. */
static int serve(void)
{
    int message;
    while ((message = receive_message(&channel)) < CALLS) {
        channel.shared->cells[0].word = answer(message);
        send_message(&channel, RETURN);
    }
    return message;
}

EXPORT int host_main(const char *path)
{
    if (!open_channel(path)) return 1;
    functions[CALL_host_load] = (Function)host_load;
    functions[CALL_host_find] = (Function)host_find;
    functions[CALL_host_instantiate] = (Function)host_instantiate;
    serve();
    return 0;
}
