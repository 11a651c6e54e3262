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
    if (member->fmi == 3) return ((const fmi3Boolean *)values)[i];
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
    if (member->fmi == 3) ((fmi3Boolean *)values)[i] = value != 0;
    else ((fmi2Boolean *)values)[i] = value != 0;
    return GO;
}

static int get(const Kernel *k, Member *member, const Operation *op)
{
    const int type = op->number[1];
    const List slots = op->list[1];
    double *plane = k->plane[op->number[2]];
    if (checked(member, access(member, member->get[type], op->list[0], slots.count))) return STOP;
    const double *values = member->scratch;
    if (type == Float64)
        for (size_t i = 0; i < slots.count; i++) plane[slots.items[i]] = values[i];
    else
        for (size_t i = 0; i < slots.count; i++) {
            const double value = unpacked(member, type, i);
            /* From here on, a double would round an integer. */
            if (type != Float32 && fabs(value) >= 0x1p53) return STOP;
            plane[slots.items[i]] = value;
        }
    return GO;
}

static int set(const Kernel *k, Member *member, const Operation *op)
{
    const int type = op->number[1];
    const List slots = op->list[1];
    const double *plane = k->plane[op->number[2]];
    double *values = member->scratch;
    if (type == Float64)
        for (size_t i = 0; i < slots.count; i++) values[i] = plane[slots.items[i]];
    else
        for (size_t i = 0; i < slots.count; i++)
            if (pack(member, type, i, plane[slots.items[i]])) return STOP;
    return checked(member, access(member, member->set[type], op->list[0], slots.count));
}

static int set_slopes(const Kernel *k, Member *member, const Operation *op)
{
    const List references = op->list[0], slots = op->list[1];
    double *values = member->scratch;
    const size_t orders = references.count / slots.count;
    for (size_t i = 0; i < slots.count; i++) {
        const int32_t j = slots.items[i];
        const double slopes[] = {k->plane[CURVE1][j], 2 * k->plane[CURVE2][j],
                                 6 * k->plane[CURVE3][j]};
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
    const double s = time - k->registers[TIME];
    for (size_t i = 0; i < slots.count; i++) {
        const int32_t j = slots.items[i];
        member->scratch[i] = k->plane[CURVE0][j]
            + s * (k->plane[CURVE1][j] + s * (k->plane[CURVE2][j] + s * k->plane[CURVE3][j]));
    }
    checked(member, ((Access3 *)member->set[Float64])(
        member->instance, references.items, references.count, member->scratch, slots.count));
}

static inline int do_step(const Kernel *k, Member *member, int part)
{
    double time = k->registers[TIME], step = k->registers[STEP];
    if (part != WHOLE) {
        const double head = step - TAIL * step;
        if (part == FIRST_PART) step = head;
        else time += head, step -= head;
    }
    double *report = member->report, reached = time;
    bool event = false, terminate = false, early = false;
    const int status = member->fmi == 3
        ? (int)((fmi3DoStepTYPE *)member->do_step)(
              member->instance, time, step, true, &event, &terminate, &early, &reached)
        : (int)((fmi2DoStepTYPE *)member->do_step)(member->instance, time, step, fmi2True);
    report[DO_STEPS] += 1;
    /* The callback leaves its own failure in STATUS. */
    if (status <= WARNING && !(event | terminate | early) && report[STATUS] == 0) return GO;
    checked(member, status);
    report[EVENT] = status <= WARNING && event;
    report[TERMINATE] = terminate;
    report[REACHED] = status > WARNING ? time : early ? reached : time + step;
    return STOP;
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

static int leave_event_mode(Member *member)
{
    bool again = false, terminate = false, nominals = false, changed = false, is_timed = false;
    double next = 0;
    if (checked(member, ((fmi3UpdateDiscreteStatesTYPE *)member->update_discrete_states)(
            member->instance, &again, &terminate, &nominals, &changed, &is_timed, &next)))
        return STOP;
    if (!is_timed) next = INFINITY;
    const bool is_new = next != member->report[NEXT_EVENT];
    member->report[NEXT_EVENT] = next;
    member->report[EVENT] = again || changed;
    member->report[TERMINATE] = terminate;
    if (again || terminate || changed || is_new) return STOP;
    return checked(member, ((Plain *)member->enter_step_mode)(member->instance));
}

static int correct(const Kernel *k, Member *member, const Operation *op)
{
    const List unknowns = op->list[0], outputs = op->list[1];
    const List knowns = op->list[2], inputs = op->list[3];
    const uint32_t *from = (const uint32_t *)knowns.items, *to = (const uint32_t *)unknowns.items;
    double *value = k->plane[VALUE], *seed = member->scratch, *change = seed + inputs.count;
    for (size_t i = 0; i < inputs.count; i++)
        seed[i] = value[inputs.items[i]] - k->plane[TAKEN][inputs.items[i]];
    const int status = member->fmi == 3
        ? (int)((fmi3GetDirectionalDerivativeTYPE *)member->directional_derivative)(
              member->instance, to, unknowns.count, from, knowns.count, seed, inputs.count, change,
              outputs.count)
        : (int)((fmi2GetDirectionalDerivativeTYPE *)member->directional_derivative)(
              member->instance, to, unknowns.count, from, knowns.count, seed, change);
    if (checked(member, status)) return STOP;
    for (size_t i = 0; i < outputs.count; i++)
        value[outputs.items[i]] = k->plane[RAW][outputs.items[i]] + change[i];
    return GO;
}

static inline int access_directly(Member *member, Function function, const Operation *op)
{
    const List references = op->list[0];
    void *instance = member->instance;
    return checked(member, member->fmi == 3
        ? ((Access3 *)function)(instance, references.items, references.count, op->direct,
                                op->list[1].count)
        : ((Access2 *)function)(instance, references.items, references.count, op->direct));
}

static OUT_OF_LINE int call(const Kernel *k, Member *member, const Operation *op)
{
    switch (op->kind) {
    case Get: return get(k, member, op);
    case Set: return set(k, member, op);
    case SetSlopes: return set_slopes(k, member, op);
    case Save: return save(member);
    case Restore:
        return checked(member, ((WithState *)member->set_state)(member->instance, *member->saved));
    case EnterEventMode:
        return checked(member, ((Plain *)member->enter_event_mode)(member->instance));
    case LeaveEventMode: return leave_event_mode(member);
    default: return correct(k, member, op);
    }
}
