"""An FMU's model description. Reading it runs none of the FMU's code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from cobond_fmus.starts import Level

Scalar: TypeAlias = float | int | bool | str | bytes
Value: TypeAlias = Scalar | tuple[Scalar, ...]
InterfaceName: TypeAlias = Literal["co-simulation", "model-exchange", "scheduled-execution"]


class Unit(NamedTuple):
    """`value in SI = factor * value + offset`."""

    name: str
    exponents: tuple[int, ...] | None
    """Of kg, m, s, A, K, mol, cd and rad; None where the FMU gives only the name."""
    factor: float = 1.0
    offset: float = 0.0
    is_foreign: bool = False
    """Another tool wrote the definition, which may not agree with the name."""


class Clock(NamedTuple):
    """What an FMU declares of one of its clocks. Times are in seconds."""

    kind: str
    """FMI's intervalVariability: constant, fixed, tunable, changing, countdown or triggered."""
    interval: Fraction | None = None
    shift: Fraction = Fraction()
    priority: int = 0
    """In scheduled execution, the lowest number runs first."""
    has_fractions: bool = False

    @property
    def is_periodic(self) -> bool:
        return self.kind in ("constant", "fixed", "tunable")

    @property
    def is_rescheduled(self) -> bool:
        """Its FMU may give it a new interval in any event."""
        return self.kind == "countdown" or (self.kind == "tunable" and self.interval is None)


