"""What an FMU or a system is, found without running it."""
