/* FMI functions that pass each call on to the host. Their instance is a Proxy. */
#include "channel.h"
#include "fmi3FunctionTypes.h"

typedef struct {
    Channel channel;
    void (*log)(int status, const char *message);
    void (*report_death)(void);
    fmi3IntermediateUpdateCallback update;
    fmi3ClockUpdateCallback update_clocks;
    void *environment;
} Proxy;

static void serve_update(Proxy *p)
{
    Cell *cells = p->channel.shared->cells;
    bool wants_return = false;
    double when = 0;
    p->update(p->environment, cells[0].real, cells[1].word, cells[2].word, cells[3].word,
              cells[4].word, &wants_return, &when);
    cells[0].word = wants_return, cells[1].real = when;
}

/* Serve the FMU's callbacks until the call returns. */
static int await_status(Proxy *p)
{
    Channel *c = &p->channel;
    const Cell *cells = c->shared->cells;
    for (;;) {
        const int message = receive_message(c);
        if (message == RETURN) return (int)cells[0].word;
        if (message == LOG) p->log((int)cells[0].word, address_of(c, cells[1].word));
        else if (message == INTERMEDIATE_UPDATE) serve_update(p);
        else if (message == CLOCK_UPDATE) p->update_clocks(p->environment);
        else return p->report_death(), STATUS_FATAL;
        send_message(c, RETURN);
    }
}

static int copy_arguments_in(Channel *c, const Argument *arguments, const Cell *given, Cell *sent)
{
    for (int i = 0; i < MOST_ARGUMENTS; i++) {
        const Argument a = arguments[i];
        sent[i] = given[i];
        if (a.way == BY_VALUE || !given[i].word) continue;
        const size_t count = count_of(a, given);
        if (!(sent[i].word = copy_in(c, (void *)given[i].word, count * a.size))) return 0;
        if (a.points_to == PLAIN) continue;
        Word *items = address_of(c, sent[i].word);
        const size_t *lengths = a.points_to == BYTES ? (size_t *)given[i - 1].word : NULL;
        if (a.way == BOTH_WAYS) memset(items, 0, count * a.size);
        else if (!copy_items_in(c, items, count, lengths)) return 0;
    }
    return 1;
}

/* Text that comes back lies in the file, and lasts until the next call, as the standard says. */
static void copy_results_out(Channel *c, const Argument *arguments, const Cell *given, Cell *sent)
{
    for (int i = 0; i < MOST_ARGUMENTS; i++) {
        const Argument a = arguments[i];
        if (a.way != BOTH_WAYS || !given[i].word) continue;
        const size_t count = count_of(a, given);
        memcpy((void *)given[i].word, address_of(c, sent[i].word), count * a.size);
        if (a.points_to != PLAIN) resolve_items(c, (Word *)given[i].word, count);
    }
}

static int forward(Proxy *p, int call, const Cell *given)
{
    Channel *c = &p->channel;
    const size_t used = c->shared->used;
    Cell sent[MOST_ARGUMENTS];
    int status = STATUS_ERROR;
    if (c->is_broken) return STATUS_FATAL;
    if (copy_arguments_in(c, ARGUMENTS[call], given, sent)) {
        memcpy(c->shared->cells, sent, sizeof sent);
        send_message(c, call);
        status = await_status(p);
        if (!c->is_broken) copy_results_out(c, ARGUMENTS[call], given, sent);
    } else {
        p->log(status, "The call's arguments are too large to pass to its process.");
    }
    c->shared->used = used;
    return status;
}

#define WORD(i) , Word a##i
#define REAL(i) , double a##i
#define KEEP_WORD(i) cells[i].word = a##i;
#define KEEP_REAL(i) cells[i].real = a##i;
#define DEFINE(name, shape, ...) \
    EXPORT int proxy_##name(Proxy *p shape(WORD, REAL)) \
    { \
        Cell cells[MOST_ARGUMENTS] = {{0}}; \
        shape(KEEP_WORD, KEEP_REAL) return forward(p, CALL_##name, cells); \
    }
EACH_CALL(DEFINE)

EXPORT void proxy_quit(Proxy *p)
{
    if (!p->channel.is_broken) send_message(&p->channel, QUIT);
    p->channel.is_broken = 1;
}
