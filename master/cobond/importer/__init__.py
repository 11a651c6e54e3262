"""Opening an FMU, and what it can do."""

from cobond.importer.opening import open_fmu

__all__ = ["open_fmu"]
