"""Probing foreign FMUs before a run, and adjusting the settings to what is found."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from cobond.coupling.probing.probes import Probes, StepLimits
from cobond.coupling.probing.spares import findings
from cobond.coupling.setup.capabilities import Delivery, Role
from cobond.coupling.setup.planner import deliveries, highest_degree
from cobond.coupling.setup.wiring import WiredOutput, Wiring
from cobond.coupling.timing import Timing
from cobond.importer.instances.base import Logger
from cobond.system import Refinement, Settings

Finding = TypeVar("Finding")

_INDIVISIBLE = 1e-3
"""An FMU whose own error is greater would be harmed by a split step more than helped."""
_USUAL_TOLERANCE = 1e-4
"""What the error of a rollback is held to at a fixed step."""


def solver_tolerance(role: Role, settings: Settings, refinement: Refinement) -> float | None:
    """A sloppy solver inside an FMU would hide whatever the master achieves."""
    is_known = role.is_ours or role.is_exchange
    if settings.tolerance is None or settings.ecco:
        return 1e-10 if is_known else role.member.fmu.experiment.tolerance
    # The native solver keeps a solution of a higher order than the one whose error it estimates.
    is_native = role.is_compiled or (role.is_ours and not role.is_exchange)
    share = 1e-3 if is_native and role.period is None else 1e-4
    # Where another pass measures how its errors add up, it needs less of a margin.
    slack = 10 if is_native and role.period is None and refinement.is_checked else 1
    tolerance = settings.tolerance * refinement.tolerance
    # It nears what the solver can do ever more slowly, so that no two passes share its error.
    least = (1e-14 if is_native else 1e-12) * max(tolerance / 1e-12, 1.0) ** 0.4
    return max(slack * min(share * tolerance, 1e-6 * refinement.limits), least)


class CapabilityProbes:
    def __init__(self, wiring: Wiring, settings: Settings, timing: Timing, logger: Logger) -> None:
        self._wiring, self._timing, self._log_to = wiring, timing, logger
        self.settings = settings
        self.notes: list[str] = []
        self.inexact: list[str] = []
        """The members whose own solvers are cruder than the tolerance."""

    def _probe(
        self,
        roles: Iterable[Role],
        test: Callable[..., Finding | None],
        failing: Finding,
        *arguments: object,
    ) -> Iterable[tuple[Role, Finding]]:
        """`test` is a method of `Probes`. Where it finds nothing, that counts as `failing`."""
        settings, timing = self.settings, self._timing
        step = settings.step or min(timing.duration / 200, settings.max_step or math.inf)
        is_classical = settings.is_plain or settings.ecco
        suspects = [r for r in roles if r.steps_with_others and not r.is_ours and not is_classical]
        probes = [
            Probes(role, timing, step, solver_tolerance(role, settings, Refinement()))
            for role in suspects
        ]
        found = findings(probes, test, arguments, self._log_to)
        return zip(suspects, (failing if each is None else each for each in found), strict=True)

    def step_limits(self) -> tuple[dict[str, str], float]:
        """The members that need steps of one length, with why, and the least step for the rest."""
        wiring, settings = self._wiring, self.settings
        is_eventful = any(role.stops_for_events or role.period for role in wiring.roles)
        if settings.step and settings.degree == 0 and not (wiring.sources or is_eventful):
            return {}, 0.0
        even, least = {}, 0.0
        roles = (role for role in wiring.roles if not role.is_exchange)
        for role, limits in self._probe(roles, Probes.step_limits, StepLimits()):
            if limits.habit:
                even[role.name] = limits.habit
            least = max(least, limits.least)
        return even, least

    def _taking(self, way: Delivery) -> list[Role]:
        ways = deliveries(self._wiring, highest_degree(self.settings))
        members = dict.fromkeys(input.member for input in ways if ways[input] is way)
        return [self._wiring.roles[member] for member in members]

    def limit_degree(self) -> None:
        wiring, roles = self._wiring, list(self._wiring.roles)
        for role, order in self._probe(
            self._taking(Delivery.DERIVATIVES), Probes.followed_order, 0
        ):
            if order == 0:
                roles[wiring.index[role.name]] = replace(role, takes_derivatives=False)
            elif order < highest_degree(self.settings):
                self.settings = replace(self.settings, degree=order)
                self.notes.append(
                    f"{role.name} follows no input derivatives above order {order}, so the inputs "
                    f"have degree {order}."
                )
        wiring.roles = tuple(roles)

    def find_inexact(self) -> None:
        wiring, tolerance = self._wiring, self.settings.tolerance
        suspects = wiring.roles if tolerance else self._taking(Delivery.SPLIT)
        roles = list(wiring.roles)
        for role, error in self._probe(
            (r for r in suspects if not r.is_exchange), Probes.own_error, math.inf
        ):
            roles[wiring.index[role.name]] = replace(role, is_divisible=error < _INDIVISIBLE)
            if tolerance and 10 * tolerance < error < math.inf:
                self._allow_for(role, error)
        wiring.roles = tuple(roles)

    def _allow_for(self, role: Role, error: float) -> None:
        fmu = role.member.fmu
        self.inexact.append(role.name)
        longest = self.settings.max_step or fmu.experiment.step or self._timing.duration / 1000
        self.settings = replace(self.settings, max_step=longest)
        remedy = "Give a smaller master.max_step, and compare the run."
        if fmu.model_exchange:
            remedy = f'Set components.{role.name}.interface = "model-exchange".'
        self.notes.append(
            f"The tolerance may not hold: {role.name} is inexact in itself. In a short test, "
            f"dividing a step changed its outputs by {error:.0e} of their range, so steps are "
            f"kept within {longest:g} s. {remedy}"
        )

    def note_dependence_on_step(self, given: Settings) -> None:
        """For a lone FMU that steps from row to row, where `given` has a tolerance."""
        for role, error in self._probe(self._wiring.roles, Probes.own_error, math.inf):
            if 10 * (given.tolerance or 0) < error < math.inf:
                self.notes.append(
                    f"{role.name} is inexact in itself. In a short test, dividing its step of "
                    f"{self.settings.step:g} s changed its outputs by {error:.0e} of their range. "
                    "Give a tolerance, or a smaller step."
                )

    def expects_discards(self) -> bool:
        """FMI 2 can go on from a discarded step only by rollback, which costs a save a step."""
        old = [r for r in self._wiring.roles if r.member.fmu.fmi == 2 and r.interface.variable_step]
        return any(discards for _, discards in self._probe(old, Probes.discards, False))

    def has_loop(self, loop: Sequence[WiredOutput]) -> bool:
        """Whether its outputs that declare no dependencies do follow its inputs at once."""
        wiring = self._wiring
        for output in (each for each in loop if each.variable.feeds_from is None):
            inputs = [i.variable for i in wiring.needs(output) if set(i.origins) & set(loop)]
            tried = self._probe(
                [wiring.roles[output.member]], Probes.feeds_through, False, inputs, output.variable
            )
            if not all(found for _, found in tried):
                return False
        return True

    def false_rollbacks(self) -> list[str]:
        claiming = (role for role in self._wiring.roles if role.interface.rollback)
        errors = self._probe(claiming, Probes.rollback_error, math.inf)
        names = [
            r.name for r, error in errors if error > (self.settings.tolerance or _USUAL_TOLERANCE)
        ]
        self.notes += [
            f"{name} claims that it can roll back, but did not repeat a test of a few steps "
            "closely enough. It is run without rollback."
            for name in names
        ]
        return names
