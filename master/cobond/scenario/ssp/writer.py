"""A system as SSP 1.0: one flat SSD, in the forms that other tools are known to read."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lxml import etree

from cobond.errors import InputError
from cobond.importer.description import Value, Variable
from cobond.scenario.ssp import generated, vendors
from cobond.scenario.ssp.documents import DEFAULT_SSD, Element
from cobond.scenario.ssp.values import kind_of
from cobond.scenario.values import spelled
from cobond.system import Member, Settings, Signal, System
from cobond.system.sources import Formula
from cobond.version import __version__
from cobond_fmus.language.model import Model

_SSP1 = "http://ssp-standard.org/SSP1/SystemStructure"
_SPACES = {
    "ssd": f"{_SSP1}Description",
    "ssc": f"{_SSP1}Common",
    "ssv": f"{_SSP1}ParameterValues",
    "osp": "http://opensimulationplatform.com/SSP/OSPAnnotations",
    "oms": "https://raw.githubusercontent.com/OpenModelica/OMSimulator/master/schema/oms.xsd",
    "cobond": "urn:org.cobond:ssp:1",
}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_STEPS_PER_ROW = 10
"""For tools that need a fixed step, where the system has a tolerance instead."""

Packer = Callable[[Member | Model], str]
"""Puts an FMU into the archive, and gives its name there."""


def with_attributes(element: Element, attributes: Mapping[str, object]) -> Element:
    """Set those that are not None. A character that XML cannot hold is replaced."""
    for key, value in attributes.items():
        if value is not None:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            element.set(key, _NOT_XML.sub("\ufffd", text))
    return element


def _add(parent: Element | None, path: str, /, **attributes: object) -> Element:
    """New elements, one inside the other. The innermost takes the attributes that are not None."""
    for step in path.split("/"):
        prefix, _, name = step.partition(":")
        name = f"{{{_SPACES[prefix]}}}{name}"
        is_root = parent is None
        parent = etree.Element(name, nsmap=_SPACES) if is_root else etree.SubElement(parent, name)
    assert parent is not None
    return with_attributes(parent, attributes)


@dataclass
class _Component:
    content: Member | Model
    connectors: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The kind and the type of each."""


@dataclass(frozen=True)
class _Connection:
    start: tuple[str, str]
    end: tuple[str, str]
    gain: float = 1.0
    offset: float = 0.0
    changes_unit: bool = False
    pairs: tuple[tuple[int, int], ...] = ()
    """Each whole number that is mapped, and what it becomes."""


def _check_scalar(name: str, variable: Variable) -> None:
    if variable.shape:
        raise InputError(f"{name} is an array, which SSP 1.0 cannot hold. Hand over the scenario.")


def _check_unclocked(system: System) -> None:
    members = {member.name: member for member in system.members}
    for signal in system.fed_signals:
        if signal.variable in members[signal.member].fmu.clocks:
            name = members[signal.member].label(signal.variable)
            raise InputError(
                f"{name} is a clock, which SSP 1.0 cannot feed. Hand over the scenario."
            )
    for member in system.members:
        if member.interface == "scheduled-execution":
            raise InputError(
                f"{member.name} needs scheduled execution, which SSP 1.0 lacks. "
                "Hand over the scenario."
            )


