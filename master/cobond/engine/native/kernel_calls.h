/* The operations that call FMUs. */
#include "fmi2FunctionTypes.h"
#include "fmi3FunctionTypes.h"

enum { WARNING = 1 };

typedef int Access2(void *, const int32_t *references, size_t count, void *values);
typedef int Access3(void *, const int32_t *references, size_t count, void *values, size_t size);
typedef int Plain(void *);
typedef int WithState(void *, void *);

static inline int checked(Member *member, int status)
{
    if (status <= WARNING) return GO;
    member->report[STATUS] = status;
    return STOP;
}

static inline int access(Member *member, Function function, List references, size_t size)
{
    void *instance = member->instance, *values = member->scratch;
    if (member->fmi == 3)
        return ((Access3 *)function)(instance, references.items, references.count, values, size);
    return ((Access2 *)function)(instance, references.items, references.count, values);
}

#define EACH_OTHER_TYPE(DO) \
    DO(Float32, float) DO(Int8, int8_t) DO(UInt8, uint8_t) DO(Int16, int16_t) \
    DO(UInt16, uint16_t) DO(Int32, int32_t) DO(UInt32, uint32_t) DO(Int64, int64_t) \
    DO(UInt64, uint64_t)

static double unpacked(const Member *member, int type, size_t i)
{
    const void *values = member->scratch;
    switch (type) {
#define READ(name, c_type) case name: return (double)((const c_type *)values)[i];
        EACH_OTHER_TYPE(READ)
    }
    /* In FMI 1 and 3 a Boolean is one byte. */
    if (member->fmi != 2) return ((const char *)values)[i] != 0;
    return ((const fmi2Boolean *)values)[i] != 0;
}

/* Returns STOP for a value that the type cannot hold, which C would otherwise wrap silently. */
static int pack(Member *member, int type, size_t i, double value)
{
    static const double lowest[] = {0, 0, -0x1p7, 0, -0x1p15, 0, -0x1p31, 0, -0x1p63, 0};
    static const double beyond[] = {0, 0, 0x1p7, 0x1p8, 0x1p15, 0x1p16, 0x1p31, 0x1p32, 0x1p63,
                                    0x1p64};
    void *values = member->scratch;
    if (type != Float32 && type != Boolean) {
        value = nearbyint(value);
        if (!(value >= lowest[type] && value < beyond[type] && fabs(value) < 0x1p53)) return STOP;
    }
    switch (type) {
#define WRITE(name, c_type) case name: ((c_type *)values)[i] = (c_type)value; return GO;
        EACH_OTHER_TYPE(WRITE)
    }
    if (member->fmi != 2) ((char *)values)[i] = value != 0;
    else ((fmi2Boolean *)values)[i] = value != 0;
    return GO;
}

static int get(const Kernel *k, Member *member, const Operation *op)
{
    const int type = op->number[1];
    const List slots = op->list[1];
    double *buffer = k->buffer[op->number[2]];
    if (checked(member, access(member, member->get[type], op->list[0], slots.count))) return STOP;
    const double *values = member->scratch;
    if (type == Float64)
        for (size_t i = 0; i < slots.count; i++) buffer[slots.items[i]] = values[i];
    else
        for (size_t i = 0; i < slots.count; i++) {
            const double value = unpacked(member, type, i);
            /* From here on, a double would round an integer. */
            if (type != Float32 && fabs(value) >= 0x1p53) return STOP;
            buffer[slots.items[i]] = value;
        }
    return GO;
}

static int set(const Kernel *k, Member *member, const Operation *op)
{
    const int type = op->number[1];
    const List slots = op->list[1];
    const double *buffer = k->buffer[op->number[2]];
    double *values = member->scratch;
    if (type == Float64)
        for (size_t i = 0; i < slots.count; i++) values[i] = buffer[slots.items[i]];
    else
        for (size_t i = 0; i < slots.count; i++)
            if (pack(member, type, i, buffer[slots.items[i]])) return STOP;
    return checked(member, access(member, member->set[type], op->list[0], slots.count));
}

static int set_slopes(const Kernel *k, Member *member, const Operation *op)
{
    const List references = op->list[0], slots = op->list[1];
    double *values = member->scratch;
    const size_t orders = references.count / slots.count;
    for (size_t i = 0; i < slots.count; i++) {
        const int32_t j = slots.items[i];
        const double slopes[] = {k->buffer[CURVE1][j], 2 * k->buffer[CURVE2][j],
                                 6 * k->buffer[CURVE3][j]};
        for (size_t order = 0; order < orders; order++) values[orders * i + order] = slopes[order];
    }
    if (op->number[1])
        return checked(member, access(member, member->set[Float64], references, references.count));
    return checked(member, ((fmi2SetRealInputDerivativesTYPE *)member->set_input_derivatives)(
        member->instance, (const fmi2ValueReference *)references.items, references.count,
        op->list[2].items, values));
}

