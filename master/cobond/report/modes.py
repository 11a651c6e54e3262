"""The page of a linear model: its poles, and its Bode plot."""

from __future__ import annotations

import html
import itertools
import math
from typing import Any

import numpy as np

from cobond.analysis.linear.linearisation import Linearisation
from cobond.report.templates import fill

_MOST_CHANNELS = 60
_MOST_WORK = 3e9
"""Of the channels' states cubed, summed. A few seconds."""


def _bode(linear: Linearisation, input: str, output: str) -> dict[str, Any] | None:
    system = linear.channel(input, output)
    if not len(system.A) and not system.D.any():
        return None
    frequencies = system.frequencies(is_loop=bool(linear.open_loop_at))
    values = system.response(frequencies)[:, 0, 0]
    is_shown = np.isfinite(values) & (values != 0)
    frequencies, values = frequencies[is_shown], values[is_shown]
    phases = np.degrees(np.unwrap(np.angle(values)))
    if linear.open_loop_at and len(phases) and phases[0] > 45:
        phases -= 360  # Two integrators lag by 180°, and do not lead.
    return {
        "name": f"{input} → {output}",
        "states": len(system.A),
        "frequency": frequencies,
        "gain": 20 * np.log10(abs(values)),
        "phase": phases,
    }


def _poles(name: str, poles: Any, symbol: str, colour: str) -> dict[str, Any]:
    return {
        "name": html.escape(name),
        "x": poles.real.tolist(),
        "y": poles.imag.tolist(),
        "mode": "markers",
        "cliponaxis": False,
        "marker": {"symbol": symbol, "size": 10, "color": colour, "line": {"width": 2}},
    }


def render_modes(linear: Linearisation) -> bytes:
    channels: list[dict[str, Any]] = []
    work, is_cut_short = 0.0, False
    for input, output in itertools.product(linear.inputs, linear.outputs):
        if is_cut_short := len(channels) == _MOST_CHANNELS or work > _MOST_WORK:
            break
        if (input != output or linear.open_loop_at) and (found := _bode(linear, input, output)):
            channels.append(found)
            work += found["states"] ** 3 * len(found["gain"]) / 100
    margins = linear.margins() if linear.open_loop_at else None
    poles = [_poles("open loop", linear.eigenvalues, "x-thin-open", "#1c66c2")]
    if margins:
        poles.append(
            _poles("closed loop", linear.channel().closed_poles(), "circle-open", "#d1432f")
        )
    marks = [margins.crossover, margins.phase_crossover] if margins else []
    data = {"channels": channels, "poles": poles, "marks": [w if w > 0 else None for w in marks]}
    return fill(
        "modes.html.jinja",
        linear=linear,
        margins=margins,
        is_cut_short=is_cut_short,
        math=math,
        data=data,
    )
