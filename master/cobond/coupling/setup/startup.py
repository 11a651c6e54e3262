"""From a system to instances and a plan, ready to be initialised."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from cobond.coupling import faults
from cobond.coupling.control import Ecco
from cobond.coupling.parts import Parts
from cobond.coupling.probing.adjusting import CapabilityProbes, solver_tolerance
from cobond.coupling.setup import strategy
from cobond.coupling.setup.capabilities import Delivery, capabilities_of, is_uncoupled
from cobond.coupling.setup.joints import find_joints, with_joints
from cobond.coupling.setup.mislabelled import relabelled
from cobond.coupling.setup.planner import Planner
from cobond.coupling.setup.plans import planned
from cobond.coupling.setup.wiring import Wiring, size_of, slots_of
from cobond.coupling.timing import SHORTEST_SHARE, Timing
from cobond.coupling.watcher import Watcher
from cobond.engine.interpreter import Interpreter
from cobond.engine.memory import Buffer, Memory, Register
from cobond.engine.plan import Operation, Plan, member_of
from cobond.engine.rows import RowBuffer, Sink
from cobond.engine.shared_memory import SharedMemory
from cobond.importer.instances.base import Instance, InstanceOptions
from cobond.importer.instances.factory import make_instance, prepare
from cobond.system import Refinement, Signal, System

R = Register

_NEGLIGIBLE_SHARE, _NEGLIGIBLE_RANGE = 1e-9, 1e-30
"""A signal that leaves zero like t^50 is not followed through hundreds of decades: only from this
share of its range in the pass before, or from this size in the first."""


@dataclass(frozen=True)
class Context:
    """What every part of a run works on. All that changes in it is in `memory` and the FMUs."""

    wiring: Wiring
    timing: Timing
    planner: Planner
    plan: Plan
    memory: Memory
    engine: Interpreter
    instances: Sequence[Instance]
    rows: RowBuffer
    watcher: Watcher
    may_reject: bool
    """A step can be rolled back and tried again with another length."""
    is_step_constant: bool
    """An FMU cannot vary its step, so every step has the same length whatever happens."""
    order: int
    """The power of the step with which the run's error grows."""
    refinement: Refinement
    holders: dict[str, Callable[[str], list[Any]]] = field(default_factory=dict)
    """For each member with clocks, what gives a clocked variable's values at its last tick."""

    def publish_timing(self) -> None:
        r, timing, step = self.memory.registers, self.timing, self.planner.settings.step
        r[R.EPSILON], r[R.UNJUDGED] = timing.epsilon, timing.unjudged_interval
        r[R.SHORTEST] = timing.shortest_step
        r[R.STARTUP] = max(timing.startup_interval, 3 * (step or 0.0))

    def read(self, signal: Signal) -> list[Any]:
        """All elements of the signal's variable, straight from its FMU unless it is clocked."""
        if self.holders and self.wiring.is_clocked(signal):
            return self.holders[signal.member](signal.variable)
        member, variable = self.wiring.index[signal.member], self.wiring.variable(signal)
        count = size_of(self.wiring.roles[member].member, variable)
        return list(self.instances[member].get(variable.type, [variable.reference], count))