class _FlatSystem:
    """The system with one source for each input, as SSP demands."""

    def __init__(self, system: System) -> None:
        self.members = {member.name: member for member in system.members}
        self.components = {member.name: _Component(member) for member in system.members}
        self.connections: list[_Connection] = []
        maps = dict(system.maps)
        for link in system.links:
            if len(link.terms) == 1:
                source, gain = link.terms[0]
                differs = self._variable(source).unit != self._variable(link.target).unit
                ends = self._end(source), self._end(link.target)
                pairs = maps.get(link.target, ())
                if self._variable(source).items and self._variable(link.target).items and pairs:
                    # An item that no entry names would go by its name.
                    own = {number: number for _, number in self._variable(source).items}
                    pairs = tuple({**own, **dict(pairs)}.items())
                self.connections.append(_Connection(*ends, gain, link.offset, differs, pairs))
                continue
            name = self._free_name("sum", link.target)
            model = generated.sum_model(name, [gain for _, gain in link.terms], link.offset)
            self._feed(name, model, link.target)
            for variable, (source, _) in zip(model.inputs, link.terms, strict=True):
                self.components[name].connectors[variable.name] = ("input", "Real")
                self.connections.append(_Connection(self._end(source), (name, variable.name)))
        for target, curve in system.drives:
            if kind_of(self._variable(target).type) != "Real":
                raise InputError(
                    f"{target.member}.{target.variable} is not real, and only real inputs can be "
                    "exported with a formula or a table. Give it a constant."
                )
            name = self._free_name("formula" if isinstance(curve, Formula) else "table", target)
            model = generated.source_model(name, curve, system.settings.start_time)
            self._feed(name, model, target)

    def _variable(self, signal: Signal) -> Variable:
        return self.members[signal.member].fmu.variables[signal.variable]

    def _end(self, signal: Signal) -> tuple[str, str]:
        variable = self._variable(signal)
        _check_scalar(f"{signal.member}.{signal.variable}", variable)
        connector = (variable.causality, kind_of(variable.type))
        self.components[signal.member].connectors[signal.variable] = connector
        return signal.member, signal.variable

    def _free_name(self, kind: str, target: Signal) -> str:
        name = re.sub(r"\W", "_", f"{kind}_{target.member}_{target.variable}", flags=re.ASCII)[:80]
        numbered = (f"{name}_{n}" if n > 1 else name for n in range(1, len(self.components) + 2))
        return next(free for free in numbered if free not in self.components)

    def _feed(self, name: str, model: Model, target: Signal) -> None:
        self.components[name] = _Component(model, {"y": ("output", "Real")})
        self.connections.append(_Connection((name, "y"), self._end(target)))


def _parameter(parent: Element, member: Member, name: str, value: Value) -> None:
    variable = member.fmu.variables[name]
    _check_scalar(f"{member.name}.{name}", variable)
    kind = kind_of(variable.type)
    text: object = value.hex() if isinstance(value, bytes) else spelled(value)
    if kind == "Enumeration":
        names = [item for item, n in variable.items if n == value]
        kind, text = (kind, names[0]) if names else ("Integer", value)
    is_wide = kind == "Integer" and isinstance(value, int) and not -(2**31) <= value < 2**31
    if is_wide or (isinstance(value, str) and _NOT_XML.search(value)):
        raise InputError(f"SSP 1.0 cannot hold the value of {member.name}.{name}. Change it.")
    _add(_add(parent, "ssv:Parameter", name=name), f"ssv:{kind}", value=text)


def _component(parent: Element, name: str, component: _Component, source: str) -> None:
    member = component.content if isinstance(component.content, Member) else None
    is_exchanged = member is not None and member.interface == "model-exchange"
    element = _add(
        parent,
        "ssd:Component",
        name=name,
        source=source,
        type="application/x-fmu-sharedlibrary",
        implementation="ModelExchange" if is_exchanged else "CoSimulation",
    )
    connectors = _add(element, "ssd:Connectors") if component.connectors else None
    for connector, (kind, typed) in component.connectors.items():
        inner = _add(connectors, "ssd:Connector", name=connector, kind=kind)
        if typed != "Enumeration":  # Without a type, a connector has that of its variable.
            _add(inner, f"ssc:{typed}")
    if member is None:
        return
    if member.values:
        # OSP and Ecos choose parameter sets by name, and this one is their custom.
        path = "ssd:ParameterBindings/ssd:ParameterBinding/ssd:ParameterValues/ssv:ParameterSet"
        values = _add(_add(element, path, version="1.0", name="initialValues"), "ssv:Parameters")
        for variable, value in member.values.items():
            _parameter(values, member, variable, value)
    if member.step or member.get_after_set or member.process is not None:
        notes = _add(element, "ssd:Annotations")
        ours = _add(notes, "ssc:Annotation", type=vendors.OURS)
        _add(
            ours,
            "cobond:Settings",
            step=member.step,
            get_after_set=member.get_after_set,
            process=member.process,
        )
        if member.step:
            osp = _add(notes, "ssc:Annotation", type=vendors.OSP)
            _add(osp, "osp:StepSizeHint", value=member.step)


