"""The XML files of an FMU, for FMI 3 and 2 and for both back ends."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable

from cobond_fmus.export.layout import Dependencies, Layout, Slot, identifier, layout, token
from cobond_fmus.export.xml_writing import Column, Document, Element, add
from cobond_fmus.language.arrays.slices import pick, split_at_slices, width
from cobond_fmus.language.model import Model, Symbol, total
from cobond_fmus.language.symbolic.averaging import takes_means
from cobond_fmus.language.symbolic.slicing import pieces_of
from cobond_fmus.language.units import BASE_UNITS, Unit

_MOST_DEPENDENCIES = 1_000_000
"""For one array. Beyond it none are listed, which FMI reads as a dependence on everything."""
_WORD = r"[A-Za-z_]\w*(\[\d+(…\d+)?\])?"
_DOTTED = rf"{_WORD}(\.{_WORD})*"
_STRUCTURED = re.compile(rf"{_DOTTED}|der\({_DOTTED}\)", re.ASCII)

# The causality, variability and `initial` of each role.
_KINDS = {
    "time": ("independent", "continuous", None),
    "parameter": ("parameter", "tunable", "exact"),
    "input": ("input", "continuous", None),
    "state": ("output", "continuous", "exact"),
    "discrete": ("output", "discrete", "exact"),
    "output": ("output", "continuous", "calculated"),
    "derivative": ("local", "continuous", "calculated"),
    "meter": ("local", "continuous", "calculated"),
    "event_time": ("local", "discrete", "calculated"),
    "next_event_time": ("local", "discrete", "calculated"),
    "missed": ("local", "discrete", "calculated"),
    "indicator": ("local", "continuous", "calculated"),
    "kink": ("local", "continuous", "calculated"),
    "next_kink_time": ("local", "continuous", "calculated"),
    "slope": ("parameter", "tunable", "exact"),
    "tolerance": ("parameter", "tunable", "exact"),
    "start_time": ("parameter", "fixed", "exact"),
}


def description_files(model: Model, backend: str, fmi: int) -> dict[str, bytes]:
    """The XML members of the archive, by name."""
    description = _Description(model, backend, fmi)
    files = {"modelDescription.xml": description.document.text(description.root())}
    if model.ports:
        files["terminalsAndIcons/terminalsAndIcons.xml"] = Document().text(_terminals(model))
    if backend == "native" and fmi == 3:
        files["sources/buildDescription.xml"] = Document().text(_build_description(model))
    return files


def _number(value: float | None) -> str | None:
    return None if value is None else repr(float(value)).replace("inf", "INF")


class _Description:
    def __init__(self, model: Model, backend: str, fmi: int) -> None:
        self.model = model
        self.native = backend == "native"
        self.fmi = fmi
        self.layout: Layout = layout(model, backend, fmi)
        self.dependencies = Dependencies(model)
        self.document = Document()
        known = (self.layout.known(update.target) for update in model.updates)
        self.updated = {reference for each in known if each for reference in each[1]}
        self.starts = {start.target for start in model.starts}
        self.states = dict(zip(self.layout.of("derivative"), self.layout.of("state"), strict=True))

    def root(self) -> Element:
        model, three = self.model, self.fmi == 3
        structured = all(_STRUCTURED.fullmatch(slot.name) for slot in self.layout.slots)
        root = add(
            None,
            "fmiModelDescription",
            fmiVersion=f"{self.fmi}.0",
            modelName=model.name,
            **{"instantiationToken" if three else "guid": token(model)},
            description=model.description or None,
            generationTool="cobond" if self.native else f"cobond (PythonFMU{'3' if three else ''})",
            variableNamingConvention="structured" if structured else "flat",
            numberOfEventIndicators=None if three else self.layout.count("indicator", "kink"),
        )
        self._interfaces(root)
        self._units(root)
        if self.native:
            categories = add(root, "LogCategories")
            add(categories, "Category", name="logStatusError", description="Why a call failed")
            add(categories, "Category", name="logEvents", description="Events, changes of solver")
        if not three:
            self._annotation(add(add(root, "VendorAnnotations"), "Tool", name="org.cobond"))
        variables = add(root, "ModelVariables")
        for slot in self.layout.slots:
            self._variable(variables, slot)
        self._structure(add(root, "ModelStructure"))
        if three:
            self._annotation(add(add(root, "Annotations"), "Annotation", type="org.cobond"))
        return root

    def _interfaces(self, root: Element) -> None:
        state = "FMUState" if self.fmi == 3 else "FMUstate"
        common: dict[str, object] = {
            "modelIdentifier": identifier(self.model),
            f"canGetAndSet{state}": True,
            f"canSerialize{state}": not self.model.code,
        }
        if self.fmi == 2:
            common["canNotUseMemoryManagementFunctions"] = True
        stepping = {"canHandleVariableCommunicationStepSize": True}
        # An importer's solver does not show the path between its steps, which a delay records.
        exchanges = not self.model.delays
        if not self.native:
            # Python is a library to it, not a tool. PyFMI refuses any FMU with needsExecutionTool.
            add(root, "CoSimulation", **common, **stepping)
        elif self.fmi == 3:
            common["providesDirectionalDerivatives"] = True
            if exchanges:
                add(root, "ModelExchange", **common, needsCompletedIntegratorStep=True)
            add(
                root,
                "CoSimulation",
                **common,
                **stepping,
                providesIntermediateUpdate=True,
                mightReturnEarlyFromDoStep=self.model.has_events,
                hasEventMode=True,
            )
        else:
            common["providesDirectionalDerivative"] = True
            for interface in (
                *([add(root, "ModelExchange", **common)] if exchanges else []),
                add(root, "CoSimulation", **common, **stepping, canInterpolateInputs=True),
            ):
                add(add(interface, "SourceFiles"), "File", name="all.c")

    def _units(self, root: Element) -> None:
        units: dict[str, Unit] = {}
        for slot in self.layout.slots:
            if slot.variable.unit and slot.variable.unit.name:
                units.setdefault(slot.variable.unit.name, slot.variable.unit)
        definitions = add(root, "UnitDefinitions")
        for name, unit in sorted(units.items()):
            add(
                add(definitions, "Unit", name=name),
                "BaseUnit",
                **{base: n for base, n in zip(BASE_UNITS, unit.exponents, strict=True) if n},
                factor=_number(unit.factor) if unit.factor != 1 else None,
                offset=_number(unit.offset or None),
            )

    def _known(self, root: Symbol) -> tuple[str, range] | None:
        return self.layout.known(root.args[0] if isinstance(root, total) else root)

    def _variability(self, piece: Symbol) -> str:
        """That of an output is discrete if it changes only at events."""
        knowns = map(self._known, self.dependencies.direct(piece))
        roles = {known[0] if known else "discrete" for known in knowns}
        return "discrete" if roles - {"parameter"} == {"discrete"} else "continuous"

    def _indices(self, references: range) -> range:
        """How the XML refers to variables: FMI 2 counts them from one."""
        shift = self.fmi == 2
        return range(references.start + shift, references.stop + shift, references.step)

    def _variable(self, parent: Element, slot: Slot) -> None:
        variable, count = slot.variable, len(slot.references)
        causality, kind, initial = _KINDS[slot.role]
        variability: object = kind
        if slot.role == "output":
            pieces = pieces_of(self.model, variable.symbol)
            variability = self.document.column(
                count, [(at, Column(self._variability(piece))) for at, piece in pieces]
            )
        if variable.symbol in self.starts:
            initial = "calculated"
        has_start = initial == "exact" or slot.role == "input"
        limits = [limit for limit in (variable.minimum, variable.above) if limit is not None]
        general = {
            "name": Column(*split_at_slices(variable.name, count)),
            "valueReference": Column(slot.references),
            "description": Column(*split_at_slices(variable.description, count))
            if variable.description
            else None,
            "causality": causality,
            "variability": variability,
            "initial": initial,
        }
        start = Column(list(map(repr, variable.starts)) or str(_number(variable.start or 0.0)))
        typed = {
            "unit": (variable.unit.name or None) if variable.unit else None,
            "relativeQuantity": variable.difference or None,
            "min": _number(max(limits, default=None)),
            "max": _number(variable.maximum),
            "start": start if has_start else None,
        }
        if slot.role == "derivative":
            typed["derivative"] = Column(self._indices(self.states[slot].references))
        if self.native and slot.role == "state" and not self.updated.isdisjoint(slot.references):
            typed["reinit"] = Column([str(n in self.updated).lower() for n in slot.references])
        if self.fmi == 3:
            varies = (self.native and slot.role == "input") or None
            self.document.add(
                parent, count, ("Float64", general | typed | {"intermediateUpdate": varies})
            )
        else:
            self.document.add(parent, count, ("ScalarVariable", general), ("Real", typed))

    def _unknowns(self, parent: Element, tag: str, slots: Iterable[Slot], *roles: str) -> None:
        """List `slots`, each with the knowns in `roles` that it depends on."""
        slots = list(slots)
        if self.fmi == 2 and slots:
            parent, tag = add(parent, tag.removeprefix("ContinuousState") + "s"), "Unknown"
        for slot in slots:
            count, own = len(slot.references), self._indices(slot.references)
            pieces = pieces_of(self.model, slot.variable.symbol)
            found = [(at, *self._needs(piece, roles, pick(own, at))) for at, piece in pieces]
            attributes = {"valueReference" if self.fmi == 3 else "index": Column(own)}
            if count == 1 or sum(len(at) * len(x) for at, x, _ in found) <= _MOST_DEPENDENCIES:
                lists = [(at, _in_order(shared, along)) for at, shared, along in found]
                attributes["dependencies"] = self.document.column(count, lists)
            self.document.add(parent, count, (tag, attributes))

    def _needs(
        self, piece: Symbol, roles: Iterable[str], own: range
    ) -> tuple[set[int], list[range]]:
        """The indices that all its elements depend on, and those that go along with them."""
        roots = self.dependencies.through_switches(piece)
        shared: set[int] = set()
        along = []
        for root in self.dependencies.at_start(roots) if "discrete" in roles else roots:
            known = self._known(root)
            if known and known[0] in roles and (indices := self._indices(known[1])) != own:
                if isinstance(root, total) or len(indices) == 1:
                    shared.update(indices)
                else:
                    along.append(indices)
        return shared, along

    def _structure(self, parent: Element) -> None:
        of = self.layout.of
        running = ("time", "input", "state", *(("parameter",) if self.fmi == 3 else ()))
        starting = ("time", "parameter", "input", "state", "discrete")
        self._unknowns(parent, "Output", of("state", "discrete", "output"), *running)
        self._unknowns(parent, "ContinuousStateDerivative", of("derivative"), *running)
        computed = [s for s in of("state", "discrete") if s.variable.symbol in self.starts]
        self._unknowns(
            parent, "InitialUnknown", [*computed, *of("output", "derivative")], *starting
        )
        if self.fmi == 3:
            for slot in of("indicator", "kink"):
                indicator = {"valueReference": Column(slot.references)}
                self.document.add(parent, len(slot.references), ("EventIndicator", indicator))

    def _annotation(self, parent: Element) -> None:
        def name_of(role: str) -> str | None:
            return next((slot.name for slot in self.layout.of(role)), None)

        cobond = add(
            parent,
            "Cobond",
            format=1,
            getAfterSet=True,
            reusesState=self.native,
            takesMeans=takes_means(self.model) or None,
            tolerance=name_of("tolerance"),
            startTime=name_of("start_time"),
            eventTime=name_of("event_time"),
            nextEventTime=name_of("next_event_time"),
            nextKinkTime=name_of("next_kink_time"),
        )
        slopes = [slot.name for slot in self.layout.of("slope")]
        for n, variable in enumerate(self.model.inputs if slopes else ()):
            first, second, third = slopes[3 * n : 3 * n + 3]
            add(cobond, "Slopes", input=variable.name, first=first, second=second, third=third)
        for meter in self.model.meters:
            add(cobond, "Meter", variable=meter.variable.name, kind=meter.kind, owner=meter.owner)
        for slot in self.layout.slots:
            if slot.variable.above is not None:
                count = len(slot.references)
                elements = Column(*split_at_slices(slot.name, count))
                limit = {"variable": elements, "above": _number(slot.variable.above)}
                self.document.add(cobond, count, ("Limit", limit))
        for requirement in self.model.requirements:
            count = max(map(width, requirement.variables), default=1)
            text, *operands = (
                Column(*split_at_slices(each, count))
                for each in (requirement.text, *requirement.variables)
            )
            rule = {"text": text, "formula": requirement.formula}
            self.document.add(
                cobond,
                count,
                ("Require", rule),
                *(("Operand", {"variable": name}) for name in operands),
            )
        for names in self.model.same_units:
            same = add(cobond, "SameUnit")
            for name in names:
                factor, _, scaled = name.rpartition("*")
                add(same, "Operand", variable=scaled, factor=factor or None)
        for level in self.model.constraints:
            add(cobond, "Constraints", json=level.as_json())
        for port in self.model.ports:
            if port.is_fixed:
                add(cobond, "FixedPort", port=port.name)
            for other, slope in port.slopes:
                add(cobond, "PortSlope", input=port.name, output=other, value=_number(slope))


def _in_order(shared: set[int], along: list[range]) -> Column:
    """At each position, the indices without repeats and in rising order."""
    ordered: list[int | range] = [*shared, *along]
    ordered.sort(key=lambda each: each if isinstance(each, int) else each[0])
    # Indices that are in order at both ends of a slice are so all along it.
    for end in (0, -1) if along else ():
        row = [each if isinstance(each, int) else each[end] for each in ordered]
        if any(a >= b for a, b in itertools.pairwise(row)):
            rows = (sorted(shared.union(own)) for own in zip(*along, strict=True))
            return Column([" ".join(map(str, row)) for row in rows])
    pieces = [each for index in ordered for each in (" ", index)][1:]
    return Column(*(str(each) if isinstance(each, int) else each for each in pieces))


def _terminals(model: Model) -> Element:
    root = add(None, "fmiTerminalsAndIcons", fmiVersion="3.0")
    terminals = add(root, "Terminals")
    for port in model.ports:
        terminal = add(
            terminals,
            "Terminal",
            name=port.name,
            matchingRule="plug",
            terminalKind=f"org.cobond.{port.domain}",
            description=port.description or None,
        )
        for name, kind in ((port.shared, "signal"), (port.summed, "inflow")):
            add(
                terminal,
                "TerminalMemberVariable",
                variableName=name,
                memberName=name.rpartition(".")[2],
                variableKind=kind,
            )
    return root


def _build_description(model: Model) -> Element:
    root = add(None, "fmiBuildDescription", fmiVersion="3.0")
    configuration = add(root, "BuildConfiguration", modelIdentifier=identifier(model))
    add(add(configuration, "SourceFileSet", language="C99"), "SourceFile", name="all.c")
    return root
