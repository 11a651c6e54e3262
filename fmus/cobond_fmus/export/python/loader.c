/* Stands in front of pythonfmu's library, which loads only where Python is in the process already.
 *
 * It finds a Python, starts it, and then passes every call on. The build defines FMI, as 2 or 3,
 * and FUNCTIONS, as FORWARD(name) for each function that needs nothing more and REFUSE(name) for
 * each that must not reach the library. For x86-64 Linux, like the library behind it. Its state is
 * global because a process has one interpreter. */
#define _GNU_SOURCE
#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#if FMI == 3
#include "fmi3Functions.h"
#define GET_STATE fmi3GetFMUState
#define FREE_STATE fmi3FreeFMUState
#define STATE_FUNCTION(verb) "fmi3" verb "FMUState"
typedef fmi3Status Status;
#else
#include "fmi2Functions.h"
#define GET_STATE fmi2GetFMUstate
#define FREE_STATE fmi2FreeFMUstate
#define STATE_FUNCTION(verb) "fmi2" verb "FMUstate"
typedef fmi2Status Status;
#endif

enum { LENGTH = 4096, STATUS_ERROR = 3 };

static int unavailable(void) { return STATUS_ERROR; }

/* A jump leaves the arguments where they are, so one definition serves every signature. */
#define FORWARD(name)                                                                           \
    __attribute__((used, visibility("hidden"))) void *to_##name = (void *)unavailable;          \
    __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name          \
            ": jmp *to_" #name "(%rip)\n.popsection");
#define REFUSE FORWARD
FUNCTIONS
#undef FORWARD
#undef REFUSE

static Status (*get_state)(void *, void **), (*free_state)(void *, void **);
static pthread_once_t once = PTHREAD_ONCE_INIT;
static void *library;
static char fault[2 * LENGTH];

/* Prints the interpreter, then its shared library; or one line that says what is wrong. */
static const char FIND_PYTHON[] =
    "\"${COBOND_PYTHON:-python3}\" -c '\n"
    "import importlib.util, os, sys, sysconfig\n"
    "name = sysconfig.get_config_var(\"INSTSONAME\") or \"\"\n"
    "names = [name] * (\".so\" in name) + [\"libpython%d.%d.so\" % sys.version_info[:2]]\n"
    "folders = [sysconfig.get_config_var(\"LIBDIR\") or \"\", sys.base_prefix + \"/lib\"]\n"
    "paths = [os.path.join(folder, name) for name in names for folder in folders]\n"
    "paths = [path for path in paths if os.path.isfile(path)]\n"
    "lacks = [m for m in (\"numpy\", \"scipy\") if not importlib.util.find_spec(m)]\n"
    "lacks += [\"a shared libpython\"] * (not paths)\n"
    "lacks += [\"version 3.11\"] * (sys.version_info < (3, 11))\n"
    "print(sys.executable + (\" lacks \" + \" and \".join(lacks) if lacks else \"\\n\" + paths[0]))\n"
    "' 2>/dev/null </dev/null";

static int read_line(FILE *stream, char *line) {
    if (!fgets(line, LENGTH, stream)) return 0;
    line[strcspn(line, "\n")] = '\0';
    return 1;
}

static int lacks_python(const char *reason) {
    snprintf(fault, sizeof fault,
             "This FMU needs Python 3.11 or later with NumPy and SciPy, but %s. Put such a python3 "
             "on the PATH, or set COBOND_PYTHON to its file.", reason);
    return 0;
}

static int start_python(void) {
    char program[LENGTH] = "no Python was found", path[LENGTH];
    void *python = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (python && ((int (*)(void))python)()) return 1;

    FILE *answer = popen(FIND_PYTHON, "r");
    int found = answer && read_line(answer, program) && read_line(answer, path);
    if (answer) pclose(answer);
    /* A library that the importer has loaded must be the one: two cannot share a process. */
    if (!found && !python) return lacks_python(program);
    if (!python && !dlopen(path, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE))
        return lacks_python(dlerror());

    wchar_t *(*decode)(const char *, size_t *) = dlsym(RTLD_DEFAULT, "Py_DecodeLocale");
    void (*set_program)(const wchar_t *) = dlsym(RTLD_DEFAULT, "Py_SetProgramName");
    void (*initialise)(int) = dlsym(RTLD_DEFAULT, "Py_InitializeEx");
    void *(*release)(void) = dlsym(RTLD_DEFAULT, "PyEval_SaveThread");
    if (!decode || !set_program || !initialise || !release)
        return lacks_python("the one found cannot be embedded");
    /* FMI's paths are UTF-8, whatever the importer's locale. */
    int *utf8 = dlsym(RTLD_DEFAULT, "Py_UTF8Mode");
    if (utf8) *utf8 = 1;
    /* The program's place tells Python its virtual environment. It is never finalised, since
     * NumPy cannot be loaded twice. */
    if (found) set_program(decode(program, NULL));
    initialise(0);
    release();
    return 1;
}

