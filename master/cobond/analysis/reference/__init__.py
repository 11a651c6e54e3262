"""The solutions that a run is compared with."""
