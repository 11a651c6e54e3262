"""What one FMU offers, and whether it would load on this machine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cobond.importer import binary
from cobond.importer.dependencies import load_problems
from cobond.importer.description import Description, Interface, Scalar, Variable
from cobond.importer.hosted import wine
from cobond.system import Member
from cobond_fmus.export.compiler import find_compiler


@dataclass(frozen=True)
class VariableFacts:
    name: str
    causality: str
    variability: str
    type: str
    """With its dimensions, if it is an array."""
    start: str
    unit: str
    description: str
    feeds_from: tuple[str, ...] | None
    """The inputs on which it depends directly; None where the FMU does not say."""


@dataclass(frozen=True)
class ClockFacts:
    name: str
    causality: str
    kind: str
    interval: float | None
    """In seconds, if the description gives it."""
    shift: float
    priority: int
    variables: tuple[str, ...]
    """Those that have values when it ticks."""


@dataclass(frozen=True)
class FmuFacts:
    name: str
    file: str
    components: tuple[str, ...]
    is_built: bool
    """cobond built it for this system, from a model."""
    fmi: int
    tool: str
    description: str
    platforms: tuple[str, ...]
    has_sources: bool
    capabilities: dict[str, tuple[str, ...]]
    """By interface."""
    ports: dict[str, str]
    variables: tuple[VariableFacts, ...]
    missing_libraries: tuple[str, ...]
    problems: tuple[str, ...]
    findings: tuple[str, ...]
    """Where it departs from the standard, and what cobond leaves out."""
    clocks: tuple[ClockFacts, ...] = ()


def _capabilities(fmu: Description, interface: Interface) -> tuple[str, ...]:
    steps = interface is fmu.co_simulation
    offered = {
        "variable step" if interface.variable_step else "fixed step": steps,
        f"internal step {interface.internal_step or 0:g} s": bool(interface.internal_step),
        "rollback": interface.rollback,
        "event mode": steps and interface.event_mode,
        "early return": interface.early_return,
        "intermediate update": interface.intermediate_update,
        "input derivatives": interface.input_derivatives,
        "directional derivatives": interface.directional_derivatives,
        "one instance a process": interface.once_per_process,
        "runs in Python": fmu.is_python,
    }
    return tuple(name for name, is_offered in offered.items() if is_offered)


def _text(value: Scalar) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.9g}"
    return value.hex() if isinstance(value, bytes) else repr(value)


def _variable(variable: Variable) -> VariableFacts:
    start, shape = variable.start, ",".join(map(str, variable.shape))
    values = () if start is None else start if isinstance(start, tuple) else (start,)
    return VariableFacts(
        name=variable.name,
        causality=variable.causality,
        variability=variable.variability,
        type=f"{variable.type}[{shape}]" if shape else variable.type,
        start=" ".join(map(_text, values)),
        unit=variable.unit.name if variable.unit else "",
        description=variable.description,
        feeds_from=variable.feeds_from,
    )


def _clocks(fmu: Description) -> Iterator[ClockFacts]:
    clocked: dict[str, list[str]] = {name: [] for name in fmu.clocks}
    for variable in fmu.variables.values():
        for name in () if variable.clock else variable.clocks:
            clocked[name].append(variable.name)
    for name, clock in fmu.clocks.items():
        yield ClockFacts(
            name=name,
            causality=fmu.variables[name].causality,
            kind=clock.kind,
            interval=None if clock.interval is None else float(clock.interval),
            shift=float(clock.shift),
            priority=clock.priority,
            variables=tuple(clocked[name]),
        )


def _problems(fmu: Description, interface: Interface, missing: list[str]) -> Iterator[str]:
    """Adds the libraries that it lacks to `missing`."""
    if (library := binary.shipped_library(fmu, interface)) is None:
        if binary.wine_library(fmu, interface) and not wine.lacking():
            return
        if not binary.has_sources(fmu):
            yield str(binary.no_binary(fmu, interface))
        elif find_compiler() is None:
            yield f"{fmu.origin}: has only sources for {binary.PLATFORM}. Install a C compiler."
        return
    lacking, fault = load_problems(library)
    missing += lacking
    if fault:
        yield f"{fmu.origin}: {fault}. Ask its supplier for a {binary.PLATFORM} build."
    if lacking:
        yield (
            f"{fmu.origin}: needs {', '.join(lacking)}, which this machine lacks. "
            "Install it, or add its folder to LD_LIBRARY_PATH."
        )


def facts_of(fmu: Description, users: Sequence[Member] = ()) -> FmuFacts:
    offered = fmu.interfaces
    used = [member.interface for member in users] or list(offered)[:1]
    missing: list[str] = []
    problems = [p for name in dict.fromkeys(used) for p in _problems(fmu, offered[name], missing)]
    return FmuFacts(
        name=fmu.name,
        file=fmu.origin.name,
        components=tuple(member.name for member in users),
        is_built=bool(users) and users[0].recipe is not None,
        fmi=fmu.fmi,
        tool=fmu.tool,
        description=fmu.description,
        platforms=tuple(binary.platforms(fmu)),
        has_sources=binary.has_sources(fmu),
        capabilities={name: _capabilities(fmu, each) for name, each in offered.items()},
        ports={
            name: f"{port.domain}: shares {port.shared}, sums {port.summed}"
            for name, port in fmu.ports.items()
        },
        variables=tuple(_variable(v) for v in fmu.variables.values() if not v.is_internal),
        missing_libraries=tuple(dict.fromkeys(missing)),
        problems=tuple(dict.fromkeys(problems)),
        findings=fmu.findings,
        clocks=tuple(_clocks(fmu)),
    )
