"""The cases of a sweep: a table, times samples, times a grid."""

from __future__ import annotations

import hashlib
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from cobond.analysis.sweep.case_table import read_cases
from cobond.errors import InputError
from cobond.messages import at, listed, shown, suggest
from cobond.scenario.definition import plain
from cobond.scenario.text import locate, working_folder
from cobond.scenario.units import magnitude, split_quantity

Sampling = Literal["latin-hypercube", "random"]
Values = dict[str, Any]

MAX_CASES = 10_000_000
LABEL = "label"
"""A column of a table of cases that only names them."""

_DISTRIBUTIONS = ("uniform", "loguniform", "normal")


def _pair(first: str, second: str, is_spread: bool = False) -> tuple[float, float, str]:
    """Two quantities, in the unit of the first."""
    (a, unit), (_, other) = split_quantity(first), split_quantity(second)
    if (unit is None) != (other is None):
        raise InputError(f"only one of {first.strip()} and {second.strip()} has a unit. Give both.")
    return a, magnitude(second, unit, difference=is_spread), unit.name if unit else ""


def _quantity(number: float, unit: str) -> float | str:
    return f"{number!r} {unit}" if unit else number


def _range(text: str) -> list[Any]:
    found = re.fullmatch(r"([^:]+):([^:]+):\s*(\d{1,9})\s*(:\s*log\s*)?", text)
    if found is None:
        raise InputError(f"{shown(text)} is no range. Give a list, or FIRST:LAST:COUNT.")
    (first, last, unit), count = _pair(found[1], found[2]), int(found[3])
    if not 2 <= count <= MAX_CASES:
        raise InputError(f"a range has 2 to {MAX_CASES:,} values, not {count:,}.")
    if found[4] and first * last <= 0:
        raise InputError("a logarithmic range cannot reach or cross zero. Change its ends.")
    # Round to what was meant: 0.3 and 0, not 0.30000000000000004 and 1e-17.
    if found[4]:
        numbers = np.geomspace(first, last, count).tolist()
    else:
        low, high = Decimal(repr(first)), Decimal(f"{last:.15g}")
        numbers = [float(low + (high - low) * n / (count - 1)) for n in range(count)]
    rounded = [float(f"{number:.15g}") for number in numbers]
    values = [int(x) if x.is_integer() and abs(x) < 2**53 else x for x in rounded]
    return [_quantity(value, unit) for value in values]


def _axis(given: Any) -> list[Any]:
    if isinstance(given, str):
        return _range(given)
    if not isinstance(given, Iterable) or isinstance(given, Mapping):
        raise InputError(f"{shown(given)} is one value. Give a list of them.")
    values: list[Any] = plain(list(given))
    if not values or None in values:
        raise InputError("has no values, or None among them. Give a list of values.")
    return values


class _Samples:
    """One variable's draws. They depend on the seed and its name, not on the other variables."""

    def __init__(self, name: str, text: Any, count: int, sampling: Sampling, seed: int) -> None:
        found = re.fullmatch(r"\s*([\w-]+)\s*\(([^,]+),([^,]+)\)\s*", str(text))
        if found is None:
            raise InputError(
                f"{shown(text)} is no distribution. Write uniform(LOW, HIGH), "
                "loguniform(LOW, HIGH) or normal(MEAN, DEVIATION)."
            )
        if found[1] not in _DISTRIBUTIONS:
            raise InputError(
                f"there is no distribution {found[1]}. {suggest(found[1], _DISTRIBUTIONS)}"
            )
        self._kind = found[1]
        self._a, self._b, self._unit = _pair(found[2], found[3], self._kind == "normal")
        if self._kind == "normal" and self._b <= 0:
            raise InputError("the standard deviation must be above 0.")
        if self._kind != "normal" and self._a >= self._b:
            raise InputError("the low end must be below the high end.")
        if self._kind == "loguniform" and self._a <= 0:
            raise InputError("both ends of loguniform must be above 0.")
        # NumPy promises the same raw bits in every version, but not the same distributions.
        bits = np.random.PCG64([seed, *hashlib.sha256(name.encode(errors="replace")).digest()])
        self._quantiles = ((bits.random_raw(count) >> 12) + 0.5) / 2**52
        if sampling == "latin-hypercube":
            strata = bits.random_raw(count).argsort(kind="stable")
            self._quantiles = (strata + self._quantiles) / count

    def __getitem__(self, index: int) -> float | str:
        a, b, quantile = self._a, self._b, min(float(self._quantiles[index]), 1 - 2**-53)
        if self._kind == "normal":
            return _quantity(NormalDist(a, b).inv_cdf(quantile), self._unit)
        number = a + quantile * (b - a) if self._kind == "uniform" else a * (b / a) ** quantile
        return _quantity(number, self._unit)