static void load(void) {
    Dl_info self;
    char path[LENGTH];
    if (!start_python()) return;
    const char *slash = dladdr((void *)load, &self) ? strrchr(self.dli_fname, '/') : NULL;
    snprintf(path, sizeof path, "%.*s/libpythonfmu-export.so",
             slash ? (int)(slash - self.dli_fname) : 1, slash ? self.dli_fname : ".");
    library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) {
        snprintf(fault, sizeof fault, "%s", dlerror());
        return;
    }
    /* Left to itself at exit, the library destroys this state and then uses it. */
    void (*release)(void) = dlsym(library, "finalizePythonInterpreter");
    if (release) atexit(release);
    get_state = dlsym(library, STATE_FUNCTION("Get"));
    free_state = dlsym(library, STATE_FUNCTION("Free"));
#define FORWARD(name) if (dlsym(library, #name)) to_##name = dlsym(library, #name);
#define REFUSE(name)
    FUNCTIONS
}

/* The library leaves the pointer as it was, and the standard has it null. */
Status FREE_STATE(void *instance, void **state) {
    if (!free_state) return (Status)STATUS_ERROR;
    if (!state || !*state) return (Status)0;
    const Status status = free_state(instance, state);
    *state = NULL;
    return status;
}

/* The library would overwrite the pointer to an earlier state, and never free that. */
Status GET_STATE(void *instance, void **state) {
    if (!get_state) return (Status)STATUS_ERROR;
    if (*state) free_state(instance, state);
    *state = NULL;
    return get_state(instance, state);
}

/* Importers also give a URI where FMI 3 asks for a path. The library decodes only spaces. */
static const char *decoded(const char *location, char *path) {
    size_t length = 0;
    unsigned code;
    if (!location || strncmp(location, "file:", 5) != 0) return location ? location : "";
    location += 5;
    if (strncmp(location, "//localhost/", 12) == 0) location += 11;
    while (location[0] == '/' && location[1] == '/') location++;
    for (; *location && length < LENGTH - 1; location++) {
        if (*location == '%' && isxdigit((unsigned char)location[1])
            && isxdigit((unsigned char)location[2]) && sscanf(location + 1, "%2x", &code) == 1) {
            path[length++] = (char)code;
            location += 2;
        } else {
            path[length++] = *location;
        }
    }
    path[length] = '\0';
    return path;
}

#if FMI == 3

static fmi3DoStepTYPE *do_step;

static void ignore(fmi3InstanceEnvironment environment, fmi3Status status, fmi3String category,
                   fmi3String message) {
    (void)environment, (void)status, (void)category, (void)message;
}

const char *fmi3GetVersion(void) { return fmi3Version; }

fmi3Status fmi3EvaluateDiscreteStates(fmi3Instance instance) {
    return instance ? fmi3OK : fmi3Error;
}

fmi3Instance fmi3InstantiateCoSimulation(
    fmi3String name, fmi3String token, fmi3String resources, fmi3Boolean visible,
    fmi3Boolean logging, fmi3Boolean event_mode, fmi3Boolean early_return,
    const fmi3ValueReference required[], size_t count, fmi3InstanceEnvironment environment,
    fmi3LogMessageCallback log, fmi3IntermediateUpdateCallback update) {
    char path[LENGTH];
    if (!log) log = ignore;
    pthread_once(&once, load);
    if (!library) {
        log(environment, fmi3Error, "logStatusError", fault);
        return NULL;
    }
    fmi3InstantiateCoSimulationTYPE *instantiate = dlsym(library, "fmi3InstantiateCoSimulation");
    do_step = dlsym(library, "fmi3DoStep");
    return instantiate(name, token, decoded(resources, path), visible, logging, event_mode,
                       early_return, required, count, environment, log, update);
}

fmi3Status fmi3DoStep(fmi3Instance instance, fmi3Float64 time, fmi3Float64 size,
                      fmi3Boolean no_rollback, fmi3Boolean *event, fmi3Boolean *terminate,
                      fmi3Boolean *early, fmi3Float64 *reached) {
    /* The library leaves these unwritten. */
    *event = *terminate = *early = fmi3False;
    if (!do_step) return fmi3Error;
    return do_step(instance, time, size, no_rollback, event, terminate, early, reached);
}

#else

const char *fmi2GetVersion(void) { return fmi2Version; }

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible,
                              fmi2Boolean logging) {
    char path[LENGTH];
    int can_log = callbacks && callbacks->logger;
    (void)logging;
    pthread_once(&once, load);
    if (!library) {
        if (can_log)
            callbacks->logger(callbacks->componentEnvironment, name, fmi2Error, "logStatusError",
                              "%s", fault);
        return NULL;
    }
    fmi2InstantiateTYPE *instantiate = dlsym(library, "fmi2Instantiate");
    /* These FMUs log nothing but faults, which the library would drop with logging off. */
    return instantiate(name, type, guid, decoded(resources, path), callbacks, visible, can_log);
}

#endif
