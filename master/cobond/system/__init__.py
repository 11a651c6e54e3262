"""A checked, immutable system: all that a run needs. It pickles, and its units are resolved.

Sweeps resume by a hash of the `repr` of most classes here, so keep their names and fields.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cobond.importer.description import Description, InterfaceName, Port, Value, Variable
from cobond.system.outline import Outline
from cobond.system.saved import Resumption
from cobond.system.sources import Formula, Table, only_jumps
from cobond_fmus.recipe import Assembly, Recipe


class Signal(NamedTuple):
    """A variable of one member."""

    member: str
    variable: str
    element: int = 0
    """Its place in an array, counted from zero in row-major order."""


@dataclass(frozen=True)
class Member:
    """One FMU instance."""

    name: str
    fmu: Description
    values: Mapping[str, Value] = field(default_factory=dict)
    """Parameters, start values and constant inputs, in the variables' own units."""
    ports: Mapping[str, Port] = field(default_factory=dict)
    """The FMU's own ports, and those that the scenario declares on it."""
    step: float | None = None
    interface: InterfaceName = "co-simulation"
    get_after_set: bool = False
    """The user declares that its outputs follow its inputs between steps."""
    recipe: Recipe | Assembly | None = None
    """Its equations, for the reference. The master never reads them."""
    process: bool | None = None
    """Whether it has a process of its own. None gives it one where it needs one."""

    @property
    def is_step_code(self) -> bool:
        """Whether it is a user's `Stepper`: a Python step function in place of equations."""
        return self.fmu.is_python and (self.fmu.folder / "resources" / "step_code").is_dir()

    @property
    def can_serialise(self) -> bool:
        interface = getattr(self.fmu, self.interface.replace("-", "_"))
        return bool(interface and interface.rollback and interface.serialises)

    @property
    def has_equations(self) -> bool:
        return self.recipe is not None and not self.is_step_code

    def is_clocked(self, variable: Variable) -> bool:
        """It is read and set only at ticks. In scheduled execution, so is all that can change."""
        if self.interface == "scheduled-execution":
            return variable.variability not in ("constant", "fixed")
        return bool(variable.clock or variable.clocks)

    def label(self, variable: str) -> str:
        """A variable's name in results. Those of an assembly already carry their component's."""
        return variable if isinstance(self.recipe, Assembly) else f"{self.name}.{variable}"


class Link(NamedTuple):
    """`target = offset + sum(gain * output)`: a signal connection, or one equation of a bond."""

    target: Signal
    terms: tuple[tuple[Signal, float], ...]
    offset: float = 0.0


class ValueMap(NamedTuple):
    """Replaces whole numbers on their way to a linked input. Those not listed pass unchanged."""

    target: Signal
    pairs: tuple[tuple[int, int], ...]


class Drive(NamedTuple):
    """An input or tunable parameter that follows a function of time, in its own unit."""

    target: Signal
    source: Formula | Table


class ClockDrive(NamedTuple):
    """The timing that the scenario gives an input clock, in seconds."""

    target: Signal
    ticks: tuple[float, ...] = ()
    interval: float | None = None
    shift: float | None = None
    changes: tuple[tuple[float, float], ...] = ()
    """Times, each with the interval from then on."""


class Bond(NamedTuple):
    """Ports that exchange power. Their equations are among the links."""

    domain: str
    ports: tuple[tuple[str, str], ...]
    """As (member, port). The first gives the shared quantity."""


class Column(NamedTuple):
    """A recorded signal."""

    name: str
    signal: Signal
    unit: str = ""
    description: str = ""


class Limit(NamedTuple):
    """What a check allows a column at all times."""

    column: str
    sign: float
    """1 for an upper limit, and -1 for a lower one."""
    value: float


class Condition(NamedTuple):
    formula: Formula
    signals: tuple[Signal, ...]


@dataclass(frozen=True)
class EccoSettings:
    """Of the Open Simulation Platform's step control."""

    first_step: float
    safety: float
    min_change: float
    max_change: float
    proportional_gain: float
    integral_gain: float
    relative_tolerance: float
    absolute_tolerance: float


@dataclass(frozen=True)
class Settings:
    """Exactly one of `tolerance` and `step` is set."""

    stop_time: float
    output_interval: float
    start_time: float = 0.0
    tolerance: float | None = None
    step: float | None = None
    min_step: float | None = None
    max_step: float | None = None
    scheme: Literal["auto", "jacobi", "gauss-seidel", "implicit"] = "auto"
    degree: int | None = None
    """None chooses it at each step."""
    control: Literal["prediction", "ecco"] = "prediction"
    threads: int | None = None
    """None uses as many as make the run faster."""
    engine: Literal["kernel", "fmpy"] = "kernel"
    # What follows is newer than the stored sweeps, and so stays out of the `repr`.
    plain: bool = field(default=False, repr=False)
    """At a fixed step, do just what a classical master does."""
    is_tolerance_given: bool = field(default=True, repr=False)
    """If not, `tolerance` is the default."""
    ecco: EccoSettings | None = field(default=None, repr=False)

    @property
    def is_plain(self) -> bool:
        return self.plain and self.step is not None


