"""The entries of `[[at]]`, made into held tables, which every engine and reference can follow."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cobond.errors import InputError
from cobond.messages import at
from cobond.scenario import schema
from cobond.scenario.components.clocks import clock_setting
from cobond.scenario.components.connections import InputSources
from cobond.scenario.components.members import Backend, assigned, built
from cobond.scenario.foreign import unused_name
from cobond.scenario.names import Named
from cobond.scenario.units import seconds
from cobond.scenario.values import is_numeric, value_for
from cobond.system import ClockDrive, Drive, Link, Member, Settings, Signal
from cobond.system.sources import Table
from cobond_fmus.recipe import Recipe


class _Changes(NamedTuple):
    target: Named
    values: dict[float, float | None]
    """By time. None is a release."""
    biases: set[float]
    """The times whose values are added to the connection or the first value."""

    def only(self, biases: bool) -> dict[float, float | None]:
        """Each change of the other kind is a release."""
        return {t: x if (t in self.biases) == biases else None for t, x in self.values.items()}


def _clock_change(target: Named, time: float, value: object) -> ClockDrive:
    if value is None:
        raise InputError(f"{target.name} is a clock, and cannot be released. Set it instead.")
    setting = clock_setting(target, value)
    if value is True:
        return ClockDrive(target.signal, ticks=(time,))
    return ClockDrive(target.signal, changes=((time, setting),))


def _as_difference(target: Named) -> Named:
    """A bias of 5 degC is one of 5 K, and need not lie within the variable's limits."""
    variable = target.variable
    if variable.items or not ("Float" in variable.type or "Int" in variable.type):
        raise InputError(f"{target.name} is a {variable.type}, which cannot be biased. Set it.")
    unlimited = replace(variable, difference=True, minimum=None, maximum=None, above=None)
    return target._replace(variable=unlimited)


def _collected(entries: Iterable[schema.At], sources: InputSources) -> list[_Changes]:
    changes: dict[Signal, _Changes] = {}
    for number, entry in enumerate(entries, 1):
        with at(f"at[{number}]"):
            time = seconds(entry.time)
            if not (entry.set or entry.bias or entry.release):
                raise InputError("nothing happens at this time. Add set, bias or release.")
            for name in entry.set.keys() & entry.bias.keys():
                raise InputError(f"{name} is both set and biased. Remove one of the two.")
            for name, value in (dict.fromkeys(entry.release) | entry.set | entry.bias).items():
                targets = sources.changeable(name)
                if name in entry.bias:
                    targets = list(map(_as_difference, targets))
                if targets and targets[0].variable.clock:
                    sources.clock_drives.append(_clock_change(targets[0], time, value))
                    continue
                numbers: list[float | None] = [None] * len(targets)
                if value is not None and targets:
                    if not is_numeric(variable := targets[0].variable):
                        raise InputError(f"{name} is a {variable.type}, but a number is needed.")
                    numbers = np.asarray(
                        value_for(variable, (len(targets),), value), float
                    ).tolist()
                    if not np.isfinite(np.asarray(numbers)).all():
                        raise InputError(f"{name} needs a finite value. Correct it.")
                for target, new in zip(targets, numbers, strict=True):
                    own = changes.setdefault(target.signal, _Changes(target, {}, set()))
                    own.values[time] = new
                    (own.biases.add if name in entry.bias else own.biases.discard)(time)
    for target, values, _ in changes.values():
        if values[min(values)] is None:
            raise InputError(f"at: {target.name} is released before it is set. Set it first.")
    return list(changes.values())


def _held(first: float, values: dict[float, float | None], settings: Settings) -> Table:
    """`first` holds until the first change, and after each release."""
    rows = {settings.start_time: first}
    for time in sorted(values):
        value = values[time]
        rows[max(time, settings.start_time)] = first if value is None else value
    end = max(rows)
    rows[math.nextafter(max(end, settings.stop_time), math.inf)] = rows[end]
    return Table("[[at]]", np.array(list(rows)), np.array(list(rows.values())), held=True)


def _drive(changes: _Changes, sources: InputSources, settings: Settings) -> None:
    name, signal, variable = changes.target
    member = sources.names.members[signal.member]
    first = member.values.get(signal.variable, variable.start)
    if isinstance(first, tuple):
        first = first[signal.element % len(first)]
    if not isinstance(first, int | float):
        raise InputError(f"at: {name} has no value to start from. Give it one.")
    values = {t: first + (x or 0) if t in changes.biases else x for t, x in changes.values.items()}
    table = _held(float(first), values, settings)
    sources.drives.append(Drive(signal, table))
    if (value := table(settings.start_time)) != first:
        own_name = sources.names.split(name)[1]
        sources.names.members[member.name] = assigned(member, own_name, variable.converted(value))


def _override(
    changes: _Changes, link: Link, sources: InputSources, settings: Settings, add: Callable[[], str]
) -> None:
    """Put a Blend into the connection, whose weight switches from the signal to the set values.

    A bias is one more term of the connection, which another Blend passes on. `add` makes each.
    """
    target, values = changes.target, changes.only(biases=False)
    if not target.variable.type.startswith("Float"):
        raise InputError(f"at: {target.name} is connected and not real, so it cannot be set.")
    sources.links.remove(link)
    if changes.biases:
        name, table = add(), _held(0.0, changes.only(biases=True), settings)
        sources.drives.append(Drive(Signal(name, "u1"), table))
        link = link._replace(terms=(*link.terms, (Signal(name, "y"), 1.0)))
    if any(value is not None for value in values.values()):
        name, weights = add(), {t: None if value is None else 1.0 for t, value in values.items()}
        sources.links.append(link._replace(target=Signal(name, "u1")))
        sources.drives.append(Drive(Signal(name, "u2"), _held(0.0, values, settings)))
        sources.drives.append(Drive(Signal(name, "w"), _held(0.0, weights, settings)))
        link = Link(target.signal, ((Signal(name, "y"), 1.0),))
    sources.links.append(link)


def _add_blend(added: list[Member], sources: InputSources, backend: Backend) -> str:
    taken, recipe = [*sources.names.members, *(member.name for member in added)], Recipe("Blend")
    name = unused_name(f"override_{len(added) + 1}", taken)
    fmu = built({"at": recipe}, backend)["at"]
    added.append(Member(name, fmu, get_after_set=True, recipe=recipe))
    return name


def follow_timeline(
    entries: Iterable[schema.At], sources: InputSources, settings: Settings, backend: Backend
) -> list[Member]:
    """Add the drives and links of the timeline to `sources`. Returns the members that they need."""
    added: list[Member] = []
    links = {link.target: link for link in sources.links}
    driven = {drive.target for drive in sources.drives}
    for changes in _collected(entries, sources):
        name, signal, _ = changes.target
        if signal in driven:
            raise InputError(f"at: {name} follows a formula or a table. Make the change there.")
        if signal in links:
            add = partial(_add_blend, added, sources, backend)
            _override(changes, links[signal], sources, settings, add)
        else:
            _drive(changes, sources, settings)
    return added
