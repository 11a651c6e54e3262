"""Bringing a system to the time at which it is to be linearised."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from cobond.analysis.linear.boxes import (
    Box,
    ExchangeBox,
    RestartedBox,
    inputs_of,
    states_of,
    with_value,
)
from cobond.analysis.linear.plant import Plant
from cobond.analysis.linear.running import STEPS, LinearBox
from cobond.analysis.reference.equations import FlatSystem
from cobond.analysis.reference.exchange import MixedSystem
from cobond.analysis.reference.integrator import ReferenceIntegrator, failures_as_errors
from cobond.analysis.reference.monolithic import reference_kind
from cobond.coupling.master import Master
from cobond.errors import InputError, SimulationError
from cobond.importer.instances.base import CallFailed
from cobond.messages import listed
from cobond.scenario.names import elements
from cobond.scenario.values import is_numeric
from cobond.system import Member, Signal, System
from cobond_fmus.solvers import Failure

_TOLERANCE = 1e-9
_DOUBLINGS = 8
"""How often the run's length may double, while a co-simulation comes to rest."""
_AT_REST = 1e-5
"""A signal's movement over the last half of such a run, as a share of its size."""


@contextmanager
def plant_at(
    system: System, time: float, restarted: Collection[str] = (), to_rest: bool = False
) -> Iterator[Plant]:
    """Simulate up to `time`: monolithically where the FMUs allow that, else by co-simulation.

    The members `restarted` can be given other parameters. `to_rest` goes on under constant inputs
    if a member can come to rest only by running.
    """
    if system.clocked_signals or system.clock_drives:
        raise InputError(
            f"{system.name}: an FMU's clocks have no linear model. Put a model in its place."
        )
    try:
        with failures_as_errors(system.name), ExitStack() as cleanup:
            if reference_kind(system) and not restarted:
                yield _integrated(system, time, cleanup)
            else:
                yield _co_simulated(system, time, to_rest, cleanup)
    except CallFailed as failure:
        raise SimulationError(
            f"{system.name}: {failure.instance.name} failed in {failure.function}, at or near "
            "the operating point. Choose another."
        ) from None


def _integrated(system: System, time: float, cleanup: ExitStack) -> Plant:
    model: FlatSystem | MixedSystem
    if reference_kind(system) == "equations":
        model = flat = FlatSystem(system)
        flat.refuse_delays("a linear model")
    else:
        model = cleanup.enter_context(MixedSystem(system))
        flat = model.flat
    begin = system.settings.start_time
    y = model.start(begin)
    peaks = abs(y)
    if time > begin:
        integrator = ReferenceIntegrator(begin, time, y, _TOLERANCE)

        def observe(*_: object) -> None:
            np.maximum(peaks, abs(integrator.y), out=peaks)

        integrator.advance(model, time, observe)
        y = integrator.y.copy()
    boxes: dict[str, Box] = {}
    if isinstance(model, MixedSystem):
        model.row(time, y)  # This gives the boxes their inputs.
        first = flat.states
        for name, inner in model.boxes.items():
            if inner.wants_end:
                raise Failure(f"{name} ends the run before t = {time:g} s. Choose an earlier time.")
            boxes[name] = ExchangeBox(inner, time, y[first : (first := first + inner.states)])
    plant = Plant(system, flat, boxes, time, y[: flat.states])
    plant.peaks[: len(peaks)] = peaks
    return plant


def _needed(system: System, member: Member) -> list[Signal]:
    """The member's signals that feed others, or that are recorded."""
    sources = (source for link in system.links for source, _ in link.terms)
    signals = dict.fromkeys([*sources, *(column.signal for column in system.columns)])
    return [signal for signal in signals if signal.member == member.name]


def _changing(member: Member) -> list[Signal]:
    """What can change in a run, and be given as a start value."""
    return [
        named.signal
        for variable in member.fmu.variables.values()
        if variable.settable and is_numeric(variable) and not variable.is_internal
        if variable.causality in ("input", "output", "local") and not variable.alias_of
        for named in elements(member, variable)
    ]


def with_values(member: Member, values: dict[Signal, float]) -> Member:
    given = dict(member.values)
    for signal, value in values.items():
        if signal.member == member.name:
            old = given.get(signal.variable, member.fmu.variables[signal.variable].start)
            given[signal.variable] = with_value(member, old, signal, value)
    return replace(member, values=given)


def _with_held_inputs(member: Member) -> Member:
    """So that it takes the inputs that it is set, and not the master's curves."""
    fmu = member.fmu
    if member.has_equations or not fmu.co_simulation:
        return member
    interface = fmu.co_simulation._replace(intermediate_update=False, input_derivatives=False)
    return replace(member, fmu=replace(fmu, co_simulation=interface))


