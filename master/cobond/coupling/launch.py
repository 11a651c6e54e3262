"""From a system to instances and a plan, ready to be initialised."""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from cobond.coupling import faults, strategy
from cobond.coupling.control import Ecco
from cobond.coupling.memory import Memory, Plane, Register
from cobond.coupling.mislabelled import relabelled
from cobond.coupling.parts import Parts
from cobond.coupling.plan import Plan, member_of
from cobond.coupling.planner import Planner
from cobond.coupling.roles import Delivery, cast
from cobond.coupling.rows import RowBuffer, Sink
from cobond.coupling.stepper import Stepper
from cobond.coupling.timing import Timing
from cobond.coupling.vetting import Vetting, solver_tolerance
from cobond.coupling.wiring import Wiring, slots_of
from cobond.engine.board import Board
from cobond.engine.interpreter import Interpreter
from cobond.importer.instance import Instance, Wishes
from cobond.importer.instances import make_instance, prepare
from cobond.scenario.system import System

R = Register


class Launch:
    """Making one runs no FMU's code, and `start` does."""

    def __init__(self, system: System, parts: Parts, board: Board) -> None:
        self._parts, self._board = parts, board
        system, notes = relabelled(system)
        if isinstance(parts.control, Ecco):
            system = replace(system, settings=replace(system.settings, control="ecco"))
        self.cast = cast(system)
        self.settings = self.cast.settings
        self.timing = Timing(self.settings.start_time, self.settings.stop_time)
        if not all(role.is_ours for role in self.cast.roles):
            # Some FMUs' solvers never recover from a very short step.
            share = self.settings.tolerance or (self.settings.step or 0.0) / self.timing.duration
            fineness = min(max(1e-3 * share, self.timing.fineness), 1e-8)
            self.timing = replace(self.timing, fineness=fineness)
        self.wiring = Wiring(system, self.cast.roles)
        self._stepping = [role for role in self.cast.roles if role.period is None]
        self.stuck = [role.name for role in self._stepping if not role.interface.rollback]
        """The members that cannot roll back."""
        self.strategy = strategy.choose(self.wiring, self.settings, self.stuck, parts)
        self.notes = [*notes, *self.cast.notes]

    def start(self, sink: Sink, cleanup: ExitStack) -> Stepper:
        vetting = Vetting(self.wiring, self.settings, self.timing, self._board)
        vetting.limit_degree()
        vetting.find_inexact()
        wiring, settings = self.wiring, vetting.settings
        has_events = any(role.stops_for_events for role in self._stepping)
        may_reject = settings.step is None or (has_events and not self.cast.is_rigid)
        may_reject = may_reject or (not self.stuck and vetting.expects_discards())
        if not self.stuck and (may_reject or self.strategy.scheme.iterates):
            self.stuck = vetting.false_rollbacks()
        self.settings, self.notes = settings, self.notes + vetting.notes
        self.strategy = strategy.choose(wiring, settings, self.stuck, self._parts)
        iterates = self.strategy.scheme.iterates
        saves = not self.stuck and (may_reject or iterates)
        is_watched = self._parts != Parts() or settings.control == "ecco"
        planner = Planner(wiring, settings, self.strategy.stages, iterates, saves, is_watched)
        plan = planner.plan()
        memory = self._memory(plan)
        if settings.engine == "fmpy":
            engine = Interpreter(plan, memory)
        else:
            from cobond.engine.kernel import Kernel

            engine = Kernel(plan, memory)
        members = range(len(wiring.roles))
        engine.attach([self._instance(m, planner, engine, cleanup) for m in members])
        stepper = Stepper(
            planner, plan, memory, engine, RowBuffer(memory, sink), self.timing, self._board
        )
        stepper.arrivals.may_cut &= not self.cast.is_rigid
        cleanup.callback(stepper.crew.close)
        return stepper

    def _memory(self, plan: Plan) -> Memory:
        wiring, timing, settings = self.wiring, self.timing, self.settings
        memory = self._board.memory(
            len(wiring.roles), len(wiring.labels), len(wiring.system.columns)
        )
        for register, value in {
            R.TIME: timing.start,
            R.END: timing.start,
            R.START: timing.start,
            R.INTERVAL: settings.output_interval,
            R.ROWS_UNTIL: timing.stop + timing.snap,
            R.SNAP: timing.snap,
            R.GRACE: timing.grace,
            R.YOUTH: max(timing.youth, 3 * (settings.step or 0.0)),
            R.CALL: -1,
        }.items():
            memory.cells[register] = value
        memory.planes[Plane.LOW], memory.planes[Plane.HIGH] = math.inf, -math.inf
        memory.planes[Plane.GROWN, wiring.continuous :] = 1.0
        calls: list[tuple[str, str] | None] = []
        for op in plan.operations:
            role = None if (member := member_of(op)) is None else wiring.roles[member]
            calls.append((role.name, faults.call_name(op, role.member.fmu.fmi)) if role else None)
        self._board.publish(memory, calls)
        return memory

    def _instance(
        self, member: int, planner: Planner, engine: Interpreter, cleanup: ExitStack
    ) -> Instance:
        role, feeds = self.wiring.roles[member], self.wiring.feeds[member].values()
        curved = [feed for feed in feeds if planner.deliveries.get(feed) is Delivery.CALLBACK]
        references, slots = tuple(feed.variable.reference for feed in curved), slots_of(curved)
        callback = engine.callback(member, references, slots) if curved else None
        wishes = Wishes(role.event_mode, references, partial(engine.memory.curves, slots), callback)
        instance = make_instance(role.name, role.member.fmu, role.interface, wishes, self._board)
        cleanup.callback(instance.close)
        # Rounding can put the end of the last step a few floats beyond the stop time.
        stop = self.timing.stop + self.timing.snap
        prepare(
            instance,
            role.member.values,
            self.timing.start,
            stop,
            solver_tolerance(role, self.settings),
        )
        return instance
