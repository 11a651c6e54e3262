"""Comparisons, convergence studies, baselines and regression tests."""
