/* Runs a plan. interpreter.py does the same arithmetic in the same order, so that the two agree
 * to the last bit. It is one translation unit, so that the small operations are inlined. */
#include <math.h>

#include "kernel.h"

/* Each operation returns this, to go on, or the other, to hand over to Python. */
enum { GO, STOP };

/* The loop at the end stays in registers only if the rarer operations are kept out of it. */
#define OUT_OF_LINE __attribute__((noinline))

#include "kernel_lanes.h"

#include "kernel_calls.h"
#include "kernel_curves.h"
#include "kernel_history.h"
#include "kernel_sources.h"

/* To be called once the members have their instances. */
EXPORT void cobond_link(const Kernel *k)
{
    for (size_t i = 0; i < k->operation_count; i++) k->shortcuts[i] = shortcut(k, i);
}

/* CALL moves on to whatever stops, so that no earlier FMI call is blamed for what Python does next. */
#define DO(operation) if (operation) return (int)(r[CALL] = c->index); continue

/* Returns the index of the operation that stopped, or -1 after all the repeats. */
EXPORT int cobond_run(const Kernel *k, int first, int last, int repeats)
{
    double *const r = k->registers;
    const Shortcut *const end = k->shortcuts + last;
    for (; repeats > 0; repeats--) {
        for (const Shortcut *c = k->shortcuts + first; c < end; c++) {
            if (c->way >= ACCESS2) {
                c = take_shortcuts(k, c, end);
                if (c == end) break;
                if (c->way >= ACCESS2) return (int)c->index;
            }
            const Operation *op = c->operation;
            switch (c->way) {
            case Linear: DO(linear(k, op));
            case Copy: DO(copy(k, op));
            case Predict: DO(predict(k, op));
            case Hold: DO(hold(k, op));
            case Interpolate: DO(interpolate(k, op));
            case EndValue: DO(end_value(k, op));
            case FirstPartValue: DO(first_part_value(k, op));
            case Accumulate: DO(accumulate(k, op));
            case Source: DO(source(k, op));
            case SourceCurve: DO(source_curve(k, op));
            case Line: DO(line(k, op));
            case Estimate: DO(estimate(k, op));
            case TrackChanges: DO(track_changes(k, op));
            case Spread: DO(spread(k, op));
            case Commit: DO(commit(k, op));
            case Power: DO(power(k, op));
            case Rows: DO(rows(k, op));
            case Condition: DO(condition(k, op));
            case NextGridStep: DO(next_grid_step(r));
            case NextBatchStep: DO(next_batch_step(r));
            case CheckBand: DO(check_band(r, op));
            case ControlStep: DO(control_step(r, op));
            case TrackErrors: DO(track_errors(r, op));
            case CheckEventTime: DO(k->buffer[VALUE][op->number[1]] > NO_EVENT);
            case Solve:
            case PassStrings: DO(STOP);
            default: *(volatile double *)(r + CALL) = c->index; DO(call(k, op));
            }
        }
    }
    r[CALL] = -1;
    return -1;
}
