"""The unit of a column: what its heading shows is converted or refused, and never ignored."""

from __future__ import annotations

import math
import re

from cobond.errors import InputError, TableKeyNeeded, TableUnitNeeded
from cobond.importer.description import Unit
from cobond.scenario.tables.header import MARKED_UNIT, TIME_UNITS, Heading, may_be_time
from cobond.scenario.tables.spellings import meanings, words_like_units
from cobond.scenario.units import SECOND, are_compatible, conversion, parse_unit

# Letter case tells milli from mega, so only words that it cannot change are taken in any case.
_CASELESS = {
    unit.lower(): unit
    for unit in (
        *("rpm", "bar", "psi", "deg", "rad", "rad/s", "deg/s", "degC", "degF", "°C", "°F"),
        *("Ohm", "kOhm", "V", "W", "kW", "kPa", "Hz", "kHz", "kg", "km/h", "l/min", "volts"),
    )
}
_UNMISTAKABLE = re.compile(r"[mku][A-Z][a-z]?|[MhG]Pa|Hz|deg[CF]|(?i:rpm|psi|[km]ph|kmh)")
"""Endings of a name that are no subscripts, as the cm of v_cm is."""


def _parsed(written: str) -> Unit | None:
    try:
        return parse_unit(_CASELESS.get(written.lower(), written))
    except InputError:
        return None


def _fitting(written: str, target: Unit | None) -> list[Unit]:
    """The meanings of `written` that convert to `target`: C is no charge where kelvins are due."""
    if (unit := _parsed(written)) and are_compatible(unit, target):
        return [unit]
    return [u for u in map(parse_unit, meanings(written)) if are_compatible(u, target)]


def _marked(heading: Heading) -> list[str]:
    """What is marked as a unit anywhere in a heading, as in `U (mV) avg`, `Temp°C` and `I/mA`."""
    found = MARKED_UNIT.finditer(re.sub(r"der\(", "der ", heading.text))
    marked = [(each[1] or each[2]).strip() for each in found]
    quotient = re.fullmatch(r"(?:.*[\W_])?([^\W_]*)/(\w\w[^/]*|[^/]+/[^/]+)", heading.name)
    is_quantity = quotient and not meanings(f"{quotient[1]}/{quotient[2]}") and _parsed(quotient[2])
    return [*marked, quotient[2]] if quotient and is_quantity and meanings(quotient[2]) else marked


def stated_unit(
    heading: Heading, written: str | None, given: str | None, target: Unit | None, key: str
) -> Unit | None:
    """The unit that the file states, or the one that the scenario gives under `key`."""
    chosen = parse_unit(given) if given else None
    if not written:
        return chosen
    found = _parsed(written)
    # The scenario may correct a unit that is misread, as C for Celsius, but not contradict one.
    if chosen and found and are_compatible(found, chosen) and conversion(found, chosen) != (1, 0):
        raise InputError(f"the file says {written}, but {key} says {given}. Remove the key {key}.")
    if chosen:
        return chosen
    units = _fitting(written, target)
    if not units and not found and target:
        units = [unit for marked in _marked(heading) for unit in _fitting(marked, target)]
    if len(units) == 1:
        return units[0]
    try:
        return found or parse_unit(written)
    except InputError as error:
        kind = TableUnitNeeded if key == "unit" else TableKeyNeeded
        raise kind(f'{error} Or say which is meant, with {key} = "...".') from None


def time_unit_in_name(heading: Heading) -> str | None:
    """As in `sim_time_ms`, `TimeUS` and `Hours`, but not in `Time of day`."""
    words = re.findall(r"[A-Z]?[a-zµμ]+|[A-Z]+", heading.name)
    is_plain = words and may_be_time(heading.name) and "of" not in map(str.lower, words)
    return TIME_UNITS.get(words[-1].lower()) if is_plain else None


def _is_done_by(scaling: tuple[float, float], unit: Unit, target: Unit) -> bool:
    pairs = zip(scaling, conversion(unit, target), strict=True)
    return all(math.isclose(one, other, rel_tol=1e-3) for one, other in pairs)


def shown_unit(
    heading: Heading, target: Unit, own_name: str = "", scaling: tuple[float, float] = (1, 0)
) -> Unit | None:
    """The unit that shows in a heading which states none. Raises unless it is beyond doubt.

    `speed_rpm` must not pass for rad/s, yet `T_c` may be a cold side's kelvins, so the user must
    say. Words of the variable's `own_name` show nothing, and neither does a unit that the
    scenario's gain and offset, the `scaling`, already convert.
    """
    marked, words = _marked(heading), list(words_like_units(heading.name))
    words += re.findall(r"[_ /,]([^_ /,]{2,12})$", heading.name)
    if heading.name.rpartition(".")[2] == own_name.rpartition(".")[2]:
        marked, words = [], []
    words += [word for remark in heading.remarks for word in _words_of_remark(remark)]
    kind, key = (TableKeyNeeded, "time_unit") if target is SECOND else (TableUnitNeeded, "unit")
    for word in (*marked, *words):
        if not (units := _fitting(word, target)):
            continue
        if any(_is_done_by(scaling, unit, target) for unit in units):
            return None
        if word in marked and len(units) == 1 and scaling == (1, 0):
            return units[0]
        if all(conversion(unit, target) == (1, 0) for unit in units):
            return None
        raise kind(
            f'{word} in its heading looks like a unit. Add {key} = "{units[0].name}" or '
            f'"{target.name}".'
        )
    clear = [word for word in marked if len(word) > 1 and meanings(word)]
    clear += [w for w in words if _UNMISTAKABLE.fullmatch(w) and heading.name.endswith(w)]
    if clear and scaling[0] == 1:
        raise kind(
            f"{clear[0]} in its heading looks like a unit, but does not convert to {target.name}. "
            f'Choose another column, or add {key} = "{target.name}".'
        )
    return None


def _words_of_remark(remark: str) -> list[str]:
    """A cell that is a unit, or a sentence that names one."""
    remark = remark.strip().strip("[]()")
    if meanings(remark):
        return [remark]
    marked = [each[1] or each[2] for each in MARKED_UNIT.finditer(remark)]
    return marked + re.findall(r"\bin (?:degrees? )?([^\s,.;]+)", remark)
