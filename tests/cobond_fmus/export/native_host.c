/* An FMI 3 importer with no Python: host LIBRARY TOKEN OUTPUT [REFERENCE VALUE]...
 *
 * It prints the output after each of 128 steps of 1/128 s. Each step is taken twice, the second
 * time from a serialized state, and every truncation of that state must be refused. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fmi3FunctionTypes.h"

#ifdef _WIN32
#include <windows.h>
#define OPEN(path) LoadLibraryA(path)
#define FIND(library, name) (void (*)(void)) GetProcAddress(library, name)
#else
#include <dlfcn.h>
#define OPEN(path) dlopen(path, RTLD_NOW)
#define FIND(library, name) dlsym(library, name)
#endif

#define CALL(name) ((fmi3##name##TYPE *)FIND(library, "fmi3" #name))
#define EXPECT(claim)                                                                              \
    if (!(claim)) return fprintf(stderr, "line %d: not %s\n", __LINE__, #claim), 1
#define OK(call) EXPECT((call) == fmi3OK)

int main(int count, char **arguments) {
    EXPECT(count >= 4);
    void *library = OPEN(arguments[1]);
    const fmi3ValueReference output = (fmi3ValueReference)atoi(arguments[3]);
    fmi3FMUState state = NULL, copy = NULL;
    EXPECT(library);
    EXPECT(
        !CALL(InstantiateCoSimulation)("a", "wrong", NULL, 0, 0, 0, 0, NULL, 0, NULL, NULL, NULL));
    fmi3Instance fmu = CALL(InstantiateCoSimulation)("a", arguments[2], NULL, 0, 0, 0, 0, NULL, 0,
                                                     NULL, NULL, NULL);
    EXPECT(fmu);
    for (int i = 4; i + 1 < count; i += 2) {
        const fmi3ValueReference reference = (fmi3ValueReference)atoi(arguments[i]);
        const double value = atof(arguments[i + 1]);
        OK(CALL(SetFloat64)(fmu, &reference, 1, &value, 1));
    }
    OK(CALL(EnterInitializationMode)(fmu, 0, 0, 0, 0, 0));
    OK(CALL(ExitInitializationMode)(fmu));
    for (int n = 0; n < 128; n++) {
        fmi3Boolean event, terminate, early;
        double reached, values[2];
        size_t size;
        OK(CALL(GetFMUState)(fmu, &state));
        OK(CALL(SerializedFMUStateSize)(fmu, state, &size));
        fmi3Byte *bytes = malloc(size);
        OK(CALL(SerializeFMUState)(fmu, state, bytes, size));
        for (size_t length = 1; n == 0 && length < size; length++) {
            fmi3Byte *part = memcpy(malloc(length), bytes, length);
            EXPECT(CALL(DeserializeFMUState)(fmu, part, length, &copy) == fmi3Error);
            EXPECT(CALL(SerializeFMUState)(fmu, state, part, length) == fmi3Error);
            free(part);
        }
        OK(CALL(DeserializeFMUState)(fmu, bytes, size, &copy));
        free(bytes);
        for (int turn = 0; turn < 2; turn++) {
            if (turn) OK(CALL(SetFMUState)(fmu, copy));
            OK(CALL(DoStep)(fmu, n / 128.0, 1 / 128.0, 0, &event, &terminate, &early, &reached));
            OK(CALL(GetFloat64)(fmu, &output, 1, &values[turn], 1));
        }
        OK(CALL(FreeFMUState)(fmu, &copy));
        EXPECT(values[0] == values[1]);
        printf("%.17g\n", values[0]);
    }
    OK(CALL(FreeFMUState)(fmu, &state));
    OK(CALL(Terminate)(fmu));
    CALL(FreeInstance)(fmu);
    return 0;
}
