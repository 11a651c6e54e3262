"""An FMU's library in a process of its own, behind functions that have the same signatures."""
