"""cobond's exceptions. Each message gives the place, the fault and the remedy."""


class Error(Exception):
    """The base of everything that cobond raises on purpose."""


class InputError(Error):
    """A scenario, model, FMU or argument is wrong, and nothing was run. Exit status 2."""


class StopTimeMissing(InputError):
    """Neither the scenario nor the caller says when the run ends."""


class TableKeyNeeded(InputError):
    """A table can be read in several ways. The message names the key that says which."""


class TableUnitNeeded(TableKeyNeeded):
    """That key is the `unit` of one column."""


class SimulationError(Error):
    """A run started and could not finish. Exit status 3."""


class MemberError(SimulationError):
    """One member of the system is at fault, so replaying it alone may show why."""

    def __init__(self, message: str, member: str = "") -> None:
        super().__init__(message)
        self.member = member
