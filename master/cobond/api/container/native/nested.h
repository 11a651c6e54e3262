/* The calls on a nested FMU of FMI 1, 2 or 3. Each returns 0 if it failed, and has then logged why. */
#ifdef _WIN32
#include <windows.h>
#undef ERROR
#else
#include <dlfcn.h>
#endif

static void tell(const Container *c, int status, const char *message);

/* The container whose members are being called. FMUs pass all sorts of things to their logger. */
static __thread const Container *calling;

static int fail(Container *c, const char *format, ...) {
    char message[2000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tell(c, ERROR, message);
    c->mode = FAILED;
    return 0;
}

static void log_formatted(void *environment, const char *name, fmi2Status status, const char *category,
                  const char *format, ...) {
    char message[2000];
    const int length = snprintf(message, 200, "%.150s: ", name ? name : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + length, sizeof message - 200, format ? format : "", arguments);
    va_end(arguments);
    (void)environment, (void)category;
    if (calling) tell(calling, (int)status, message);
}

static void log_text(void *member, fmi3Status status, const char *category, const char *message) {
    log_formatted(NULL, ((const Member *)member)->name, (fmi2Status)status, category, "%s", message);
}

static char *copied(const char *text) {
    char *copy = malloc(strlen(text ? text : "") + 1);
    return copy ? strcpy(copy, text ? text : "") : NULL;
}

static int keep_text(Container *c, int slot, const char *text) {
    char *copy = copied(text);
    if (!copy) return fail(c, "There is not enough memory.");
    free(c->texts[slot]);
    c->texts[slot] = copy;
    return 1;
}

static double time_now(const Container *c) { return c->start + (double)c->steps * STEP_SIZE; }

static void name_of(int fmi, int call, char name[40]) {
    static const char *const calls[] = {
        "Instantiate", "FreeInstance", "SetupExperiment", "EnterConfigurationMode",
        "ExitConfigurationMode", "EnterInitializationMode", "ExitInitializationMode", "DoStep",
        "GetBooleanStatus", "Terminate"};
    static const char *const first_calls[GETTERS] = {
        [Instantiate] = "InstantiateSlave", [FreeInstance] = "FreeSlaveInstance",
        [EnterInitializationMode] = "InitializeSlave", [Terminate] = "TerminateSlave"};
    const char *version = fmi == 1 ? "" : fmi == 2 ? "2" : "3";
    static const char *const types[] = {"Float64", "Float32", "Int8",   "UInt8",
                                        "Int16",   "UInt16",  "Int32",  "UInt32",
                                        "Int64",   "UInt64",  "Boolean", "String"};
    if (call < GETTERS) {
        const char *own = fmi == 1 && first_calls[call] ? first_calls[call] : calls[call];
        sprintf(name, "fmi%s%s%s", version, own, fmi == 3 && !call ? "CoSimulation" : "");
        return;
    }
    const int type = (call - GETTERS) % TYPE_COUNT;
    const char *old = type == Float64 ? "Real" : type == Int32 ? "Integer" : types[type];
    sprintf(name, "fmi%s%s%s", version, call < SETTERS ? "Get" : "Set", fmi < 3 ? old : types[type]);
}

/* A status below 0 stands for a function that is missing. */
static int checked(Container *c, int m, int call, int status) {
    char name[40];
    if (status == OK || status == WARNING) return 1;
    c->nested[m].is_fatal |= status > ERROR;
    name_of(members[m].fmi, call, name);
    return fail(c, "%s: %s %s at t = %.9g s.", members[m].name, name,
                status < 0 ? "is missing from its library" : "failed", time_now(c));
}

#define STATUS(Type, call, ...) \
    (c->nested[m].function[call] ? (int)((Type *)c->nested[m].function[call])(__VA_ARGS__) : -1)
#define CALL(Type, call, ...) checked(c, m, call, STATUS(Type, call, __VA_ARGS__))
#define INSTANCE c->nested[m].instance

typedef int Plain(void *);
typedef int Access2(void *, const uint32_t *, size_t, void *);
typedef int Access3(void *, const uint32_t *, size_t, void *, size_t);

/* FMPy has no headers of FMI 1, whose Booleans are chars. */
typedef struct {
    fmi2CallbackLogger log;
    void *(*allocate)(size_t, size_t);
    void (*free)(void *);
    Function step_finished;
} Callbacks1;
typedef void *Instantiate1(const char *, const char *, const char *, const char *, double, char, char,
                           Callbacks1, char);
typedef int Initialize1(void *, double, char, double);

static int call_plain(Container *c, int m, int call) { return CALL(Plain, call, INSTANCE); }

static int load(Container *c, int m, const char *path) {
    Nested *n = c->nested + m;
#ifdef _WIN32
    wchar_t wide[4096] = {0};
    MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, 4095);
    for (wchar_t *each = wide; *each; each++) *each = *each == L'/' ? L'\\' : *each;
    n->library = LoadLibraryExW(wide, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    if (!n->library) return fail(c, "%s: %s cannot be loaded.", members[m].name, path);
#else
    n->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!n->library) return fail(c, "%s: %s", members[m].name, dlerror());
#endif
    for (int call = 0; call < CALL_COUNT; call++) {
        char name[300];
        name_of(members[m].fmi, call, name + sprintf(name, "%.250s", members[m].prefix));
#ifdef _WIN32
        n->function[call] = (Function)GetProcAddress(n->library, name);
#else
        *(void **)&n->function[call] = dlsym(n->library, name);
#endif
    }
    return n->function[Instantiate] && n->function[FreeInstance] ? 1 : checked(c, m, Instantiate, -1);
}

