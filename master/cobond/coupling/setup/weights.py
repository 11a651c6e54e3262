"""How far each signal's gap from its prediction counts as an error of the coupling."""

from __future__ import annotations

from cobond.coupling.setup.planner import Planner
from cobond.coupling.setup.wiring import slots_of

_INTERPOLATED = 0.1
"""An input that is interpolated errs this much less than one that is extrapolated: the ratio of the
error constants of Adams's implicit and explicit methods, 1/5 at degree 1 and 1/13 at degree 3."""
_AVERAGED = 0.01
"""An input that is averaged over thousands of steps is interpolated, and most of what those steps
miss cancels. It only sets the cost: passes correct it."""


def error_weights(planner: Planner, iterates: bool) -> list[float]:
    """A signal of weight 0 sizes no step, but for the rows that are interpolated from it."""
    wiring, system = planner.wiring, planner.wiring.system
    weights = [1.0] * wiring.signals
    if not planner.controls_step:
        return weights
    interpolated = _INTERPOLATED if planner.degree else 1.0
    # At a loose tolerance, the first pass must still resolve the signal.
    averaged = min(max(_AVERAGED, 10 * (planner.settings.tolerance or 0.0)), interpolated)
    lines = (slot for member in planner.slow for slot in slots_of(wiring.outputs[member].values()))
    for slot in wiring.sources:
        weights[slot] = interpolated
    for slot in (*wiring.recorded_inputs, *lines):
        weights[slot] = 0.0
    guessed = set() if iterates and planner.repeats_all else set(planner.guessed)
    bonded = {name for bond in system.bonds for name, _ in bond.ports}
    for member in planner.stepping:
        role = wiring.roles[member]
        # Nothing says that another tool's solver keeps its accuracy over a step of any length.
        unread = 0.0 if role.is_ours or role.is_exchange else interpolated
        for output in wiring.outputs[member].values():
            weight = 1.0 if output in guessed else interpolated if output.users else unread
            if output.users and wiring.joined.issuperset(output.users):
                # No prediction of it is used. The energy through a bond is still interpolated.
                weight = interpolated if role.name in bonded else 0.0
            elif output.users and all(user.member in planner.slow for user in output.users):
                weight = max(averaged, unread)
            for slot in output.slots:
                weights[slot] = weight
    checked = system.checked
    watched = [column.signal for column in system.columns if column.name in checked]
    watched += system.stop_when.signals if system.stop_when else ()
    for slot in (*map(wiring.slot, watched), *range(wiring.continuous, wiring.signals)):
        weights[slot] = 1.0
    return weights
