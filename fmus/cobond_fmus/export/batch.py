"""Building several recipes at once, so that the algebra and the compiler overlap."""

from __future__ import annotations

import gc
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from cobond_fmus.export.loading import resolve
from cobond_fmus.export.model_files import ModelFiles
from cobond_fmus.export.packaging import prepare
from cobond_fmus.forks import LOCK
from cobond_fmus.recipe import Assembly, Recipe


@contextmanager
def _without_collection() -> Iterator[None]:
    """The garbage collector would walk a large model's expressions often, and free nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves what is new to the oldest generation, without the walk that is now due.
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()


def build_all(
    recipes: Sequence[Recipe | Assembly],
    files: ModelFiles | None,
    backend: str,
    fmi: int,
    keep: Callable[[Recipe | Assembly, Path], None],
) -> None:
    """`keep` gets each recipe with its FMU, which is in a temporary folder."""
    with (
        tempfile.TemporaryDirectory(prefix="cobond-") as scratch,
        ThreadPoolExecutor(min(8, (os.cpu_count() or 1) + 1)) as pool,
    ):
        jobs: list[Future[object]] = []
        if backend == "native":
            from cobond_fmus.export.native.binary import runtime_object

            jobs.append(pool.submit(runtime_object, fmi))

        def finish(recipe: Recipe | Assembly, write: Callable[[Path], Path], folder: Path) -> None:
            keep(recipe, write(folder))

        for number, recipe in enumerate(recipes):
            # SymPy and Pint stay in this thread; only compiling and zipping leave it.
            with LOCK, _without_collection():
                write = prepare(resolve(recipe, files, loops=backend == "native"), backend, fmi)
            jobs.append(pool.submit(finish, recipe, write, Path(scratch, str(number))))
        for job in jobs:
            job.result()
