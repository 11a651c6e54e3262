"""A real Dask scheduler and its workers on loopback, each with a folder and a cache of its own."""

import contextlib
import json
import os
import subprocess
import sys
import time

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextlib.contextmanager
def _process(folder, *arguments):
    (folder / "tmp").mkdir(parents=True)
    own = {"COBOND_CACHE": str(folder / "cache"), "TMPDIR": str(folder / "tmp")}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *_LOOPBACK],
            cwd=folder,
            env={**os.environ, **own},
            stdout=log,
            stderr=log,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def cluster(folder, workers=2):
    """Gives the address, the scheduler's process and those of the workers."""
    from distributed import Client

    note = folder / "scheduler.json"
    with contextlib.ExitStack() as stack:
        options = ["--port", "0", "--scheduler-file", str(note)]
        scheduler = stack.enter_context(_process(folder / "scheduler", "scheduler", *options))
        while not (note.exists() and note.read_text().rstrip().endswith("}")):
            assert scheduler.poll() is None, (folder / "scheduler" / "log").read_text()
            time.sleep(0.05)
        address = json.loads(note.read_text())["address"]
        options = [address, "--nthreads", "1", "--no-nanny"]
        processes = [
            stack.enter_context(_process(folder / f"worker{n}", "worker", *options))
            for n in range(workers)
        ]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address, scheduler, processes
