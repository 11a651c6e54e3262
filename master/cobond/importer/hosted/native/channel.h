/* How the master's proxy and the host take turns on a file that both have mapped.
 *
 * Whoever waits spins for a moment, and then sleeps on a pipe, which also tells it when the other
 * has died. Pointers cross as offsets into the file. Calls can nest, so room is taken as on a stack. */
#ifndef COBOND_CHANNEL_H
#define COBOND_CHANNEL_H

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "calls.h"

/* A pipe's end is a handle on Windows, and elsewhere a descriptor. False means that the other end
 * has closed. */
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#define EXPORT __declspec(dllexport)

static inline int write_byte(Word end)
{
    DWORD count;
    return WriteFile((HANDLE)end, "", 1, &count, NULL);
}

static inline int read_byte(Word end)
{
    char byte;
    DWORD count;
    return ReadFile((HANDLE)end, &byte, 1, &count, NULL) && count == 1;
}
#else
#include <unistd.h>
#define EXPORT __attribute__((visibility("default")))

static inline int write_byte(Word end)
{
    ssize_t count;
    while ((count = write((int)end, "", 1)) < 0 && errno == EINTR) {}
    return count == 1;
}

static inline int read_byte(Word end)
{
    char byte;
    ssize_t count;
    while ((count = read((int)end, &byte, 1)) < 0 && errno == EINTR) {}
    return count == 1;
}
#endif

enum Side { MASTER, HOST };
enum { STATUS_OK = 0, STATUS_ERROR = 3, STATUS_FATAL = 4 };

/* So many looks take about as long as it takes to wake a sleeping process. */
enum { MOST_SPINS = 1 << 17, WAITS_BETWEEN_TRIES = 256 };

typedef struct {
    uint32_t exception; /* The code of the one that ended a host for Windows. */
    int32_t turn, is_asleep[2], message;
    size_t used;
    Cell cells[MOST_ARGUMENTS];
} Shared;

typedef struct {
    Shared *shared;
    size_t size;
    Word pipe_in, pipe_out;
    int32_t side, is_broken;
    uint32_t spins, waits;
} Channel;

#define LOAD(place) __atomic_load_n(place, __ATOMIC_SEQ_CST)
#define SWAP(place, value) __atomic_exchange_n(place, value, __ATOMIC_SEQ_CST)

/* Hand the turn over, with a message whose cells are filled in. */
static inline void send_message(Channel *c, int message)
{
    Shared *shared = c->shared;
    const int other = !c->side;
    shared->message = message;
    SWAP(&shared->turn, other);
    if (LOAD(&shared->is_asleep[other]) && SWAP(&shared->is_asleep[other], 0)) write_byte(c->pipe_out);
}

static inline int spin(Channel *c)
{
    /* Where the two share a core, spinning only keeps the other waiting. */
    if (c->waits++ % WAITS_BETWEEN_TRIES == 0) c->spins = MOST_SPINS;
    for (uint32_t left = c->spins; left; left--)
        if (LOAD(&c->shared->turn) == c->side) return c->spins = MOST_SPINS;
    return c->spins /= 16, 0;
}

/* The next message, or QUIT if the other side has gone. */
static inline int receive_message(Channel *c)
{
    Shared *shared = c->shared;
    if (!c->is_broken && spin(c)) return shared->message;
    while (!c->is_broken && LOAD(&shared->turn) != c->side) {
        SWAP(&shared->is_asleep[c->side], 1);
        if (LOAD(&shared->turn) == c->side && SWAP(&shared->is_asleep[c->side], 0)) break;
        c->is_broken = !read_byte(c->pipe_in);
    }
    return c->is_broken ? QUIT : shared->message;
}

static inline void *address_of(const Channel *c, Word offset)
{
    return offset ? (char *)c->shared + offset : NULL;
}

/* The offset of a copy, or 0 if there is no room. */
static inline Word copy_in(Channel *c, const void *data, size_t size)
{
    const size_t offset = sizeof(Shared) + c->shared->used;
    if (size > c->size - offset) return 0;
    c->shared->used += (size + 7) / 8 * 8;
    memcpy((char *)c->shared + offset, data, size);
    return (Word)offset;
}

static inline size_t count_of(Argument argument, const Cell *cells)
{
    return argument.count == ONE ? 1 : (size_t)cells[argument.count].word;
}

/* Replace each pointer by the offset of a copy. Without `lengths` they point to text. */
static inline int copy_items_in(Channel *c, Word *items, size_t count, const size_t *lengths)
{
    for (size_t i = 0; i < count; i++) {
        const char *item = (const char *)items[i];
        if (item && !(items[i] = copy_in(c, item, lengths ? lengths[i] : strlen(item) + 1))) return 0;
    }
    return 1;
}

static inline void resolve_items(const Channel *c, Word *items, size_t count)
{
    for (size_t i = 0; i < count; i++) items[i] = (Word)address_of(c, items[i]);
}

#endif
