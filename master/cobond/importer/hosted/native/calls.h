/* The functions that cross the process boundary, and how each of their arguments travels. */
#ifndef COBOND_CALLS_H
#define COBOND_CALLS_H

#include <stdint.h>

/* Integers, Booleans and pointers are passed alike on every 64-bit platform. Doubles are not. */
typedef intptr_t Word;

typedef union {
    Word word;
    double real;
} Cell;

enum { MOST_ARGUMENTS = 8 };

/* A shape lists the arguments that follow the instance, as words and doubles. */
#define W0(W, D)
#define W1(W, D) W(0)
#define W2(W, D) W1(W, D) W(1)
#define W3(W, D) W2(W, D) W(2)
#define W4(W, D) W3(W, D) W(3)
#define W5(W, D) W4(W, D) W(4)
#define W6(W, D) W5(W, D) W(5)
#define W8(W, D) W6(W, D) W(6) W(7)
#define D1(W, D) D(0)
#define WD(W, D) W(0) D(1)
#define DDW(W, D) D(0) D(1) W(2)
#define DDW5(W, D) DDW(W, D) W(3) W(4) W(5) W(6)
#define DWD(W, D) D(0) W(1) D(2)
#define WDW(W, D) W(0) D(1) W(2)
#define WDDWD(W, D) W(0) D(1) D(2) W(3) D(4)

typedef struct {
    enum { BY_VALUE, TO_FMU, BOTH_WAYS } way;
    unsigned size; /* Of an element, in bytes. */
    int count;     /* The argument that holds the number of elements, or ONE. */
    /* Elements may point to text, or to bytes whose lengths the argument before holds. */
    enum { PLAIN, TEXTS, BYTES } points_to;
} Argument;

enum { ONE = -1 };

#define VALUE {BY_VALUE, 0, ONE, PLAIN}
#define IN(size, count) {TO_FMU, size, count, PLAIN}
#define OUT(size, count) {BOTH_WAYS, size, count, PLAIN}
#define IN_ITEMS(kind, count) {TO_FMU, 8, count, kind}
#define OUT_ITEMS(kind, count) {BOTH_WAYS, 8, count, kind}
#define FLAG OUT(1, ONE)
#define REFERENCES IN(4, 1), VALUE

