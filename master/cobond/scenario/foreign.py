"""What the readers of other tools' systems share, as they write the keys of a scenario."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from typing import Any

from cobond.importer.description import Variable
from cobond.messages import shown
from cobond.scenario.units import are_compatible, conversion, note_doubt


def unused_name(wanted: str, taken: Collection[str]) -> str:
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    return name


def without_proxy(source: str) -> tuple[str, bool]:
    """The reference to an FMU, and whether OSP's proxyfmu would give it a process of its own."""
    found = re.fullmatch(r"proxyfmu://([^:/?]*)[^?]*\?file=(.*)", source, re.IGNORECASE)
    if found and found[1].lower() != "localhost":
        note_doubt(f"FMUs meant for the host {shown(found[1])} run on this machine.")
    return (found[2], True) if found else (source, False)


def scaling(given: Variable, target: Variable, gain: float, offset: float) -> dict[str, Any]:
    """The keys of a signal whose input is to be `gain * output + offset`, in bare numbers.

    A scenario converts between the two units itself, so these keys do only the rest.
    """
    if not are_compatible(given.unit, target.unit):
        return {"gain": gain, "offset": offset}
    difference = given.difference and target.difference
    own_gain, own_offset = conversion(given.unit, target.unit, difference=difference)
    factor = gain / own_gain
    shift = offset - factor * own_offset
    return {} if (factor, shift) == (1, 0) else {"gain": factor, "offset": shift}


def osp_step(wanted: float, base_step: float) -> float | None:
    """OSP steps a component at a whole multiple of the base step. None is the base step itself."""
    multiple = math.floor(min(wanted / base_step * (1 + 1e-9), 1e18))
    return multiple * base_step if multiple > 1 else None
