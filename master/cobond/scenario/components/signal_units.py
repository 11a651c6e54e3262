"""The units that variables without one take from their connections, as in the signal blocks."""

from __future__ import annotations

from collections.abc import Mapping

from cobond.errors import InputError
from cobond.importer.description import Description, Unit, Variable
from cobond.scenario import schema
from cobond.scenario.units import are_compatible, conversion, to_si
from cobond_fmus.graphs import connected


def inferred_units(document: schema.Document, fmus: Mapping[str, Description]) -> dict[str, Unit]:
    """By `component.variable`.

    Variables have one unit if their equations add or compare them, or a plain signal joins them.
    It is that of the signals that come in, or else that of all the inputs that they feed.
    """

    def variable(name: str) -> Variable | None:
        component, _, rest = name.partition(".")
        return fmus[component].variables.get(rest) if component in fmus else None

    cliques = [
        [f"{component}.{name}" for name in names]
        for component, fmu in fmus.items()
        for names in fmu.extensions.same_units
    ]
    fed: dict[str, tuple[Unit, str]] = {}
    feeding: dict[str, list[Unit]] = {}
    for signal in document.connections.signals if cliques else ():
        source, target = variable(signal.source), variable(signal.to)
        if not source or not target or signal.gain is not None:
            continue
        if not source.unit and not target.unit:
            cliques.append([signal.source, signal.to])
        elif source.unit and not target.unit and signal.offset is None:
            fed[signal.to] = source.unit, signal.source
        elif target.unit and not source.unit:
            feeding.setdefault(signal.source, []).append(target.unit)
    units: dict[str, Unit] = {}
    for names in connected(cliques):
        entering = sorted(name for name in names if name in fed)
        for name in entering[1:]:
            _check_same(entering[0], name, fed)
        found = {fed[name][0] for name in entering[:1]}
        found = found or {unit for name in names for unit in feeding.get(name, ())}
        if len(found) == 1:
            units |= dict.fromkeys(names, found.pop())
    return units


def _check_same(first: str, second: str, fed: Mapping[str, tuple[Unit, str]]) -> None:
    (wanted, origin), (unit, source) = fed[first], fed[second]
    if are_compatible(unit, wanted):
        gain, offset = conversion(unit, wanted)
        if (gain, offset) == (1, 0):
            return
        shift = f", offset = {offset:.12g}" if offset else ""
        remedy = (
            f'To work in {wanted.name}, write {{ from = "{source}", to = "{second}", '
            f"gain = {gain:.12g}{shift} }}."
        )
    else:
        a, b = to_si(unit), to_si(wanted)
        if not (a and b and a.exponents and b.exponents):
            return
        if (a.exponents[:7], a.factor) == (b.exponents[:7], b.factor):
            return  # Only one of them names the radian.
        remedy = "Connect like with like, or say with a gain on one signal how they convert."
    raise InputError(
        f"connections.signals: {first} and {second} are added or compared, but get {wanted.name} "
        f"from {origin} and {unit.name} from {source}. {remedy}"
    )
