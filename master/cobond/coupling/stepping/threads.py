"""Timing the members of a stage, and stepping them in threads where that pays."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from time import perf_counter

from cobond.engine.plan import Program
from cobond.importer.instances.base import Instance, Logger

_WAKE_SECONDS = 100e-6
"""About what it costs, in seconds, to wake threads and wait for them."""
_CALL_SECONDS = 10e-6
"""About what it costs to step one member from Python, rather than with the others in the engine."""

Stage = Sequence[tuple[int, Program]]


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class ThreadPool:
    """Members share no slots within a stage, so threads change no result."""

    def __init__(
        self,
        run: Callable[[int, int, int], int],
        instances: Sequence[Instance],
        logger: Logger,
        threads: int | None,
    ) -> None:
        self._run, self._log_to = run, logger
        self._names = [instance.name for instance in instances]
        self._is_threadable = [each.is_threadable for each in instances]
        self._busy: set[str] = set()
        self._lock = Lock()
        self._is_forced = threads is not None and threads > 1
        self._most = threads or usable_cores()
        self._pool: ThreadPoolExecutor | None = None
        self._samples: list[list[float]] = [[] for _ in instances]
        self._shares: dict[int, list[list[tuple[int, Program]]]] = {}
        self.is_timing = False
        self.threads_used = 1

    @property
    def is_needed(self) -> bool:
        return self.is_timing or bool(self._shares)

    def seconds(self, member: int) -> float:
        """What one of its steps typically takes."""
        samples = sorted(self._samples[member])
        return samples[(len(samples) - 1) // 2] if samples else 0.0

    def run_stage(self, number: int, stage: Stage) -> Iterator[tuple[int, int]]:
        """Yields where each member's operations stopped (or -1), and where they end."""
        shares = self._shares.get(number)
        if shares is None or (self.is_timing and self.threads_used == 1):
            overhead = min(self._timed(0, 0)[1] for _ in range(3)) if self.is_timing else 0.0
            for member, (first, last) in stage:
                index, seconds = self._timed(first, last)
                if self.is_timing:
                    self._samples[member].append(max(seconds - overhead, 0.0))
                yield index, last
            if self.is_timing:
                self._share_out(number, stage)
            return
        self._pool = self._pool or ThreadPoolExecutor(self._most - 1, "cobond")
        self.threads_used = max(self.threads_used, len(shares))
        others = [self._pool.submit(self._run_all, share) for share in shares[1:]]
        try:
            stops = self._run_all(shares[0])
        finally:
            theirs = [stop for other in others for stop in other.result()]
        yield from sorted(stops + theirs)

    def _timed(self, first: int, last: int) -> tuple[int, float]:
        began = perf_counter()
        return self._run(first, last, 1), perf_counter() - began

    def _run_all(self, share: Stage) -> list[tuple[int, int]]:
        stops = []
        for member, (first, last) in share:
            self._toggle_busy(member)
            stops.append((self._run(first, last, 1), last))
            self._toggle_busy(member)
        return stops

    def _toggle_busy(self, member: int) -> None:
        """Say who is stepping, since a crash does not tell which thread it came from."""
        with self._lock:
            self._busy ^= {self._names[member]}
            self._log_to.note(" or ".join(sorted(self._busy)), "DoStep")

    def _share_out(self, number: int, stage: Stage) -> None:
        count = min(self._most, len(stage))
        shares: list[list[tuple[int, Program]]] = [[] for _ in range(count)]
        loads = [0.0] * count
        for member, program in sorted(stage, key=lambda pair: -self.seconds(pair[0])):
            # Those that hold Python's lock all stay in this thread.
            lightest = loads.index(min(loads)) if self._is_threadable[member] else 0
            shares[lightest].append((member, program))
            loads[lightest] += self.seconds(member)
        is_sure = len(self._samples[stage[0][0]]) > 2
        if count > 1 and (
            self._is_forced
            or (
                is_sure and sum(loads) - max(loads) > 2 * _WAKE_SECONDS + _CALL_SECONDS * len(stage)
            )
        ):
            self._shares[number] = shares

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
