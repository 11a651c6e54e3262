"""How the master treats each member, decided from its description alone."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum

from cobond.errors import InputError
from cobond.importer.description import Interface, Variable
from cobond.system import Member, Settings, System


class FeedThrough(Enum):
    """How its outputs follow a change of its inputs at a communication point."""

    DIRECT = "by setting and reading"
    EVENT_MODE = "in Event Mode"
    DERIVATIVE = "by directional derivatives"
    NONE = "not before the next step"


class Delivery(Enum):
    """How an input reaches it during a step."""

    CALLBACK = "by intermediate update"
    DERIVATIVES = "with input derivatives"
    SLOPES = "with slope parameters"
    MEAN = "as its mean over the step"
    SPLIT = "as its mean, then as its final value for a short second step"
    FINAL = "as its value at the step's end"
    HELD = "held"


def is_real_parameter(variable: Variable) -> bool:
    return variable.causality == "parameter" and variable.type.startswith("Float")


@dataclass(frozen=True)
class Role:
    """What one member can do, and so how the master treats it."""

    member: Member
    interface: Interface
    feed_through: FeedThrough
    event_mode: bool
    period: float | None
    """Its own communication step, if it is a multirate member. Infinite for a slow one."""
    is_compiled: bool = False
    """It is model exchange, under a compiled solver."""
    is_divisible: bool = True
    """Its outputs do not depend on how time is divided into steps. A probe finds out."""
    takes_derivatives: bool = True
    """If it declares that it follows its inputs' derivatives, no probe has shown otherwise."""

    @property
    def name(self) -> str:
        return self.member.name

    @property
    def is_exchange(self) -> bool:
        return self.interface is self.member.fmu.model_exchange

    @property
    def is_scheduled(self) -> bool:
        """It takes no steps: only its clocks make it run."""
        return self.member.interface == "scheduled-execution"

    @property
    def is_slow(self) -> bool:
        """Passes have found that it can step far less often, and choose when (events/slow.py)."""
        return self.period == math.inf

    @property
    def steps_with_others(self) -> bool:
        return self.period is None and not self.is_scheduled

    @property
    def is_ours(self) -> bool:
        """It carries cobond's annotation, and so keeps the promises that go with it."""
        return self.member.fmu.extensions.get_after_set

    @property
    def stops_for_events(self) -> bool:
        fmu = self.member.fmu
        return self.is_exchange or self.interface.early_return or bool(fmu.extensions.event_time)

    def delivery(self, variable: Variable, feeds_through: bool, degree: int) -> Delivery:
        if degree and is_real_parameter(variable):
            return Delivery.MEAN  # It may change only between steps.
        if degree == 0 or not variable.is_continuous:
            return Delivery.HELD
        if variable.type == "Float64":
            if self.is_exchange or (
                self.interface.intermediate_update and variable.intermediate_update
            ):
                return Delivery.CALLBACK
            if self.interface.input_derivatives and self.takes_derivatives:
                return Delivery.DERIVATIVES
            if variable.name in self.member.fmu.extensions.slopes:
                return Delivery.SLOPES
        if not feeds_through or self.feed_through is not FeedThrough.NONE:
            return Delivery.MEAN
        # The mean is the better input for states, but an output made from it lags by half a step.
        can_split = self.interface.variable_step and not self.interface.internal_step
        return Delivery.SPLIT if can_split and self.is_divisible else Delivery.FINAL


def _interface(member: Member) -> Interface:
    fmu = member.fmu
    interface = fmu.interfaces.get(member.interface)
    if interface is None:
        raise InputError(
            f"{member.name}: {fmu.origin.name} does not offer {member.interface}. "
            "Choose its other interface."
        )
    return interface


def _settling(member: Member, interface: Interface, is_plain: bool) -> FeedThrough:
    fmu = member.fmu
    if is_plain and not member.get_after_set and not fmu.clocks:
        return FeedThrough.NONE
    if fmu.extensions.get_after_set or member.get_after_set or interface is fmu.model_exchange:
        return FeedThrough.DIRECT
    if interface.event_mode:
        return FeedThrough.EVENT_MODE
    return FeedThrough.DERIVATIVE if interface.directional_derivatives else FeedThrough.NONE


def _takes_any_step(member: Member, even: Mapping[str, str]) -> bool:
    interface = _interface(member)
    is_free = interface.variable_step and not interface.internal_step and member.name not in even
    return is_free or member.interface != "co-simulation"


def _needed_step(member: Member, settings: Settings) -> float:
    """The one step size that suits a member that cannot take just any."""
    step, internal = settings.step, _interface(member).internal_step
    if step and internal and not settings.plain and not is_multiple(step, internal):
        return max(round(step / internal), 1) * internal
    return step or internal or member.fmu.experiment.step or settings.output_interval


def is_multiple(length: float, step: float) -> bool:
    return length >= step / 2 and math.isclose(length / step, round(length / step), rel_tol=1e-9)


