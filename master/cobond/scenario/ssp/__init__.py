"""SSP, the standard for systems of FMUs: read as scenarios, and written from systems."""
