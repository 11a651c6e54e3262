"""From the names that users write to the variables of members."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from cobond.errors import InputError
from cobond.importer.description import Description, Variable
from cobond.messages import suggest
from cobond.scenario.values import shape_of
from cobond.system import Member, Signal
from cobond_fmus.recipe import Assembly


class Named(NamedTuple):
    """A scalar variable, or one element of an array."""

    name: str
    signal: Signal
    variable: Variable


def matches(name: str, pattern: str) -> bool:
    """Globs know * and ?. Brackets stand for themselves, as in `x[1]`."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def assembled_name(part: str, variable: str) -> str:
    """What an assembly calls a variable of one of its parts."""
    if variable.startswith("der("):
        return f"der({part}.{variable.removeprefix('der(')}"
    return f"{part}.{variable}"


def elements_of(fmu: Description, array: str) -> list[str]:
    """A model's array is one scalar variable for each element."""
    names = (f"{array}[{n}]" for n in itertools.count(1))
    return list(itertools.takewhile(fmu.variables.__contains__, names))


def variable_of(member: Member, name: str) -> tuple[Variable, int | None]:
    """The variable, and the element where `name` picks one. Users count from 1, as FMI does."""
    variables = member.fmu.variables
    if name in variables:
        return variables[name], None
    indexed = re.fullmatch(r"(.+)\[\s*(\d{1,9}(?:\s*,\s*\d{1,9})*)\s*\]", name)
    if indexed and indexed[1] in variables:
        variable = variables[indexed[1]]
        shape = shape_of(variable, member.fmu, member.values)
        indices = [int(index) for index in indexed[2].split(",")]
        if not shape:
            raise InputError(f"{member.label(variable.name)} is no array. Drop the brackets.")
        if len(indices) != len(shape) or not all(
            1 <= index <= size for index, size in zip(indices, shape, strict=True)
        ):
            first, last = ",".join("1" * len(shape)), ",".join(map(str, shape))
            raise InputError(f"there is no {member.label(name)}. Use [{first}] to [{last}].")
        return variable, sum((i - 1) * math.prod(shape[k + 1 :]) for k, i in enumerate(indices))
    if name in member.fmu.left_out:
        raise InputError(
            f"{member.label(name)} is {member.fmu.left_out[name]}, which cobond does not support. "
            "Use a plain variable that holds its value."
        )
    if name in member.ports:
        port = member.ports[name]
        raise InputError(
            f"{member.label(name)} is a port. Name {member.label(port.shared)} or "
            f"{member.label(port.summed)}, or join it under connections.bonds."
        )
    known = (variable.name for variable in variables.values() if not variable.is_internal)
    raise InputError(f"{member.name} has no variable {name}. {suggest(name, known)}")


def elements(member: Member, variable: Variable) -> Iterator[Named]:
    label = member.label(variable.name)
    if not variable.shape:
        yield Named(label, Signal(member.name, variable.main_name), variable)
        return
    shape = shape_of(variable, member.fmu, member.values)
    for element, index in enumerate(itertools.product(*(range(1, size + 1) for size in shape))):
        name = f"{label}[{','.join(map(str, index))}]"
        yield Named(name, Signal(member.name, variable.main_name, element), variable)


class Names:
    """Every variable of a system, by `component.variable`."""

    def __init__(self, members: Iterable[Member]) -> None:
        self.members = {member.name: member for member in members}
        self._owners: dict[str, Member] = {}
        for member in self.members.values():
            if isinstance(member.recipe, Assembly):
                self._owners.update({part: member for part, _ in member.recipe.parts})
            else:
                self._owners[member.name] = member

    def split(self, name: str) -> tuple[Member, str]:
        """The member, and what it calls the variable or port."""
        head, _, rest = name.strip().partition(".")
        if head not in self._owners:
            raise InputError(f"there is no component {head}. {suggest(head, self._owners)}")
        if not rest:
            raise InputError(f"{head} is a whole component. Write {head}.NAME.")
        member = self._owners[head]
        return member, assembled_name(head, rest) if isinstance(member.recipe, Assembly) else rest

    def find(self, name: str) -> list[Named]:
        """One entry for a scalar or an element; all of them for a whole array."""
        member, rest = self.split(name)
        if member.recipe and (scalars := elements_of(member.fmu, rest)):
            return [e for each in scalars for e in elements(member, member.fmu.variables[each])]
        variable, element = variable_of(member, rest)
        found = elements(member, variable)
        return list(found if element is None else itertools.islice(found, element, element + 1))

    def main_name(self, name: str) -> str:
        """The same name, with an alias replaced by the variable that it stands for."""
        head, _, rest = name.strip().partition(".")
        owner = self._owners.get(head)
        variable = owner.fmu.variables.get(rest) if owner else None
        return f"{head}.{variable.main_name}" if variable else name

    def one(self, name: str) -> Named:
        found = self.find(name)
        if len(found) != 1:
            example = f", such as {found[0].name}" if found else ""
            raise InputError(f"{name} is an array. Name one element{example}.")
        return found[0]

    def __iter__(self) -> Iterator[Named]:
        for member in self.members.values():
            for variable in member.fmu.variables.values():
                if not variable.is_internal:
                    yield from elements(member, variable)
