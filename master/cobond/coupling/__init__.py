"""The plan of a run, and the decisions taken at each step."""