def _connection(parent: Element, connection: _Connection, kind: str) -> None:
    gain, offset = connection.gain, connection.offset
    element = _add(
        parent,
        "ssd:Connection",
        startElement=connection.start[0],
        startConnector=connection.start[1],
        endElement=connection.end[0],
        endConnector=connection.end[1],
        # The factor holds the conversion, since not every tool would make it.
        suppressUnitConversion=connection.changes_unit or None,
    )
    if connection.pairs:
        mapping = _add(element, "ssc:IntegerMappingTransformation")
        for old, new in connection.pairs:
            _add(mapping, "ssc:MapEntry", source=old, target=new)
    if (gain, offset) == (1, 0):
        return
    if kind == "Real":
        _add(element, "ssc:LinearTransformation", factor=gain, offset=offset)
    elif kind == "Boolean" and {offset, gain + offset} <= {0, 1}:
        mapping = _add(element, "ssc:BooleanMappingTransformation")
        for value in (False, True):
            _add(mapping, "ssc:MapEntry", source=value, target=bool(gain * value + offset))
    else:
        raise InputError(
            f"{'.'.join(connection.start)} is not real, and SSP has no gain or offset for it. "
            "Remove them."
        )


def fixed_step(settings: Settings) -> float:
    return settings.step or min(
        settings.output_interval / _STEPS_PER_ROW, settings.max_step or settings.output_interval
    )


def _settings(root: Element, top: Element, system: System) -> None:
    settings, step = system.settings, fixed_step(system.settings)
    oms = _add(top, "ssd:Annotations/ssc:Annotation", type="org.openmodelica")
    path = "oms:Annotations/oms:SimulationInformation/oms:FixedStepMaster"
    _add(oms, path, description="oms-ma", stepSize=step)
    times = {"startTime": settings.start_time, "stopTime": settings.stop_time}
    notes = _add(_add(root, "ssd:DefaultExperiment", **times), "ssd:Annotations")
    osp = _add(notes, "ssc:Annotation", type=vendors.OSP)
    _add(osp, "osp:Algorithm/osp:FixedStepAlgorithm", baseStepSize=step)
    given = {**vars(settings), "global_error": system.global_error, "plain": settings.plain or None}
    keys: dict[str, Any] = {key: given[key] for key in vendors.MASTER_KEYS}
    if settings.step:
        del keys["control"]
    ours = _add(notes, "ssc:Annotation", type=vendors.OURS)
    ours = _add(ours, "cobond:Settings", output_interval=settings.output_interval, **keys)
    for column in system.columns:
        signal, index = column.signal, column.name.partition("[")[2]
        element = "" if signal.variable.endswith(index) else f"[{index}"
        _add(ours, "cobond:Record", name=f"{signal.member}.{signal.variable}{element}")


def description_file(system: System, description: str, pack: Packer) -> Mapping[str, bytes]:
    _check_unclocked(system)
    flat = _FlatSystem(system)
    root = _add(
        None,
        "ssd:SystemStructureDescription",
        version="1.0",
        name=system.name,
        generationTool=f"cobond {__version__}",
    )
    top = _add(root, "ssd:System", name=system.name, description=description or None)
    elements = _add(top, "ssd:Elements")
    for name, component in flat.components.items():
        _component(elements, name, component, pack(component.content))
    connections = _add(top, "ssd:Connections") if flat.connections else None
    for connection in flat.connections:
        owner, connector = connection.start
        _connection(connections, connection, flat.components[owner].connectors[connector][1])
    _settings(root, top, system)
    text = etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)
    return {DEFAULT_SSD: text}
