"""From what a user writes to one checked, immutable System."""
