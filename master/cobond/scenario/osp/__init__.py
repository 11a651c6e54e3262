"""Systems of the Open Simulation Platform (OSP), read as scenarios."""
