"""Running the cases on a Dask cluster. Only this machine reads the scenario and builds FMUs."""

from __future__ import annotations

import contextlib
import dataclasses
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import Any

from cobond.analysis.sweep.case import Record, SweepSetup, unfinished
from cobond.analysis.sweep.cases import Values
from cobond.analysis.sweep.runners import Runners
from cobond.analysis.sweep.shipping import pack, run_packed
from cobond.errors import InputError, SimulationError
from cobond.version import __version__

_WAIT_SECONDS = 60
_TASKS_PER_THREAD = 4


def _runners(sweep: str) -> Runners:
    from distributed import get_worker

    return vars(get_worker()).setdefault("cobond_runners", {}).setdefault(sweep, Runners())  # type: ignore[no-any-return]


def _task(sweep: str, packed: bytes, names: Sequence[str], *contents: bytes) -> Record:
    return _runners(sweep).call(run_packed, packed, files=dict(zip(names, contents, strict=True)))


def _close_runners(sweep: str, dask_worker: Any) -> None:
    if runners := vars(dask_worker).get("cobond_runners", {}).pop(sweep, None):
        runners.close()


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of a cluster that has workers, all with this version of cobond."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask. Run: pip install 'cobond[dask]'") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise InputError(f"{address} has no workers. Run: dask worker {address}") from None
        for worker, found in client.run(version, "cobond", on_error="return").items():
            if found != __version__:
                has = found if isinstance(found, str) else "none"
                raise InputError(
                    f"the worker {worker} needs cobond {__version__}, and has {has}. Install it."
                )
        yield client


def run_on_cluster(
    setup: SweepSetup, cases: Iterator[tuple[int, Values]], client: Any
) -> Iterator[tuple[int, Record]]:
    from distributed import KilledWorker, as_completed

    sweep = uuid.uuid4().hex
    sent: dict[str, Any] = {}
    running: dict[Any, tuple[int, str]] = {}
    completed = as_completed(loop=client.loop)

    def ended() -> tuple[int, Record]:
        future = next(completed)
        index, key = running.pop(future)
        try:
            return index, dataclasses.replace(future.result(), key=key)
        except KilledWorker:
            return index, unfinished("failed", "several workers died while they had this case.")

    try:
        threads = 0
        for count, (index, values) in enumerate(cases):
            try:
                job = setup.job(values)
                packed, files = pack(job, setup.wanted)
                new = {name: files[name]() for name in files.keys() - sent.keys()}
            except (InputError, OSError) as error:
                yield index, unfinished("invalid", error)
                continue
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                # As tasks, not scattered data: the scheduler can give these to a new worker
                # after the only one that held them has died.
                for name, content in new.items():
                    sent[name] = client.submit(bytes, content, pure=False)
            contents = [sent[name] for name in files]
            future = client.submit(_task, sweep, packed, list(files), *contents, pure=False)
            running[future] = (index, setup.key(job))
            completed.add(future)
            if not threads or count % 16 == 0:  # Workers come and go.
                threads = max(sum(client.nthreads().values()), 1)
            while len(running) >= _TASKS_PER_THREAD * threads or completed.has_ready():
                yield ended()
        while running:
            yield ended()
    except Exception as error:  # Once its scheduler is gone, a client raises many kinds.
        if client.status == "running" and not isinstance(error, CancelledError | OSError):
            raise
        raise SimulationError(
            f"the cluster was lost ({error}). Run the same sweep again to go on with it."
        ) from None
    finally:
        if client.status == "running":
            with contextlib.suppress(Exception):
                client.cancel(list(running))
                client.run(_close_runners, sweep, on_error="ignore")
