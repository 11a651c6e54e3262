/* An importer with no Python of its own. Arguments: library, resources. Prints variable 4 at 1 s. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

#include "fmi2FunctionTypes.h"
#include "fmi3FunctionTypes.h"

#define CALL(name) ((name##TYPE *)dlsym(library, #name))

static void log3(fmi3InstanceEnvironment e, fmi3Status s, fmi3String c, fmi3String message)
{
    fprintf(stderr, "%s\n", message);
}

static void log2_(void *e, fmi2String n, fmi2Status s, fmi2String c, fmi2String message, ...)
{
    va_list arguments;
    va_start(arguments, message);
    vfprintf(stderr, message, arguments);
    va_end(arguments);
}

static int run(char **argv)
{
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), *fmu;
    unsigned reference = 4;
    double value, reached;
    if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
    if (CALL(fmi3DoStep)) {
        fmi3Boolean event = 1, stop = 1, early = 1;
        fmu = CALL(fmi3InstantiateCoSimulation)("a", "", argv[2], 0, 0, 0, 0, 0, 0, 0, log3, 0);
        if (!fmu) return 2;
        CALL(fmi3EnterInitializationMode)(fmu, 0, 0, 0, 0, 0);
        CALL(fmi3ExitInitializationMode)(fmu);
        if (CALL(fmi3DoStep)(fmu, 0, 1, 1, &event, &stop, &early, &reached)) return 3;
        if (event || stop || early) return 4;
        CALL(fmi3GetFloat64)(fmu, &reference, 1, &value, 1);
        CALL(fmi3FreeInstance)(fmu);
    } else {
        fmi2CallbackFunctions callbacks = {log2_, 0, 0, 0, 0};
        fmu = CALL(fmi2Instantiate)("a", fmi2CoSimulation, "", argv[2], &callbacks, 0, 0);
        if (!fmu) return 2;
        CALL(fmi2SetupExperiment)(fmu, 0, 0, 0, 0, 0);
        CALL(fmi2EnterInitializationMode)(fmu);
        CALL(fmi2ExitInitializationMode)(fmu);
        if (CALL(fmi2DoStep)(fmu, 0, 1, 1)) return 3;
        CALL(fmi2GetReal)(fmu, &reference, 1, &value);
        CALL(fmi2FreeInstance)(fmu);
    }
    printf("%.17g\n", value);
    return dlclose(library);
}

int main(int argc, char **argv)
{
    /* Twice, since NumPy does not survive an interpreter that ends with the first FMU. */
    int status = argc == 3 ? run(argv) : 1;
    return status ? status : run(argv);
}
