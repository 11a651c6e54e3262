"""A scenario made into a System, with everything checked before anything runs."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from cobond.errors import InputError
from cobond.messages import at, listed, shown, suggest
from cobond.scenario.components.causality import causal
from cobond.scenario.components.connections import InputSources, from_outputs
from cobond.scenario.components.groups import grouped
from cobond.scenario.components.members import Backend, make_members
from cobond.scenario.components.starts import started
from cobond.scenario.definition import Scenario
from cobond.scenario.files import load
from cobond.scenario.formulas import parse_formula
from cobond.scenario.names import Named, Names, matches
from cobond.scenario.outline import outline_of
from cobond.scenario.reuse import reusing
from cobond.scenario.schema import Document
from cobond.scenario.settings import make_settings
from cobond.scenario.timeline import follow_timeline
from cobond.scenario.units import noting_doubts
from cobond.scenario.values import is_numeric
from cobond.system import Column, Condition, Member, Signal, System
from cobond_fmus.export.compiler import find_compiler

Source: TypeAlias = "Scenario | Mapping[str, Any] | str | os.PathLike[str]"
Engine = Literal["kernel", "fmpy"]

_GET_A_COMPILER = "Install gcc or clang, or run: pip install ziglang"


class Options(TypedDict, total=False):
    """What overrides a scenario for one run. None leaves a key as it is."""

    set: Mapping[str, Any] | None
    backend: Backend | None
    engine: Engine | None
    start_time: float | str | None
    stop_time: float | str | None
    output_interval: float | str | None
    record: Sequence[str] | None
    stop_when: str | None
    tolerance: float | str | None
    step: float | str | None
    global_error: Literal["control", "estimate", "off"] | None
    plain: bool | None
    min_step: float | str | None
    max_step: float | str | None
    degree: int | str | None
    threads: int | None
    fmu_log: bool | None


_EXPERIMENT = ("start_time", "stop_time", "output_interval", "record", "stop_when")
_MASTER = (
    *("tolerance", "step", "global_error", "plain", "min_step", "max_step"),
    *("degree", "threads", "fmu_log", "scheme", "control"),
)


def as_scenario(source: Source) -> Scenario:
    if isinstance(source, Scenario):
        return source
    if not isinstance(source, Mapping | str | os.PathLike):
        raise InputError(f"{shown(source)} is no scenario. Pass a Scenario, a dict or a path.")
    return Scenario(source) if isinstance(source, Mapping) else load(source)


def configured(source: Source, options: Mapping[str, Any]) -> Scenario:
    """The scenario with a run's options written into it."""
    given = {name: value for name, value in options.items() if value is not None}
    known = ("set", "backend", "engine", *_EXPERIMENT, *_MASTER)
    for name in options:
        if name not in known:
            raise InputError(f"there is no option {name}. {suggest(name, known)}")
    if "tolerance" in given and "step" in given:
        raise InputError("give either a tolerance or a step, not both.")
    changes = dict(given.get("set", {}))
    changes.update({f"experiment.{key}": given[key] for key in _EXPERIMENT if key in given})
    changes.update({f"master.{key}": given[key] for key in _MASTER if key in given})
    scenario = as_scenario(source)
    return scenario.changed(changes) if changes else scenario


def _backend_and_engine(options: Options) -> tuple[Backend, Engine, list[str]]:
    """The back end and the engine, and a warning where there is no compiler for the fast ones."""
    backend, engine = options.get("backend"), options.get("engine")
    if backend not in (None, "native", "python"):
        raise InputError(f"there is no backend {shown(backend)}. Choose native or python.")
    if engine not in (None, "kernel", "fmpy"):
        raise InputError(f"there is no engine {shown(engine)}. Choose kernel or fmpy.")
    if (backend, engine) == ("python", "fmpy") or find_compiler() is not None:
        return backend or "native", engine or "kernel", []
    if backend == "native" or engine == "kernel":
        what = "native FMUs need" if backend == "native" else "the kernel needs"
        raise InputError(f"{what} a C compiler, and none was found. {_GET_A_COMPILER}")
    warning = f"No C compiler was found, so this takes the slow path, in Python. {_GET_A_COMPILER}"
    return "python", "fmpy", [warning]


def _numeric(named: Named) -> Named:
    if not is_numeric(named.variable):
        raise InputError(f"{named.name} is a {named.variable.type}, but a number is needed.")
    return named


def _matches_glob(named: Named, pattern: str) -> bool:
    """A glob leaves out the derivatives of states, unless it asks for them."""
    is_unasked = named.variable.name.startswith("der(") and "der(" not in pattern
    return matches(named.name, pattern) and not is_unasked