class Startup:
    """Decides how to run a system from its descriptions. Only `start` runs the FMUs' code."""

    def __init__(
        self, system: System, parts: Parts, shared: SharedMemory, is_open_ended: bool = False
    ) -> None:
        self._parts, self._shared, self._refinement = parts, shared, system.refinement
        shared.prints_log = system.fmu_log
        self._is_open_ended = is_open_ended
        self._may_be_saved = is_open_ended and all(m.can_serialise for m in system.members)
        system, self._relabellings = relabelled(system)
        if isinstance(parts.control, Ecco):
            system = replace(system, settings=replace(system.settings, control="ecco"))
        self._given = system.settings
        has_own_parts = replace(parts, observers=()) != Parts()
        self.is_uncoupled = is_uncoupled(system) and not is_open_ended and not has_own_parts
        if self.is_uncoupled:
            self._relabellings, self._refinement = [], Refinement()
            by_rows = replace(self._given, step=self._given.output_interval, tolerance=None)
            system = replace(system, settings=by_rows)
        self._system = system
        self._decide({}, 0.0)

    def _decide(self, even: Mapping[str, str], least_step: float) -> None:
        """`even` is as for `capabilities_of`. An FMU refuses steps below `least_step`."""
        system, parts = self._system, self._parts
        self.capabilities = capabilities_of(system, even)
        self.settings = self.capabilities.settings
        share = SHORTEST_SHARE
        if not all(role.is_ours for role in self.capabilities.roles):
            # Other people's solvers are made for longer steps than ours.
            share = min(max(1e-3 * (self.settings.tolerance or 1.0), share), 1e-8)
        share *= math.sqrt(self._refinement.limits)
        self.timing = Timing(system, self.settings.step, share, self._is_open_ended, least_step)
        self.wiring = Wiring(system, self.capabilities.roles)
        self._stepping = [role for role in self.capabilities.roles if role.steps_with_others]
        self.no_rollback = [role.name for role in self._stepping if not role.interface.rollback]
        """The members that cannot roll back."""
        self._joints = list(find_joints(self.wiring, self.settings, parts))
        self.wiring.joined.update(input for joint in self._joints for input in joint.levels)
        self._choose_strategy()
        self.notes = [*self._relabellings, *self.capabilities.notes]
        self.uncovered: list[str] = []
        """The sources of error that no pass can tighten."""

    def _choose_strategy(self) -> None:
        for joint in self._joints:
            # Their solver's state is one, so they roll back together or not at all.
            names = [self.wiring.roles[member].name for member in joint.members]
            if not set(names).isdisjoint(self.no_rollback):
                self.no_rollback += [name for name in names if name not in self.no_rollback]
        chosen = strategy.choose(self.wiring, self.settings, self.no_rollback, self._parts)
        self.strategy = with_joints(chosen, self.wiring, self._joints)

    def _probes(self) -> CapabilityProbes:
        return CapabilityProbes(self.wiring, self.settings, self.timing, self._shared)

    def start(self, sink: Sink, cleanup: ExitStack) -> Context:
        if not self.capabilities.is_step_constant:
            even, least_step = self._probes().step_limits()
            if even or least_step > self.timing.shortest_step:
                self._decide(even, least_step)
        assumed = self.wiring.roles, self.settings, [*self.no_rollback]
        probes = self._probes()
        probes.limit_degree()
        probes.find_inexact()
        if self.is_uncoupled:
            probes.note_dependence_on_step(self._given)
        wiring, self.settings = self.wiring, probes.settings
        is_constant = self.capabilities.is_step_constant
        has_events = any(role.stops_for_events for role in self._stepping)
        may_reject = self.settings.step is None or (has_events and not is_constant)
        may_reject = not self.no_rollback and (may_reject or probes.expects_discards())
        if may_reject or self.strategy.may_iterate:
            self.no_rollback += probes.false_rollbacks()
        self.notes += probes.notes
        self._hold_inputs_of_unsolved_loops(probes)
        settings = self.settings
        if (wiring.roles, settings, self.no_rollback) != assumed:
            self._choose_strategy()
        iterates, may_reject = self.strategy.may_iterate, may_reject and not self.no_rollback
        able = [wiring.index[r.name] for r in self._stepping if r.name not in self.no_rollback]
        saved = able if may_reject or iterates else []
        may_reject = bool(saved) and not self.no_rollback and not is_constant
        planner, plan = planned(
            wiring,
            self._parts,
            settings=settings,
            stages=self.strategy.stages,
            iterates=iterates,
            saved=saved,
            may_reject=may_reject,
        )
        memory = self._memory(plan)
        self._shared.publish(memory, map(self._call_of, plan.operations), planner.given_inputs)
        if settings.engine == "fmpy":
            engine = Interpreter(plan, memory)
        else:
            from cobond.engine.kernel import Kernel

            engine = Kernel(plan, memory)
        members = range(len(wiring.roles))
        solvers = ((joint.members, joint.solver(wiring)) for joint in self._joints)
        self._solvers = {member: solver for joined, solver in solvers for member in joined}
        engine.attach([self._instance(m, planner, engine, cleanup) for m in members])
        is_crude = probes.inexact or Delivery.FINAL in planner.deliveries.values()
        self.uncovered = [
            f"the own step of {wiring.roles[member].name}" for member in planner.multirate
        ] + [f"the solver inside {name}" for name in probes.inexact]
        context = Context(
            *(wiring, self.timing, planner, plan, memory, engine, engine.instances),
            rows=RowBuffer(memory, sink),
            watcher=Watcher(planner, plan, memory),
            may_reject=may_reject,
            is_step_constant=is_constant,
            order=1
            if is_crude
            else 2
            if planner.has_inexact_means
            else planner.degree + 1 + 2 * planner.has_high_degrees,
            refinement=self._refinement,
        )
        context.publish_timing()
        # At a low order, even a signal that leaves zero in a straight line is costly to follow.
        is_costly = settings.step is None and (planner.has_inexact_means or planner.degree < 2)
        memory.registers[R.STARTUP_POWER] = 1.0 if is_costly else 3.0
        return context

    def _hold_inputs_of_unsolved_loops(self, probes: CapabilityProbes) -> None:
        """Extrapolating round a loop multiplies its gain. With held inputs, any below 1 is safe."""
        for loop in () if self.settings.plain else strategy.unsolved_loops(self.wiring):
            blocker = strategy.blocker(self.wiring, loop, self.no_rollback)
            if blocker and probes.has_loop(loop):
                self.settings = replace(self.settings, degree=self.settings.degree or 0)
                self.notes.append(
                    f"The algebraic loop through {strategy.through(self.wiring, loop)} is not "
                    f"solved, because {blocker} cannot roll back. Its signals go round once a "
                    "step, which is accurate only for a loop gain well below 1. If that FMU's "
                    "outputs follow its inputs at once, set "
                    f"components.{blocker}.get_after_set = true."
                )

    def _memory(self, plan: Plan) -> Memory:
        wiring, timing, settings = self.wiring, self.timing, self.settings
        memory = self._shared.memory(
            len(wiring.roles), len(wiring.labels), plan.workspace, len(wiring.system.columns)
        )
        for register, value in {
            R.TIME: timing.start,
            R.END: timing.start,
            R.START: timing.start,
            R.STOP_TIME: timing.stop,
            R.INTERVAL: settings.output_interval,
            R.ROWS_UNTIL: timing.stop + timing.epsilon_at(timing.stop),
            R.LOG_STRIDE: 1,
            R.CALL: -1,
        }.items():
            memory.cells[register] = value
        memory.buffers[Buffer.LOW], memory.buffers[Buffer.HIGH] = math.inf, -math.inf
        memory.buffers[Buffer.GROWN, wiring.continuous :] = 1.0
        memory.buffers[Buffer.DEVIATION] = 0.0 if settings.step is None else math.inf
        memory.buffers[Buffer.LAST_RANGE] = math.inf
        if len(self._refinement.ranges) == wiring.signals:
            ranges = np.array(self._refinement.ranges)
            memory.buffers[Buffer.LAST_RANGE, : wiring.signals] = ranges
            memory.buffers[Buffer.KNOWN_RANGE, : wiring.signals] = _NEGLIGIBLE_SHARE * ranges
        elif settings.step is None:
            memory.buffers[Buffer.KNOWN_RANGE] = _NEGLIGIBLE_RANGE
        in_loops = {slot for loop in plan.loops for slot in loop.slots}
        for slot, value in wiring.first_guesses() if in_loops else ():
            if slot in in_loops:
                memory.buffers[Buffer.VALUE, slot] = value
        return memory

    def _call_of(self, op: Operation) -> tuple[str, str] | None:
        if (member := member_of(op)) is None:
            return None
        role = self.wiring.roles[member]
        return role.name, faults.call_name(op, role.member.fmu.fmi)

    def _instance(
        self, member: int, planner: Planner, engine: Interpreter, cleanup: ExitStack
    ) -> Instance:
        role, inputs = self.wiring.roles[member], self.wiring.inputs[member].values()
        curved = [input for input in inputs if planner.deliveries.get(input) is Delivery.CALLBACK]
        curved = [input for input in curved if input not in self.wiring.joined]
        references, slots = tuple(input.variable.reference for input in curved), slots_of(curved)
        callback = engine.callback(member, references, slots) if curved else None
        options = InstanceOptions(
            *(role.event_mode, references, partial(engine.memory.curves, slots), callback),
            is_logging=self.wiring.system.fmu_log,
            is_compiled=role.is_compiled,
            solver=self._solvers.get(member),
            note=self._shared.note_address(),
            process=role.member.process,
            knows_stop_time=not (self._system.saves_state or self._may_be_saved),
            may_rewind=self._is_open_ended and role.interface.rollback and not self.no_rollback,
        )
        instance = make_instance(role.name, role.member.fmu, role.interface, options, self._shared)
        cleanup.callback(instance.close)
        prepare(
            instance,
            role.member.values,
            self.timing.start,
            self.timing.stop,
            solver_tolerance(
                role, self._given if self.is_uncoupled else self.settings, self._refinement
            ),
        )
        return instance
