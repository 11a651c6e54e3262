"""Running FMUs: one interface over FMI 1, 2 and 3, co-simulation and model exchange."""