@dataclass(frozen=True)
class Capabilities:
    roles: tuple[Role, ...]
    settings: Settings
    """The system's, unless its members leave no choice of step."""
    is_step_constant: bool
    """Every step has the same size, whatever happens."""
    needs_this_step: bool
    """That is for the sake of a member, which might not work at another size."""
    notes: tuple[str, ...]


def _notes_on_period(
    member: Member, period: float, settings: Settings, habit: str | None
) -> Iterator[str]:
    duration = settings.stop_time - settings.start_time
    if not member.step and not settings.step:
        yield (
            f"{member.name} {habit or 'works in fixed steps'}, so it communicates every "
            f"{period:g} s, and the tolerance does not cover the error of that. "
            f"Set components.{member.name}.step to change it."
        )
    elif not member.step and period != settings.step:
        yield (
            f"{member.name} works in fixed steps of {_interface(member).internal_step:g} s, so it "
            f"communicates every {period:g} s. Give a master.step that is a multiple of its own."
        )
    if period > duration and not is_multiple(duration, period):
        fate = "steps only at the stop time" if _interface(member).variable_step else "never steps"
        yield (
            f"{member.name} has a step of {period:g} s, which is longer than the run's "
            f"{duration:g} s, so it {fate}. "
            f"Give a shorter components.{member.name}.step, or a later stop_time."
        )


def is_uncoupled(system: System) -> bool:
    """A lone black box that nothing feeds has no coupling error for step control to hold, so unless
    more is asked of it, it steps from row to row as in its own tool.
    """
    settings, member = system.settings, system.members[0]
    is_asked = settings.is_tolerance_given or settings.min_step or settings.max_step
    is_watched = system.global_error or system.stop_when or system.checked
    is_fed = len(system.members) > 1 or system.links or system.drives
    return (
        not (settings.step or is_asked or is_watched or is_fed or member.step)
        and member.interface == "co-simulation"
        and not member.fmu.extensions.get_after_set
        and _takes_any_step(member, {})
    )


def capabilities_of(system: System, even: Mapping[str, str]) -> Capabilities:
    """`even` names the members that a probe found to need steps of one length, and says why."""
    settings, is_plain = system.settings, system.settings.is_plain
    if is_plain:
        scheme = "jacobi" if settings.scheme == "auto" else settings.scheme
        settings = replace(settings, degree=0, scheme=scheme)
    periods = [
        m.step or (None if _takes_any_step(m, even) else _needed_step(m, settings))
        for m in system.members
    ]
    notes = [
        note
        for m, period in zip(system.members, periods, strict=True)
        for note in (_notes_on_period(m, period, settings, even.get(m.name)) if period else ())
    ]
    duration = settings.stop_time - settings.start_time
    is_shared = len(set(periods)) == 1 and not (system.resumption and system.resumption.state.lags)
    if is_shared and periods[0] and is_multiple(duration, periods[0]):
        held = settings.degree if settings.step else 0
        settings = replace(settings, step=periods[0], tolerance=None, degree=held)
        periods = [None] * len(periods)
    roles, needs_this_step = [], False
    for member, period in zip(system.members, periods, strict=True):
        interface = _interface(member)
        is_exchange = interface is member.fmu.model_exchange
        if not member.step and period == settings.step:
            period = None
        if not period and not _takes_any_step(member, even):
            needs_this_step = True
            is_even = not settings.step or is_multiple(duration, settings.step)
            if not is_even and not interface.variable_step:
                raise InputError(
                    f"{member.name} cannot vary its step, and {settings.step:g} s does not divide "
                    f"the run's {duration:g} s. Change master.step or experiment.stop_time."
                )
        period = math.inf if member.name in system.refinement.slow else period
        # One of ours needs no Event Mode if it has no events, or steps alone and handles its own.
        extensions = member.fmu.extensions
        needs_no_event_mode = period is not None or not (
            extensions.event_time or interface.early_return
        )
        skips_event_mode = is_plain or (extensions.get_after_set and needs_no_event_mode)
        skips_event_mode = skips_event_mode and not member.fmu.clocks
        event_mode = is_exchange or (interface.event_mode and not skips_event_mode)
        is_compiled = is_exchange and member.fmu.fmi > 1 and settings.engine == "kernel"
        feed_through = _settling(member, interface, is_plain)
        roles.append(Role(member, interface, feed_through, event_mode, period, is_compiled))
    is_fed = system.links or system.drives or system.stop_when
    if settings.step and not is_fed and is_multiple(settings.output_interval, settings.step):
        # Nothing is predicted or interpolated, so the short steps of a start-up are not needed.
        settings = replace(settings, degree=settings.degree or 0)
    if settings.control == "ecco" and settings.degree is None and settings.tolerance:
        settings = replace(settings, degree=0)
    return Capabilities(
        tuple(roles), settings, needs_this_step or is_plain, needs_this_step, tuple(notes)
    )
