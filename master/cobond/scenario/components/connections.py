"""What feeds each input: a bond, a signal, a constant, a formula, a table, or nothing."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cobond.errors import InputError
from cobond.importer.description import Unit, Variable
from cobond.messages import at, listed, suggest
from cobond.scenario import schema
from cobond.scenario.components import clocks
from cobond.scenario.components.bonds import Branch, End, end_of, ends_of, is_causal
from cobond.scenario.components.maps import value_pairs
from cobond.scenario.components.members import assigned
from cobond.scenario.components.signal_units import inferred_units
from cobond.scenario.formulas import parse_formula
from cobond.scenario.names import Named, Names
from cobond.scenario.reuse import once
from cobond.scenario.units import are_compatible, conversion, magnitude, parse_unit
from cobond.scenario.values import check_requirements, is_numeric
from cobond.system import ClockDrive, Drive, Link, Member, Settings, Signal, System, ValueMap
from cobond.system.sources import Formula, Table


def _signal_link(source: Named, target: Named, signal: schema.Signal) -> Link:
    given, taken = source.variable, target.variable
    if given.clock or taken.clock:
        clocks.check_link(source, target, signal)
    if not (is_numeric(given) and is_numeric(taken)):
        if given.type != taken.type:
            raise InputError(f"a {given.type} cannot feed a {taken.type}.")
        if signal.gain is not None or signal.offset is not None:
            raise InputError(f"a {given.type} takes no gain or offset. Remove it.")
    if given.type.startswith("Float") and not taken.type.startswith("Float"):
        raise InputError(f"{source.name} is real, but {target.name} takes only {taken.type}.")
    gain, offset = 1.0, 0.0
    # Between unlike quantities, as in a sensor or a controller, the user's gain is the conversion.
    if signal.gain is None or are_compatible(given.unit, taken.unit):
        try:
            gain, offset = conversion(
                given.unit, taken.unit, difference=given.difference and taken.difference
            )
        except InputError as error:
            raise InputError(
                f"{source.name} cannot feed {target.name}: {error} If this is meant, write "
                "{ from = ..., to = ..., gain = ... }."
            ) from None
        if offset and given.difference != taken.difference:
            raise InputError(
                f"one of {source.name} and {target.name} is a temperature and the other a "
                "difference of temperatures. Connect like with like."
            )
    factor = 1.0 if signal.gain is None else magnitude(signal.gain, None)
    shift = 0.0 if signal.offset is None else magnitude(signal.offset, taken.unit, difference=True)
    return Link(target.signal, ((source.signal, factor * gain),), factor * offset + shift)


def _differ_in_scale(unit: Unit | None, other: Unit | None) -> bool:
    """And not in their zeros: a block may have made a difference of temperatures."""
    return are_compatible(unit, other) and not conversion(unit, other)[1]


def from_outputs(system: System) -> System:
    """Where a signal reads a port's input, let it read what feeds that input."""
    feeding = {link.target: link for link in system.links}

    def traced(link: Link) -> Link:
        if not any(source in feeding for source, _ in link.terms):
            return link
        terms, offset = list[tuple[Signal, float]](), link.offset
        for source, gain in link.terms:
            feeder = feeding.get(source) or Link(source, ((source, 1.0),))
            terms += [(signal, gain * factor) for signal, factor in feeder.terms]
            offset += gain * feeder.offset
        return Link(link.target, tuple(terms), offset)

    return dataclasses.replace(system, links=tuple(map(traced, system.links)))