/* An fmi3IntermediateUpdateCallback. */
EXPORT void cobond_set_curves(void *environment, double time, bool is_asked, bool may_get,
                              bool is_finished, bool can_return, bool *wants_return, double *when)
{
    (void)may_get, (void)is_finished, (void)can_return, (void)when;
    if (wants_return) *wants_return = false;
    if (!is_asked) return;
    Member *member = environment;
    const Kernel *k = member->kernel;
    const List slots = member->curved_slots, references = member->curved_references;
    const double s = time - k->registers[TIME], *c0 = k->buffer[CURVE0], *c1 = k->buffer[CURVE1];
    const double *c2 = k->buffer[CURVE2], *c3 = k->buffer[CURVE3];
    double *values = member->scratch;
    for (size_t i = 0; i < slots.count; i++) {
        const int32_t j = slots.items[i];
        values[i] = c0[j] + s * (c1[j] + s * (c2[j] + s * c3[j]));
    }
    checked(member, ((Access3 *)member->set[Float64])(
        member->instance, references.items, references.count, values, slots.count));
}

typedef struct {
    bool event, terminate, early;
    double reached;
} StepResult;

static OUT_OF_LINE int report_step(double *report, int status, double time, double step,
                                   const StepResult *result)
{
    if (status > WARNING) report[STATUS] = status;
    report[EVENT] = status <= WARNING && result->event;
    report[TERMINATE] = result->terminate;
    const bool has_ended = result->terminate && time < result->reached && result->reached < time + step;
    report[REACHED] = status > WARNING ? time : result->early || has_ended ? result->reached : time + step;
    return STOP;
}

static inline int step2(const Shortcut *call, const double *time, const double *step)
{
    static const StepResult nothing;
    const int status =
        (int)((fmi2DoStepTYPE *)call->function)(call->instance, *time, *step, (int)call->count);
    call->values[DO_STEPS] += 1;
    return status > WARNING && report_step(call->values, status, *time, *step, &nothing);
}

static inline int step3(const Shortcut *call, const double *time, const double *step,
                        const double *r)
{
    StepResult a = {false, false, false, *time};
    const int status = (int)((fmi3DoStepTYPE *)call->function)(
        call->instance, *time, *step, call->count, &a.event, &a.terminate, &a.early, &a.reached);
    double *report = call->values;
    report[DO_STEPS] += 1;
    /* The callback leaves its own failure in STATUS. */
    if (status <= WARNING && !(a.event | a.terminate | a.early) && report[STATUS] == 0) return GO;
    if (status <= WARNING && !(a.terminate | a.early) && report[STATUS] == 0
        && call->operation->number[2] && report[NEXT_EVENT] <= *time + *step + r[EPSILON])
        return GO;
    return report_step(report, status, *time, *step, &a);
}

static int step_in_part(const Kernel *k, const Member *member, const Operation *op)
{
    const int part = op->number[1];
    const Shortcut call = {.operation = op, .instance = member->instance,
                           .count = !member->may_rewind && !(part == LAST_PART && *member->saved),
                           .function = member->do_step, .values = member->report};
    const double *r = k->registers, event = member->report[NEXT_EVENT];
    double time = r[TIME], step = r[STEP];
    const double end = time + step, head = step - TAIL * step;
    if (part == FIRST_PART) step = head;
    if (part == LAST_PART) time += head, step = end - time;
    if (part == TO_EVENT && end < event && event <= lesser(end + r[EPSILON], r[STOP_TIME])) {
        double *const adjusted = member->is_rigid ? &time : &step;
        *adjusted = event - (member->is_rigid ? step : time);
        if (time + step < event) *adjusted = nextafter(*adjusted, INFINITY);
    }
    return member->fmi == 3 ? step3(&call, &time, &step, r) : step2(&call, &time, &step);
}

static int save(Member *member)
{
    if (*member->saved && !member->reuses_state) {
        if (checked(member, ((WithState *)member->free_state)(member->instance, member->saved)))
            return STOP;
        *member->saved = NULL;
    }
    return checked(member, ((WithState *)member->get_state)(member->instance, member->saved));
}

static int leave_event_mode(const Kernel *k, Member *member)
{
    bool again = false, terminate = false, nominals = false, changed = false, is_timed = false;
    double next = 0;
    if (checked(member, ((fmi3UpdateDiscreteStatesTYPE *)member->update_discrete_states)(
            member->instance, &again, &terminate, &nominals, &changed, &is_timed, &next)))
        return STOP;
    if (!is_timed) next = INFINITY;
    const bool is_new = next != member->report[NEXT_EVENT];
    const bool was_due = member->report[NEXT_EVENT] <= k->registers[TIME] + k->registers[EPSILON];
    member->report[NEXT_EVENT] = next;
    member->report[EVENT] = again || changed || (was_due && is_new);
    member->report[TERMINATE] = terminate;
    if (again || terminate || changed || is_new) return STOP;
    return checked(member, ((Plain *)member->enter_step_mode)(member->instance));
}

