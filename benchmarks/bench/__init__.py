"""The parts of `run.py` and `scale.py`, and the tables of all the scripts."""
