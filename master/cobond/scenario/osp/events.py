"""One of OSP's scenario files, as the timeline of the system that it belongs to."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobond.errors import InputError
from cobond.messages import at, shown, suggest
from cobond.scenario.osp.simulators import Simulator
from cobond.scenario.text import decode, read_bytes

_MAX_BYTES = 16 * 2**20


def _time(holder: Mapping[str, Any], key: str) -> float:
    value = holder.get(key)
    if not isinstance(value, int | float) or isinstance(value, bool) or not 0 <= value < 1e300:
        raise InputError(f"{key} is {shown(value)}. Give a number of seconds, from 0.")
    return float(value)


def _entry(event: Mapping[str, Any], simulators: Mapping[str, Simulator]) -> dict[str, Any]:
    model, action = str(event.get("model")), event.get("action")
    if model not in simulators:
        raise InputError(f"there is no simulator {model}. {suggest(model, simulators)}")
    variable = simulators[model].variable(str(event.get("variable")))
    name = f"{simulators[model].name}.{variable.name}"
    if variable.causality not in ("input", "parameter"):
        raise InputError(f"{name} is no input or parameter. Change the inputs that it feeds.")
    if action == "reset":
        return {"release": [name]}
    if action != "override":
        raise InputError(f"the action {shown(action)} is not supported. Use override or reset.")
    if not isinstance(event.get("value"), int | float):
        raise InputError(f"value is {shown(event.get('value'))}. Give a number, true or false.")
    return {"set": {name: event["value"]}}


def read_events(
    path: Path, simulators: Mapping[str, Simulator], start_time: float
) -> tuple[list[dict[str, Any]], float | None]:
    """The entries of `[[at]]`, and the stop time if the file has one."""
    try:
        data = json.loads(decode(read_bytes(path, _MAX_BYTES))[0])
        events = [{**data.get("defaults", {}), **event} for event in data["events"]]
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid JSON: {error}.") from None
    except (AttributeError, KeyError, TypeError):
        raise InputError("is no scenario file of OSP's, which has a list of events.") from None
    entries = []
    for number, event in enumerate(events, 1):
        with at(f"events[{number}]"):
            entries.append({"time": start_time + _time(event, "time"), **_entry(event, simulators)})
    return entries, start_time + _time(data, "end") if "end" in data else None
