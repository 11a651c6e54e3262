"""A whole system made linear about a point: its modes, its response and its margins."""

from __future__ import annotations

import copy
import math
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cobond.analysis.linear.modes import Mode, modes_of_flow, modes_of_map
from cobond.analysis.linear.response import Margins, Matrix, StateSpace
from cobond.analysis.linear.trimming import Trim
from cobond.errors import InputError, SimulationError
from cobond.messages import at as at_place
from cobond.messages import listed, shown, suggest
from cobond.results.folder import write_whole
from cobond.scenario.build import Options, Source, build_system, configured
from cobond.scenario.definition import plain
from cobond.scenario.names import Names
from cobond.scenario.units import seconds
from cobond.system import Signal, System

if TYPE_CHECKING:
    from cobond.analysis.linear.plant import Plant


@dataclass(frozen=True, eq=False)
class Linearisation:
    """`dx/dt = A x + B u` and `y = C x + D u`, in deviations from `point`.

    An opened loop has one input and one output, whose sign is turned: it closes by `u = -y`.
    """

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    """Those that no connection feeds."""
    outputs: tuple[str, ...]
    """The recorded signals."""
    point: Mapping[str, float]
    eigenvalues: NDArray[np.complex128]
    """Those of A; or, if a sampled part closes a loop, those of the closed loop."""
    modes: tuple[Mode, ...]
    """The slowest first."""
    warnings: tuple[str, ...] = ()
    name: str = ""
    time: float = 0.0
    methods: Mapping[str, str] = field(default_factory=dict)
    """How the slopes of each FMU without equations were found."""
    open_loop_at: str | None = None
    _sampled: StateSpace | None = field(default=None, repr=False)

    @property
    def period(self) -> float | None:
        """That of the sampled loops, if there are any."""
        return self._sampled.period if self._sampled else None

    def channel(self, input: str | None = None, output: str | None = None) -> StateSpace:
        """From one input or all, to one output or all; in discrete time if a loop is sampled."""
        chosen = []
        for kind, name, names in (("input", input, self.inputs), ("output", output, self.outputs)):
            if name is not None and name not in names:
                raise InputError(f"the linear model has no {kind} {name}. {suggest(name, names)}")
            chosen.append([*range(len(names))] if name is None else [names.index(name)])
        return (self._sampled or StateSpace(self.A, self.B, self.C, self.D)).between(*chosen)

    def frequency_response(
        self, angular_frequencies: ArrayLike, input: str | None = None, output: str | None = None
    ) -> NDArray[np.complex128]:
        """Complex gains by frequency, output and input.

        An opened loop has only the first of these axes, and naming an input or output drops its.
        """
        frequencies = np.asarray(angular_frequencies, float)
        found = self.channel(input, output).response(frequencies.ravel())
        kept = [not self.open_loop_at and name is None for name in (output, input)]
        axes = (size for size, is_kept in zip(found.shape[1:], kept, strict=True) if is_kept)
        return found.reshape(*frequencies.shape, *axes) if frequencies.ndim else found.squeeze()

    def margins(self) -> Margins:
        if not self.open_loop_at:
            raise InputError('margins are those of one loop. Linearise with open_loop_at="pi.y".')
        return self.channel().margins()

    def to_control(self, input: str | None = None, output: str | None = None) -> Any:
        """A `StateSpace` of python-control, which has `_` for each `.` in a name."""
        try:
            import control
        except ImportError:
            raise InputError("this needs python-control. Run: pip install control") from None
        system = self.channel(input, output)
        inputs, outputs = (
            [re.sub(r"\W+", "_", name).strip("_") for name in ([one] if one else names)]
            for one, names in ((input, self.inputs), (output, self.outputs))
        )
        matrices = (system.A, system.B, system.C, system.D)
        return control.ss(*matrices, system.period or 0, inputs=inputs, outputs=outputs)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write a page with the poles and the Bode plot."""
        from cobond.report.modes import render_modes

        write_whole(Path(path), render_modes(self))
        return Path(path)

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON: a complex number is a pair, and what is not finite is None."""
        modes = [
            {
                "eigenvalue": [mode.eigenvalue.real, mode.eigenvalue.imag],
                "angular_frequency": mode.angular_frequency,
                "frequency": mode.frequency,
                "damping": mode.damping,
                "time_constant": mode.time_constant if mode.eigenvalue.real else None,
                "shape": {name: [z.real, z.imag] for name, z in mode.shape.items()},
            }
            for mode in self.modes
        ]
        margins = asdict(self.margins()) if self.open_loop_at else {}
        return {
            **{name: list(getattr(self, name)) for name in ("states", "inputs", "outputs")},
            **{name: getattr(self, name).tolist() for name in "ABCD"},
            "point": dict(self.point),
            "eigenvalues": [[z.real, z.imag] for z in self.eigenvalues.tolist()],
            "modes": modes,
            "warnings": list(self.warnings),
            "time": self.time,
            "methods": dict(self.methods),
            "period": self.period,
            "margins": {k: x if math.isfinite(x) else None for k, x in margins.items()} or None,
        }


