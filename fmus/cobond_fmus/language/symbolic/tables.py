"""Tables of several dimensions, and smooth ones, as tensor-product B-splines."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from cobond_fmus.errors import ModelError


class Spline(sympy.AtomicExpr):  # type: ignore[misc]
    """A table's data, as an atom of the expressions that read it. Equal tables are one atom."""

    is_commutative = True
    degrees: tuple[int, ...]
    knots: tuple[tuple[float, ...], ...]
    coefficients: tuple[float, ...]
    """With the last axis varying fastest."""
    name: str

    def __new__(cls, degrees: Any, knots: Any, coefficients: Any) -> Spline:
        self: Spline = super().__new__(cls)
        self.degrees, self.knots, self.coefficients = degrees, knots, coefficients
        data = repr((degrees, knots, coefficients)).encode()
        self.name = f"spline_{hashlib.sha256(data).hexdigest()[:24]}"
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.degrees, self.knots, self.coefficients

    def _hashable_content(self) -> tuple[str]:
        return (self.name,)

    def _sympystr(self, printer: object) -> str:
        return self.name


class spline(sympy.Function):  # type: ignore[misc]
    """`spline(table, orders, x, y, ...)`: a `Spline` at a point inside its range.

    Each decimal digit of `orders` says how often it is differentiated by one argument. The last
    digit is for x.
    """

    is_real = True

    def fdiff(self, argindex: int = 3) -> Any:
        table, orders, *point = self.args
        axis = argindex - 3
        if axis < 0 or int(orders) // 10**axis % 10 == table.degrees[axis]:
            return sympy.S.Zero
        return spline(table, orders + 10**axis, *point, evaluate=False)


def gridded(
    names: Sequence[str], lists: Sequence[Any]
) -> tuple[list[NDArray[np.float64]], NDArray[np.float64]]:
    """The axes, and the values as an array over them. The values are the last of the `lists`."""
    *axes, values = arrays = [_array(*each) for each in zip(names, lists, strict=True)]
    for name, axis in zip(names, axes, strict=False):
        if axis.ndim != 1:
            raise ModelError(f"the axis {name} holds lists. Give it plain numbers.")
    if len(axes) > 1 and values.ndim == 1:
        return _from_rows(names, arrays)
    shape = tuple(map(len, axes))
    if values.shape != shape or min(shape) < 2:
        sizes = [" by ".join(map(str, array.shape)) for array in arrays]
        counts = ", ".join(
            f"{name} has {n} values" for name, n in zip(names, sizes[:-1], strict=False)
        )
        remedy = (
            f"Give {names[-1]} one list for each of {names[0]}, and each axis at least two values."
            if len(axes) > 1
            else "Give both the same number, at least two."
        )
        raise ModelError(f"{counts} and {names[-1]} has {sizes[-1]}. {remedy}")
    for name, axis in zip(names, axes, strict=False):
        for count, (low, high) in enumerate(itertools.pairwise(axis), 2):
            if low >= high:
                raise ModelError(
                    f"value {count} of {name} is not above the one before it. "
                    "Sort the points, and remove repeats."
                )
    return axes, values


def _array(name: str, values: Any) -> NDArray[np.float64]:
    try:
        return np.array(values, float)
    except ValueError:
        raise ModelError(f"the lists in {name} differ in length. Make them equal.") from None


def _from_rows(
    names: Sequence[str], columns: Sequence[NDArray[np.float64]]
) -> tuple[list[NDArray[np.float64]], NDArray[np.float64]]:
    """From the columns of a file that has one row for each point of the grid, in any order."""
    if len({len(column) for column in columns}) > 1:
        raise ModelError(
            f"{names[-1]} is a plain list. Give it one list for each of {names[0]}, or else give "
            f"{', '.join(names)} one entry each for every point of the grid."
        )
    axes, places = zip(*(np.unique(c, return_inverse=True) for c in columns[:-1]), strict=True)
    counts = np.zeros(tuple(map(len, axes)), int)
    np.add.at(counts, places, 1)
    for point in np.argwhere(counts != 1):
        at = ", ".join(f"{n} = {axis[i]:g}" for n, axis, i in zip(names, axes, point, strict=False))
        raise ModelError(
            f"{names[-1]} has {counts[tuple(point)]} values at {at}. Give one for every "
            "combination of the axes' values."
        )
    values = np.empty(counts.shape)
    values[places] = columns[-1]
    return gridded(names, [*axes, values])


def fitted(
    axes: Sequence[NDArray[np.float64]], values: NDArray[np.float64], smooth: bool
) -> Spline:
    """The spline through all points: linear, or else cubic with not-a-knot ends."""
    degrees = tuple(min(3, len(axis) - 1) if smooth else 1 for axis in axes)
    knots = [np.r_[axis[0], axis, axis[-1]] for axis in axes]
    if smooth:
        from scipy.interpolate import make_interp_spline

        for n, (axis, degree) in enumerate(zip(axes, degrees, strict=True)):
            along = make_interp_spline(axis, values, degree, axis=n)
            knots[n], values = along.t, np.moveaxis(along.c, 0, n)
    return Spline(
        degrees, tuple(tuple(each.tolist()) for each in knots), tuple(values.ravel().tolist())
    )
