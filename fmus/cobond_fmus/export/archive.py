"""The zip file of an FMU, the same bytes for the same members."""

from __future__ import annotations

import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path

_EARLIEST_ZIP_TIME = (1980, 1, 1, 0, 0, 0)
_UNIX = 3


def write_archive(path: Path, members: Mapping[str, bytes]) -> Path:
    """Write `members` to `path`, which never holds half an archive."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            for name in sorted(members):
                entry = zipfile.ZipInfo(name, _EARLIEST_ZIP_TIME)
                entry.create_system = _UNIX
                mode = 0o100755 if name.startswith("binaries/") else 0o100644
                entry.external_attr = mode << 16
                archive.writestr(entry, members[name], zipfile.ZIP_DEFLATED)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path
