/* Runs a plan. interpreter.py does the same arithmetic in the same order, so that the two agree
 * to the last bit. It is one translation unit, so that the small operations are inlined. */
#include <math.h>

#include "kernel.h"

/* Each operation returns this, to go on, or the other, to hand over to Python. */
enum { GO, STOP };

/* The loop at the end stays in registers only if the rarer operations are kept out of it. */
#define OUT_OF_LINE __attribute__((noinline))

#include "kernel_calls.h"
#include "kernel_curves.h"
#include "kernel_history.h"
#include "kernel_sources.h"

static OUT_OF_LINE int execute(const Kernel *k, const Operation *op)
{
    double *r = k->registers;
    switch ((enum Kind)op->kind) {
    case Linear: return linear(k, op);
    case Copy: return copy(k, op);
    case Predict: return predict(k, op);
    case Interpolate: return interpolate(k, op);
    case Mean: return mean(k, op);
    case Final: return final(k, op);
    case Head: return head(k, op);
    case Accumulate: return accumulate(k, op);
    case Source: return source(k, op);
    case SourceCurve: return source_curve(k, op);
    case Line: return line(k, op);
    case Estimate: return estimate(k, op);
    case Track: return track(k, op);
    case Spread: return spread(k, op);
    case Commit: return commit(k, op);
    case Power: return power(k, op);
    case Rows: return rows(k, op);
    case Condition: return condition(k, op);
    case Watch: return watch(k, op);
    case Next:
        r[GRID] += 1;
        r[END] = r[START] + r[GRID] * r[FIXED_STEP];
        r[STEP] = r[FIXED_STEP];
        return GO;
    case Alarm: return k->plane[VALUE][op->number[1]] > NO_EVENT;
    case Fork: return r[FORK] != 0;
    default: return STOP;
    }
}

/* Returns the index of the operation that stopped, or -1 after all the repeats. */
EXPORT int cobond_run(const Kernel *k, int first, int last, int repeats)
{
    const Operation *const operations = k->operations;
    Member *const members = k->members;
    volatile double *current = k->registers + CALL;
    for (; repeats > 0; repeats--) {
        for (int index = first; index < last; index++) {
            const Operation *op = operations + index;
            if (op->kind > Correct) {
                if (execute(k, op)) return index;
                continue;
            }
            Member *member = members + op->number[0];
            *current = index;
            if (!member->instance) return index;
            /* A member's Set, DoStep and Get mostly come in a row, and are taken in one go. */
            if (op->kind == Set && op->direct) {
                if (access_directly(member, member->set[Float64], op)) return index;
                if (index + 1 == last || op[1].kind != DoStep || op[1].number[0] != op->number[0])
                    continue;
                op++, *current = ++index;
            }
            if (op->kind == DoStep) {
                if (do_step(k, member, op->number[1])) return index;
                if (index + 1 == last || op[1].kind != Get || op[1].number[0] != op->number[0])
                    continue;
                op++, *current = ++index;
            }
            if (op->direct ? access_directly(member, member->get[Float64], op) : call(k, member, op))
                return index;
        }
    }
    *current = -1;
    return -1;
}
