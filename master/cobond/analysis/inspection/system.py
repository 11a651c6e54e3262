"""What an FMU or a system is, and how it would be run. No FMU's code runs to find out."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Unpack

from cobond.analysis.inspection.fmu import FmuFacts, facts_of
from cobond.analysis.inspection.stiffness import stiff_bonds
from cobond.coupling.parts import Parts
from cobond.coupling.setup import strategy
from cobond.coupling.setup.planner import deliveries, highest_degree
from cobond.coupling.setup.startup import Startup
from cobond.engine.shared_memory import SharedMemory
from cobond.errors import InputError, StopTimeMissing
from cobond.importer import open_fmu
from cobond.messages import listed
from cobond.scenario.build import Options, Source, as_scenario, build_system
from cobond.scenario.files import is_fmu
from cobond.scenario.names import Names
from cobond.system import ClockDrive, Link, Member, Signal, System
from cobond_fmus.recipe import Assembly


@dataclass(frozen=True)
class ComponentFacts:
    name: str
    model: str
    interface: str
    step: float | None
    """Its own communication step, if it has one."""
    rollback: bool
    """As its FMU claims. A run tests the claim first."""
    inputs: tuple[str, ...]
    """The ways in which its inputs reach it during a step."""
    feed_through: str
    """How its outputs follow its inputs at a communication point; empty if none do."""


@dataclass(frozen=True)
class Inspection:
    name: str
    fmus: tuple[FmuFacts, ...]
    problems: tuple[str, ...] = ()
    """What would stop a run on this machine."""
    components: tuple[ComponentFacts, ...] = ()
    experiment: dict[str, float | None] = field(default_factory=dict)
    bonds: tuple[tuple[str, ...], ...] = ()
    """The ports of each. The first gives the shared quantity."""
    connections: dict[str, str] = field(default_factory=dict)
    """What feeds each input, the equations of bonds included."""
    open_inputs: dict[str, str] = field(default_factory=dict)
    """Inputs that nothing feeds, with the values that they keep."""
    loops: tuple[tuple[str, ...], ...] = ()
    """The outputs in each algebraic loop."""
    scheme: str = ""
    scheme_reason: str = ""
    stages: tuple[tuple[str, ...], ...] = ()
    """The components in the order of their steps."""
    lags: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    cuts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The components in each FMU that holds several."""
    notes: tuple[str, ...] = ()
    """Which models were merged and why, which ports were turned round, and how tables were read."""
    stiff_bonds: tuple[str, ...] = ()
    """Those that would be better inside a group, each with its fast mode."""

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        return dataclasses.asdict(self)


def inspect(
    scenario: Source, *, scheme: str | None = None, **options: Unpack[Options]
) -> Inspection:
    """Describe an FMU or a system, and how it would run, without running any FMU's code.

    A scenario's own models are built, which does run their Python files.
    """
    source = as_scenario(scenario)
    try:
        system = build_system(source, scheme=scheme, **options)
    except InputError as error:
        if source.path is not None and is_fmu(source.path):
            # A lone FMU is worth describing even if its default experiment cannot be run.
            facts = facts_of(open_fmu(source.path))
            return Inspection(source.name, (facts,), (*facts.problems, str(error)))
        if not isinstance(error, StopTimeMissing):
            raise
        # Many SSPs leave it to the user, and the wiring does not depend on it.
        options["start_time"], options["stop_time"] = 0.0, 1.0
        found = inspect(source, scheme=scheme, **options)
        return dataclasses.replace(found, experiment={}, problems=(*found.problems, str(error)))
    users: dict[str, list[Member]] = {}
    for member in system.members:
        users.setdefault(member.fmu.sha256, []).append(member)
    fmus = tuple(facts_of(members[0].fmu, members) for members in users.values())
    inspection = _wired(system, fmus)
    try:
        return _planned(inspection, Startup(system, Parts(), SharedMemory()))
    except InputError as error:
        return dataclasses.replace(inspection, problems=(*inspection.problems, str(error)))


def _sum(link: Link, labels: dict[Signal, str]) -> str:
    terms = [
        (gain, labels[signal] if abs(gain) == 1 else f"{abs(gain):.9g} * {labels[signal]}")
        for signal, gain in link.terms
    ]
    terms += [(link.offset, f"{abs(link.offset):.9g}")] if link.offset else []
    text = " ".join(f"{'-' if sign < 0 else '+'} {term}" for sign, term in terms)
    return text[2:] if text.startswith("+") else f"-{text[2:]}"


