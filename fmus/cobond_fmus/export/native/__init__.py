"""Native FMUs: one generated C file, linked with the FMI layer in `runtime/` and the solvers."""
