"""Structural analysis: from a heap of equations to the order in which each is solved."""
