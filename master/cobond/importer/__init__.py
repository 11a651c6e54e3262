"""Opening an FMU, and what it can do."""
