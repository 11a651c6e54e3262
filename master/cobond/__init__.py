"""An FMI co-simulation master that holds a tolerance."""
