"""A whole run, in this process or in a worker."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from cobond.coupling.outcome import Outcome
from cobond.errors import SimulationError
from cobond.process.interrupts import reraising_interrupts
from cobond.system import System

if TYPE_CHECKING:
    from cobond.coupling.parts import Parts
    from cobond.engine.rows import Sink


def simulate(
    system: System,
    sink: Sink,
    *,
    protected: bool = False,
    timeout: float | None = None,
    parts: Parts | None = None,
) -> Outcome:
    """Run to the stop time, passing blocks of rows to `sink`.

    Bad input raises InputError before any row. A run that fails delivers its rows, and says so in
    its outcome. A protected run, or one with a timeout, has a worker process of its own, and
    survives whatever its FMUs do.
    """
    if protected or timeout is not None:
        from cobond.process.worker import run_in_worker

        return run_in_worker(system, sink, parts, timeout)
    return run_here(system, sink, parts)


def run_here(
    system: System, sink: Sink, parts: Parts | None, folder: Path | None = None
) -> Outcome:
    """Run in this process. With a `folder`, another process can read the shared memory there."""
    # Not at the top: the parent of a worker has no use for the master.
    from cobond.coupling.master import Master
    from cobond.engine.shared_memory import SharedMemory

    master = Master(system, sink, parts, SharedMemory(folder))
    try:
        with reraising_interrupts(), master:
            master.advance(system.settings.stop_time)
    except SimulationError as error:
        master.outcome.status, master.outcome.message = "failed", str(error)
    except KeyboardInterrupt:
        master.outcome.status = "interrupted"
        master.outcome.message = f"Interrupted at t = {master.time:.9g} s."
    return master.outcome
