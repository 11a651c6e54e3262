"""What a scenario says of clocks: their connections, their ticks and their intervals."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cobond.errors import InputError
from cobond.messages import at, listed, shown
from cobond.scenario import schema
from cobond.scenario.names import Named, Names
from cobond.scenario.units import seconds
from cobond.system import ClockDrive, Settings

KEYS = frozenset(("ticks", "interval", "shift"))
_OPPOSITES = {"Tx_Clock": "Rx_Clock", "Tx_Data": "Rx_Data"}


def through_transceivers(signal: schema.Signal, names: Names) -> Iterator[schema.Signal]:
    """Between two bus terminals, what each sends the other receives. Other signals stay as is."""
    ends = [names.split(name) for name in (signal.source, signal.to)]
    roles = [member.fmu.transceivers.get(rest) for member, rest in ends]
    if not any(roles):
        yield signal
        return
    if not (roles[0] and roles[1]) or signal.model_fields_set != {"source", "to"}:
        raise InputError('a bus terminal connects only to another, as in ["a.Can", "bus.Node1"].')
    for giver, taker in ((0, 1), (1, 0)):
        for sent, received in _OPPOSITES.items():
            pair = ((giver, sent), (taker, received))
            found = [(roles[end] or {}).get(role) for end, role in pair]
            if any(found) and not all(found):
                raise InputError(
                    f"one terminal lacks its {sent} or {received}. Name the variables."
                )
            if all(found):
                source, to = (
                    ends[e][0].label(str(n)) for (e, _), n in zip(pair, found, strict=True)
                )
                yield signal.model_copy(update={"source": source, "to": to})


def check_link(source: Named, target: Named, signal: schema.Signal) -> None:
    """Of a connection with a clock at either end."""
    given, taken = source.variable.clock, target.variable.clock
    if not (given and taken):
        clock, other = (source, target) if given else (target, source)
        raise InputError(f"{clock.name} is a clock, and {other.name} is not. Connect two clocks.")
    if taken.kind != "triggered":
        raise InputError(
            f"{target.name} is a {taken.kind} clock, and keeps its own time. Only a triggered one "
            "takes another's ticks, so remove this connection."
        )
    if signal.gain is not None or signal.offset is not None or signal.map or signal.add:
        raise InputError("a clock takes no gain, offset, map or add. Remove it.")


def _interval(value: Any) -> float:
    if isinstance(value, bool | list) or (interval := seconds(value)) <= 0:
        raise InputError(f'{shown(value)} is no interval. Give a time above 0, such as "10 ms".')
    return interval


def _check_open(target: Named, kinds: tuple[str, ...]) -> None:
    """That its importer may choose its interval."""
    clock = target.variable.clock
    assert clock
    if clock.kind not in kinds or (clock.kind != "triggered" and clock.interval is None):
        by_parameters = clock.is_periodic and clock.interval is None
        remedy = "Set the parameter that gives its interval." if by_parameters else "Remove this."
        raise InputError(
            f"{target.name} is a {clock.kind} clock, whose timing cannot be set here. {remedy}"
        )


def clock_setting(target: Named, value: Any) -> float:
    """During a run: 1 to tick a triggered clock, or a tunable clock's new interval."""
    assert target.variable.clock
    if target.variable.clock.kind == "triggered" and target.variable.causality == "input":
        if value is not True:
            raise InputError(f"{target.name} is a clock. Set it to true, and it ticks once.")
        return 1.0
    _check_open(target, ("tunable",))
    return _interval(value)


def clock_drive(entry: schema.Input, target: Named, folder: Path, settings: Settings) -> ClockDrive:
    """From the clock's entry under `[inputs]`."""
    given = entry.model_fields_set - {"value"} if entry.value is None else {"value"}
    if given in ({"interval"}, {"interval", "shift"}):
        _check_open(target, ("triggered", "fixed", "tunable"))
        with at("interval"):
            interval = _interval(entry.interval)
        with at("shift"):
            if (shift := None if entry.shift is None else seconds(entry.shift)) and shift < 0:
                raise InputError("it counts from the start of the run, and cannot be negative.")
        return ClockDrive(target.signal, interval=interval, shift=shift)
    if given != {"ticks"} and ("table" not in given or given & (KEYS | {"formula"})):
        raise InputError(
            f"{target.name} is a clock, and cannot take {listed(sorted(given))}. Give "
            '{ ticks = [...] }, { interval = "...", shift = "..." } or { table = "..." }.'
        )
    _check_open(target, ("triggered",))
    if entry.ticks is None:
        from cobond.scenario.tables.drive import tick_times

        return ClockDrive(target.signal, tick_times(entry, folder, settings))
    with at("ticks"):
        return ClockDrive(target.signal, tuple(sorted(map(seconds, entry.ticks))))