static int update_states(const Kernel *k, Member *member)
{
    bool again = false, terminate = false, nominals = false, changed = false, is_timed = false;
    double next = 0;
    if (checked(member, ((fmi3UpdateDiscreteStatesTYPE *)member->update_discrete_states)(
            member->instance, &again, &terminate, &nominals, &changed, &is_timed, &next)))
        return STOP;
    const bool is_ahead = is_timed && next > k->registers[TIME] + k->registers[EPSILON];
    member->report[NEXT_EVENT] = is_ahead ? next : INFINITY;
    member->report[EVENT] = again, member->report[TERMINATE] = terminate;
    return terminate;
}

static int correct(const Kernel *k, Member *member, const Operation *op)
{
    const List unknowns = op->list[0], outputs = op->list[1];
    const List knowns = op->list[2], inputs = op->list[3];
    const uint32_t *from = (const uint32_t *)knowns.items, *to = (const uint32_t *)unknowns.items;
    double *value = k->buffer[VALUE], *seed = member->scratch, *change = seed + inputs.count;
    for (size_t i = 0; i < inputs.count; i++)
        seed[i] = value[inputs.items[i]] - k->buffer[TAKEN][inputs.items[i]];
    const int status = member->fmi == 3
        ? (int)((fmi3GetDirectionalDerivativeTYPE *)member->directional_derivative)(
              member->instance, to, unknowns.count, from, knowns.count, seed, inputs.count, change,
              outputs.count)
        : (int)((fmi2GetDirectionalDerivativeTYPE *)member->directional_derivative)(
              member->instance, to, unknowns.count, from, knowns.count, seed, change);
    if (checked(member, status)) return STOP;
    for (size_t i = 0; i < outputs.count; i++)
        value[outputs.items[i]] = k->buffer[RAW][outputs.items[i]] + change[i];
    return GO;
}

static OUT_OF_LINE int call(const Kernel *k, const Operation *op)
{
    Member *member = k->members + op->number[0];
    if (!member->instance) return STOP;
    switch (op->kind) {
    case Get: return get(k, member, op);
    case Set: return set(k, member, op);
    case SetSlopes: return set_slopes(k, member, op);
    case DoStep: return step_in_part(k, member, op);
    case Save: return save(member);
    case Restore:
        return checked(member, ((WithState *)member->set_state)(member->instance, *member->saved));
    case EnterEventMode:
        return checked(member, ((Plain *)member->enter_event_mode)(member->instance));
    case LeaveEventMode: return leave_event_mode(k, member);
    case UpdateStates: return update_states(k, member);
    case EnterStepMode: return checked(member, ((Plain *)member->enter_step_mode)(member->instance));
    default: return correct(k, member, op);
    }
}

/* A shortcut's way is its operation's kind, or one of these. */
enum { ACCESS2 = PassStrings + 1, ACCESS3, STEP2, STEP3, FORKING };

static int is_side_by_side(List slots)
{
    for (size_t i = 1; i < slots.count; i++)
        if (slots.items[i] != slots.items[i - 1] + 1) return 0;
    return 1;
}

static Shortcut shortcut(const Kernel *k, size_t index)
{
    const Operation *op = k->operations + index;
    Shortcut c = {.way = op->kind, .index = (double)index, .operation = op};
    if (op->kind == Fork) c.way = FORKING;
    if (op->kind > CorrectOutputs || !k->members[op->number[0]].instance) return c;
    const Member *member = k->members + op->number[0];
    const List references = op->list[0], slots = op->list[1];
    c.instance = member->instance;
    if (op->kind == DoStep && op->number[1] == WHOLE) {
        c.way = member->fmi == 3 ? STEP3 : STEP2;
        c.function = member->do_step, c.values = member->report, c.count = !member->may_rewind;
    } else if (op->kind <= Set && op->number[1] == Float64 && references.count == slots.count
               && is_side_by_side(slots)) {
        c.way = member->fmi == 3 ? ACCESS3 : ACCESS2;
        c.function = (op->kind == Get ? member->get : member->set)[Float64];
        c.references = references.items, c.count = (uint32_t)slots.count;
        c.values = k->buffer[op->number[2]] + slots.items[0];
    }
    return c;
}

/* Take the shortcuts from `c` on, as far as they go. Returns the first that it has not finished,
 * which is one of another kind unless a call stopped. */
static OUT_OF_LINE const Shortcut *take_shortcuts(const Kernel *k, const Shortcut *c,
                                                  const Shortcut *end)
{
    double *const r = k->registers;
    do {
        *(volatile double *)(r + CALL) = c->index;
        int status = 0;
        if (c->way == ACCESS2)
            status = ((Access2 *)c->function)(c->instance, c->references, c->count, c->values);
        else if (c->way == ACCESS3)
            status = ((Access3 *)c->function)(c->instance, c->references, c->count, c->values,
                                              c->count);
        else if (c->way == STEP2   ? step2(c, r + TIME, r + STEP)
                 : c->way == STEP3 ? step3(c, r + TIME, r + STEP, r)
                                   : r[FORK] != 0)
            break;
        if (status > WARNING) {
            checked(k->members + c->operation->number[0], status);
            break;
        }
    } while (++c < end && c->way >= ACCESS2);
    return c;
}
