"""Running the cases on a Dask cluster.

Only this machine reads the scenario and builds FMUs. The workers see none of its files, so FMUs
and tables travel by content.
"""

from __future__ import annotations

import contextlib
import dataclasses
import io
import pickle
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cobond.analysis.reference.kinds import Wanted
from cobond.analysis.sweep.case import (
    Record,
    SweepSetup,
    run_job,
    table_digest,
    unfinished,
    warm_up,
)
from cobond.analysis.sweep.cases import Values
from cobond.analysis.sweep.runners import Runners
from cobond.api.running import Job
from cobond.errors import InputError, SimulationError
from cobond.importer import open_fmu
from cobond.importer.archive import zipped
from cobond.importer.description import Description
from cobond.scenario.reuse import once
from cobond.system.sources import Table
from cobond.version import __version__
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.recipe import Column, Recipe

_WAIT_SECONDS = 60
_TASKS_PER_THREAD = 4

Run = Callable[[Job, Wanted | None], Record]
Files = dict[str, Callable[[], bytes]]
"""By their names in a runner's folder, each with how to get its content."""


def _mirrored(path: Path) -> str:
    """A file's name on the runner."""
    return Path("files", *path.parts[1:]).as_posix()


def _serialised(model: str) -> tuple[Path, str]:
    """A file that defines the class without reading anything, and the name that it has there."""
    from cobond_fmus.export.loading import load_class
    from cobond_fmus.export.serialisation import serialise
    from cobond_fmus.language.stepper import Stepper

    if issubclass(component := load_class(model), Stepper):  # It has no equations to solve.
        file, _, name = model.rpartition(":")
        return Path(file), name
    return serialise(component), component.__name__


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, has_equations: bool) -> None:
        super().__init__(stream)
        self._has_equations = has_equations
        self.files: Files = {}

    def _file(self, path: Path) -> str:
        self.files[_mirrored(path)] = path.read_bytes
        return _mirrored(path)

    def persistent_id(self, item: Any) -> Any:
        if isinstance(item, Description):
            self.files[name := f"{item.sha256}.fmu"] = lambda: zipped(item.origin)
            return "fmu", name, str(item.origin)
        if isinstance(item, Table):
            self.files[name := f"{table_digest(item)}.table"] = lambda: pickle.dumps(item)
            return "table", name, None
        if isinstance(item, Wanted) and isinstance(item.source, Path):
            return "measured", self._file(item.source), item.keys
        if isinstance(item, Column):
            return "column", self._file(Path(item.file)), item.name
        if isinstance(item, Recipe) and ":" in item.model and self._has_equations:
            path, name = once((item.model, "serialised"), lambda: _serialised(item.model))
            return "recipe", self._file(path), (name, item.takes, item.tables)
        return None


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, identity: Any) -> Any:
        kind, name, detail = identity
        path = Path(tempfile.gettempdir(), name)
        if kind == "fmu":
            return dataclasses.replace(once(path, lambda: open_fmu(path)), origin=Path(detail))
        if kind == "table":
            return once(path, lambda: pickle.loads(path.read_bytes()))
        if kind == "column":
            return Column(str(path), detail)
        if kind == "measured":
            return Wanted(path, detail)
        return Recipe(f"{path}:{detail[0]}", *detail[1:])


def pack(job: Job, wanted: Wanted | None, run: Run = run_job) -> tuple[bytes, Files]:
    """The user's classes go along only where a reference needs their equations."""
    stream = io.BytesIO()
    packer = _Packer(stream, has_equations=bool(wanted))
    packer.dump((job, wanted, run))
    return stream.getvalue(), packer.files


def run_packed(packed: bytes) -> Record:
    try:
        job, wanted, run = _Unpacker(io.BytesIO(packed)).load()
    except InputError as error:
        return unfinished("invalid", error)
    if find_compiler() is None:
        settings = dataclasses.replace(job.system.settings, engine="fmpy")
        job = dataclasses.replace(job, system=dataclasses.replace(job.system, settings=settings))
    warm_up(job, wanted)
    record: Record = run(job, wanted)
    return record


def _task(sweep: str, packed: bytes, names: Sequence[str], *contents: bytes) -> Record:
    from distributed import get_worker

    by_sweep: dict[str, Runners] = vars(get_worker()).setdefault("cobond_runners", {})
    runners = by_sweep.setdefault(sweep, Runners())
    return runners.call(run_packed, packed, files=dict(zip(names, contents, strict=True)))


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


class Submitter:
    """Sends jobs, and each file once. Leaving its `with` block ends the workers' runners."""

    def __init__(self, client: Any, remedy: str) -> None:
        """`remedy` is for when the cluster is lost."""
        self._client, self._remedy, self._name = client, remedy, uuid.uuid4().hex
        self._sent: dict[str, Any] = {}
        self._running: set[Any] = set()

    def __enter__(self) -> Submitter:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        client = self._client
        if is_running := client.status == "running":
            with contextlib.suppress(Exception):
                client.cancel(list(self._running))
                client.run(_close_runners, self._name, on_error="ignore")
        # Once its scheduler is gone, a client raises many kinds.
        if isinstance(error, CancelledError | OSError if is_running else Exception):
            raise SimulationError(f"the cluster was lost ({error}). {self._remedy}") from None

    def submit(self, job: Job, wanted: Wanted | None, run: Run = run_job) -> Any:
        try:
            packed, files = pack(job, wanted, run)
            new = {name: files[name]() for name in files.keys() - self._sent.keys()}
        except OSError as error:
            raise InputError(str(error)) from None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As tasks, not scattered data: the scheduler can give these to a new worker
            # after the only one that held them has died.
            for name, content in new.items():
                self._sent[name] = self._client.submit(bytes, content, pure=False)
        contents = [self._sent[name] for name in files]
        future = self._client.submit(_task, self._name, packed, list(files), *contents, pure=False)
        self._running.add(future)
        return future

    def record(self, future: Any) -> Record:
        from distributed import KilledWorker

        try:
            record: Record = future.result()
        except KilledWorker:
            record = unfinished("failed", "several workers died while they had this case.")
        self._running.remove(future)
        return record


def run_on_cluster(
    setup: SweepSetup, cases: Iterator[tuple[int, Values]], client: Any
) -> Iterator[tuple[int, Record]]:
    from distributed import as_completed

    running: dict[Any, tuple[int, str]] = {}
    completed, threads = as_completed(loop=client.loop), 0

    def ended() -> tuple[int, Record]:
        future = next(completed)
        index, key = running.pop(future)
        record = cluster.record(future)
        return index, dataclasses.replace(record, key=key if future.status == "finished" else "")

    with Submitter(client, "Run the same sweep again to go on with it.") as cluster:
        for count, (index, values) in enumerate(cases):
            try:
                job = setup.job(values)
                future = cluster.submit(job, setup.wanted)
            except (InputError, OSError) as error:
                yield index, unfinished("invalid", error)
                continue
            running[future] = (index, setup.key(job))
            completed.add(future)
            if not threads or count % 16 == 0:  # Workers come and go.
                threads = max(sum(client.nthreads().values()), 1)
            while len(running) >= _TASKS_PER_THREAD * threads or completed.has_ready():
                yield ended()
        while running:
            yield ended()
