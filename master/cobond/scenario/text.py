"""Text files and paths, as editors and spreadsheets on any system write them."""

from __future__ import annotations

import codecs
import unicodedata
from pathlib import Path

from cobond.errors import InputError
from cobond.messages import shown, suggest

_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)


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


def _encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    head = data[:400]
    if head.count(0) > len(head) // 4:
        return ("UTF-16-LE" if head[1::2].count(0) > head[::2].count(0) else "UTF-16-BE",)
    return ("UTF-8", "Windows-1252")


def decode(data: bytes) -> tuple[str, str]:
    """The text, with plain line ends, and the name of its encoding."""
    for encoding in _encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text:
            text = text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
            return unicodedata.normalize("NFC", text), encoding
    raise InputError("is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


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
