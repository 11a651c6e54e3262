"""One FMU that holds the FMUs of a system, and steps them as `plain` does."""
