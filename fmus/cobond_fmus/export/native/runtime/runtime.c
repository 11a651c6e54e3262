/* The runtime that all native FMUs share. Each part uses only those above it. */
#include "instance.c"

#include "algebra.c"
#include "methods.c"
#include "events.c"
#include "crossings.c"
#include "integration.c"
#include "stepping.c"
#include "variables.c"
#include "exchange.c"
#include "snapshots.c"

#if COBOND_FMI == 3
#include "fmi3.c"
#else
#include "fmi2.c"
#endif
