"""A case for a machine that sees none of our files. Its FMUs and tables travel by content."""

from __future__ import annotations

import dataclasses
import io
import pickle
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cobond.analysis.reference.kinds import Wanted
from cobond.analysis.sweep.case import Record, run_job, table_digest, unfinished, warm_up
from cobond.api.running import Job
from cobond.errors import InputError
from cobond.importer import open_fmu
from cobond.importer.archive import zipped
from cobond.importer.description import Description
from cobond.scenario.reuse import once
from cobond.system.sources import Table
from cobond_fmus.export.cache import files_read
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.recipe import Recipe

Files = dict[str, Callable[[], bytes]]
"""By their names in a runner's folder, each with how to get its content."""


def _mirrored(path: Path) -> str:
    """A file's name on the runner. Folders are kept, so that a model finds what it imports."""
    return Path("files", *path.parts[1:]).as_posix()


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, backend: str | None) -> None:
        super().__init__(stream)
        self._backend = backend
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
        if isinstance(item, Recipe) and ":" in item.model and (backend := self._backend):
            file, _, name = item.model.rpartition(":")
            installed = sysconfig.get_path("purelib")
            for path in once((item, "files"), lambda: files_read(item, backend)):
                if not path.is_relative_to(installed):
                    self._file(path)
            return "recipe", self._file(Path(file)), (name, item.takes, item.tables)
        return None


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, identity: Any) -> Any:
        kind, name, detail = identity
        path = Path(tempfile.gettempdir(), name)
        if kind == "fmu":
            return dataclasses.replace(once(path, lambda: open_fmu(path)), origin=Path(detail))
        if kind == "table":
            return once(path, lambda: pickle.loads(path.read_bytes()))
        if kind == "measured":
            return Wanted(path, detail)
        return Recipe(f"{path}:{detail[0]}", *detail[1:])


def pack(job: Job, wanted: Wanted | None) -> tuple[bytes, Files]:
    """Model files go along only where a reference needs their equations."""
    is_native = any(member.recipe and not member.fmu.is_python for member in job.system.members)
    stream = io.BytesIO()
    packer = _Packer(stream, ("native" if is_native else "python") if wanted else None)
    packer.dump((job, wanted))
    return stream.getvalue(), packer.files


def run_packed(packed: bytes) -> Record:
    try:
        job, wanted = _Unpacker(io.BytesIO(packed)).load()
    except InputError as error:
        return unfinished("invalid", error)
    if find_compiler() is None:
        settings = dataclasses.replace(job.system.settings, engine="fmpy")
        job = dataclasses.replace(job, system=dataclasses.replace(job.system, settings=settings))
    warm_up(job, wanted)
    return run_job(job, wanted)
