"""What can go wrong between a declaration and its FMU."""


class ModelError(Exception):
    """A component is declared or used wrongly. The message gives the place, fault and remedy."""


class BuildError(Exception):
    """A sound model could not be turned into an FMU on this machine."""
