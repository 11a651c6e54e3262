"""Saving a run as data, and going on from that in another process."""
