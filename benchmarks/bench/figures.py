"""Medians, spreads and verdicts, as Markdown tables that also read well in a terminal."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

Samples = Sequence[float]


def digits(value: float) -> str:
    """Three significant digits, with no exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    places = 2 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(places, 0)}f}"


def spread(samples: Samples, scale: float = 1.0) -> str:
    """The median, then the least and the greatest."""
    low, middle, high = (digits(scale * pick(samples)) for pick in (min, statistics.median, max))
    return f"{middle} ({low}–{high})" if len(samples) > 1 else middle


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = [head, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


@dataclass(frozen=True)
class Target:
    """A ratio for the page. Without a bound it is only reported."""

    measure: str
    samples: Samples
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def is_met(self) -> bool:
        return self.at_least <= statistics.median(self.samples) <= self.at_most

    def row(self) -> list[str]:
        bound = f"≤ {self.at_most:,g}" if self.at_most < math.inf else f"≥ {self.at_least:,g}"
        if math.isfinite(self.at_most - self.at_least):
            bound = f"{self.at_least:,g} to {self.at_most:,g}"
        if (self.at_least, self.at_most) == (-math.inf, math.inf):
            return [self.measure, spread(self.samples), "", ""]
        return [self.measure, spread(self.samples), bound, "met" if self.is_met else "**missed**"]


def ratios(above: Samples, below: Samples) -> list[float]:
    """Round by round."""
    return [a / b for a, b in zip(above, below, strict=True)]


def verdicts(targets: Sequence[Target]) -> str:
    return table(["Measure", "Result", "Target", ""], [target.row() for target in targets])


@dataclass
class Section:
    title: str
    text: str
    targets: list[Target] = field(default_factory=list)

    def __str__(self) -> str:
        return f"### {self.title}\n\n{self.text}"
