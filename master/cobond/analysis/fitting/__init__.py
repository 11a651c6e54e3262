"""Fitting parameters and start values to measurements."""
