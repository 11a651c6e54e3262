"""One of OSP's scenario files, as the timeline of the system that it belongs to."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cobond.errors import InputError
from cobond.importer.description import Variable
from cobond.messages import at, shown, suggest
from cobond.scenario.osp.connections import Route
from cobond.scenario.osp.simulators import Simulator
from cobond.scenario.text import decode, read_bytes
from cobond.scenario.units import note_doubt

SUFFIXES = (".json", ".yml", ".yaml")
_MAX_BYTES = 4 * 2**20
_TRUTHS = dict.fromkeys(("true", "yes", "y", "on"), True) | dict.fromkeys(
    ("false", "no", "n", "off"), False
)


class Event(NamedTuple):
    time: float
    name: str
    is_output: bool
    action: str
    value: float = 0.0


def _number(holder: Mapping[str, Any], key: str) -> float:
    """OSP reads every value as text, and converts it to the type that it needs."""
    given = holder.get(key)
    if isinstance(given, int | float | str) and not isinstance(given, bool):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(given)) and (key == "value" or number >= 0):
                return number
    wanted = "a number" if key == "value" else "a number of seconds, from 0"
    raise InputError(f"{key} is {shown(given)}. Give {wanted}.")


def _value(event: Mapping[str, Any], variable: Variable) -> float:
    if variable.type != "Boolean":
        number = _number(event, "value")
        return number if variable.type.startswith("Float") or number % 1 else int(number)
    given = event.get("value")
    if not isinstance(given, bool | str) or str(given).lower() not in _TRUTHS:
        raise InputError(f"value is {shown(given)}. Give true or false.")
    return _TRUTHS[str(given).lower()]


def _event(event: Mapping[str, Any], simulators: Mapping[str, Simulator], start: float) -> Event:
    for key in ("model", "variable", "action"):
        if not isinstance(event.get(key), str):
            raise InputError(f"names no {key}. Give it one, or put that under defaults.")
    model, action = event["model"], event["action"]
    if model not in simulators:
        raise InputError(f"there is no simulator {model}. {suggest(model, simulators)}")
    variable = simulators[model].variable(event["variable"])
    name = f"{simulators[model].name}.{variable.name}"
    if variable.causality not in ("input", "parameter", "output"):
        raise InputError(f"{name} is no input, output or parameter. Name one of those.")
    if action not in ("override", "bias", "reset"):
        raise InputError(f"there is no action {shown(action)}. Use override, bias or reset.")
    value = 0.0 if action == "reset" else _value(event, variable)
    is_output = variable.causality == "output"
    return Event(start + _number(event, "time"), name, is_output, action, value)


def _parsed(path: Path) -> Any:
    text = decode(read_bytes(path, _MAX_BYTES))[0]
    if path.suffix.lower() == ".json":
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"is not valid JSON: {error}.") from None
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # It builds only text, lists and dicts.
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"is not valid YAML: {' '.join(str(error).split())}") from None


def read_events(
    path: Path, simulators: Mapping[str, Simulator], start_time: float
) -> tuple[list[Event], float | None]:
    """With the stop time, if the file has one."""
    data = _parsed(path)
    try:
        written = [{**(data.get("defaults") or {}), **event} for event in data["events"]]
    except (AttributeError, KeyError, TypeError):
        raise InputError("is no scenario file of OSP's, which has a list of events.") from None
    events = []
    for number, event in enumerate(written, 1):
        with at(f"events[{number}]"):
            events.append(_event(event, simulators, start_time))
    return events, start_time + _number(data, "end") if "end" in data else None


def _at_inputs(event: Event, routes: Sequence[Route]) -> Iterator[Event]:
    """What changing an output does to the inputs that it feeds."""
    note_doubt(f"{event.name} is changed only for what it feeds. Its column has its own values.")
    for route in (each for each in routes if each.source == event.name):
        value = event.value
        if event.action == "override" and sum(r.target == route.target for r in routes) > 1:
            raise InputError(f"{event.name} is one term of a sum. Override {route.target} instead.")
        if (route.gain, route.offset) != (1, 0):
            value = route.gain * value + route.offset * (event.action == "override")
        yield event._replace(name=route.target, value=value)


def timeline(events: Sequence[Event], routes: Sequence[Route]) -> list[dict[str, Any]]:
    """The entries of `[[at]]`."""
    entries: list[dict[str, Any]] = []
    origins: dict[str, str] = {}
    for event in sorted(events, key=lambda event: event.time):
        for each in _at_inputs(event, routes) if event.is_output else [event]:
            if each.action == "reset" and each.name not in origins:
                continue
            if origins.setdefault(each.name, event.name) != event.name:
                raise InputError(
                    f"{origins[each.name]} and {event.name} both change what {each.name} is given. "
                    "Change only that input."
                )
            key = {"override": "set", "bias": "bias", "reset": "release"}[each.action]
            change = [each.name] if key == "release" else {each.name: each.value}
            entries.append({"time": each.time, key: change})
    return entries
