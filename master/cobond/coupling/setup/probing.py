"""Probing foreign FMUs before a run, and adjusting the settings to what is found."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from cobond.coupling.setup.capabilities import Delivery, Role
from cobond.coupling.setup.planner import deliveries, highest_degree
from cobond.coupling.setup.probes import Probes
from cobond.coupling.setup.wiring import WiredOutput, Wiring
from cobond.coupling.timing import Timing
from cobond.importer.instances.base import Logger
from cobond.system import Refinement, Settings

Finding = TypeVar("Finding")

_INDIVISIBLE = 1e-3
"""An FMU whose own error is greater would be harmed by a split step more than helped."""


def solver_tolerance(role: Role, settings: Settings, refinement: Refinement) -> float | None:
    """A sloppy solver inside an FMU would hide whatever the master achieves."""
    is_known = role.is_ours or role.is_exchange
    if settings.tolerance is None:
        return 1e-10 if is_known else role.member.fmu.experiment.tolerance
    # The native solver keeps a solution of a higher order than the one whose error it estimates.
    is_native = role.is_compiled or (role.is_ours and not role.is_exchange)
    share = 1e-3 if is_native and role.period is None else 1e-4
    tolerance = settings.tolerance * refinement.tolerance
    # It nears what the solver can do ever more slowly, so that no two passes share its error.
    least = (1e-14 if is_native else 1e-12) * max(tolerance / 1e-12, 1.0) ** 0.4
    return max(min(share * tolerance, 1e-6 * refinement.limits), least)


class CapabilityProbes:
    def __init__(self, wiring: Wiring, settings: Settings, timing: Timing, logger: Logger) -> None:
        self._wiring, self._timing, self._log_to = wiring, timing, logger
        self.settings = settings
        self.notes: list[str] = []
        self.inexact: list[str] = []
        """The members whose own solvers are cruder than the tolerance."""

    def _probe(
        self, roles: Iterable[Role], test: Callable[[Probes], Finding]
    ) -> Iterator[tuple[Role, Finding]]:
        settings, timing = self.settings, self._timing
        step = settings.step or min(timing.duration / 200, settings.max_step or math.inf)
        findings: dict[str, Finding] = {}
        for role in roles:
            if role.period is None and not role.is_ours:
                # Parameters can switch on the very part that fails.
                key = f"{role.member.fmu.sha256} {role.is_exchange} {role.member.values}"
                if key not in findings:
                    tolerance = solver_tolerance(role, settings, Refinement())
                    findings[key] = test(Probes(role, timing, step, tolerance, self._log_to))
                yield role, findings[key]

    def _taking(self, way: Delivery) -> list[Role]:
        ways = deliveries(self._wiring, highest_degree(self.settings))
        members = dict.fromkeys(input.member for input in ways if ways[input] is way)
        return [self._wiring.roles[member] for member in members]

    def limit_degree(self) -> None:
        for role, order in self._probe(self._taking(Delivery.DERIVATIVES), Probes.highest_order):
            if order < highest_degree(self.settings):
                self.settings = replace(self.settings, degree=order)
                self.notes.append(
                    f"{role.name} refuses input derivatives above order {order}, so the inputs "
                    f"have degree {order}."
                )

    def find_inexact(self) -> None:
        wiring, tolerance = self._wiring, self.settings.tolerance
        suspects = wiring.roles if tolerance else self._taking(Delivery.SPLIT)
        roles = list(wiring.roles)
        for role, error in self._probe(
            (r for r in suspects if not r.is_exchange), Probes.own_error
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

    def expects_discards(self) -> bool:
        """FMI 2 can go on from a discarded step only by rollback, which costs a save a step."""
        old = [r for r in self._wiring.roles if r.member.fmu.fmi == 2 and r.interface.variable_step]
        return any(discards for _, discards in self._probe(old, Probes.discards))

    def has_loop(self, loop: Sequence[WiredOutput]) -> bool:
        """Whether its outputs that declare no dependencies do follow its inputs at once."""
        wiring = self._wiring
        for output in (each for each in loop if each.variable.feeds_from is None):
            inputs = [i.variable for i in wiring.needs(output) if set(i.origins) & set(loop)]
            test = partial(Probes.feeds_through, inputs=inputs, output=output.variable)
            if not all(found for _, found in self._probe([wiring.roles[output.member]], test)):
                return False
        return True

    def false_rollbacks(self) -> list[str]:
        claiming = (role for role in self._wiring.roles if role.interface.rollback)
        names = [r.name for r, is_true in self._probe(claiming, Probes.replays) if not is_true]
        self.notes += [
            f"{name} claims that it can roll back, but did not repeat a test of a few steps "
            "exactly. It is run without rollback."
            for name in names
        ]
        return names
