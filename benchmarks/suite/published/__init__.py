"""Published and engineering problems on which the master's error control was developed."""
