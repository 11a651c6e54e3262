"""Writing the operations of the Plan that a Planner has decided on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cobond.coupling.setup.assembler import Assembler, Operations, references_of
from cobond.coupling.setup.capabilities import Delivery, FeedThrough
from cobond.coupling.setup.feedthrough import FeedthroughOrder
from cobond.coupling.setup.planner import Planner
from cobond.coupling.setup.wiring import WiredOutput, slots_of
from cobond.engine import plan as ops
from cobond.engine import quasi_newton
from cobond.engine.memory import LOG_CELLS, Buffer, padded
from cobond.importer.instances.base import MAX_EVENT_ITERATIONS

_FEWEST_SPANS, _MOST_SPANS, _ENVELOPE_CELLS = 64, 256, 2**16
"""An envelope has a span for every two pixels of a chart, or fewer to keep within these cells."""


class PlanWriter(Planner):
    def plan(self) -> ops.Plan:
        self.assembler = Assembler(self.wiring)
        self.loops: list[ops.Loop] = []
        self.forks: list[tuple[tuple[int, ops.Program], ...]] = []
        self._workspace = LOG_CELLS
        self._envelop, self._watch = self._envelop_operation(), self._watch_operation()
        add, wiring, stop_when = self.assembler.add, self.wiring, self.wiring.system.stop_when
        needs = {
            output: inputs
            for output in self._outputs_of(self.stepping)
            if (inputs := wiring.needs(output)) and self._settles(output)
        }
        self.order = FeedthroughOrder(self.assembler, needs, self.loops)
        start, settle = self._start(), self._settle_event()
        read = add(self._read(list(wiring.all_outputs())))
        self._settling = [self._solved_in_engine(op) for op in self.order.operations]
        log, assembler = add([ops.LogStep()]), self.assembler
        restart = add([ops.RestartHistory(wiring.signals)], self._rows())

        # What a step may jump back to: another sweep of its iteration, or another attempt.
        restores = [ops.Restore(member) for member in self.saved]
        again = add(restores if self.converges else ()).first
        iterate = self._sweep(is_iteration=True) if self.iterates else add()
        guessed = slots_of(self.guessed)
        converge = ops.Converge(
            again, self._reserve(guessed) if self.converges else 0, False, guessed
        )
        converged = add([converge, ops.Jump(0)] if self.converges else []).last - 1
        restore = add(restores)

        is_fixed, compares = self.settings.step is not None, self.settings.degree is None
        first = add([self._next_step()]).first
        saves = add(ops.Save(member) for member in self.saved)
        attempt = self._sweep(is_iteration=False)
        add([converge._replace(is_first=True)] if self.converges else [])
        estimate = add(self._estimate())
        if self.converges:
            assembler.aim(converged, estimate.first)
        if self.controls_step:
            add([ops.ControlStep(restore.first, self.degree + 1, compares)])
        elif not is_fixed:
            add([ops.CheckBand(compares)])
        commit = add(self._commit(), self._rows())
        add([ops.TrackErrors(compares)] if is_fixed and self.keeps_history else [])
        if self._handles_events:
            self._time_event(settle)
        return ops.Plan(
            operations=tuple(assembler.operations),
            sources=(*wiring.sources.values(), *([stop_when.formula] if stop_when else ())),
            loops=tuple(self.loops),
            stages=tuple(self.forks),
            workspace=self._workspace,
            envelop=self._envelop,
            watch=self._watch,
            start=start,
            read=read,
            settle=settle,
            restore=restore,
            attempt=ops.Program(attempt.first, estimate.last),
            saved_attempt=ops.Program(saves.first, estimate.last),
            iterate=iterate,
            estimate=estimate,
            commit=commit,
            log=log,
            restart=restart,
            batch=assembler.since(first),
        )

    def _reserve(self, unknowns: ops.Indices) -> int:
        """Where in the workspace the quasi-Newton method for these slots keeps its state."""
        offset = self._workspace
        self._workspace += quasi_newton.cells_for(len(unknowns))
        return offset

    def _envelop_operation(self) -> ops.Envelop | None:
        if not self.enveloped:
            return None
        signals, offset = 1 + max(map(self.wiring.slot, self.enveloped)), self._workspace
        spans = min(max(_ENVELOPE_CELLS // (4 * signals) * 2, _FEWEST_SPANS), _MOST_SPANS)
        self._workspace += ops.ENVELOPE_HEAD + (1 + spans) * 2 * padded(signals)
        return ops.Envelop(signals, offset, spans)

    def _watch_operation(self) -> ops.Watch:
        system, offset = self.wiring.system, self._workspace
        signals = {column.name: column.signal for column in system.columns if system.limits}
        slots = tuple(self.wiring.slot(signals[limit.column]) for limit in system.limits)
        self._workspace += ops.WATCH_CELLS * len(slots)
        signs = tuple(limit.sign for limit in system.limits)
        return ops.Watch(self.wiring.continuous, offset, self.controls_step, slots, signs)

    def _solved_in_engine(self, op: ops.Operation) -> ops.Operation:
        if not isinstance(op, ops.Solve):
            return op
        loop = self.loops[op.loop]
        if max(loop.slots) >= self.wiring.continuous or len(loop.slots) > quasi_newton.MAX_UNKNOWNS:
            return op
        return ops.Solve(op.loop, self._reserve(loop.slots), tuple(loop.evaluate), loop.slots)

    def _next_step(self) -> ops.Operation:
        if self.settings.step is not None:
            return ops.NextGridStep()
        return ops.NextControlledStep(self.timed) if self.controls_step else ops.NextBatchStep()

    def _rows(self) -> Operations:
        wiring = self.wiring
        if stop_when := wiring.system.stop_when:
            slots = tuple(map(wiring.slot, stop_when.signals))
            yield ops.Condition(len(wiring.sources), wiring.continuous, slots)
        yield self._watch
        yield from [self._envelop] if self._envelop else []
        yield ops.Rows(
            wiring.continuous, tuple(wiring.slot(c.signal) for c in wiring.system.columns)
        )

    def _time_event(self, settle: ops.Program) -> None:
        assembler, timed, signals = self.assembler, self.timed, self.wiring.signals
        begin = assembler.add([ops.BeginEvent(0, timed)], map(ops.EnterEventMode, timed))
        assembler.add(
            assembler.operations[settle.first : settle.last], map(ops.UpdateStates, timed)
        )
        assembler.add([ops.RepeatEvent(begin.last, signals, MAX_EVENT_ITERATIONS, timed)])
        restart: list[ops.Operation] = [ops.RestartHistory(signals), ops.RestartStep()]
        end = assembler.add(map(ops.EnterStepMode, timed), restart, self._rows())
        assembler.aim(begin.first, end.last)

    def _settles(self, output: WiredOutput) -> bool:
        """After a step. ECCO is run classically: held inputs, and outputs as they come."""
        is_ecco = self.settings.control == "ecco" and self.degree == 0
        return self.wiring.can_settle(output) and not is_ecco

    def _corrected(self, members: Iterable[int]) -> list[int]:
        return [m for m in members if self.wiring.roles[m].feed_through is FeedThrough.DERIVATIVE]

    def _sources(self) -> Operations:
        for number, slot in enumerate(self.wiring.sources):
            yield ops.Source(number, slot)

    def _read(self, outputs: list[WiredOutput]) -> Operations:
        yield from self.assembler.get(outputs)
        corrected = self._corrected(self.stepping)
        yield ops.Copy(Buffer.VALUE, Buffer.RAW, slots_of(self._outputs_of(corrected)))
        yield ops.Copy(Buffer.VALUE, Buffer.TAKEN, slots_of(self._inputs_of(corrected)))

    def _finish(self, order: FeedthroughOrder, members: Iterable[int]) -> Operations:
        """Give these members the rest of their inputs."""
        rest = [input for input in self._inputs_of(members) if input not in order.already_set]
        yield from self.assembler.sum(rest, Buffer.VALUE, Buffer.VALUE)
        yield from self.assembler.set(rest, Buffer.VALUE)

    def _pass_strings(self) -> Operations:
        if self.wiring.string_links:
            yield ops.PassStrings()

    def _start(self) -> ops.Program:
        # In Initialization Mode only outputs may be read, and only the linked ones are needed.
        wiring = self.wiring
        needs = {r: wiring.needs(r, at_start=True) for r in wiring.all_outputs() if r.users}
        order = FeedthroughOrder(self.assembler, needs, self.loops, at_start=True)
        everyone = range(len(wiring.roles))
        return self.assembler.add(
            self._sources(), self._pass_strings(), order.operations, self._finish(order, everyone)
        )

    def _settle_event(self) -> ops.Program:
        wiring = self.wiring
        direct = (FeedThrough.DIRECT, FeedThrough.EVENT_MODE)
        members = [m for m in self.stepping if wiring.roles[m].feed_through in direct]
        needs = {
            r: wiring.needs(r) for r in self._outputs_of(self.stepping) if wiring.can_settle(r)
        }
        order = FeedthroughOrder(self.assembler, needs, self.loops)
        return self.assembler.add(
            self._sources(),
            [ops.Line(slots_of(self._outputs_of(self.apart)))],
            order.operations,
            self._finish(order, members),
            self.assembler.sum(self._inputs_of(self.multirate), Buffer.VALUE, Buffer.VALUE),
            self.assembler.record_inputs(),
        )

    def _interpolate(self, outputs: list[WiredOutput]) -> Operations:
        # From degree 1 on, a curve starts where the last one ended, as the standard wants.
        smooth = slots_of(r for r in outputs if r.variable.is_continuous)
        yield ops.Interpolate(min(self.degree, 1), smooth)
        if self.has_high_degrees:
            yield ops.InterpolateHigher(smooth)

    def _sweep(self, is_iteration: bool) -> ops.Program:
        add = self.assembler.add
        first = len(self.assembler.operations)
        # Held inputs of a single stage are sums of the last accepted values, and need no curves.
        is_direct = self.degree == 0 and len(self.stages) == 1 and not is_iteration
        origin = Buffer.HISTORY0 if is_direct else Buffer.CURVE0
        if is_iteration:
            add(self._interpolate(self.coupled))
        elif self.coupled and not is_direct:
            add([ops.Predict(self.wiring.continuous)])
            add([ops.PredictHigher(slots_of(self.guessed))] if self.has_high_degrees else [])
        add([ops.Line(slots_of(self._outputs_of(self.apart)))], self._pass_strings())
        if not is_direct:
            add(self._held_and_known())
        skipped = set(self.stepping).difference(self.saved) if is_iteration else set()
        stepped, pausing = set(skipped), [m for m in self.pausing if m not in skipped]
        for stage in filter(None, ([m for m in each if m not in skipped] for each in self.stages)):
            stepped.update(stage)
            passed_on = [r for r in self._outputs_of(stage) if self._is_passed_on(r, stepped)]
            add(self._inputs(stage, origin), *map(self._set, stage), [ops.Fork(len(self.forks))])
            wanted = {*passed_on, *self.order.in_loops}
            self.forks.append(tuple((m, add(self._step(m, wanted))) for m in stage))
            add(self._interpolate(passed_on))
        add(
            self.assembler.sum(
                self._inputs_of(self.multirate), origin, Buffer.CURVE0, self.degree + 1
            )
        )
        add(self._sources(), map(ops.EnterEventMode, pausing), self._settling)
        add(self._finish(self.order, self.pausing), self.assembler.record_inputs())
        add(self._slow_inputs())
        return self.assembler.since(first)

    def _slow_inputs(self) -> Operations:
        """Their curves are only integrated, so they can wait for the values at the step's end."""
        inputs = self._inputs_of(self.slow)
        origins = {origin for input in inputs for origin in input.origins}
        yield from self._interpolate([output for output in self.coupled if output in origins])
        yield from self.assembler.sum(inputs, Buffer.CURVE0, Buffer.CURVE0, self.degree + 1)

    def _held_and_known(self) -> Operations:
        wiring = self.wiring
        yield ops.Hold(slots_of(r for r in self.coupled if not r.variable.is_continuous))
        yield ops.Hold(tuple(wiring.held.values()))
        for number, slot in enumerate(wiring.sources):
            yield ops.SourceCurve(number, slot, self.degree if slot < wiring.continuous else 0)

    def _inputs(self, stage: Sequence[int], origin: Buffer) -> Operations:
        means = self._inputs_of(stage, Delivery.MEAN)
        inputs = self._inputs_of(stage)
        limited = {
            i: i.limits for i in inputs if i.limits and self.deliveries[i] is not Delivery.HELD
        }
        if not self._needs_all_curves:
            inputs = [i for i in inputs if self.deliveries[i] is not Delivery.MEAN or i in limited]
        yield from self.assembler.sum(inputs, origin, Buffer.CURVE0, self.degree + 1)
        limits = (limit for input in limited for _ in input.slots for limit in limited[input])
        yield ops.Limit(slots_of(limited), tuple(limits))
        yield ops.Copy(Buffer.MEAN, Buffer.TAKEN, slots_of(i for i in means if i in limited))
        unlimited = (input for input in means if input not in limited)
        yield from self.assembler.sum(unlimited, Buffer.MEAN, Buffer.TAKEN)
        corrected = self._corrected(stage)
        curved = self._inputs_of(
            corrected, Delivery.CALLBACK, Delivery.DERIVATIVES, Delivery.SLOPES
        )
        split = self._inputs_of(stage, Delivery.SPLIT)
        yield ops.EndValue(slots_of(self._inputs_of(stage, Delivery.FINAL) + split + curved))
        yield ops.FirstPartValue(slots_of(split))
        yield ops.Copy(
            Buffer.CURVE0, Buffer.TAKEN, slots_of(self._inputs_of(corrected, Delivery.HELD))
        )

    def _set(self, member: int) -> Operations:
        assembler, fmu = self.assembler, self.wiring.roles[member].member.fmu
        constant = self._inputs_of([member], Delivery.MEAN, Delivery.FINAL)
        starting = [
            input
            for input in self._inputs_of([member])
            if self.deliveries[input] not in (Delivery.MEAN, Delivery.FINAL, Delivery.SPLIT)
            and (member not in self.pausing or input.variable.is_continuous)
        ]
        tuned = [input for input in constant if not input.variable.is_continuous]
        if tuned and member in self.pausing:
            yield ops.EnterEventMode(member)
            yield from assembler.set(tuned, Buffer.TAKEN)
            yield ops.LeaveEventMode(member)
            constant = [input for input in constant if input not in tuned]
        yield from assembler.set(starting, Buffer.CURVE0)
        yield from assembler.set(constant, Buffer.TAKEN)
        if inputs := self._inputs_of([member], Delivery.DERIVATIVES):
            orders = (1, 2, 3)[: self.degree]
            references = tuple(each for each in references_of(inputs) for _ in orders)
            yield ops.SetSlopes(member, False, references, slots_of(inputs), orders * len(inputs))
        if inputs := self._inputs_of([member], Delivery.SLOPES):
            names = (
                name for input in inputs for name in fmu.extensions.slopes[input.variable.name]
            )
            references = tuple(fmu.variables[name].reference for name in names)
            yield ops.SetSlopes(member, True, references, slots_of(inputs), ())

    def _step(self, member: int, wanted: set[WiredOutput]) -> Operations:
        wiring, assembler = self.wiring, self.assembler
        role = wiring.roles[member]
        fmu, part = (
            role.member.fmu,
            ops.TO_EVENT if role.event_mode and not role.is_ours else ops.WHOLE,
        )
        if split := self._inputs_of([member], Delivery.SPLIT):
            yield from assembler.set(split, Buffer.RAW)
            yield ops.DoStep(member, ops.FIRST_PART)
            yield from assembler.set(split, Buffer.TAKEN)
        yield ops.DoStep(member, ops.LAST_PART if split else part, self._handles_events)
        if member in self.event_time_slots and fmu.extensions.event_time:
            reference = fmu.variables[fmu.extensions.event_time].reference
            yield ops.Get(member, 0, Buffer.VALUE, (reference,), (self.event_time_slots[member],))
            yield ops.CheckEventTime(member, self.event_time_slots[member])
        outputs = self._outputs_of([member])
        if self._corrected([member]):
            yield from assembler.get(outputs)
            yield ops.Copy(Buffer.VALUE, Buffer.RAW, slots_of(outputs))
        else:
            yield from assembler.get(
                r for r in outputs if r in wanted or not (wiring.needs(r) and self._settles(r))
            )

    def _estimate(self) -> Operations:
        signals = self.wiring.signals
        yield (
            ops.Estimate(signals, self.controls_step)
            if self.keeps_history
            else ops.TrackChanges(signals)
        )
        if self.has_high_degrees:
            yield ops.EstimateHigher(signals)
        if self.settings.step is None:
            sums = (each for input in self.means for each in input.sums)
            slots = {slot for _, terms in sums for slot, _ in terms}
            yield ops.Spread(tuple(sorted(slots)))

    def _commit(self) -> Operations:
        kept = self.keeps_history + (self.settings.step is None)
        yield ops.Accumulate(slots_of(self._inputs_of(self.apart)))
        if self.has_high_degrees:
            yield ops.CommitHigher(self.wiring.signals)
        yield ops.Commit(self.wiring.signals, self.wiring.continuous, kept)
        yield from [ops.LogStep()] if self.settings.step is None else []
        yield from self.meters.values()
        yield from map(ops.LeaveEventMode, self.pausing)
