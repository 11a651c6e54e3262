"""Declarations, unit checks, solving to explicit form, and flattening."""
