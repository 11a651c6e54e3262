"""What users call: `run`, `Simulation`, `build`, `export` and `isolate`."""