static void as_uri(const char *path, char *uri) {
    uri += sprintf(uri, *path == '/' ? "file://" : "file:///");
    for (const unsigned char *each = (const unsigned char *)path; *each; each++)
        if (*each <= ' ' || *each > '~' || strchr("%#?", *each)) uri += sprintf(uri, "%%%02X", *each);
        else uri += sprintf(uri, "%c", *each == '\\' ? '/' : *each);
}

static int instantiate(Container *c, int m) {
    static const fmi2CallbackFunctions callbacks = {log_formatted, calloc, free, NULL, NULL};
    const Member *member = members + m;
    const size_t size = strlen(c->resources) + strlen(member->library) + 64;
    char *path = malloc(4 * size + 16), *uri = path + size;
    if (!path) return fail(c, "There is not enough memory.");
    sprintf(path, "%s/%s/%s", c->resources, member->folder, member->library);
    if (load(c, m, path)) {
        const Function make = c->nested[m].function[Instantiate];
        const char *inside = member->fmi == 1 ? "" : member->fmi == 2 ? "/resources" : "/resources/";
        sprintf(path, "%s/%s%s", c->resources, member->folder, inside);
        as_uri(path, uri);
        if (member->fmi == 1)
            INSTANCE = ((Instantiate1 *)make)(member->name, member->token, uri,
                "application/x-fmu-sharedlibrary", 0, false, false,
                (Callbacks1){log_formatted, calloc, free, NULL}, c->is_logging);
        else if (member->fmi == 2)
            INSTANCE = ((fmi2InstantiateTYPE *)make)(member->name, fmi2CoSimulation, member->token,
                uri, &callbacks, false, c->is_logging);
        else
            INSTANCE = ((fmi3InstantiateCoSimulationTYPE *)make)(member->name, member->token, path,
                false, c->is_logging, false, false, NULL, 0, (void *)member, log_text, NULL);
        if (!INSTANCE) checked(c, m, Instantiate, ERROR);
    }
    free(path);
    return INSTANCE != NULL;
}

/* Libraries stay loaded: Python's, and others that start threads, crash if they are unloaded. */
static void release(Container *c, int m) {
    if (INSTANCE && !c->nested[m].is_fatal)
        ((fmi2FreeInstanceTYPE *)c->nested[m].function[FreeInstance])(INSTANCE);
    INSTANCE = NULL;
}

static int transfer(Container *c, const Variable *v, int first_call) {
    const int m = v->member, call = first_call + (int)v->type;
    if (members[m].fmi < 3) return CALL(Access2, call, INSTANCE, &v->reference, 1, c->scratch);
    return CALL(Access3, call, INSTANCE, &v->reference, 1, c->scratch, (size_t)v->count);
}

#define WHOLE_TYPES(X)                                                                             \
    X(Int8, int8_t) X(UInt8, uint8_t) X(Int16, int16_t) X(UInt16, uint16_t) X(Int32, int32_t)      \
    X(UInt32, uint32_t) X(Int64, int64_t) X(UInt64, uint64_t)
#define ELEMENT(type) ((type *)(void *)c->scratch)[i]

static int get(Container *c, const Variable *v) {
    if (!transfer(c, v, GETTERS)) return 0;
    for (int i = 0; i < v->count; i++) {
        double *x = c->slots + v->first + i;
        switch (v->type) {
#define X(name, type) case name: *x = (double)ELEMENT(type); break;
            WHOLE_TYPES(X) X(Float64, double) X(Float32, float)
#undef X
        case Boolean: *x = members[v->member].fmi == 2 ? ELEMENT(int) != 0 : !!ELEMENT(char); break;
        default: if (!keep_text(c, v->first + i, ELEMENT(const char *))) return 0;
        }
    }
    return 1;
}

static int set(Container *c, const Variable *v) {
    for (int i = 0; i < v->count; i++) {
        const double x = c->slots[v->first + i];
        switch (v->type) {
#define X(kind, type)                                                                              \
    case kind:                                                                                     \
        if (fabs(x) < 0x1p63 && (double)(ELEMENT(type) = (type)llrint(x)) == rint(x)) break;       \
        return fail(c, "%s: %g does not fit a variable of type " #kind ".", members[v->member].name, x);
            WHOLE_TYPES(X)
#undef X
        case Float64: ELEMENT(double) = x; break;
        case Float32: ELEMENT(float) = (float)x; break;
        case Boolean:
            if (members[v->member].fmi == 2) ELEMENT(int) = x != 0;
            else ELEMENT(bool) = x != 0;
            break;
        default: ELEMENT(const char *) = c->texts[v->first + i] ? c->texts[v->first + i] : "";
        }
    }
    return transfer(c, v, SETTERS);
}

/* Its step that ends now. */
static int step(Container *c, int m) {
    const double time = c->start + (double)(c->steps - members[m].period) * STEP_SIZE;
    double size = (double)members[m].period * STEP_SIZE, reached;
    if (time + size > c->stop && time + size - c->stop < 1e-6 * size) size = c->stop - time;
    if (members[m].fmi == 3) {
        bool event = false, ends = false, is_early = false;
        const int status = STATUS(fmi3DoStepTYPE, DoStep, INSTANCE, time, size, true, &event, &ends,
                                  &is_early, &reached);
        c->has_ended |= ends;
        return (ends && status == DISCARD) || checked(c, m, DoStep, status);
    }
    const int status = STATUS(fmi2DoStepTYPE, DoStep, INSTANCE, time, size, true);
    fmi2Boolean ends = false;
    if (status == DISCARD && members[m].fmi == 2 &&
        STATUS(fmi2GetBooleanStatusTYPE, GetBooleanStatus, INSTANCE, fmi2Terminated, &ends) == OK &&
        ends)
        return c->has_ended = true;
    return checked(c, m, DoStep, status);
}
