/* The least that any master must do for the ring: one Set, DoStep and Get an FMU, each checked. */
#include "fmi2FunctionTypes.h"

int step_ring(fmi2SetRealTYPE *set, fmi2DoStepTYPE *step, fmi2GetRealTYPE *get,
              fmi2Component nodes[], int size, double outputs[], long first, long count, double h) {
    static const fmi2ValueReference u[] = {0, 1}, y[] = {2, 3};
    for (long k = first; k < first + count; k++) {
        for (int i = 0; i < size; i++)
            if (set(nodes[i], u, 2, outputs + 2 * (i ? i - 1 : size - 1))) return 1;
        for (int i = 0; i < size; i++)
            if (step(nodes[i], (double)k * h, h, fmi2True) || get(nodes[i], y, 2, outputs + 2 * i))
                return 1;
    }
    return 0;
}
