"""The words for a run that cannot go on."""

from __future__ import annotations

from cobond.engine import plan as ops
from cobond.errors import MemberError, SimulationError

_STATUSES = {2: "Discard", 3: "Error", 4: "Fatal"}

_CALLS = {
    ops.DoStep: "DoStep",
    ops.Save: "GetFMUState",
    ops.Restore: "SetFMUState",
    ops.EnterEventMode: "EnterEventMode",
    ops.LeaveEventMode: "UpdateDiscreteStates",
    ops.UpdateStates: "UpdateDiscreteStates",
    ops.EnterStepMode: "EnterStepMode",
    ops.CorrectOutputs: "GetDirectionalDerivative",
}


def call_name(op: ops.Operation, fmi: int) -> str:
    if isinstance(op, ops.Get | ops.Set):
        name = type(op).__name__ + ops.TYPES[op.type]
    elif isinstance(op, ops.SetSlopes):
        name = "SetFloat64" if op.as_parameters else "SetRealInputDerivatives"
    else:
        name = _CALLS.get(type(op), "")
    if fmi < 3:
        name = (
            name.replace("Float64", "Real").replace("Int32", "Integer").replace("UState", "Ustate")
        )
    return f"fmi{fmi}{name}"


def bad_status(member: str, call: str, status: int, time: float, log: str) -> SimulationError:
    return SimulationError(
        f"{member}: {call} returned {_STATUSES.get(status, f'status {status}')} "
        f"at t = {time:.9g} s. Check its parameters and the inputs that it was given.{log}"
    )


class TooCostly(SimulationError):
    """A pass has used up the attempts that it was allowed."""


class FoundSlow(SimulationError):
    """A pass has stopped early, since these members may need only steps of this length."""

    def __init__(self, members: tuple[str, ...], step: float) -> None:
        super().__init__(f"{', '.join(members)} may step less often.")
        self.members, self.step = members, step


class NotSlow(SimulationError):
    """These members were taken for slow, and have to step with the others after all."""

    def __init__(self, members: tuple[str, ...]) -> None:
        super().__init__(f"{', '.join(members)} must step more often.")
        self.members = members


class NotFinite(MemberError):
    def __init__(self, member: str, signal: str, value: float, time: float) -> None:
        super().__init__(
            f"{signal} became {value} at t = {time:.9g} s. If it grew without bound, the coupling "
            'may be unstable: give a tolerance or a smaller step, or use scheme = "implicit". '
            "Otherwise check the equations and inputs of its component.",
            member,
        )


def unstable(signal: str, time: float, remedy: str) -> SimulationError:
    message = f"{signal} diverges at t = {time:.9g} s: the run is numerically unstable. {remedy}"
    return MemberError(message, signal.partition(".")[0])


def unsolved(residuals: dict[str, float], time: float) -> SimulationError:
    names = ", ".join(f"{name} (residual {residual:.3g})" for name, residual in residuals.items())
    return SimulationError(
        f"The algebraic loop through {names} has no solution near its last values at "
        f"t = {time:.9g} s. Check that it has one, or break it with a state, such as a small lag."
    )


def no_item(input: str, value: float, time: float) -> SimulationError:
    return SimulationError(
        f"{input} would be given {value:g} at t = {time:.9g} s, which is none of its items. "
        "Correct what feeds it, or give the connection a map."
    )


def chatter(who: str, time: float) -> SimulationError:
    return MemberError(
        f"{who}: events chatter at t = {time:.9g} s, each setting off the next with no time "
        "between. Give the switching some hysteresis, or the contact some compliance.",
        who.partition(".")[0],
    )
