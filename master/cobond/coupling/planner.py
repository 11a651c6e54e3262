"""From a wired system and its stages to a Plan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from cobond.coupling import plan as ops
from cobond.coupling.assembler import Assembler, Operations, references_of
from cobond.coupling.feedthrough import Settler
from cobond.coupling.memory import Plane
from cobond.coupling.roles import Delivery, Settling, is_multiple
from cobond.coupling.wiring import Feed, Reading, Wiring, slots_of
from cobond.scenario.system import Settings

MAX_DEGREE = 3


def highest_degree(settings: Settings) -> int:
    return MAX_DEGREE if settings.degree is None else settings.degree


def deliveries(wiring: Wiring, degree: int) -> dict[Feed, Delivery]:
    """For the inputs of every member that steps with the others."""
    found = {}
    for number, role in enumerate(wiring.roles):
        if role.period is None:
            through = wiring.feeding_through(number)
            for feed in wiring.feeds[number].values():
                found[feed] = role.delivery(feed.variable, feed in through, degree)
    return found


class Planner:
    def __init__(
        self,
        wiring: Wiring,
        settings: Settings,
        stages: Sequence[Sequence[int]],
        iterates: bool,
        saves: bool,
        is_watched: bool,
    ) -> None:
        """If `is_watched`, even the inputs that are taken as means get their curves."""
        self.wiring, self.settings, self.stages = wiring, settings, stages
        self.iterates, self.saves, self._is_watched = iterates, saves, is_watched
        self.degree = highest_degree(settings)
        self.deliveries = deliveries(wiring, self.degree)
        self.stepping = sorted(member for stage in stages for member in stage)
        self.assembler = Assembler(wiring)
        self.loops: list[ops.Loop] = []
        self.forks: list[tuple[tuple[int, ops.Program], ...]] = []
        roles = wiring.roles
        self.alone = [number for number, role in enumerate(roles) if role.period is not None]
        self.pausing = [
            m for m in self.stepping if roles[m].settling is Settling.EVENT_MODE and wiring.feeds[m]
        ]
        """Members that enter Event Mode at every point, because their inputs jump there."""
        self.alarms = {
            m: wiring.new_slot(f"{roles[m].name} (event time)")
            for m in self.stepping
            if roles[m].member.fmu.extensions.event_time and not roles[m].event_mode
        }
        self.coupled = [r for r in self._readings(self.stepping) if r.users]
        self.means = self._feeds(self.stepping, Delivery.MEAN, Delivery.SPLIT)
        self.meters = dict(self._meters())
        """For the ports of FMUs that keep no ledger of their own."""
        step = settings.step
        is_plain = self.degree == 0 and step and is_multiple(settings.output_interval, step)
        self.keeps_history = not is_plain or bool(wiring.system.stop_when or self.meters)
        """With held inputs and every row on the grid, nothing needs a history."""

    def plan(self) -> ops.Plan:
        add, wiring, stop_when = self.assembler.add, self.wiring, self.wiring.system.stop_when
        needs = {
            reading: feeds
            for reading in self._readings(self.stepping)
            if (feeds := wiring.needs(reading)) and self._settles(reading)
        }
        self.settler = Settler(self.assembler, needs, self.loops)
        start, settle = self._start(), self._settle_event()
        read = add(self._read(list(wiring.all_readings())))

        is_fixed, compares = self.settings.step is not None, self.settings.degree is None
        first = add([ops.Next() if is_fixed else ops.Ahead()]).first
        saves = add(ops.Save(member) for member in self.stepping if self.saves)
        attempt = self._sweep(is_iteration=False)
        add([] if is_fixed else [ops.Guard(compares)])
        commit = add(self._commit())
        if stop_when:
            slots = tuple(map(wiring.slot, stop_when.signals))
            add([ops.Condition(len(wiring.sources), wiring.continuous, slots)])
        columns = tuple(wiring.slot(column.signal) for column in wiring.system.columns)
        add([ops.Rows(wiring.continuous, columns)])
        commit = self.assembler.since(commit.first)
        add([ops.Watch(compares)] if is_fixed and self.keeps_history else [])
        batch = self.assembler.since(first)

        iterate = self._sweep(is_iteration=True) if self.iterates else add()
        restore = add(ops.Restore(member) for member in self.stepping)
        return ops.Plan(
            operations=tuple(self.assembler.operations),
            sources=(*wiring.sources.values(), *([stop_when.formula] if stop_when else ())),
            loops=tuple(self.loops),
            stages=tuple(self.forks),
            start=start,
            read=read,
            settle=settle,
            restore=restore,
            attempt=attempt,
            saved_attempt=ops.Program(saves.first, attempt.last),
            iterate=iterate,
            commit=commit,
            rows=ops.Program(commit.last - 1 - bool(stop_when), commit.last),
            batch=batch,
        )

    def _settles(self, reading: Reading) -> bool:
        """After a step. ECCO is run classically: held inputs, and outputs as they come."""
        is_ecco = self.settings.control == "ecco" and self.degree == 0
        return self.wiring.can_settle(reading) and not is_ecco

    def _readings(self, members: Iterable[int]) -> list[Reading]:
        return [reading for member in members for reading in self.wiring.readings[member].values()]

    def _feeds(self, members: Iterable[int], *ways: Delivery) -> list[Feed]:
        feeds = (feed for member in members for feed in self.wiring.feeds[member].values())
        return [feed for feed in feeds if not ways or self.deliveries[feed] in ways]

    def _corrected(self, members: Iterable[int]) -> list[int]:
        return [m for m in members if self.wiring.roles[m].settling is Settling.DERIVATIVE]

    def _sources(self) -> Operations:
        for number, slot in enumerate(self.wiring.sources):
            yield ops.Source(number, slot)

    def _read(self, readings: list[Reading]) -> Operations:
        yield from self.assembler.get(readings)
        corrected = self._corrected(self.stepping)
        yield ops.Copy(Plane.VALUE, Plane.RAW, slots_of(self._readings(corrected)))
        yield ops.Copy(Plane.VALUE, Plane.TAKEN, slots_of(self._feeds(corrected)))

    def _finish(self, settler: Settler, members: Iterable[int]) -> Operations:
        """Give these members the rest of their inputs."""
        rest = [feed for feed in self._feeds(members) if feed not in settler.already_set]
        yield from self.assembler.sum(rest, Plane.VALUE, Plane.VALUE)
        yield from self.assembler.set(rest, Plane.VALUE)

    def _relay(self) -> Operations:
        if self.wiring.relays:
            yield ops.Relay()

    def _start(self) -> ops.Program:
        # In Initialization Mode only outputs may be read, and only the linked ones are needed.
        wiring = self.wiring
        needs = {r: wiring.needs(r, at_start=True) for r in wiring.all_readings() if r.users}
        settler = Settler(self.assembler, needs, self.loops, at_start=True)
        everyone = range(len(wiring.roles))
        return self.assembler.add(
            self._sources(), self._relay(), settler.operations, self._finish(settler, everyone)
        )

    def _settle_event(self) -> ops.Program:
        wiring = self.wiring
        direct = (Settling.DIRECT, Settling.EVENT_MODE)
        members = [m for m in self.stepping if wiring.roles[m].settling in direct]
        needs = {r: wiring.needs(r) for r in self._readings(self.stepping) if wiring.can_settle(r)}
        settler = Settler(self.assembler, needs, self.loops)
        return self.assembler.add(
            self._sources(),
            [ops.Line(slots_of(self._readings(self.alone)))],
            settler.operations,
            self._finish(settler, members),
            self.assembler.sum(self._feeds(self.alone), Plane.VALUE, Plane.VALUE),
            self.assembler.echo(),
        )

    def _interpolate(self, readings: list[Reading]) -> Operations:
        # From degree 1 on, a curve starts where the last one ended, as the standard wants.
        smooth = slots_of(r for r in readings if r.variable.is_continuous)
        yield ops.Interpolate(min(self.degree, 1), smooth)

    def _sweep(self, is_iteration: bool) -> ops.Program:
        add = self.assembler.add
        first = len(self.assembler.operations)
        # Held inputs of a single stage are sums of the last accepted values, and need no curves.
        is_direct = self.degree == 0 and len(self.stages) == 1 and not is_iteration
        origin = Plane.HISTORY0 if is_direct else Plane.CURVE0
        if is_iteration:
            add(self._interpolate(self.coupled))
        elif self.coupled and not is_direct:
            add([ops.Predict(self.wiring.continuous)])
        add([ops.Line(slots_of(self._readings(self.alone)))], self._relay())
        if not is_direct:
            add(self._held_and_known())
        stepped: set[int] = set()
        for stage in self.stages:
            stepped.update(stage)
            passed_on = [r for r in self._readings(stage) if self._is_passed_on(r, stepped)]
            add(self._inputs(stage, origin), *map(self._set, stage), [ops.Fork(len(self.forks))])
            wanted = {*passed_on, *self.settler.in_loops}
            self.forks.append(tuple((m, add(self._step(m, wanted))) for m in stage))
            add(self._interpolate(passed_on))
        add(self.assembler.sum(self._feeds(self.alone), origin, Plane.CURVE0, self.degree + 1))
        add(self._sources(), map(ops.EnterEventMode, self.pausing), self.settler.operations)
        add(self._finish(self.settler, self.pausing), self.assembler.echo(), self._estimate())
        return self.assembler.since(first)

    def _held_and_known(self) -> Operations:
        wiring = self.wiring
        yield ops.Hold(slots_of(r for r in self.coupled if not r.variable.is_continuous))
        for number, slot in enumerate(wiring.sources):
            yield ops.SourceCurve(number, slot, self.degree if slot < wiring.continuous else 0)

    def _is_passed_on(self, reading: Reading, stepped: set[int]) -> bool:
        """Whether a later stage should see its new value."""
        is_wanted = any(f.member not in stepped and f in self.deliveries for f in reading.users)
        # Until it is corrected, an output made from mean inputs is worse than its prediction.
        is_off = self.wiring.can_settle(reading) and any(
            self.deliveries[feed] is Delivery.MEAN for feed in self.wiring.needs(reading)
        )
        return is_wanted and not is_off

    def _inputs(self, stage: Sequence[int], origin: Plane) -> Operations:
        means = self._feeds(stage, Delivery.MEAN)
        feeds = self._feeds(stage)
        if not self._is_watched:
            feeds = [feed for feed in feeds if self.deliveries[feed] is not Delivery.MEAN]
        yield from self.assembler.sum(feeds, origin, Plane.CURVE0, self.degree + 1)
        yield from self.assembler.sum(means, Plane.MEAN, Plane.TAKEN)
        corrected = self._corrected(stage)
        curved = self._feeds(corrected, Delivery.CALLBACK, Delivery.DERIVATIVES, Delivery.SLOPES)
        split = self._feeds(stage, Delivery.SPLIT)
        yield ops.Final(slots_of(self._feeds(stage, Delivery.FINAL) + split + curved))
        yield ops.Head(slots_of(split))
        yield ops.Copy(Plane.CURVE0, Plane.TAKEN, slots_of(self._feeds(corrected, Delivery.HELD)))

    def _set(self, member: int) -> Operations:
        assembler, fmu = self.assembler, self.wiring.roles[member].member.fmu
        constant = self._feeds([member], Delivery.MEAN, Delivery.FINAL)
        starting = [
            feed
            for feed in self._feeds([member])
            if self.deliveries[feed] not in (Delivery.MEAN, Delivery.FINAL, Delivery.SPLIT)
            and (member not in self.pausing or feed.variable.is_continuous)
        ]
        yield from assembler.set(starting, Plane.CURVE0)
        yield from assembler.set(constant, Plane.TAKEN)
        if feeds := self._feeds([member], Delivery.DERIVATIVES):
            orders = (1, 2, 3)[: self.degree]
            references = tuple(each for each in references_of(feeds) for _ in orders)
            yield ops.SetSlopes(member, False, references, slots_of(feeds), orders * len(feeds))
        if feeds := self._feeds([member], Delivery.SLOPES):
            names = (name for feed in feeds for name in fmu.extensions.slopes[feed.variable.name])
            references = tuple(fmu.variables[name].reference for name in names)
            yield ops.SetSlopes(member, True, references, slots_of(feeds), ())

    def _step(self, member: int, wanted: set[Reading]) -> Operations:
        wiring, assembler = self.wiring, self.assembler
        fmu = wiring.roles[member].member.fmu
        if split := self._feeds([member], Delivery.SPLIT):
            yield from assembler.set(split, Plane.RAW)
            yield ops.DoStep(member, ops.FIRST_PART)
            yield from assembler.set(split, Plane.TAKEN)
        yield ops.DoStep(member, ops.LAST_PART if split else ops.WHOLE)
        if member in self.alarms and fmu.extensions.event_time:
            reference = fmu.variables[fmu.extensions.event_time].reference
            yield ops.Get(member, 0, Plane.VALUE, (reference,), (self.alarms[member],))
            yield ops.Alarm(member, self.alarms[member])
        readings = self._readings([member])
        if self._corrected([member]):
            yield from assembler.get(readings)
            yield ops.Copy(Plane.VALUE, Plane.RAW, slots_of(readings))
        else:
            yield from assembler.get(
                r for r in readings if r in wanted or not (wiring.needs(r) and self._settles(r))
            )

    def _estimate(self) -> Operations:
        yield (ops.Estimate if self.keeps_history else ops.Track)(self.wiring.signals)
        if self.settings.step is None:
            sums = (each for feed in self.means for each in feed.sums)
            slots = {slot for _, terms in sums for slot, _ in terms}
            yield ops.Spread(tuple(sorted(slots)))

    def _meters(self) -> Iterator[tuple[tuple[str, str], ops.Power]]:
        wiring = self.wiring
        for name, port_name in (end for bond in wiring.system.bonds for end in bond.ports):
            member = wiring.index[name]
            role, feeds = wiring.roles[member], wiring.feeds[member]
            if role.period is None and not role.member.fmu.extensions.meters:
                port = role.member.ports[port_name]
                taken, given = wiring.sides(member, port)
                slots = {
                    taken: feeds[taken].slots[0],
                    given: wiring.readings[member][given].slots[0],
                }
                if port.domain == "Thermal":
                    slots[port.shared] = -1
                is_constant = self.deliveries[feeds[taken]] in (Delivery.MEAN, Delivery.FINAL)
                meters = (wiring.new_slot("inflow"), wiring.new_slot("moved"))
                yield (name, port_name), ops.Power(slots[taken], is_constant, slots[given], meters)

    def _commit(self) -> Operations:
        yield ops.Accumulate(slots_of(self._feeds(self.alone)))
        yield ops.Commit(self.wiring.signals, self.wiring.continuous, self.keeps_history)
        yield from self.meters.values()
        yield from map(ops.LeaveEventMode, self.pausing)
