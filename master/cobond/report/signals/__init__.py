"""The charts of a run: which signals they show, together and in which units."""
