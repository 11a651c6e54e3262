"""From declared equations to an explicit `Model`, with SymPy."""