def _run_to_rest(master: Master, system: System) -> None:
    """A signal that feeds nothing, such as a motor's angle, may go on at a constant rate."""
    start, sources = system.settings.start_time, {s for k in system.links for s, _ in k.terms}
    own = (s for m in system.members if not m.has_equations for s in _needed(system, m))
    signals = sorted({*sources, *own})
    master.set({drive.target: drive.source(master.time) for drive in system.drives})
    extremes = {c.signal: master.outcome.extremes[c.name] for c in system.columns}
    sizes = np.array([max(map(abs, extremes.get(signal, [0.0]))) for signal in signals])
    sizes[~np.isfinite(sizes)] = 0.0
    for _ in range(_DOUBLINGS):
        rows = []
        # Unevenly, so that no period hides between the times.
        for time in (times := start + (master.time - start) * 2 ** np.linspace(0, 1, 17)):
            master.advance(max(time, master.time))
            rows.append([master.get(signal) for signal in signals])
        values = np.reshape(rows, (len(times), len(signals)))
        sizes = np.maximum(sizes, abs(values).max(axis=0))
        rates = (values[-1] - values[0]) / np.ptp(times) * [s not in sources for s in signals]
        spans = np.ptp(values - np.outer(times, rates), axis=0)
        moving = [s for s, x in zip(signals, spans > _AT_REST * sizes, strict=True) if x]
        if not moving:
            return
    raise Failure(
        f"no steady state was found: {listed(f'{s.member}.{s.variable}' for s in moving)} still "
        f"changed at t = {master.time:g} s. Give a later stop time, or linearise at a time."
    )


def _has_switches(member: Member) -> bool:
    variables = (v for v in member.fmu.variables.values() if v.causality in ("output", "local"))
    is_discrete = any(v.variability == "discrete" and not v.is_internal for v in variables)
    return is_discrete or member.fmu.indicator_count > 0


def _co_simulated(system: System, time: float, to_rest: bool, cleanup: ExitStack) -> Plant:
    settings, others = system.settings, [m for m in system.members if not m.has_equations]
    span = settings.stop_time - settings.start_time
    steps = {m.name: m.step or settings.step or settings.output_interval for m in others}
    stop = time + 2 ** (_DOUBLINGS + 1) * span + 2 * STEPS * max(steps.values(), default=0)
    longer = replace(
        system,
        members=tuple(map(_with_held_inputs, system.members)),
        settings=replace(settings, stop_time=stop),
        stop_when=None,
    )
    master = cleanup.enter_context(Master(longer, lambda rows: None, is_open_ended=True))
    master.advance(time)
    frozen, restarted = _frozen(master, system, stop, cleanup)
    if to_rest and any(not restarted[m.name] or _has_switches(m) for m in others):
        _run_to_rest(master, system)
        frozen, restarted = _frozen(master, system, stop, cleanup)
    boxes: dict[str, Box] = {
        m.name: restarted[m.name]
        or LinearBox(master.instances[m.name], m, _needed(system, m), master.time, steps[m.name])
        for m in others
    }
    flat = FlatSystem(frozen)
    flat.refuse_delays("a linear model")
    # Starting serves the clocks once more, and computes start values, so both are then replaced.
    y, first = flat.start(master.time), len(flat.held)
    for member in (member for member in system.members if member.has_equations):
        for variable in member.fmu.variables.values():
            signal = Signal(member.name, variable.name)
            if variable.causality in ("output", "local") and member.label(signal[1]) in flat.names:
                if 0 <= (place := flat.place(signal) - first) < len(y):
                    y[place] = master.get(signal)
                elif len(y) <= place < len(y) + flat.first_switch:
                    flat.knowns[place - len(y)] = master.get(signal)
    flat.knowns = flat.with_consistent_switches(master.time, y, flat.knowns)
    return Plant(frozen, flat, boxes, master.time, y)


def _frozen(
    master: Master, system: System, stop: float, cleanup: ExitStack
) -> tuple[System, dict[str, Box | None]]:
    """The system with its present values as constants, and new instances that start from them."""
    if master.has_ended:
        raise Failure(f"an FMU ends the run at t = {master.time:g} s. Choose an earlier time.")
    changing = [signal for member in system.members for signal in _changing(member)]
    now = {signal: master.get(signal) for signal in (*changing, *system.driven_parameters)}
    frozen = replace(system, members=tuple(with_values(m, now) for m in system.members), drives=())
    others = (member for member in frozen.members if not member.has_equations)
    return frozen, {m.name: _restarted(master, frozen, m, stop, cleanup) for m in others}


def _restarted(
    master: Master, system: System, member: Member, stop: float, cleanup: ExitStack
) -> Box | None:
    """None if a new instance, given the values of the running one, does not behave like it."""
    if not RestartedBox.suits(member):
        return None
    box = RestartedBox(member, master.time, stop)
    cleanup.callback(box.close)
    box.load(np.array([master.get(state.signal) for state, _ in states_of(member)]))
    inputs = {named.signal.variable for named in inputs_of(member)}
    for signal in _needed(system, member):
        # An output that follows an input may lag by a step in the running one.
        feeds = member.fmu.variables[signal.variable].feeds_from
        is_direct = bool(inputs) if feeds is None else bool(feeds)
        if not is_direct and not math.isclose(box.get(signal), master.get(signal), rel_tol=1e-6):
            return None
    return box
