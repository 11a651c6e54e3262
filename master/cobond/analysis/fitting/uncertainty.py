"""Standard errors, and the parameters that the data cannot tell apart."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from cobond.analysis.fitting.search import Search
from cobond.messages import listed
from cobond.results.rows import Array

_CLEARLY_SEEN = 0.03
"""A singular value of the slopes, whose columns are scaled to 1. No error of theirs is so large."""
_INVOLVED = 1e-3
"""The square of a parameter's share in the directions that change nothing."""


@dataclass(frozen=True, eq=False)
class Directions:
    """Of the coordinates: those that the data see, and the parameters that lie in the others."""

    slopes: Array
    seen: Array
    """As columns."""
    groups: list[tuple[list[int], int]]
    """Parameters that the data cannot tell apart, and how many combinations of them they fix."""


def directions(search: Search) -> Directions:
    """A direction is unseen if its effect is within the error of the differences."""
    model, weights = search.model, 1 / search.noise[search.kinds, None]
    slopes = model.central_slopes(search.x)
    norms = np.linalg.norm(slopes * weights, axis=0)
    norms[norms == 0] = 1.0
    _, sizes, rows = np.linalg.svd(slopes * weights / norms, full_matrices=False)
    is_seen = sizes > 1e-7
    if sizes.min() < _CLEARLY_SEEN or model.has_weak_effects:
        errors = (model.central_slopes(search.x, 1.7) - slopes) * weights / norms
        # A column that is all error must not be mixed with the sound ones.
        is_noise = np.linalg.norm(errors, axis=0) > 0.3
        slopes, errors = slopes * ~is_noise, errors * ~is_noise
        _, sizes, rows = np.linalg.svd(slopes * weights / norms, full_matrices=False)
        is_seen = sizes > 1e-7 + 3 * np.linalg.norm(errors @ rows.T, axis=0)
    unseen = rows[~is_seen].T @ rows[~is_seen]
    involved = np.flatnonzero(np.diag(unseen) > _INVOLVED)
    labels = connected_components(abs(unseen[np.ix_(involved, involved)]) > _INVOLVED)[1]
    groups = [involved[labels == label].tolist() for label in np.unique(labels)]
    counts = [len(group) - max(round(np.diag(unseen)[group].sum()), 1) for group in groups]
    return Directions(slopes, (rows[is_seen] / norms).T, list(zip(groups, counts, strict=True)))


def covariance(search: Search, found: Directions, simulated: Array) -> Array:
    """Of the coordinates, within the seen directions. For a robust loss it is Huber's."""
    residuals, factor = search.residuals(simulated), 1.0
    if search.loss != "linear":
        weights, curvatures = search.weights(residuals)
        freedom = len(residuals) / max(len(residuals) - len(search.x), 1)
        factor = freedom * np.mean((weights * residuals) ** 2) / max(curvatures.mean(), 0.05) ** 2
    matrix = found.slopes @ found.seen / search.noise[search.kinds, None]
    # Where the data scatter more than the noise that was given, that scatter counts.
    excess = np.maximum(search.scatter(simulated) / search.noise, 1.0)[search.kinds, None]
    spread = np.linalg.pinv(matrix) * (excess.T if search.loss == "linear" else 1.0)
    return np.asarray(factor * found.seen @ spread @ spread.T @ found.seen.T)


def _combination(search: Search, pair: list[int], errors: Array) -> str:
    """What the data fix of two parameters. A long move that keeps it must change nothing."""
    model, x = search.model, search.x
    first, second = (model.unknowns[n] for n in pair)
    a, b = first.value(x[pair[0]]), second.value(x[pair[1]])
    here = model.known(x)
    for factor in (1.5, 1 / 1.5, 1.1, 1 / 1.1) if a and b else ():
        forms = {
            "product": (a * b, (b, a), b / factor),
            "ratio": (a / b, (1 / b, -a / b**2), b * factor),
            "sum": (a + b, (1, 1), b + a - a * factor),
            "difference": (a - b, (1, -1), b - a + a * factor),
        }
        points = np.tile(x, (len(forms), 1))
        for point, (*_, other) in zip(points, forms.values(), strict=True):
            point[pair] = first.coordinate(a * factor), second.coordinate(other)
        points[~np.isfinite(points)] = np.nan
        for (name, (value, slopes, _)), moved in zip(forms.items(), model.at(*points), strict=True):
            if moved is not None and search.is_same(moved, here):
                gradient = np.multiply(slopes, [first.slope(x[pair[0]]), second.slope(x[pair[1]])])
                error = math.sqrt(gradient @ errors[np.ix_(pair, pair)] @ gradient)
                return f"they enter only as their {name}, which is {value:.6g} ± {error:.2g}"
    return "a change in one makes up for a change in the other"


def plain_words(search: Search, found: Directions, errors: Array) -> Iterator[str]:
    for group, count in found.groups:
        names = [search.model.unknowns[n].name for n in group]
        if not count:
            yield f"The data say nothing of {listed(names)}, which has no effect on them."
        elif len(group) == 2:
            yield (
                f"The data cannot tell {names[0]} and {names[1]} apart: "
                f"{_combination(search, group, errors)}. Fix one of them, or measure more."
            )
        else:
            yield (
                f"The data cannot tell {listed(names, 30)} apart: they fix only {count} "
                f"combination{'s' * (count > 1)} of them. Fix {len(group) - count} of them, or "
                "measure more."
            )
