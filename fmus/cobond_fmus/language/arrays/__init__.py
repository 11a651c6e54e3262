"""Arrays: written out element by element, or, if they are long, kept whole for loops."""
