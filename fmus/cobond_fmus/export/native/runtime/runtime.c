/* The runtime that all native FMUs share. Each part uses only those above it. */
#include "instance.h"
#include "pattern.c"
#include "arrays.c"
#include "instance.c"

#include "lu.c"
#include "newton.c"
#include "tables.c"
#include "attempt.c"
#include "quadrature.c"
#include "rk45.c"
#include "jacobian.c"
#include "sparse.c"
#include "radau.c"
#include "methods.c"
#include "events.c"
#include "delays.c"
#include "crossings.c"
#include "kinks.c"
#include "integration.c"

#include "stepping.c"

/* Without an FMI version it is only the solver, which the master uses for model exchange. */
#ifdef COBOND_FMI
#include "variables.c"
#include "exchange.c"
#include "snapshots.c"

#include "fmi.c"
#if COBOND_FMI == 3
#include "fmi3.c"
#else
#include "fmi2.c"
#endif
#endif