def _columns(
    document: Document, names: Names, also: Collection[Signal]
) -> tuple[list[Column], list[Column]]:
    """Those of numbers, and those of text. Text is recorded only where it is named in full.

    `also` has the inputs that are recorded by default, beside the outputs and the states.
    """
    signals = [
        named
        for named in names
        if is_numeric(named.variable) and named.variable.causality in ("input", "output", "local")
    ]
    chosen = []
    if document.experiment.record is None:
        chosen = [
            n
            for n in signals
            if n.variable.causality == "output" or n.variable.is_state or n.signal in also
        ]
    with at("experiment.record"):
        for pattern in document.experiment.record or ():
            if "*" not in pattern and "?" not in pattern:
                chosen += names.find(pattern)
            elif found := [named for named in signals if _matches_glob(named, pattern)]:
                chosen += found
            else:
                nearest = suggest(pattern, (named.name for named in signals))
                raise InputError(f"nothing matches {shown(pattern)}. {nearest}")
    for number, check in enumerate(document.checks, 1):
        with at(f"checks[{number}]"):
            chosen.append(_numeric(names.one(check.signal)))
    numbers: list[Column] = []
    texts: list[Column] = []
    for name, signal, variable in {named.name: named for named in chosen}.values():
        column = Column(
            name, signal, variable.unit.name if variable.unit else "", variable.description
        )
        (numbers if is_numeric(variable) else texts).append(column)
    return numbers, texts


def _unrecorded_texts(document: Document, members: Sequence[Member]) -> list[str]:
    if document.experiment.record is not None:
        return []
    texts = [
        member.label(variable.name)
        for member in members
        for variable in member.fmu.variables.values()
        if variable.causality == "output" and not is_numeric(variable)
    ]
    warning = f"Text and bytes are recorded only if experiment.record names them: {listed(texts)}."
    return [warning] if texts else []


def _condition(document: Document, names: Names) -> Condition | None:
    if document.experiment.stop_when is None:
        return None
    signals: dict[Signal, int] = {}

    def number(name: str) -> int:
        return signals.setdefault(_numeric(names.one(name)).signal, len(signals))

    with at("experiment.stop_when"):
        formula = parse_formula(document.experiment.stop_when, document.parameters, number)
        if formula.code[-1][0] not in ("less", "less_equal", "equal", "and", "or", "not", "signal"):
            raise InputError("this is no condition. Compare two things, as in cart.x > 1.")
    return Condition(formula, tuple(signals))


@reusing()
def build_system(
    scenario: Source,
    *,
    scheme: str | None = None,
    control: str | None = None,
    **options: Unpack[Options],
) -> System:
    """Build and open the scenario's FMUs, and resolve every name, unit and connection."""
    scenario = configured(scenario, {**options, "scheme": scheme, "control": control})
    document = scenario.document()
    backend, engine, warnings = _backend_and_engine(options)
    with at(scenario.place), noting_doubts(warnings):
        members = make_members(document, scenario.overrides, scenario.folder, backend)
        settings = make_settings(document, members, engine)
        sources = InputSources(members, document)
        sources.connect(document.connections)
        sources.drive(document, scenario.overrides, scenario.folder, settings)
        unused_starts = sources.unused_starts(document)
        overriders = follow_timeline(document.at, sources, settings, backend)
        open_inputs = sources.open_inputs()
        warnings += document.warnings + open_inputs + unused_starts
        warnings += sources.loose_nodes()
        warnings += _unrecorded_texts(document, members)
        unused = document.master.model_fields_set & {"min_step", "max_step", "control"}
        if settings.step is not None and unused:
            warnings.append(f"A fixed step leaves {listed(sorted(unused))} without effect.")
        if settings.tolerance is not None:
            warnings += [
                f"{member.name} is step code, and the tolerance does not cover the error inside "
                f"its step. Give it its own, as components.{member.name}.step, or compare the run."
                for member in members
                if member.step is None and member.is_step_code
            ]
        for fmu in {member.fmu.sha256: member.fmu for member in members}.values():
            warnings += [f"{fmu.origin.name}: {finding}" for finding in fmu.findings]
        columns, texts = _columns(document, sources.names, sources.undecided())
        system = System(
            name=scenario.name,
            members=(*sources.names.members.values(), *overriders),
            settings=settings,
            columns=tuple(columns),
            links=tuple(sources.links),
            drives=tuple(sources.drives),
            clock_drives=tuple(sources.clock_drives),
            maps=tuple(sources.maps),
            texts=tuple(texts),
            fmu_log=document.master.fmu_log,
            stop_when=_condition(document, sources.names),
            warnings=tuple(warnings),
            notes=tuple(sources.notes),
            open_inputs_warning="".join(open_inputs),
            global_error=document.master.global_error,
            starts_steady=document.experiment.start == "steady",
        )
        system = replace(system, outline=outline_of(system, document, scenario.overrides, sources))
        system, groups = causal(system, sources.bonds, sources.circuit, document.groups, backend)
        system = from_outputs(system)
        return started(grouped(system, groups, backend) if groups else system)