class InputSources:
    """Collects links and drives, and sees that no input is fed twice."""

    def __init__(self, members: Sequence[Member], document: schema.Document) -> None:
        self.names = Names(members)
        fmus, values = {m.name: m.fmu for m in members}, {m.name: m.values for m in members}
        self.units = inferred_units(document, fmus, values)
        self.links: list[Link] = []
        """Those of signals. Bonds get theirs once their causality is known."""
        self.maps: list[ValueMap] = []
        self.bonds: list[list[End]] = []
        self.circuit: list[Branch] = []
        self.drives: list[Drive] = []
        self.clock_drives: list[ClockDrive] = []
        self.notes: list[str] = []
        self._feeders: dict[Signal, str] = {}
        self._of_ports: set[Signal] = set()

    def _feed(self, target: Signal, place: str, remedy: str = "Remove one of the two.") -> None:
        if target in self._feeders:
            raise InputError(
                f"{target.member}.{target.variable} is already fed by {self._feeders[target]}, "
                f"so this cannot take effect. {remedy}"
            )
        self._feeders[target] = place

    def _with_unit(self, named: Named) -> Named | None:
        """With the unit that it takes from its connections, if it does."""
        unit = self.units.get(named.name)
        return unit and named._replace(variable=dataclasses.replace(named.variable, unit=unit))

    def _join(self, end: End, place: str) -> None:
        shared, summed = (Signal(end.member.name, q) for q in (end.port.shared, end.port.summed))
        self._feed(
            summed if end.gives else shared, place, "Put all the ports that meet into one bond."
        )
        self._of_ports |= {shared, summed}

    def _find(self, name: str, causality: str) -> list[Named]:
        found = self.names.find(name)
        # Both quantities of a joined port can be read, whichever it turns out to take.
        if causality == "output" and found and found[0].signal in self._of_ports:
            return found
        # An input clock can pass its ticks on.
        if found and found[0].variable.clock and found[0].variable.causality == "input":
            return found
        if found and found[0].variable.causality != causality:
            member, rest = self.names.split(name)
            others = [v.name for v in member.fmu.variables.values() if v.causality == causality]
            raise InputError(
                f"{name} is not an {causality}: its causality is {found[0].variable.causality}. "
                + (suggest(rest, others) if others else f"{member.name} has no {causality}s.")
            )
        return found

    def _drivable(self, name: str) -> list[Named]:
        """The elements of an input, or of a tunable parameter."""
        found = self.names.find(name)
        if not found or found[0].variable.causality != "parameter":
            return self._find(name, "input")
        if found[0].variable.variability != "tunable":
            raise InputError(
                f"{name} is a fixed parameter, and only a tunable one can change during a run. "
                "Give it a value in its component's parameters."
            )
        return found

    def changeable(self, name: str) -> list[Named]:
        """The elements that the timeline sets under this name. They no longer count as open."""
        found = self._drivable(name)
        for target in found:
            if target.signal in self._of_ports:
                raise InputError(f"{name} is in a bond, and only a signal can be overridden.")
            self._feeders.setdefault(target.signal, "[[at]]")
        return [self._with_unit(target) or target for target in found]

    def _assign(self, name: str, value: Any) -> None:
        member, rest = self.names.split(name)
        member = self.names.members[member.name]
        self.names.members[member.name] = changed = assigned(
            member, rest, value, unit=self.units.get(name)
        )
        check_requirements(changed.fmu, changed.values)

    def _added(self, link: Link, target: Named) -> Link:
        """The sum of `link` and the earlier signals into its input, whose link it replaces."""
        earlier = next((other for other in self.links if other.target == link.target), None)
        if earlier is None or not target.variable.type.startswith("Float"):
            raise InputError(f"add needs a real input with an earlier signal, not {target.name}.")
        self.links.remove(earlier)
        return Link(link.target, earlier.terms + link.terms, earlier.offset + link.offset)

    def connect(self, connections: schema.Connections) -> None:
        for number, ports in enumerate(connections.bonds, 1):
            with at(place := f"connections.bonds[{number}]"):
                self.bonds.append(ends_of(self.names, ports))
                for end in self.bonds[-1]:
                    self._join(end, place)
        for written, (plus, minus) in connections.circuit.items():
            with at(place := f'connections.circuit."{written}"'):
                end = end_of(self.names, written)
                if end.port.domain != "Electrical":
                    raise InputError(f"this port is {end.port.domain}. Join it with a bond.")
                if Signal(end.member.name, end.port.shared) not in self._of_ports:
                    self._join(end, place)
                self.circuit.append(Branch(end, (str(plus), str(minus))))
        for number, signal in enumerate(connections.signals, 1):
            with at(place := f"connections.signals[{number}]"):
                for each in clocks.through_transceivers(signal, self.names):
                    self._connect(each, place)

    def _connect(self, signal: schema.Signal, place: str) -> None:
        sources = self._find(signal.source, "output")
        targets = self._find(signal.to, "input")
        if len(sources) != len(targets):
            raise InputError(
                f"{signal.source} has {len(sources)} elements, but {signal.to} has "
                f"{len(targets)}. Connect them one by one, as in NAME[1]."
            )
        for source, target in zip(sources, targets, strict=True):
            if not signal.add:
                self._feed(target.signal, place)
            has_factor = signal.gain is not None or signal.offset is not None
            typed = None if has_factor else self._with_unit(source)
            if not (typed and _differ_in_scale(typed.variable.unit, target.variable.unit)):
                typed = source
            link = _signal_link(typed, target, signal)
            self.links.append(self._added(link, target) if signal.add else link)
            if pairs := value_pairs(source, target, signal):
                self.maps.append(ValueMap(target.signal, pairs))

    def drive(
        self,
        document: schema.Document,
        overrides: Mapping[str, Any],
        folder: Path,
        settings: Settings,
    ) -> None:
        overridden = {self.names.main_name(name) for name in overrides}
        for name, entry in document.inputs.items():
            if name in overrides or (overridden and self.names.main_name(name) in overridden):
                continue
            with at(place := f'inputs."{name}"'):
                for target in self._drivable(name):
                    self._feed(target.signal, place)
                if (found := self.names.find(name)) and found[0].variable.clock:
                    self.clock_drives.append(clocks.clock_drive(entry, found[0], folder, settings))
                    continue
                _check_keys(entry)
                if entry.value is not None:
                    self._assign(name, entry.value)
                    continue
                target = self.names.one(name)
                source = self._converted_source(entry, target, document, folder, settings)
                self.drives.append(Drive(target.signal, source))
                if target.variable.causality == "parameter":
                    # Many FMUs work out what follows from a parameter as initialisation begins.
                    self._assign(name, target.variable.converted(source(settings.start_time)))
        for name in overrides:
            member, rest = self.names.split(name)
            if not any(rest == table for table, _ in getattr(member.recipe, "tables", ())):
                with at(place := f"set {name}"):
                    for target in self.names.find(name):
                        if target.variable.causality == "input":
                            self._feed(target.signal, place)

    def _converted_source(self, entry: schema.Input, target: Named, *rest: Any) -> Formula | Table:
        """In the unit that the target takes from its connections, unless a gain does that job."""
        typed = self._with_unit(target) if entry.gain is None else None
        try:
            return self._source(entry, typed or target, *rest)
        except InputError:
            if typed:
                with suppress(InputError):  # Another quantity passes as bare numbers.
                    return self._source(entry, target, *rest)
            raise

    def _source(
        self,
        entry: schema.Input,
        target: Named,
        document: schema.Document,
        folder: Path,
        settings: Settings,
    ) -> Formula | Table:
        if not is_numeric(target.variable):
            raise InputError(f"{target.name} is a {target.variable.type}. Give it a constant.")
        if entry.formula is not None:
            return _formula(entry, target.variable, document.parameters, settings.start_time)
        from cobond.scenario.tables.drive import table_for

        key = (repr(entry), target.variable, folder, settings.start_time, settings.stop_time)
        table, note = once(key, lambda: table_for(entry, target.variable, folder, settings))
        self.notes.append(f"{target.name} follows {note}")
        return table

    def unused_starts(self, document: schema.Document) -> list[str]:
        """A warning about start values of inputs that something else feeds from the start."""
        given = (f"{name}.{key}" for name, c in document.components.items() for key in c.start)
        fed = [n for n in given if any(e.signal in self._feeders for e in self.names.find(n))]
        if not fed:
            return []
        return [f"{listed(fed)}: a start value of a fed input is only a first guess for loops."]

    def undecided(self) -> set[Signal]:
        """Both quantities of all joined ports, if it is still open which will be the outputs."""
        return self._of_ports if self.circuit or not all(map(is_causal, self.bonds)) else set()

    def loose_nodes(self) -> list[str]:
        """A warning about nodes with a single terminal, which are often misspelt."""
        counts = Counter(node for branch in self.circuit for node in branch.nodes)
        loose = [f'"{node}"' for node, count in counts.items() if count == 1]
        text = f"No current flows at {listed(loose)}: only one terminal of the circuit is there."
        return [text] if loose else []

    def open_inputs(self) -> list[str]:
        """A warning that lists the inputs that nothing feeds, with the values that they keep."""
        entries = []
        for named in self.names:
            variable = named.variable
            is_input = variable.causality == "input" and not variable.alias_of
            is_timed = variable.clock and variable.clock.kind != "triggered"
            if is_input and not is_timed and named.signal not in self._feeders:
                values = self.names.members[named.signal.member].values
                value = values.get(variable.name, variable.start)
                if isinstance(value, tuple) and value:
                    value = value[named.signal.element % len(value)]
                text = f"{value:g}" if isinstance(value, float) else repr(value)
                unit = f" {variable.unit.name}" if variable.unit else ""
                entry = f"{named.name} = {text}{unit}"
                entries.append(f"{named.name} (which never ticks)" if variable.clock else entry)
        return [f"Open inputs keep their start values: {listed(entries, 40)}."] if entries else []