def _timing(drive: ClockDrive) -> str:
    if drive.interval:
        return f"a tick every {drive.interval:.9g} s" + f" after {drive.shift or 0:.9g} s" * bool(
            drive.shift
        )
    changes = [f"a tick every {interval:.9g} s from t = {t:.9g} s" for t, interval in drive.changes]
    times = listed(f"{time:.9g} s" for time in drive.ticks)
    return ", ".join(changes) or (f"a tick at {times}" if times else "no ticks")


def _wired(system: System, fmus: tuple[FmuFacts, ...]) -> Inspection:
    names = Names(system.members)
    everything = [named for named in names if not named.variable.alias_of]
    labels = {named.signal: named.name for named in everything}
    connections = {labels[link.target]: _sum(link, labels) for link in system.links}
    for target, pairs in system.maps:
        changes = ", ".join(f"{old} to {new}" for old, new in pairs)
        connections[labels[target]] += f", mapping {changes}"
    for drive in system.drives:
        connections[labels[drive.target]] = getattr(drive.source, "text", "a table")
    for each in system.clock_drives:
        earlier = connections.get(labels[each.target])
        connections[labels[each.target]] = ", and ".join(filter(None, (earlier, _timing(each))))
    open_inputs: dict[str, str] = {}
    for named in everything:
        variable, values = named.variable, names.members[named.signal.member].values
        if variable.clock and variable.causality == "input" and named.name not in connections:
            if variable.clock.kind == "triggered":
                open_inputs[named.name] = "no ticks"
        elif variable.causality == "input" and named.name not in connections:
            value = values.get(variable.name, variable.start)
            if isinstance(value, tuple) and value:
                value = value[named.signal.element % len(value)]
            text = f"{value:.9g}" if isinstance(value, float) else repr(value)
            unit = f" {variable.unit.name}" if variable.unit else ""
            (connections if variable.name in values else open_inputs)[named.name] = text + unit
    # The FMUs' findings and the open inputs have sections of their own.
    findings = (f"{fmu.file}: {finding}" for fmu in fmus for finding in fmu.findings)
    shown = {*findings, system.open_inputs_warning}
    return Inspection(
        name=system.name,
        fmus=fmus,
        problems=tuple(problem for fmu in fmus for problem in fmu.problems),
        bonds=tuple(
            tuple(names.members[member].label(port) for member, port in bond.ports)
            for bond in system.bonds
        ),
        connections=connections,
        open_inputs=open_inputs,
        cuts={
            member.name: tuple(name for name, _ in member.recipe.parts)
            for member in system.members
            if isinstance(member.recipe, Assembly)
        },
        notes=system.notes,
        stiff_bonds=tuple(stiff_bonds(system)),
        warnings=tuple(warning for warning in system.warnings if warning not in shown),
    )


def _planned(inspection: Inspection, startup: Startup) -> Inspection:
    wiring, settings, chosen = startup.wiring, startup.settings, startup.strategy
    ways = {i: way.value for i, way in deliveries(wiring, highest_degree(settings)).items()}
    components = tuple(
        ComponentFacts(
            name=role.name,
            model=role.member.fmu.name,
            interface=role.member.interface,
            step=role.period,
            rollback=role.interface.rollback,
            inputs=tuple(dict.fromkeys(ways.get(i, "at its own step") for i in inputs.values())),
            feed_through=role.feed_through.value if wiring.feeding_through(number) else "",
        )
        for number, (role, inputs) in enumerate(zip(wiring.roles, wiring.inputs, strict=True))
    )
    keys = ("start_time", "stop_time", "output_interval", "tolerance", "step")
    return dataclasses.replace(
        inspection,
        components=components,
        experiment={key: getattr(settings, key) for key in keys},
        loops=tuple(
            tuple(sorted(wiring.labels[slot] for output in loop for slot in output.slots))
            for loop in strategy.loops(wiring)
        ),
        scheme=chosen.scheme.name,
        scheme_reason=chosen.reason,
        stages=tuple(tuple(wiring.roles[m].name for m in stage) for stage in chosen.stages),
        lags=chosen.lags,
        warnings=(*inspection.warnings, *startup.notes),
    )
