"""Quantities such as "10 mH", and conversion between units."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction

from cobond.errors import InputError
from cobond.importer.description import Unit
from cobond.messages import shown
from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export.cache import stored_unit

SECOND = Unit("s", (0, 0, 1, 0, 0, 0, 0, 0))
ONE = Unit("1", (0,) * 8)

_ROUNDED = 1e-3
"""Factors that agree to this share are one factor, written with fewer digits."""
_DOUBTS: ContextVar[list[str] | None] = ContextVar("doubts", default=None)
_TORQUE_CONSTANT = re.compile(r"[mck]?N[ *.·]?m ?/ ?m?A")
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*?)\s*", re.DOTALL)


@functools.lru_cache(maxsize=4096)
def parse_unit(text: str) -> Unit:
    if len(text) > 100:
        raise InputError(f"{shown(text)} is too long for a unit.")
    try:
        return Unit(text, *stored_unit(text)[1:])
    except (ModelError, BuildError) as error:
        raise InputError(str(error)) from None


@contextmanager
def noting_doubts(warnings: list[str]) -> Iterator[None]:
    """Collect what `note_doubt` is told inside, as of a unit whose definition belies its name."""
    token = _DOUBTS.set(warnings)
    try:
        yield
    finally:
        _DOUBTS.reset(token)


def note_doubt(warning: str) -> None:
    warnings = _DOUBTS.get()
    if warnings is not None and warning not in warnings:
        warnings.append(warning)


def _by_name(unit: Unit) -> Unit | None:
    try:
        return parse_unit(unit.name)
    except InputError:
        return None


def _scale(unit: Unit) -> str:
    return f"the factor {unit.factor:.6g}" + f" and the offset {unit.offset:.6g}" * bool(
        unit.offset
    )


def _reconciled(unit: Unit, named: Unit) -> Unit:
    """A tool's definition of a unit, completed by what its well-known name says."""
    assert unit.exponents is not None
    assert named.exponents is not None
    if not any(unit.exponents) and (unit.factor, unit.offset) == (1, 0):
        return named  # An empty BaseUnit element.
    if unit.exponents[:-1] != named.exponents[:-1]:
        return unit  # The name means something else here, as C may mean Celsius.
    # Tools differ on whether they count an angle, and if not, on whether 1 is a radian or a turn.
    angles = unit.exponents[-1] - named.exponents[-1]
    factors = [named.factor, named.factor * math.tau**angles]
    if angles and "Hz" in unit.name:
        factors = factors[1:]
    has_factor = [math.isclose(unit.factor, each, rel_tol=_ROUNDED) for each in factors]
    has_offset = math.isclose(unit.offset, named.offset, rel_tol=_ROUNDED)
    if any(has_factor) and has_offset:
        return named if angles else unit
    is_lacking = (any(has_factor) or unit.factor == 1) and (has_offset or unit.offset == 0)
    note_doubt(
        f"The unit {unit.name} is defined with {_scale(unit)}, but its name stands for "
        f"{_scale(named._replace(factor=factors[0]))}. "
        f"Conversions follow the {'name' if is_lacking else 'definition'}. "
        "Check the values that are converted to or from it."
    )
    return named if is_lacking else unit


def _defined(unit: Unit) -> Unit:
    """An FMU may give only a unit's name, which is then read as a user's would be."""
    if unit.exponents is not None and not unit.is_foreign:
        return unit
    if (named := _by_name(unit)) is None:
        return unit
    return named if unit.exponents is None else _reconciled(unit, named)


def to_si(unit: Unit | None) -> Unit | None:
    """`unit` with its definition, or None where it has none."""
    defined = _defined(unit) if unit else None
    return defined if defined and defined.exponents is not None else None


def may_count_turns(unit: Unit) -> bool:
    """As Hz and 1/min do, so that it cannot be taken for so many radians."""
    meant = _defined(unit)
    is_rate = meant.exponents == (0, 0, -1, 0, 0, 0, 0, 0)
    return "Hz" in unit.name or (is_rate and meant.factor != 1)


def _readings(unit: Unit, other: Unit) -> list[Unit]:
    """Its meaning, then its own definition if that differs from this only in counting an angle.

    FMI defines Hz as 2 pi rad/s, and OpenModelica defines rad/s as 1/s. The first makes Hz fit a
    speed. The second must not, or 50 Hz would pass for 50 rad/s.
    """
    meant = _defined(unit)
    if not (unit.exponents and meant.exponents) or unit.exponents == meant.exponents:
        return [meant]
    if "Hz" in unit.name and unit.exponents[-1]:
        return [meant, meant._replace(exponents=unit.exponents, factor=math.tau * meant.factor)]
    is_complete = unit.factor != 1 or (meant.factor, meant.offset) == (1, 0)
    return [meant, unit] if is_complete and not may_count_turns(other) else [meant]


def _matched(source: Unit, target: Unit) -> tuple[Unit, Unit] | None:
    """The first readings of the two that have the same dimension."""
    for one, other in itertools.product(_readings(source, target), _readings(target, source)):
        if one.exponents is None or other.exponents is None:
            if one.name == other.name:
                return one, other
        elif one.exponents == other.exponents:
            return one, other
    return None


def are_compatible(source: Unit | None, target: Unit | None) -> bool:
    if source is None or target is None or source[:4] == target[:4]:
        return True
    return _matched(source, target) is not None


def conversion(
    source: Unit | None, target: Unit | None, *, difference: bool = False
) -> tuple[float, float]:
    """(gain, offset) from `source` to `target`. A missing unit is taken to be the other one."""
    if source is None or target is None or source[:4] == target[:4]:
        return 1.0, 0.0
    if (matched := _matched(source, target)) is None:
        source, target = _defined(source), _defined(target)
        message = f"{source.name} does not convert to {target.name}."
        if source.exponents and target.exponents and source.exponents[:7] == target.exponents[:7]:
            message += " They differ by an angle: write it out, as in rad/s, rpm or N*m/rad."
        raise InputError(message)
    source, target = matched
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
    found = _QUANTITY.fullmatch(value[:200]) if isinstance(value, str) and unit else None
    if found and unit and unit.is_foreign and value == f"{found[1]} {unit.name}":
        return _finite(found[1], value)  # Whatever the FMU means by that name.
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
