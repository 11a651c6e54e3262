"""Python FMUs: generated source or step code, packed with `runtime/` and the solvers."""
