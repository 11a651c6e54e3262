"""An FMU as the bytes of one file, to pack it or to send it."""

from __future__ import annotations

import tempfile
from pathlib import Path

from cobond_fmus.export.archive import write_archive


def zipped(fmu: Path) -> bytes:
    if not fmu.is_dir():
        return fmu.read_bytes()
    files = (path for path in fmu.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    members = {path.relative_to(fmu).as_posix(): path.read_bytes() for path in files}
    with tempfile.TemporaryDirectory(prefix="cobond-") as scratch:
        return write_archive(Path(scratch, "packed.fmu"), members).read_bytes()