def _cut(system: System, name: str) -> Signal:
    from cobond.analysis.linear.plant import cut_links

    with at_place(f"{system.name}: cannot open the loop at {name}"):
        signal, variable = Names(system.members).one(name)[1:]
        if not cut_links(system, signal):
            members = {member.name: member for member in system.members}
            sources = (source for link in system.links for source, _ in link.terms)
            known = listed(dict.fromkeys(members[s.member].label(s.variable) for s in sources))
            raise InputError(
                f"no connection between FMUs carries it. Those that do carry {known or 'nothing'}."
            )
        if not variable.type.startswith("Float"):
            raise InputError(f"a {variable.type} has no slope. Choose a real signal.")
    return signal


def _time(system: System, at: object) -> float:
    start, stop = system.settings.start_time, system.settings.stop_time
    if isinstance(at, Trim) or at in ("start", "steady"):
        return start if at == "start" else stop
    try:
        time = seconds(plain(at))
    except (InputError, TypeError):
        raise InputError(
            f"cannot linearise at {shown(at)}. Choose start, steady or a time."
        ) from None
    if not start <= time <= stop:
        raise InputError(
            f"cannot linearise at {time:g} s: the run is from {start:g} to {stop:g} s. "
            "Give a later stop time if it should go further."
        )
    return time


def linearise(
    scenario: Source,
    *,
    at: str | float | Trim = "start",
    open_loop_at: str | None = None,
    **options: Unpack[Options],
) -> Linearisation:
    """About the start values, the state at a time, a `Trim`, or "steady": the state of rest under
    the inputs of the stop time.

    `open_loop_at` names a connected input or output. The point is still that of the closed loop.
    """
    from cobond.analysis.linear.points import plant_at
    from cobond.analysis.linear.starting import at_rest
    from cobond.analysis.linear.steady import come_to_rest

    scenario = configured(scenario, options)
    if isinstance(at, Trim):
        scenario = scenario.changed(at.values)
    if open_loop_at:  # A group would hide its connections.
        scenario = copy.deepcopy(scenario)
        scenario.data.pop("groups", None)
    system = build_system(scenario, backend=options.get("backend"), engine=options.get("engine"))
    cut, time = _cut(system, open_loop_at) if open_loop_at else None, _time(system, at)
    if isinstance(at, Trim):
        # It begins at the stop time, since an unstable system may not get there.
        later = replace(
            system.settings, start_time=time, stop_time=2 * time - _time(system, "start")
        )
        system = replace(system, settings=later)
    elif system.starts_steady:
        system = at_rest(system)
    with plant_at(system, time, to_rest=at == "steady") as plant:
        warnings = []
        if at == "steady":
            warnings = come_to_rest(plant, "Linearise at the start or at a time instead.")
        elif isinstance(at, Trim):
            if set(plant.names) != set(at.point):
                raise InputError(f"{system.name}: that trim is of another system. Trim this one.")
            plant.move_to(np.array([at.point[name] for name in plant.names]))
            plant.handle_events()
        return replace(_linear(plant, cut, warnings), open_loop_at=open_loop_at or None)


def _linear(plant: Plant, cut: Signal | None, warnings: list[str]) -> Linearisation:
    from cobond.analysis.linear.caveats import caveats
    from cobond.analysis.linear.sampled import SampledLoops

    system, count, size = plant.system, plant.count, len(plant.names)
    warnings = [*warnings, *caveats(plant)]
    slopes = plant.slopes([] if cut else [column.signal for column in system.columns], cut)
    if slopes.infinite:
        raise SimulationError(
            f"{system.name}: {slopes.infinite[0]} has no finite slope at this point, as a square "
            "root has none at zero. Start the states elsewhere."
        )
    if cut:
        slopes = replace(slopes, outputs=0.0 - slopes.outputs)
    states, sampled = tuple(plant.names[:count]), None
    if loops := SampledLoops(plant, slopes, is_cut=bool(cut)):
        period, transition = loops.transition()
        spectrum = modes_of_map(transition, period, [plant.names[n] for n in loops.moving])
        sampled = loops.opened() if cut else loops.closed()
        if not cut:
            warnings.append(
                f"The modes are those of the sampled loops, closed, and seen every {period:g} s: "
                f"a frequency above {0.5 / period:g} Hz shows as a lower one. "
                "A, B, C and D hold between the ticks, where those loops are open."
            )
    else:
        spectrum = modes_of_flow(slopes.rates[:, :count], states)
    if not cut and (held := [c for c in loops.following if slopes.rates[:, c.targets].any()]):
        owners = listed(dict.fromkeys(plant.names[c.targets[0]].partition(".")[0] for c in held))
        warnings.append(f"{owners} samples outside any loop. It is held, and passes no response.")
    linear = Linearisation(
        *(slopes.rates[:, :count], slopes.rates[:, size:]),
        *(slopes.outputs[:, :count], slopes.outputs[:, size:]),
        states=states,
        inputs=tuple(slopes.inputs),
        outputs=tuple(slopes.inputs if cut else (column.name for column in system.columns)),
        point=dict(zip(states, plant.point.tolist(), strict=False)),
        eigenvalues=spectrum[0],
        modes=spectrum[1],
        name=system.name,
        time=plant.time,
        methods={name: box.method for name, box in plant.boxes.items()},
        _sampled=sampled,
    )
    if cut and not len((loop := linear.channel()).A) and not loop.D.any():
        warnings.append(f"Nothing comes back to {slopes.inputs[0]}: no loop is closed through it.")
    return replace(linear, warnings=tuple(warnings))
