"""What each whole number, or item of an enumeration, becomes on its way to an input."""

from __future__ import annotations

from cobond.errors import InputError
from cobond.importer.description import Variable
from cobond.importer.instances.base import INTEGER_LIMIT
from cobond.messages import at, listed
from cobond.scenario import schema
from cobond.scenario.names import Named
from cobond.scenario.values import scalar_for


def _number(variable: Variable, written: object) -> int:
    number = scalar_for(variable, written)
    assert isinstance(number, int)
    if abs(number) >= INTEGER_LIMIT:
        raise InputError(f"{number} is beyond the 2^53 that a signal carries exactly. Remove it.")
    return number


def _written(source: Named, target: Named, signal: schema.Signal) -> dict[int, int]:
    for end in (source, target):
        if "Int" not in end.variable.type and end.variable.type != "Enumeration":
            raise InputError(f"{end.name} is a {end.variable.type}, and takes no map. Remove it.")
    if signal.gain is not None or signal.offset is not None:
        raise InputError("a map goes with neither a gain nor an offset. Remove one of them.")
    table = {
        _number(source.variable, old): _number(target.variable, new)
        for old, new in signal.map.items()
    }
    if len(table) < len(signal.map):
        raise InputError("it names one value twice. Keep one entry for each.")
    return table


def value_pairs(source: Named, target: Named, signal: schema.Signal) -> tuple[tuple[int, int], ...]:
    """The numbers that change. An item outside the map keeps its name, or else its number."""
    with at("map"):
        table = _written(source, target, signal) if signal.map else {}
    own_names, numbers = dict(source.variable.items), dict(target.variable.items)
    if numbers and signal.gain is None and signal.offset is None:
        unclaimed = {number for name, number in numbers.items() if name not in own_names}
        for name, number in source.variable.items:
            if name not in numbers and number not in table and number not in unclaimed:
                raise InputError(
                    f"{source.name} has the item {name}, and {target.name} only {listed(numbers)}. "
                    f"Say what it becomes, with map = {{ {name} = ... }}."
                )
            table.setdefault(number, numbers.get(name, number))
    return tuple(sorted((old, new) for old, new in table.items() if old != new))
