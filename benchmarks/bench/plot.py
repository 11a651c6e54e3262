"""The work-precision plot, as plain SVG: Plotly would need a browser to write one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

Point = tuple[float, float]

_WIDTH, _HEIGHT = 640, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 490, 36, 352
_LOOSEST, _TIGHTEST = -2, -7
_COLOURS = ("#d55e00", "#0072b2", "#56b4e9", "#009e73", "#222222", "#777777", "#cc79a7")


@dataclass(frozen=True)
class Curve:
    name: str
    points: Sequence[Point]
    """As (error, seconds)."""
    extrapolated: Point | None = None


def _text(x: float, y: float, text: str, more: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{escape(text)}</text>'


def _line(points: Sequence[Point], colour: str, more: str = "") -> str:
    path = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" {more}/>'


def work_precision(curves: Sequence[Curve]) -> str:
    shown = [[p for p in c.points if _TIGHTEST <= math.log10(p[0]) <= _LOOSEST] for c in curves]
    everything = [p for points in shown for p in points]
    everything += [c.extrapolated for c in curves if c.extrapolated]
    powers = [math.log10(seconds) for _, seconds in everything]
    low, high = math.floor(min(powers)), math.ceil(max(powers))

    def place(error: float, seconds: float) -> Point:
        across = (math.log10(error) - _LOOSEST) / (_TIGHTEST - _LOOSEST)
        up = (math.log10(seconds) - low) / (high - low)
        return _LEFT + across * (_RIGHT - _LEFT), _BOTTOM + up * (_TOP - _BOTTOM)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="12">',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        _text(_LEFT, 22, "motor_cart: stepping time against error", 'font-size="14"'),
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 38, "Error, as a share of each state's range"),
    ]
    for power in range(_TIGHTEST, _LOOSEST + 1):
        x, _ = place(10.0**power, 1)
        parts += [_line([(x, _TOP), (x, _BOTTOM)], "#ddd"), _text(x, _BOTTOM + 18, f"1e{power}")]
    for power in range(low, high + 1):
        _, y = place(1, 10.0**power)
        label = f"{10**power:,} s" if power >= 0 else f"{10.0 ** (power + 3):g} ms"
        parts += [_line([(_LEFT, y), (_RIGHT, y)], "#ddd")]
        parts += [_text(_LEFT - 8, y + 4, label, 'text-anchor="end"')]

    dashed = 'stroke-width="1.5" stroke-dasharray="5 4"'
    keys = []
    for number, (curve, points) in enumerate(zip(curves, shown, strict=True)):
        colour = _COLOURS[number % len(_COLOURS)]
        style = f'stroke-width="{1.5 if number else 3}"'
        placed = sorted(place(*point) for point in points)
        parts.append(_line(placed, colour, style))
        parts += [f'<circle cx="{x:.0f}" cy="{y:.0f}" r="2.5" fill="{colour}"/>' for x, y in placed]
        if curve.extrapolated:
            placed = [*placed[-1:], place(*curve.extrapolated)]
            parts.append(_line(placed, colour, dashed))
        keys.append((placed[-1][1], curve.name, colour, style))
    for row, (_, name, colour, style) in enumerate(
        [*sorted(keys), (0, "extrapolated", "#777777", dashed)]
    ):
        y = _TOP + 8 + 20 * row
        parts.append(_line([(_RIGHT + 10, y), (_RIGHT + 32, y)], colour, style))
        parts.append(_text(_RIGHT + 38, y + 4, name, ""))
    return "\n".join([*parts, "</svg>\n"])
