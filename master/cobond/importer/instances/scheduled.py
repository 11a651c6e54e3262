"""Instances for scheduled execution, which take no steps: their clocks run model partitions."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from fmpy import fmi3

from cobond.importer.instances.base import StepResult
from cobond.importer.instances.fmi3 import Fmi3Instance


class Fmi3Scheduled(Fmi3Instance):
    in_kernel = True
    """No plan calls it, so it is no reason to leave the kernel."""

    def _instantiate(self) -> Any:
        # Partitions run one after the other, so there is no preemption to lock out.
        self._callbacks = (
            fmi3.fmi3ClockUpdateCallback(self._update_clocks),
            fmi3.fmi3LockPreemptionCallback(lambda: None),
            fmi3.fmi3UnlockPreemptionCallback(lambda: None),
        )
        self._ticked: list[str] = []
        self._intervals: dict[str, Fraction] = {}
        return self.handle.fmi3InstantiateScheduledExecution(
            *self._identity(),
            False,
            self.options.is_logging,
            None,
            self._logger(),
            *self._callbacks,
        )

    def _update_clocks(self, _: int) -> None:
        assert self.clocks
        try:
            self._ticked += filter(self.clocks.is_active, self.clocks.watched)
            self._intervals |= self.clocks.new_intervals(["countdown"])
        except BaseException as failure:
            self._failure = failure

    def run_partition(self, clock: str, time: float) -> tuple[list[str], dict[str, Fraction]]:
        """Returns the output clocks that it has ticked, and the new intervals of input clocks."""
        assert self.clocks
        self._ticked, self._intervals = [], {}
        reference = self.fmu.variables[clock].reference
        self.handle.fmi3ActivateModelPartition(self.handle.component, reference, time)
        if self._failure:
            raise self._failure
        return self._ticked, self._intervals | self.clocks.new_intervals(["tunable"])

    def do_step(self, time: float, step: float, is_continued: bool = False) -> StepResult:
        raise TypeError("Scheduled execution takes no steps.")