@dataclass(frozen=True)
class Variable:
    name: str
    reference: int
    type: str
    """By its FMI 3 name: Float64, Int32, Boolean, String, Enumeration and so on."""
    causality: str
    variability: str
    settable: bool
    """It takes a value before initialisation."""
    start: Value | None = None
    unit: Unit | None = None
    difference: bool = False
    """A unit's offset does not apply, as for a rise in temperature."""
    description: str = ""
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    """An exclusive lower limit."""
    shape: tuple[int | str, ...] = ()
    """Each dimension's size, or the name of the structural parameter that holds it."""
    is_state: bool = False
    is_internal: bool = False
    """It serves the master (a slope, an event time, a meter), and is no signal of the model."""
    intermediate_update: bool = False
    feeds_from: tuple[str, ...] | None = ()
    """The inputs on which an output depends directly; None where the FMU does not say."""
    starts_from: tuple[str, ...] | None = ()
    """The inputs on which it depends during initialisation; None where the FMU does not say."""
    alias_of: str | None = None
    """The variable for which this is only another name, in FMI 3."""
    items: tuple[tuple[str, int], ...] = ()
    """The name and number of each item of an enumeration."""
    is_guess: bool = False
    """Its start value only begins an iteration."""
    clock: Clock | None = None
    """If it is one. Its value is then the number of its ticks so far."""
    clocks: tuple[str, ...] = ()
    """It may be read or set only while one of these ticks."""
    is_initialised: bool = False
    """The FMU lists it among what it calculates during initialisation."""

    @property
    def main_name(self) -> str:
        """The one name by which values and signals refer to it, whichever alias was written."""
        return self.alias_of or self.name

    @property
    def is_continuous(self) -> bool:
        return self.variability == "continuous" and self.type in ("Float64", "Float32")

    @property
    def whole_range(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type, or of an enumeration."""
        bits = int(self.type.lstrip("UInt")) if "Int" in self.type else 64
        lowest = 0 if self.type.startswith("U") else -(1 << bits - 1)
        return lowest, lowest + (1 << bits) - 1

    def holds(self, value: Scalar) -> bool:
        """Whether a whole number is within the range of this variable's type."""
        if "Int" not in self.type or isinstance(value, str | bytes):
            return True
        low, high = self.whole_range
        return low <= value <= high

    def converted(self, number: float) -> float | int | bool:
        """A number as this variable's type holds it."""
        if self.type.startswith("Float"):
            return float(number)
        return number != 0 if self.type == "Boolean" else round(number)


class Port(NamedTuple):
    name: str
    domain: str
    """Electrical, Translational, Rotational, Hydraulic or Thermal."""
    shared: str
    """The name of the variable that is equal across a bond."""
    summed: str
    """The name of the variable that sums to zero at a bond."""
    inward: float = 1.0
    """1 where `summed` is positive into the component, -1 where it is positive out of it."""


class Meter(NamedTuple):
    """A variable in which an FMU keeps an entry of its energy ledger."""

    variable: str
    kind: str
    owner: str


class Interface(NamedTuple):
    """What an FMU offers for co-simulation, model exchange or scheduled execution."""

    identifier: str
    variable_step: bool = True
    internal_step: float | None = None
    rollback: bool = False
    event_mode: bool = False
    early_return: bool = False
    intermediate_update: bool = False
    input_derivatives: bool = False
    directional_derivatives: bool = False
    once_per_process: bool = False
    evaluates_states: bool = False
    """It works out its discrete states in fmi3EvaluateDiscreteStates."""
    serialises: bool = False


class Requirement(NamedTuple):
    """A relation between parameters. In `formula`, x0, x1 and so on stand for `variables`."""

    text: str
    formula: str
    variables: tuple[str, ...]


@dataclass(frozen=True)
class Extensions:
    """What an FMU announces in its `org.cobond` annotation, beyond the standard."""

    get_after_set: bool = False
    reuses_state: bool = False
    takes_means: bool = False
    """Over a step that is short beside its time constants, only its inputs' means matter."""
    slopes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For an input, the parameters that take its first three derivatives."""
    tolerance: str | None = None
    """The parameter that takes the tolerance, in an FMU that ignores the FMI call's argument."""
    start_time: str | None = None
    """The parameter that takes the start time, for the same reason."""
    event_time: str | None = None
    next_event_time: str | None = None
    next_kink_time: str | None = None
    meters: tuple[Meter, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    constraints: tuple[Level, ...] = ()
    """What ties its declared states to each other, for start values to meet."""
    same_units: tuple[tuple[str, ...], ...] = ()
    """Sets of variables that declare no unit, but must all have the same. One may be scaled by a
    parameter, which is written `k*u`."""
    fixed_ports: tuple[str, ...] = ()
    port_slopes: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """Of one port's output by a port's input, where it follows at once. NaN if it is not linear."""


class Experiment(NamedTuple):
    start_time: float | None = None
    stop_time: float | None = None
    tolerance: float | None = None
    step: float | None = None


@dataclass(frozen=True)
class Description:
    origin: Path
    """The file or folder that the user named."""
    folder: Path
    """Where it lies unpacked."""
    sha256: str
    fmi: int
    name: str
    token: str
    description: str
    tool: str
    variables: Mapping[str, Variable]
    ports: Mapping[str, Port]
    co_simulation: Interface | None
    model_exchange: Interface | None
    extensions: Extensions
    experiment: Experiment
    is_python: bool = False
    """It runs in this process's interpreter, as the exports of pythonfmu do."""
    findings: tuple[str, ...] = ()
    """Where it departs from the standard. These are warnings: such FMUs often run well."""
    state_count: int = 0
    indicator_count: int = 0
    """For model exchange in FMI 1 and 2. An FMI 3 instance is asked for these two instead."""
    derivatives: tuple[tuple[str, str], ...] = ()
    """The names of each state and its derivative, in the order of model exchange, if it says."""
    dependencies: Mapping[int | None, tuple[int, ...]] = field(default_factory=dict)
    """For model exchange, by the value references of floats: what each output and derivative
    depends on, where the FMU says."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The variables that cobond can neither read nor set, each with what it is."""
    log_categories: tuple[str, ...] = ()
    scheduled_execution: Interface | None = None
    transceivers: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Its bus terminals of FMI-LS-BUS. Each has its variables by their roles, such as Tx_Data."""
    time_unit: float = 1.0
    """The seconds in the unit of its own time. All times in this description are in seconds."""

    @property
    def interfaces(self) -> dict[InterfaceName, Interface]:
        """Those that it offers. The first is used unless a scenario names another."""
        all_three: dict[InterfaceName, Interface | None] = {
            "co-simulation": self.co_simulation,
            "model-exchange": self.model_exchange,
            "scheduled-execution": self.scheduled_execution,
        }
        return {name: interface for name, interface in all_three.items() if interface}

    @cached_property
    def clocks(self) -> dict[str, Clock]:
        return {v.name: v.clock for v in self.variables.values() if v.clock and not v.alias_of}

    @property
    def has_own_ticks(self) -> bool:
        """In any event it may tick a clock, or give one a new interval."""
        return any(
            clock.is_rescheduled or self.variables[name].causality != "input"
            for name, clock in self.clocks.items()
        )
