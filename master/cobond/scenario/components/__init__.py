"""The components of a scenario, and their connections."""
