"""The one Pint set-up, and units as FMI defines them."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from tokenize import TokenError
from typing import TYPE_CHECKING, Any

from cobond_fmus.errors import ModelError

if TYPE_CHECKING:
    import pint

BASE_UNITS = ("kg", "m", "s", "A", "K", "mol", "cd", "rad")
_ROOTS = ("gram", "meter", "second", "ampere", "kelvin", "mole", "candela", "radian")

# Pint lacks these spellings, or reads them as something that no engineer means:
# Nm as a yarn count, Pas as pascals, Ns as newtons.
_SPELLINGS = {
    "Nm": "(N*m)",
    "mNm": "(mN*m)",
    "kNm": "(kN*m)",
    "Ncm": "(N*cm)",
    "Nmm": "(N*mm)",
    "Nms": "(N*m*s)",
    "Ns": "(N*s)",
    "Pas": "(Pa*s)",
    "mPas": "(mPa*s)",
    "Vs": "(V*s)",
    "As": "(A*s)",
    "Ws": "(W*s)",
    "Js": "(J*s)",
    "rev": "turn",
}
_NAME = re.compile(r"[^\W\d]+(?:2[Oo]\b)?")
_TRAILING_POWER = re.compile(r"(?<=[A-Za-z])(-?\d+)(?![\dA-Za-z])")
_PRODUCT_DOT = re.compile(r"\.(?=[^\W\d]|\()|·")
_POWER = re.compile(r"(?:\^|\*\*)\s*(?:-?\d{1,2}(?:\.\d+)?|\(-?\d{1,2}\))(?![\d.]|\s*(?:\^|\*\*))")
_MAX_LENGTH = 100
_PARSER_ERRORS = (
    TokenError,
    SyntaxError,
    AssertionError,
    ArithmeticError,
    KeyError,
    TypeError,
    ValueError,
)
"""Pint parses with Python's tokenizer and evaluates as it goes, and lets their errors through."""


@dataclass(frozen=True)
class Unit:
    """`value in SI = factor * value + offset`, as FMI defines a unit."""

    name: str
    exponents: tuple[int, ...]
    """Of kg, m, s, A, K, mol, cd and rad."""
    factor: float = 1.0
    offset: float = 0.0


@functools.cache
def registry() -> pint.UnitRegistry[Any]:
    """Pint's registry. It is made on first use, since that takes as long as a short run."""
    import pint

    return pint.UnitRegistry()


READER: ContextVar[Callable[[str], Unit] | None] = ContextVar("reader", default=None)
"""Stands in for `read_unit` where the answers are kept on disk."""


@functools.lru_cache(maxsize=1024)
def parse_unit(text: str) -> Unit:
    return (READER.get() or read_unit)(text)


def read_unit(text: str) -> Unit:
    """Read a unit such as `N*m/rad`, `N.m`, `kg.m2`, `mOhm` or `degC`.

    Angle counts as a dimension, so `Hz` is not `rad/s`. A temperature scale has its offset only
    when it stands alone: in `W/degC` it is a difference.
    """
    name = text.strip()
    if name in ("", "1", "-"):
        return Unit("1", (0,) * len(BASE_UNITS))
    from pint import PintError

    spelling, units = _pint_spelling(name), registry()
    try:
        unit = units.parse_units(spelling)
    except (PintError, *_PARSER_ERRORS) as error:
        raise ModelError(_unreadable(text)) from error
    try:
        zero, ten = (units.Quantity(value, unit).to_root_units() for value in (0.0, 10.0))
        scale = complex(units.get_root_units(unit)[0]).real
    except (PintError, OverflowError) as error:
        raise ModelError(_unreadable(text)) from error
    powers: dict[str, Any] = dict(zero.unit_items())
    # dB is not linear, and the root of a negative constant is complex.
    is_linear = isinstance(ten.magnitude, float) and math.isclose(
        ten.magnitude, zero.magnitude + 10 * scale
    )
    if not is_linear or set(powers) - set(_ROOTS):
        raise ModelError(f"The unit {text!r} is no multiple of SI units. Use one that is.")
    if any(power != round(power) for power in powers.values()):
        raise ModelError(
            f"The unit {text!r} has a fractional power, which FMI cannot describe. "
            "Divide by a reference value instead, as in sqrt(v / v_ref)."
        )
    exponents = tuple(round(powers.get(root_name, 0)) for root_name in _ROOTS)
    factor = _tidy(scale / 1000.0 ** exponents[0])
    if not 0 < factor < math.inf:
        raise ModelError(_unreadable(text))
    return Unit(name, exponents, factor, _tidy(float(zero.magnitude)))


def _pint_spelling(name: str) -> str:
    """Translate the spellings of Modelica and of data sheets."""
    spelling = _TRAILING_POWER.sub(r"^\1", _PRODUCT_DOT.sub("*", name))
    # Pint evaluates powers as Python does, so a tower of them would never return.
    bare = _POWER.sub("", spelling)
    if len(name) > _MAX_LENGTH or re.search(r"\^|\*\*|[,;#]|\d\d|\b[02-9]|[⁰¹²³⁴-⁹]{3}", bare):
        raise ModelError(_unreadable(name[:_MAX_LENGTH]))
    return _NAME.sub(lambda word: _SPELLINGS.get(word[0], word[0].replace("Ohm", "ohm")), spelling)


def _unreadable(text: str) -> str:
    return f"{text!r} is not a known unit. Write units like 'N*m/rad', 'm/s^2', 'mH' or 'degC'."


def _tidy(value: float) -> float:
    """Undo the rounding of Pint's detour through grams, so that a volt is exactly 1."""
    short = float(f"{value:.12g}")
    return short if math.isclose(short, value, rel_tol=1e-15) else value
