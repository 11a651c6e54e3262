"""Text files and paths, as editors and spreadsheets on any system write them."""

from __future__ import annotations

import io
import unicodedata
from pathlib import Path

from cobond.errors import InputError
from cobond.messages import shown, suggest
from cobond_fmus.errors import BuildError
from cobond_fmus.export.store import digest, stored

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_NAMES = {"ascii": "UTF-8", "utf-8-sig": "UTF-8", "windows-1252": "Windows-1252"}


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError("this is not a file.")
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, limit) + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    if len(data) > limit:
        raise InputError(f"is larger than the limit of {limit // 2**20} MB.")
    return data


def _encoding(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    return found["encoding"] or "utf-8"


def decode(data: bytes) -> tuple[str, str]:
    """The text, with plain line ends, and the name of its encoding."""
    # Kept by content, since loading chardet takes a quarter as long as a whole warm run.
    try:
        encoding = stored("encodings", digest(*_ENCODINGS, data), lambda: _encoding(data))
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except BuildError as error:
        raise InputError(str(error)) from None
    except UnicodeError:
        raise InputError(
            "is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"is not text: line {line} holds a NUL byte. Remove it, or save as UTF-8.")
    name = _NAMES.get(encoding.lower(), encoding.upper())
    return unicodedata.normalize("NFC", text.lstrip("\ufeff").rstrip("\x1a")), name


def working_folder() -> Path:
    """It may have been deleted. Only relative paths then fail, as files that do not exist."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path("/(the deleted working folder)")


def locate(written: str, folder: Path) -> Path:
    """The existing file or folder that a scenario in `folder` means."""
    if any(character < " " for character in written):
        raise InputError(
            f"the path {shown(written)} holds a control character, as a backslash between double "
            "quotes starts an escape. Write / for each backslash, or use single quotes."
        )
    try:
        path = folder / Path(written.replace("\\", "/")).expanduser()
        for form in ("NFC", "NFD"):
            candidate = Path(unicodedata.normalize(form, str(path)))
            if path.exists() or candidate.exists():
                return (path if path.exists() else candidate).resolve()
        siblings = sorted(
            other.name for other in path.parent.glob("*") if other.suffix == path.suffix
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"the path {shown(written)} cannot be used: {error}.") from None
    remedy = suggest(path.name, siblings) if siblings else "Paths are relative to the scenario."
    raise InputError(f"{path} does not exist. {remedy}")
