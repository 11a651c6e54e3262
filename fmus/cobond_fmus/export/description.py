"""The XML files of an FMU, for FMI 3 and 2 and for both back ends."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

from lxml import etree

from cobond_fmus.export.layout import Dependencies, Layout, Slot, identifier, layout, token
from cobond_fmus.language.model import Model
from cobond_fmus.language.units import BASE_UNITS, Unit

Element: TypeAlias = Any

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_WORD = r"[A-Za-z_]\w*(\[\d+\])?"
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
    files = {"modelDescription.xml": _Description(model, backend, fmi).root()}
    if model.ports:
        files["terminalsAndIcons/terminalsAndIcons.xml"] = _terminals(model)
    if backend == "native" and fmi == 3:
        files["sources/buildDescription.xml"] = _build_description(model)
    return {
        name: etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)
        for name, root in files.items()
    }


def _add(parent: Element | None, tag: str, /, **attributes: object) -> Element:
    """A new element, without the attributes that are None."""
    element = etree.Element(tag) if parent is None else etree.SubElement(parent, tag)
    for key, value in attributes.items():
        if value is not None:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            element.set(key, _NOT_XML.sub("\ufffd", text))
    return element


def _number(value: float | None) -> str | None:
    return None if value is None else repr(float(value)).replace("inf", "INF")


class _Description:
    def __init__(self, model: Model, backend: str, fmi: int) -> None:
        self.model = model
        self.native = backend == "native"
        self.fmi = fmi
        self.layout: Layout = layout(model, backend, fmi)
        self.dependencies = Dependencies(model)
        knowns = self.layout.of("time", "parameter", "input", "state", "discrete")
        self.knowns = {slot.variable.symbol: slot for slot in knowns}
        self.updated = {update.target for update in model.updates}
        self.starts = {start.target: start.value for start in model.starts}
        self.states = dict(zip(self.layout.of("derivative"), self.layout.of("state"), strict=True))

    def root(self) -> Element:
        model, three = self.model, self.fmi == 3
        structured = all(_STRUCTURED.fullmatch(slot.name) for slot in self.layout.slots)
        root = _add(
            None,
            "fmiModelDescription",
            fmiVersion=f"{self.fmi}.0",
            modelName=model.name,
            **{"instantiationToken" if three else "guid": token(model)},
            description=model.description or None,
            generationTool="cobond" if self.native else f"cobond (PythonFMU{'3' if three else ''})",
            variableNamingConvention="structured" if structured else "flat",
            numberOfEventIndicators=None if three else len(self.layout.of("indicator", "kink")),
        )
        self._interfaces(root)
        self._units(root)
        if self.native:
            categories = _add(root, "LogCategories")
            _add(categories, "Category", name="logStatusError", description="Why a call failed")
            _add(categories, "Category", name="logEvents", description="Events, changes of solver")
        if not three:
            self._annotation(_add(_add(root, "VendorAnnotations"), "Tool", name="org.cobond"))
        variables = _add(root, "ModelVariables")
        for slot in self.layout.slots:
            self._variable(variables, slot)
        self._structure(_add(root, "ModelStructure"))
        if three:
            self._annotation(_add(_add(root, "Annotations"), "Annotation", type="org.cobond"))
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
            _add(root, "CoSimulation", **common, **stepping)
        elif self.fmi == 3:
            common["providesDirectionalDerivatives"] = True
            if exchanges:
                _add(root, "ModelExchange", **common, needsCompletedIntegratorStep=True)
            _add(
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
                *([_add(root, "ModelExchange", **common)] if exchanges else []),
                _add(root, "CoSimulation", **common, **stepping, canInterpolateInputs=True),
            ):
                _add(_add(interface, "SourceFiles"), "File", name="all.c")

    def _units(self, root: Element) -> None:
        units: dict[str, Unit] = {}
        for slot in self.layout.slots:
            if slot.variable.unit and slot.variable.unit.name:
                units.setdefault(slot.variable.unit.name, slot.variable.unit)
        definitions = _add(root, "UnitDefinitions")
        for name, unit in sorted(units.items()):
            _add(
                _add(definitions, "Unit", name=name),
                "BaseUnit",
                **{base: n for base, n in zip(BASE_UNITS, unit.exponents, strict=True) if n},
                factor=_number(unit.factor) if unit.factor != 1 else None,
                offset=_number(unit.offset or None),
            )

    def _is_discrete(self, slot: Slot) -> bool:
        """Whether it changes only at events."""
        roots = self.dependencies.direct(slot.variable.symbol)
        roles = {self.knowns[root].role if root in self.knowns else "discrete" for root in roots}
        return roles - {"parameter"} == {"discrete"}

    def _index(self, slot: Slot) -> int:
        """How the XML refers to a variable: FMI 2 counts them from one."""
        return slot.reference + (self.fmi == 2)

    def _variable(self, parent: Element, slot: Slot) -> None:
        variable = slot.variable
        causality, variability, initial = _KINDS[slot.role]
        if slot.role == "output" and self._is_discrete(slot):
            variability = "discrete"
        if variable.symbol in self.starts:
            initial = "calculated"
        jumps = variable.symbol in self.updated
        has_start = initial == "exact" or slot.role == "input"
        limits = [limit for limit in (variable.minimum, variable.above) if limit is not None]
        general = {
            "name": variable.name,
            "valueReference": slot.reference,
            "description": variable.description or None,
            "causality": causality,
            "variability": variability,
            "initial": initial,
        }
        typed = {
            "unit": (variable.unit.name or None) if variable.unit else None,
            "relativeQuantity": variable.difference or None,
            "min": _number(max(limits, default=None)),
            "max": _number(variable.maximum),
            "start": _number(variable.start or 0.0) if has_start else None,
            "derivative": self._index(self.states[slot]) if slot.role == "derivative" else None,
            "reinit": (self.native and slot.role == "state" and jumps) or None,
        }
        if self.fmi == 3:
            varies = (self.native and slot.role == "input") or None
            _add(parent, "Float64", **general, **typed, intermediateUpdate=varies)
        else:
            _add(_add(parent, "ScalarVariable", **general), "Real", **typed)

    def _unknowns(self, parent: Element, tag: str, slots: Iterable[Slot], *roles: str) -> None:
        """List `slots`, each with the knowns in `roles` that it depends on."""
        slots = list(slots)
        if self.fmi == 2 and slots:
            parent, tag = _add(parent, tag.removeprefix("ContinuousState") + "s"), "Unknown"
        for slot in slots:
            roots = self.dependencies.through_switches(slot.variable.symbol)
            if "discrete" in roles:  # At the start, where a computed value stands for its formula.
                formulas = [
                    self.starts.get(root, root) for root in self.dependencies.through_delays(roots)
                ]
                roots = self.dependencies.direct(*formulas)
            knowns = [self.knowns[root] for root in roots if root in self.knowns]
            indices = sorted(self._index(k) for k in knowns if k.role in roles and k is not slot)
            _add(
                parent,
                tag,
                **{"valueReference" if self.fmi == 3 else "index": self._index(slot)},
                dependencies=" ".join(map(str, indices)),
            )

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
                _add(parent, "EventIndicator", valueReference=slot.reference)

    def _annotation(self, parent: Element) -> None:
        def name_of(role: str) -> str | None:
            return next((slot.name for slot in self.layout.of(role)), None)

        cobond = _add(
            parent,
            "Cobond",
            format=1,
            getAfterSet=True,
            reusesState=self.native,
            tolerance=name_of("tolerance"),
            startTime=name_of("start_time"),
            eventTime=name_of("event_time"),
            nextEventTime=name_of("next_event_time"),
            nextKinkTime=name_of("next_kink_time"),
        )
        slopes = [slot.name for slot in self.layout.of("slope")]
        for n, variable in enumerate(self.model.inputs if slopes else ()):
            first, second, third = slopes[3 * n : 3 * n + 3]
            _add(cobond, "Slopes", input=variable.name, first=first, second=second, third=third)
        for meter in self.model.meters:
            _add(cobond, "Meter", variable=meter.variable.name, kind=meter.kind, owner=meter.owner)
        for slot in self.layout.slots:
            if slot.variable.above is not None:
                _add(cobond, "Limit", variable=slot.name, above=_number(slot.variable.above))
        for requirement in self.model.requirements:
            rule = _add(cobond, "Require", text=requirement.text, formula=requirement.formula)
            for name in requirement.variables:
                _add(rule, "Operand", variable=name)
        for names in self.model.same_units:
            same = _add(cobond, "SameUnit")
            for name in names:
                _add(same, "Operand", variable=name)
        for level in self.model.constraints:
            _add(cobond, "Constraints", json=level.as_json())
        for port in self.model.ports:
            if port.is_fixed:
                _add(cobond, "FixedPort", port=port.name)
            for other, slope in port.slopes:
                _add(cobond, "PortSlope", input=port.name, output=other, value=_number(slope))


def _terminals(model: Model) -> Element:
    root = _add(None, "fmiTerminalsAndIcons", fmiVersion="3.0")
    terminals = _add(root, "Terminals")
    for port in model.ports:
        terminal = _add(
            terminals,
            "Terminal",
            name=port.name,
            matchingRule="plug",
            terminalKind=f"org.cobond.{port.domain}",
            description=port.description or None,
        )
        for name, kind in ((port.shared, "signal"), (port.summed, "inflow")):
            _add(
                terminal,
                "TerminalMemberVariable",
                variableName=name,
                memberName=name.rpartition(".")[2],
                variableKind=kind,
            )
    return root


def _build_description(model: Model) -> Element:
    root = _add(None, "fmiBuildDescription", fmiVersion="3.0")
    configuration = _add(root, "BuildConfiguration", modelIdentifier=identifier(model))
    _add(_add(configuration, "SourceFileSet", language="C99"), "SourceFile", name="all.c")
    return root