def _table(cases: Any) -> list[Values]:
    if cases is None:
        return [{}]
    if isinstance(cases, str | os.PathLike):
        path = locate(os.fspath(cases), working_folder())
        with at(path.name):
            return read_cases(path, LABEL)
    records = cases.to_dict("records") if hasattr(cases, "to_dict") else cases
    rows: list[Values] = plain(list(records)) if isinstance(records, Iterable) else []
    if not rows or not all(isinstance(row, dict) for row in rows):
        raise InputError("cases takes a file, a DataFrame, or a list of dicts with at least one.")
    for number, row in enumerate(rows, 1):
        if missing := row.keys() ^ rows[0].keys():
            raise InputError(
                f"cases 1 and {number} differ in having {listed(sorted(map(str, missing)))}. "
                "Give every case the same names."
            )
    return rows


class Cases:
    """A case's values are computed on demand. The last name of the grid changes fastest."""

    def __init__(
        self,
        vary: Mapping[str, Any],
        table: Any,
        sample: Mapping[str, str],
        samples: int | None,
        sampling: Sampling,
        seed: int,
    ) -> None:
        if not (vary or sample or table is not None):
            raise InputError("nothing is varied. Give --vary NAME=a,b,c, --cases or --sample.")
        if bool(sample) != (samples is not None):
            raise InputError("--sample NAME=... and --samples COUNT go together. Give both.")
        if sampling not in ("latin-hypercube", "random"):
            raise InputError(f"there is no sampling {sampling}. Choose latin-hypercube or random.")
        if samples is not None and not (type(samples) is int and 0 < samples <= MAX_CASES):
            raise InputError(f"the number of samples is 1 to {MAX_CASES:,}, not {shown(samples)}.")
        if type(seed) is not int or seed < 0:
            raise InputError(f"the seed is a whole number, 0 or more, not {shown(seed)}.")
        self._rows, self._draws = _table(table), samples or 1
        self.names: Sequence[str] = (*self._rows[0], *sample, *vary)
        for name in self.names:
            if not isinstance(name, str) or self.names.count(name) > 1:
                raise InputError(f"{name} is varied twice, or is no name. Give each name once.")
        self._samples, self._grid = {}, {}
        for name, distribution in sample.items():
            with at(f"sample {name}"):
                self._samples[name] = _Samples(name, distribution, self._draws, sampling, seed)
        for name, given in vary.items():
            with at(f"vary {name}"):
                self._grid[name] = _axis(given)
        self._count = len(self._rows) * self._draws * math.prod(map(len, self._grid.values()))
        if self._count > MAX_CASES:
            raise InputError(
                f"this makes {self._count:,} cases, and the limit is {MAX_CASES:,}. "
                "Use fewer values, or samples in place of a grid."
            )

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Values:
        values = {}
        for name, axis in reversed(self._grid.items()):
            index, place = divmod(index, len(axis))
            values[name] = axis[place]
        row, draw = divmod(index, self._draws)
        values |= self._rows[row] | {name: drawn[draw] for name, drawn in self._samples.items()}
        return {name: values[name] for name in self.names}