#define ACCESS2(X, fmi, type, size) \
    X(fmi##Get##type, W3, REFERENCES, OUT(size, 1)) X(fmi##Set##type, W3, REFERENCES, IN(size, 1))
#define ACCESS3(X, type, size) \
    X(fmi3Get##type, W4, REFERENCES, OUT(size, 3)) X(fmi3Set##type, W4, REFERENCES, IN(size, 3))

#define SINCE_FMI1(X, fmi) \
    X(fmi##Terminate, W0, VALUE) \
    X(fmi##SetTime, D1, VALUE) \
    X(fmi##GetContinuousStates, W2, OUT(8, 1)) \
    X(fmi##SetContinuousStates, W2, IN(8, 1)) \
    X(fmi##GetEventIndicators, W2, OUT(8, 1))

#define BEFORE_FMI3(X, fmi, boolean_size) \
    ACCESS2(X, fmi, Real, 8) ACCESS2(X, fmi, Integer, 4) ACCESS2(X, fmi, Boolean, boolean_size) \
    X(fmi##GetString, W3, REFERENCES, OUT_ITEMS(TEXTS, 1)) \
    X(fmi##SetString, W3, REFERENCES, IN_ITEMS(TEXTS, 1)) \
    X(fmi##GetDerivatives, W2, OUT(8, 1)) \
    X(fmi##DoStep, DDW, VALUE) \
    X(fmi##GetRealStatus, W2, VALUE, OUT(8, ONE)) \
    X(fmi##GetBooleanStatus, W2, VALUE, OUT(boolean_size, ONE))

#define SINCE_FMI2(X, fmi, State) \
    X(fmi##FreeInstance, W0, VALUE) \
    X(fmi##SetDebugLogging, W3, VALUE, VALUE, IN_ITEMS(TEXTS, 1)) \
    X(fmi##ExitInitializationMode, W0, VALUE) \
    X(fmi##EnterEventMode, W0, VALUE) \
    X(fmi##EnterContinuousTimeMode, W0, VALUE) \
    X(fmi##GetNominalsOfContinuousStates, W2, OUT(8, 1)) \
    X(fmi##Get##State, W1, OUT(8, ONE)) \
    X(fmi##Set##State, W1, VALUE) \
    X(fmi##Free##State, W1, OUT(8, ONE)) \
    X(fmi##Serialized##State##Size, W2, VALUE, OUT(8, ONE)) \
    X(fmi##Serialize##State, W3, VALUE, OUT(1, 2))

/* X(name, shape, arguments). Those that are left out at the end go by value. */
#define EACH_CALL(X) \
    X(host_load, W3, IN_ITEMS(TEXTS, ONE), IN_ITEMS(TEXTS, ONE), OUT_ITEMS(TEXTS, ONE)) \
    X(host_find, W2, IN_ITEMS(TEXTS, ONE), IN_ITEMS(TEXTS, ONE)) \
    X(host_instantiate, W6, IN_ITEMS(TEXTS, 1), VALUE, IN(4, 3), VALUE, IN(4, 5)) \
    SINCE_FMI1(X, fmi1) BEFORE_FMI3(X, fmi1, 1) \
    X(fmi1SetDebugLogging, W1, VALUE) \
    X(fmi1InitializeSlave, DWD, VALUE) \
    X(fmi1TerminateSlave, W0, VALUE) \
    X(fmi1FreeSlaveInstance, W0, VALUE) \
    X(fmi1FreeModelInstance, W0, VALUE) \
    X(fmi1Initialize, WDW, VALUE, VALUE, OUT(16, ONE)) \
    X(fmi1EventUpdate, W2, VALUE, OUT(16, ONE)) \
    X(fmi1CompletedIntegratorStep, W1, FLAG) \
    SINCE_FMI1(X, fmi2) BEFORE_FMI3(X, fmi2, 4) SINCE_FMI2(X, fmi2, FMUstate) \
    X(fmi2SetupExperiment, WDDWD, VALUE) \
    X(fmi2EnterInitializationMode, W0, VALUE) \
    X(fmi2DeSerializeFMUstate, W3, IN(1, 1), VALUE, OUT(8, ONE)) \
    X(fmi2SetRealInputDerivatives, W4, REFERENCES, IN(4, 1), IN(8, 1)) \
    X(fmi2GetDirectionalDerivative, W6, REFERENCES, IN(4, 3), VALUE, IN(8, 3), OUT(8, 1)) \
    X(fmi2NewDiscreteStates, W1, OUT(32, ONE)) \
    X(fmi2CompletedIntegratorStep, W3, VALUE, OUT(4, ONE), OUT(4, ONE)) \
    SINCE_FMI1(X, fmi3) SINCE_FMI2(X, fmi3, FMUState) \
    ACCESS3(X, Float64, 8) ACCESS3(X, Float32, 4) ACCESS3(X, Boolean, 1) \
    ACCESS3(X, Int8, 1) ACCESS3(X, Int16, 2) ACCESS3(X, Int32, 4) ACCESS3(X, Int64, 8) \
    ACCESS3(X, UInt8, 1) ACCESS3(X, UInt16, 2) ACCESS3(X, UInt32, 4) ACCESS3(X, UInt64, 8) \
    X(fmi3GetString, W4, REFERENCES, OUT_ITEMS(TEXTS, 3)) \
    X(fmi3SetString, W4, REFERENCES, IN_ITEMS(TEXTS, 3)) \
    X(fmi3GetBinary, W5, REFERENCES, OUT(8, 4), OUT_ITEMS(BYTES, 4)) \
    X(fmi3SetBinary, W5, REFERENCES, IN(8, 4), IN_ITEMS(BYTES, 4)) \
    X(fmi3EnterConfigurationMode, W0, VALUE) \
    X(fmi3ExitConfigurationMode, W0, VALUE) \
    X(fmi3EnterInitializationMode, WDDWD, VALUE) \
    X(fmi3EnterStepMode, W0, VALUE) \
    X(fmi3DoStep, DDW5, VALUE, VALUE, VALUE, FLAG, FLAG, FLAG, OUT(8, ONE)) \
    X(fmi3UpdateDiscreteStates, W6, FLAG, FLAG, FLAG, FLAG, FLAG, OUT(8, ONE)) \
    X(fmi3DeserializeFMUState, W3, IN(1, 1), VALUE, OUT(8, ONE)) \
    X(fmi3GetDirectionalDerivative, W8, REFERENCES, IN(4, 3), VALUE, IN(8, 5), VALUE, OUT(8, 7)) \
    X(fmi3GetNumberOfContinuousStates, W1, OUT(8, ONE)) \
    X(fmi3GetNumberOfEventIndicators, W1, OUT(8, ONE)) \
    X(fmi3GetContinuousStateDerivatives, W2, OUT(8, 1)) \
    X(fmi3CompletedIntegratorStep, W3, VALUE, FLAG, FLAG) \
    X(fmi3GetClock, W3, REFERENCES, OUT(1, 1)) X(fmi3SetClock, W3, REFERENCES, IN(1, 1)) \
    X(fmi3GetIntervalDecimal, W4, REFERENCES, OUT(8, 1), OUT(4, 1)) \
    X(fmi3GetIntervalFraction, W5, REFERENCES, OUT(8, 1), OUT(8, 1), OUT(4, 1)) \
    X(fmi3GetShiftDecimal, W3, REFERENCES, OUT(8, 1)) \
    X(fmi3GetShiftFraction, W4, REFERENCES, OUT(8, 1), OUT(8, 1)) \
    X(fmi3SetIntervalDecimal, W3, REFERENCES, IN(8, 1)) \
    X(fmi3SetIntervalFraction, W4, REFERENCES, IN(8, 1), IN(8, 1)) \
    X(fmi3SetShiftDecimal, W3, REFERENCES, IN(8, 1)) \
    X(fmi3SetShiftFraction, W4, REFERENCES, IN(8, 1), IN(8, 1)) \
    X(fmi3EvaluateDiscreteStates, W0, VALUE) \
    X(fmi3ActivateModelPartition, WD, VALUE)

#define NUMBER(name, ...) CALL_##name,
/* A message is a call, or one of those after CALLS. */
enum Message { EACH_CALL(NUMBER) CALLS, RETURN, QUIT, LOG, INTERMEDIATE_UPDATE, CLOCK_UPDATE };

#define ARGUMENTS_OF(name, shape, ...) {__VA_ARGS__},
static const Argument ARGUMENTS[CALLS][MOST_ARGUMENTS] = {EACH_CALL(ARGUMENTS_OF)};

#endif
