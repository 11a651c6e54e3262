"""Model exchange under a compiled solver, which the kernel calls like a co-simulation FMU."""
