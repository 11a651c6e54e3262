"""Building several recipes at once, so that the algebra and the compiler overlap."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

from cobond_fmus.export.cache import own_files
from cobond_fmus.export.isolated import build_isolated
from cobond_fmus.export.packaging import prepare
from cobond_fmus.recipe import Assembly, Recipe

Keep: TypeAlias = Callable[[Recipe | Assembly, Path, Mapping[str, str]], None]
"""Takes a recipe, its FMU in a temporary folder, and the hashes of the user's files it read."""


def build_all(recipes: Sequence[Recipe | Assembly], backend: str, fmi: int, keep: Keep) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="cobond-") as scratch,
        ThreadPoolExecutor(min(8, (os.cpu_count() or 1) + 1)) as pool,
    ):
        folders = {recipe: Path(scratch, str(n)) for n, recipe in enumerate(recipes)}
        jobs: list[Future[object]] = []
        if backend == "native":
            from cobond_fmus.export.native.binary import runtime_object

            jobs.append(pool.submit(runtime_object, fmi))

        def build_own(own: Sequence[Recipe | Assembly]) -> None:
            built = build_isolated([(recipe, folders[recipe]) for recipe in own], backend, fmi)
            for recipe, (fmu, read) in zip(own, built, strict=True):
                keep(recipe, fmu, read)

        def finish(recipe: Recipe | Assembly, write: Callable[[Path], Path]) -> None:
            keep(recipe, write(folders[recipe]), {})

        if own := [recipe for recipe in recipes if own_files(recipe)]:
            jobs.append(pool.submit(build_own, own))
        for recipe in recipes:
            if not own_files(recipe):
                from cobond_fmus.export.loading import resolve

                # SymPy and Pint stay in this thread; only compiling and zipping leave it.
                jobs.append(pool.submit(finish, recipe, prepare(resolve(recipe), backend, fmi)))
        for job in jobs:
            job.result()
