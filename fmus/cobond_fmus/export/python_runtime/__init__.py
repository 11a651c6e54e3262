"""What runs inside a Python FMU. The monolithic reference runs on it too.

Every Python FMU carries a copy under a name of its own, so these modules import each other
relatively, and nothing else but the standard library, NumPy and SciPy.
"""


class Failure(Exception):
    """The simulation cannot go on, for a reason that the message gives in full."""
