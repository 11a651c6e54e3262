"""The entries of `[[at]]`, made into held tables, which every engine and reference can follow."""

from __future__ import annotations

import math
from collections.abc import Iterable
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


def _clock_change(target: Named, time: float, value: object) -> ClockDrive:
    if value is None:
        raise InputError(f"{target.name} is a clock, and cannot be released. Set it instead.")
    setting = clock_setting(target, value)
    if value is True:
        return ClockDrive(target.signal, ticks=(time,))
    return ClockDrive(target.signal, changes=((time, setting),))


def _collected(entries: Iterable[schema.At], sources: InputSources) -> list[_Changes]:
    changes: dict[Signal, _Changes] = {}
    for number, entry in enumerate(entries, 1):
        with at(f"at[{number}]"):
            time = seconds(entry.time)
            if not (entry.set or entry.release):
                raise InputError("nothing happens at this time. Add set or release.")
            for name, value in [*dict.fromkeys(entry.release).items(), *entry.set.items()]:
                targets = sources.changeable(name)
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
                    changes.setdefault(target.signal, _Changes(target, {})).values[time] = new
    for target, values in changes.values():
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
    table = _held(float(first), changes.values, settings)
    sources.drives.append(Drive(signal, table))
    if (value := table(settings.start_time)) != first:
        own_name = sources.names.split(name)[1]
        sources.names.members[member.name] = assigned(member, own_name, variable.converted(value))


def _override(
    name: str,
    changes: _Changes,
    link: Link,
    sources: InputSources,
    settings: Settings,
    backend: Backend,
) -> Member:
    """Put a Blend into the connection, whose weight switches from the signal to the set values."""
    target, recipe = changes.target, Recipe("Blend")
    if not target.variable.type.startswith("Float"):
        raise InputError(f"at: {target.name} is connected and not real, so it cannot be set.")
    weights = {time: None if value is None else 1.0 for time, value in changes.values.items()}
    sources.links.remove(link)
    sources.links.append(link._replace(target=Signal(name, "u1")))
    sources.links.append(Link(target.signal, ((Signal(name, "y"), 1.0),)))
    sources.drives.append(Drive(Signal(name, "u2"), _held(0.0, changes.values, settings)))
    sources.drives.append(Drive(Signal(name, "w"), _held(0.0, weights, settings)))
    return Member(name, built({"at": recipe}, backend)["at"], get_after_set=True, recipe=recipe)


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
            taken = [*sources.names.members, *(member.name for member in added)]
            own_name = unused_name(f"override_{len(added) + 1}", taken)
            added.append(_override(own_name, changes, links[signal], sources, settings, backend))
        else:
            _drive(changes, sources, settings)
    return added
