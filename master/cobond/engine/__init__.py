"""What executes a plan: the C kernel, the FMPy interpreter and the worker process."""
