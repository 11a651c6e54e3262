/* Runs a plan. interpreter.py does the same arithmetic in the same order, so that the two agree
 * to the last bit. It is one translation unit, so that the small operations are inlined. */
#include <math.h>

#include "kernel.h"

/* What an operation returns: go on, hand over to Python, or go on at its target. */
enum { GO, STOP, JUMP };

/* The loop at the end stays in registers only if the rarer operations are kept out of it. */
#define OUT_OF_LINE __attribute__((noinline))

#include "kernel_lanes.h"

#include "kernel_calls.h"
#include "kernel_curves.h"
#include "kernel_history.h"
#include "kernel_sources.h"

#include "kernel_control.h"
#include "kernel_high_degree.h"
#include "kernel_iteration.h"
#include "kernel_watching.h"

/* To be called once the members have their instances. */
EXPORT void cobond_link(const Kernel *k)
{
    for (size_t i = 0; i < k->operation_count; i++) k->shortcuts[i] = shortcut(k, i);
}

/* CALL moves on to whatever stops, so that no earlier FMI call is blamed for what Python does next. */
#define DO(operation) if (operation) return (int)(r[CALL] = c->index); continue
#define BRANCH(operation) \
    if ((result = (operation)) == STOP) return (int)(r[CALL] = c->index); \
    if (result == JUMP) c = k->shortcuts + op->number[0] - 1; \
    continue

/* Returns the index of the operation that stopped, or -1 after all the repeats. */
EXPORT int cobond_run(const Kernel *k, int first, int last, int repeats)
{
    double *const r = k->registers;
    const Shortcut *const end = k->shortcuts + last;
    int result;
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
            case Lookup: DO(lookup(k, op));
            case Predict: DO(predict(k, op));
            case PredictHigher: DO(r[EXTRA_DEGREE] != 0 && predict_higher(k, op));
            case InterpolateHigher: DO(r[EXTRA_DEGREE] != 0 && interpolate_higher(k, op));
            case EstimateHigher: DO(estimate_higher(k, op));
            case CommitHigher: DO(commit_higher(k, op));
            case Hold: DO(hold(k, op));
            case Interpolate: DO(interpolate(k, op));
            case Limit: DO(limit_curves(k, op));
            case EndValue: DO(end_value(k, op));
            case FirstPartValue: DO(first_part_value(k, op));
            case Accumulate: DO(accumulate(k, op));
            case Source: DO(source(k, op));
            case SourceCurve: DO(source_curve(k, op));
            case Line: DO(line(k, op));
            case Estimate: DO(op->number[1] ? weighed_estimate(k, op) : estimate(k, op, 0));
            case TrackChanges: DO(track_changes(k, op));
            case Spread: DO(spread(k, op));
            case Commit: DO(commit(k, op));
            case RestartHistory: DO(restart_history(k, op));
            case LogStep: DO(log_step(k));
            case Power: DO(power(k, op));
            case Rows: DO(rows(k, op));
            case Condition: DO(condition(k, op));
            case Envelop: DO(envelop(k, op));
            case Watch: DO(watch(k, op));
            case NextGridStep: DO(next_grid_step(r));
            case NextBatchStep: DO(next_batch_step(r));
            case NextControlledStep: DO(next_controlled_step(k, op));
            case CheckBand: DO(check_band(r, op));
            case ControlStep: BRANCH(control_step(r, op));
            case RestartStep: DO(restart_step(r));
            case Converge: BRANCH(r[ITERATION] == ON ? converge(k, op) : GO);
            case Jump: BRANCH(JUMP);
            case BeginEvent: BRANCH(begin_event(k, op));
            case RepeatEvent: BRANCH(repeat_event(k, op));
            case TrackErrors: DO(track_errors(r, op));
            case CheckEventTime: DO(k->buffer[VALUE][op->number[1]] > NO_EVENT);
            case Solve:
                if ((result = solve(k, op, (int)c->index)) >= 0) return (int)(r[CALL] = result);
                continue;
            case PassStrings: DO(STOP);
            default: *(volatile double *)(r + CALL) = c->index; DO(call(k, op));
            }
        }
    }
    r[CALL] = -1;
    return -1;
}