@dataclass(frozen=True)
class Refinement:
    """How one pass of a run differs from what the settings ask for."""

    tolerance: float = 1.0
    """The factor on the tolerance."""
    limits: float = 1.0
    """The factor on the errors that step control does not see, of FMUs' solvers and of events."""
    is_checked: bool = False
    """Its error is measured against another pass."""
    ranges: tuple[float, ...] = ()
    """Of every signal, as the pass before found them."""
    iterates: bool = False
    """The pass before found that iterating the steps pays."""
    max_step: float = math.inf
    max_attempts: float = math.inf
    """The pass is given up after so many attempts at a step."""
    seeks_slow: bool = False
    """A long pass stops early if it finds members that could step far less often than the rest."""
    slow: tuple[str, ...] = ()
    slow_step: float = math.inf
    """The members that do so, and their step."""


@dataclass(frozen=True)
class System:
    name: str
    members: tuple[Member, ...]
    settings: Settings
    columns: tuple[Column, ...]
    links: tuple[Link, ...] = ()
    drives: tuple[Drive, ...] = ()
    bonds: tuple[Bond, ...] = ()
    stop_when: Condition | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """How each table file was read, and which models were merged or had ports turned round."""
    open_inputs_warning: str = ""
    """The one among `warnings` that lists the inputs that nothing feeds."""
    global_error: Literal["control", "estimate", "off"] | None = None
    """None is `control` wherever that is possible, and else `off`."""
    maps: tuple[ValueMap, ...] = ()
    texts: tuple[Column, ...] = ()
    """The recorded strings and binaries, which rows of numbers cannot hold."""
    fmu_log: bool = False
    """The FMUs' debug logging is on, and their messages are printed."""
    real_time: float | None = None
    """The simulated seconds for each second of wall time. None runs as fast as it can."""
    starts_steady: bool = False
    """Its start values are still to be replaced by those of its state of rest."""
    refinement: Refinement = Refinement()
    limits: tuple[Limit, ...] = ()
    clock_drives: tuple[ClockDrive, ...] = ()
    outline: Outline = field(default_factory=Outline, compare=False, repr=False)
    resumption: Resumption | None = None
    """The saved state that the run goes on from."""
    saves_state: bool = False
    """The stop time is only a pause, at which the state is saved."""

    @property
    def first_time(self) -> float:
        """Where the run begins. Steps and rows are counted from `settings.start_time` even so."""
        return self.resumption.state.time if self.resumption else self.settings.start_time

    def fed(self, member: str) -> set[str]:
        """The names of a member's variables that follow a connection, a formula or a table."""
        targets = [*(link.target for link in self.links), *(drive.target for drive in self.drives)]
        return {target.variable for target in targets if target.member == member}

    @property
    def checked(self) -> set[str]:
        """The columns that have limits, so that steps have to follow them between rows."""
        return {limit.column for limit in self.limits}

    @property
    def fed_signals(self) -> list[Signal]:
        fed = [link.target for link in self.links] + [drive.target for drive in self.drives]
        return fed + [drive.target for drive in self.clock_drives]

    @property
    def clocked_signals(self) -> list[Signal]:
        """The clocks that tick on time, and the clocked variables that are fed or recorded."""
        members = {m.name: m for m in self.members if m.fmu.clocks}
        if not members:
            return []
        used = self.fed_signals
        used += [signal for link in self.links for signal, _ in link.terms]
        used += [column.signal for column in (*self.columns, *self.texts)]
        for member in members.values():
            timed = (name for name, clock in member.fmu.clocks.items() if clock.kind != "triggered")
            used += [Signal(member.name, name) for name in timed]
        found = ((signal, members.get(signal.member)) for signal in dict.fromkeys(used))
        return [s for s, m in found if m and m.is_clocked(m.fmu.variables[s.variable])]

    @property
    def gliding_parameters(self) -> list[Signal]:
        """The driven parameters that do not only jump, as those of a timeline do."""
        held = {d.target for d in self.drives if only_jumps(d.source)}
        return [target for target in self.driven_parameters if target not in held]

    @property
    def driven_parameters(self) -> list[Signal]:
        variables = {member.name: member.fmu.variables for member in self.members}
        targets = (drive.target for drive in self.drives)
        return [t for t in targets if variables[t.member][t.variable].causality == "parameter"]
