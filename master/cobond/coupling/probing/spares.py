"""Keeping the probes' spare instances away from the run: in a process of their own, and only once.

They get inputs and steps that the run may never give. If one crashes on those, or prints, or
changes what a process has only one of, the run must not notice.
"""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from cobond.coupling.probing.probes import Probes
from cobond.errors import Error
from cobond.importer.instances.base import Logger
from cobond_fmus.export.store import digest
from cobond_fmus.workers import FORKS, Worker, WorkerDied

_found: dict[str, Any] = {}
"""Later passes and runs in this process need no spare instances for the same test."""


def _work(tests: Sequence[Callable[[], object]], connection: Connection) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nowhere, stream)
    for test in tests:
        connection.send(test())


def findings(
    probes: Sequence[Probes], test: Callable[..., Any], arguments: Sequence[object], logger: Logger
) -> list[Any]:
    """What `test(probe, *arguments)` returns for each, or None where its FMU crashes."""
    keys = [digest(each.identity, test.__name__, repr(arguments)) for each in probes]
    pending = {key: each for key, each in zip(keys, probes, strict=True) if key not in _found}
    # Without a fork, a process would cost more than most runs. A pool's workers may start none.
    if not FORKS or multiprocessing.current_process().daemon:
        _found.update((key, test(pending.pop(key), *arguments)) for key in list(pending))
    while pending:
        tests = [partial(test, each, *arguments) for each in pending.values()]
        with closing(Worker(partial(_work, tests), (Error,))) as worker:
            for key in list(pending):
                logger.note(pending.pop(key).name, "a test on a spare instance")
                try:
                    _found[key] = worker.receive()
                except WorkerDied:
                    _found[key] = None
                    break
        logger.note("", "")
    return [_found[key] for key in keys]
