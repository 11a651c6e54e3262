"""Quantities such as "10 mH", and conversion between units."""

from __future__ import annotations

import functools
import json
import math
import re
from fractions import Fraction
from pathlib import Path

from cobond.errors import InputError
from cobond.importer.description import Unit
from cobond.messages import shown
from cobond_fmus.errors import ModelError
from cobond_fmus.export.cache import code_digest
from cobond_fmus.export.store import cached

SECOND = Unit("s", (0, 0, 1, 0, 0, 0, 0, 0))
ONE = Unit("1", (0,) * 8)

_TORQUE_CONSTANT = re.compile(r"[mck]?N[ *.·]?m ?/ ?m?A")
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*?)\s*", re.DOTALL)


@functools.lru_cache(maxsize=4096)
def parse_unit(text: str) -> Unit:
    """The unit that `text` names. Cached on disk: importing Pint outlasts most runs."""

    def fill(folder: Path) -> None:
        from cobond_fmus.language import units

        try:
            unit = units.parse_unit(text)
            found: object = [list(unit.exponents), unit.factor, unit.offset]
        except ModelError as error:
            found = str(error)
        (folder / "unit.json").write_text(json.dumps(found))

    if len(text) > 100:
        raise InputError(f"{shown(text)} is too long for a unit.")
    entry = cached("units", f"{code_digest()} {text!a}", fill)
    found = json.loads((entry / "unit.json").read_text())
    if isinstance(found, str):
        raise InputError(found)
    return Unit(text, tuple(found[0]), found[1], found[2])


def _defined(unit: Unit) -> Unit:
    """An FMU may give only a unit's name, which is then read as a user's would be."""
    if unit.exponents is not None:
        return unit
    try:
        return parse_unit(unit.name)
    except InputError:
        return unit


def to_si(unit: Unit | None) -> Unit | None:
    """`unit` with its definition, or None where it has none."""
    defined = _defined(unit) if unit else None
    return defined if defined and defined.exponents is not None else None


def are_compatible(source: Unit | None, target: Unit | None) -> bool:
    if source is None or target is None or source == target:
        return True
    source, target = _defined(source), _defined(target)
    if source.exponents is None or target.exponents is None:
        return source.name == target.name
    return source.exponents == target.exponents


def conversion(
    source: Unit | None, target: Unit | None, *, difference: bool = False
) -> tuple[float, float]:
    """(gain, offset) from `source` to `target`. A missing unit is taken to be the other one."""
    if source is None or target is None or source == target:
        return 1.0, 0.0
    source, target = _defined(source), _defined(target)
    if not are_compatible(source, target):
        message = f"{source.name} does not convert to {target.name}."
        if source.exponents and target.exponents and source.exponents[:7] == target.exponents[:7]:
            message += " They differ by an angle: write it out, as in rad/s, rpm or N*m/rad."
        raise InputError(message)
    if source.exponents is None or target.exponents is None:
        return 1.0, 0.0
    if target.offset == 0 and not difference and source.name.startswith(("delta_", "Δ")):
        raise InputError(
            f"{source.name} is a difference, but a temperature is wanted. Use degC or K."
        )
    offset = 0.0 if difference else (source.offset - target.offset) / target.factor
    return source.factor / target.factor, offset


def _finite(number: float | str, written: object) -> float:
    try:
        value = float(number)
    except OverflowError:
        value = math.inf
    if not math.isfinite(value):
        raise InputError(f"{shown(written)} is not a finite number.")
    return value


def split_quantity(value: float | str) -> tuple[float, Unit | None]:
    if not isinstance(value, str):
        return _finite(value, value), None
    found = _QUANTITY.fullmatch(value[:200].replace("−", "-"))
    if found is None or len(value) > 200:
        raise InputError(f'{shown(value)} is no quantity. Write a number and its unit, as "10 mH".')
    number, unit = found.groups()
    if re.match(r"[,.']|\d(?!\s*/)", unit) or (unit[:1].isdigit() and f" {unit}" not in value):
        raise InputError(f"{shown(value)} is ambiguous. Write one number, with a decimal point.")
    if re.match(r"[-+*^]|/\s*[\d(]", unit):
        raise InputError(f"{shown(value)} holds arithmetic. Write one number and its unit.")
    if unit.startswith("/"):
        unit = f"1{unit}"
    return _finite(number, value), parse_unit(unit) if unit else None


@functools.lru_cache(maxsize=1024)
def _scaled(number: float, gain: float, offset: float) -> float:
    # In decimal, so that "9 ms" is the same float as 0.009.
    exact = Fraction(repr(number)) * Fraction(repr(gain)) + Fraction(repr(offset))
    try:
        return float(exact)
    except OverflowError:
        raise InputError(f"{number} is too large in this unit.") from None


def magnitude(value: float | str, unit: Unit | None, *, difference: bool = False) -> float:
    """A number or quantity, in `unit`."""
    number, given = split_quantity(value)
    if given is None:
        return number
    if unit is None:
        if given.exponents != ONE.exponents:
            raise InputError(
                f"{shown(value)} has a unit, but this takes none. Write a bare number."
            )
        unit = ONE
    # Data sheets leave the radian out of a torque constant, where no other angle could be meant.
    if _TORQUE_CONSTANT.fullmatch(given.name) and not are_compatible(given, unit):
        per_radian = parse_unit(f"{given.name}/rad")
        given = per_radian if are_compatible(per_radian, unit) else given
    try:
        return _scaled(number, *conversion(given, unit, difference=difference))
    except InputError as error:
        raise InputError(f"{error} Give a bare number in {unit.name}, or a unit like it.") from None


def in_si(value: float | str) -> float:
    number, unit = split_quantity(value)
    return _scaled(number, unit.factor, unit.offset) if unit else number


def seconds(value: float | str) -> float:
    return magnitude(value, SECOND)