def _check_keys(entry: schema.Input) -> None:
    given = entry.model_fields_set
    if of_clocks := sorted(given & clocks.KEYS):
        raise InputError(f"only a clock takes {listed(of_clocks)}. Remove it.")
    kinds = given & {"value", "formula", "table"}
    if len(kinds) != 1:
        raise InputError('give one of a value, { formula = "..." } and { table = "..." }.')
    unused = given - kinds - ({"unit"} if "formula" in kinds else set())
    if unused and "table" not in kinds:
        raise InputError(
            f"{listed(sorted(unused))} cannot take effect on a {kinds.pop()}. Remove it."
        )


def _formula(
    entry: schema.Input, variable: Variable, parameters: Mapping[str, Any], start_time: float
) -> Formula:
    assert entry.formula is not None
    formula = parse_formula(entry.formula, parameters)
    if entry.unit is not None:
        if variable.unit is None:
            raise InputError(f"{variable.name} has no unit to convert to. Remove the key unit.")
        unit = parse_unit(entry.unit)
        gain, offset = conversion(unit, variable.unit, difference=variable.difference)
        scaling = (("number", gain), ("multiply", 0), ("number", offset), ("add", 0))
        formula = Formula(formula.text, formula.code + scaling)
    if not math.isfinite(formula(start_time)):
        raise InputError(
            f"the formula has no finite value at the start, t = {start_time:g}. "
            "Look for a division by zero, a huge power, or a root or logarithm out of range."
        )
    return formula
