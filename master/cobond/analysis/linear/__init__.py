"""Linearisation, steady states and modes."""
