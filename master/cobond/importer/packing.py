"""An FMU as the bytes of one file, to pack it or to send it."""

from __future__ import annotations

import tempfile
from pathlib import Path

from cobond.importer.archive import files_of
from cobond_fmus.export.archive import write_archive


def zipped(fmu: Path) -> bytes:
    if not fmu.is_dir():
        return fmu.read_bytes()
    members = {name: path.read_bytes() for name, path in files_of(fmu).items()}
    with tempfile.TemporaryDirectory(prefix="cobond-") as scratch:
        return write_archive(Path(scratch, "packed.fmu"), members).read_bytes()
