/* Runs a plan. interpreter.py does the same arithmetic in the same order, so that the two agree
 * to the last bit. It is one translation unit, so that the small operations are inlined. */
#include <math.h>

#include "kernel.h"

/* Each operation returns this, to go on, or the other, to hand over to Python. */
enum { GO, STOP };

#include "kernel_calls.h"
#include "kernel_curves.h"
#include "kernel_history.h"
#include "kernel_sources.h"

static inline int execute(const Kernel *k, const Operation *op)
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
    case Spread: return spread(k, op);
    case Commit: return commit(k, op);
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
    const Operation *operations = k->operations;
    volatile double *current = k->registers + CALL;
    for (; repeats > 0; repeats--) {
        for (int index = first; index < last; index++) {
            const Operation *op = operations + index;
            if (op->kind <= Correct) {
                Member *member = k->members + op->number[0];
                *current = index;
                if (!member->instance || call(k, member, op)) return index;
            } else if (execute(k, op)) {
                return index;
            }
        }
    }
    *current = -1;
    return -1;
}
