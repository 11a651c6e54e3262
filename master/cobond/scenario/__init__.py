"""From what users write to one checked, immutable System."""
