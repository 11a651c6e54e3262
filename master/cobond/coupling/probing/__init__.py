"""Tests, on spare instances, of what foreign FMUs claim or do not declare."""
