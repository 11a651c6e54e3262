"""Packing and unpacking archives, and parsing XML, within limits on what other people send."""

from __future__ import annotations

import shutil
import stat
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from lxml import etree

from cobond.errors import InputError
from cobond_fmus.export.archive import write_archive

MAX_UNPACKED_BYTES = 8 << 30
MAX_PACKING_RATIO = 200
"""Against zip bombs: real FMUs shrink about tenfold. It does not apply below 256 MiB unpacked."""
MAX_ENTRIES = 100_000
"""Files and folders, also the folders that only a path implies."""
MAX_DEPTH = 100
MAX_XML_BYTES = 256 << 20
MAX_XML_ITEMS = 10_000_000
"""Tags and attributes. Each takes some hundred bytes once parsed, however short its text."""

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""All that FMI and SSP allow. zipfile expands the others in memory without any bound."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


def _checked_name(archive: Path, entry: zipfile.ZipInfo) -> PurePosixPath:
    # Some Windows tools write backslashes.
    name = PurePosixPath(entry.filename.replace("\\", "/"))
    if len(name.parts) > MAX_DEPTH:
        raise InputError(
            f"{archive}: has folders nested beyond the limit of {MAX_DEPTH}. "
            "Ask the supplier for a valid archive."
        )
    # On Windows a colon in any part names a drive or a hidden stream.
    drives = name.parts if sys.platform == "win32" else name.parts[:1]
    if name.is_absolute() or ".." in name.parts or any(":" in part for part in drives):
        raise InputError(
            f"{archive}: the entry {entry.filename!r} would be unpacked outside its folder. "
            "Ask the supplier for a valid archive."
        )
    return name


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip archive, keeping execute bits, and writing nothing outside `folder`."""
    try:
        with zipfile.ZipFile(archive) as packed:
            entries = packed.infolist()
            _check_size(archive, entries)
            # Links come last, since on Windows their targets must exist.
            for entry in sorted(entries, key=_is_link):
                _unpack_entry(archive, packed, entry, folder)
    except _DAMAGE as error:
        raise InputError(
            f"{archive}: not a readable zip archive ({error}). Copy or export it again."
        ) from None
    except OSError as error:
        raise InputError(f"{archive}: cannot be unpacked ({error}). Check the file.") from None


def _check_size(archive: Path, entries: list[zipfile.ZipInfo]) -> None:
    remedy = "If you trust it, unpack it yourself and name the folder."
    tree: dict[str, Any] = {}
    count = 0
    for entry in entries:
        if entry.compress_type not in _METHODS:
            raise InputError(
                f"{archive}: the entry {entry.filename!r} is not packed by the deflate method, "
                f"as the standard demands. {remedy}"
            )
        branch = tree
        for part in _checked_name(archive, entry).parts:
            count += part not in branch
            branch = branch.setdefault(part, {})
        if max(count, len(entries)) > MAX_ENTRIES:
            raise InputError(
                f"{archive}: has more than the limit of {MAX_ENTRIES:,} entries. {remedy}"
            )
    # zipfile never yields more than an entry's declared size, so this sum can be trusted.
    size = sum(entry.file_size for entry in entries)
    limit = min(MAX_UNPACKED_BYTES, max(256 << 20, MAX_PACKING_RATIO * archive.stat().st_size))
    if size > limit:
        raise InputError(
            f"{archive}: would unpack to {size >> 20:,} MiB, and the limit for an archive of its "
            f"size is {limit >> 20:,} MiB. {remedy}"
        )


def _is_link(entry: zipfile.ZipInfo) -> bool:
    return stat.S_ISLNK(entry.external_attr >> 16)


def link(path: Path, target: PurePath) -> None:
    """A symbolic link. Windows lets few users make one, but anyone a hard link or a junction."""
    if sys.platform != "win32":
        path.symlink_to(target)
    elif (found := path.parent / target).is_dir():
        import _winapi

        _winapi.CreateJunction(str(found), str(path))
    elif found.exists():
        path.hardlink_to(found)


def _unpack_entry(
    archive: Path, packed: zipfile.ZipFile, entry: zipfile.ZipInfo, folder: Path
) -> None:
    name = _checked_name(archive, entry)
    path = folder / name
    if entry.filename.endswith(("/", "\\")):
        path.mkdir(parents=True, exist_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = entry.external_attr >> 16
    with packed.open(entry) as source:
        if _is_link(entry):
            text = source.read(4096).decode(errors="replace")
            if (linked := PurePath(text)).anchor or ".." in linked.parts:
                raise InputError(
                    f"{archive}: the entry {str(name)!r} is a link to {text!r}, outside its "
                    "folder. Ask the supplier for an archive that holds the file itself."
                )
            link(path, linked)
            return
        with path.open("wb") as target:
            shutil.copyfileobj(source, target)
    if mode & stat.S_IXUSR:
        path.chmod(0o755)


def files_of(folder: Path) -> dict[str, Path]:
    """The files of an unpacked FMU, by their names in an archive, without Python's bytecode."""
    found = ((path.relative_to(folder), path) for path in sorted(folder.rglob("*")))
    return {
        name.as_posix(): path
        for name, path in found
        if path.is_file() and "__pycache__" not in name.parts
    }


def zipped(fmu: Path) -> bytes:
    """An FMU, zipped or unpacked, as the bytes of one file."""
    if not fmu.is_dir():
        return fmu.read_bytes()
    members = {name: path.read_bytes() for name, path in files_of(fmu).items()}
    with tempfile.TemporaryDirectory(prefix="cobond-") as scratch:
        return write_archive(Path(scratch, "packed.fmu"), members).read_bytes()


def parse_xml(path: Path, place: str) -> Any:
    """The root element of an XML file. Entities are refused, and nesting is limited to 256."""
    try:
        if path.stat().st_size > MAX_XML_BYTES:
            raise InputError(
                f"{place}: is larger than the limit of {MAX_XML_BYTES >> 20} MiB. "
                "Export it with fewer variables."
            )
        text = path.read_bytes()
        if text.count(b"<") + text.count(b"=") > MAX_XML_ITEMS:
            raise InputError(
                f"{place}: has more than the limit of {MAX_XML_ITEMS:,} tags and attributes. "
                "Export it with fewer variables."
            )
        parser = etree.XMLParser(
            resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
        )
        root = etree.fromstring(text, parser)
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}. Export it again.") from None
    except etree.XMLSyntaxError as error:
        raise InputError(f"{place}: not well-formed XML ({error.msg}). Export it again.") from None
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise InputError(f"{place}: declares XML entities, which cobond refuses. Write them out.")
    return root
