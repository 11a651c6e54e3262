"""The parts of `run.py` and `scale.py`."""
