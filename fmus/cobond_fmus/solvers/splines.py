"""Tensor-product B-splines and their derivatives, as native/tables.c evaluates them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from .duals import Number, chain, plain

Spline: TypeAlias = tuple[Sequence[int], Sequence[Sequence[float]], Sequence[float]]
"""Each axis's degree, each axis's knots, and the coefficients with the last axis fastest."""


def _basis(knots: Sequence[float], degree: int, x: float, order: int) -> list[tuple[int, float]]:
    """The B-splines that are not zero at x, or their derivatives, each with its number."""
    span = bisect_right(knots, x, degree + 1, len(knots) - degree - 1) - 1
    weights = [float(order <= degree)]
    for level in range(1, degree + 1):
        is_slope, carried = level > degree - order, 0.0
        for j in range(level):
            low, high = knots[span + 1 + j - level], knots[span + 1 + j]
            share = weights[j] / (high - low)
            weights[j] = carried + share * (-level if is_slope else high - x)
            carried = share * (level if is_slope else x - low)
        weights.append(carried)
    return list(enumerate(weights, span - degree))


def spline(table: Spline, orders: float, *point: float) -> float:
    """Each decimal digit of `orders`, from the last, is the order of one axis's derivative."""
    degrees, knots, coefficients = table
    terms = [(0, 1.0)]
    for axis, x in enumerate(point):
        basis = _basis(knots[axis], degrees[axis], x, int(orders) // 10**axis % 10)
        count = len(knots[axis]) - degrees[axis] - 1
        terms = [(place * count + n, weight * w) for place, weight in terms for n, w in basis]
    return sum(weight * coefficients[place] for place, weight in terms)


def spline_on_duals(table: Spline, orders: float, *point: Number) -> Number:
    at = list(map(plain, point))
    slopes = ((spline(table, orders + 10**axis, *at), x) for axis, x in enumerate(point))
    return chain(np.float64(spline(table, orders, *at)), *slopes)
