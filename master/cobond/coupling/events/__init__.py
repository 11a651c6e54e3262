"""Finding the next event, and iterating it across all FMUs."""
