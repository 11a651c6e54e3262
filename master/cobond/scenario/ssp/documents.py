"""The XML files of an SSP: their elements, their units, and the files that they refer to."""

from __future__ import annotations

import math
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

from lxml import etree

from cobond.errors import InputError
from cobond.importer.archive import parse_xml, unpack
from cobond.importer.description import Unit
from cobond.importer.variables import BASE_UNITS
from cobond.messages import at, listed, shown
from cobond.scenario.units import note_doubt
from cobond_fmus.export.store import cached, file_digest

Element: TypeAlias = Any

DEFAULT_SSD = "SystemStructure.ssd"

_STANDARD_PREFIXES = frozenset(("ssc", "ssd", "ssv", "ssm", "ssb"))
_MAX_UNDECLARED = 16
_UP_TO_ROOT_TAG = re.compile(rb"\A(?:<!--.*?-->|<[?!][^>]*>|[^<])*+<[^\s/>]+", re.DOTALL)


def tag(element: Element) -> str:
    """Without its namespace, on which the drafts of the standard and their tools differ."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def every(element: Element, path: str) -> Iterator[Element]:
    found: Iterator[Element] = element.iterfind("/".join(f"{{*}}{p}" for p in path.split("/")))
    return found


def first(element: Element, path: str) -> Element | None:
    return next(every(element, path), None)


def required(element: Element, key: str) -> str:
    value: str | None = element.get(key)
    if value is None:
        raise InputError(f"line {element.sourceline}: {tag(element)} lacks {key}. Add it.")
    return value


def real(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{shown(text)} is not a finite number. Correct it.")
    return value


def double(text: str) -> float:
    """A parameter's value, which may also be infinite or NaN."""
    return float(text) if text.strip() in ("INF", "+INF", "-INF", "NaN") else real(text)


def integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"{shown(text)} is not a whole number. Correct it.") from None


def boolean(text: str) -> bool:
    if text.strip() not in ("true", "false", "1", "0"):
        raise InputError(f"{shown(text)} is neither true nor false. Correct it.")
    return text.strip() in ("true", "1")


def check_type(element: Element, known: str) -> None:
    if (kind := element.get("type", known)) != known:
        raise InputError(f"a {tag(element)} of type {kind} is not supported. Convert to {known}.")


def units_of(root: Element) -> dict[str, Unit]:
    units = {}
    for element in every(root, "Units/Unit"):
        name, base = required(element, "name"), first(element, "BaseUnit")
        if base is not None:
            exponents = tuple(integer(base.get(key, "0")) for key in BASE_UNITS)
            factor, offset = real(base.get("factor", "1")), real(base.get("offset", "0"))
            if factor == 0:
                raise InputError(f"the unit {name} has the factor 0. Correct it.")
            units[name] = Unit(name, exponents, factor, offset, is_foreign=True)
    return units


def unit_named(name: str | None, units: dict[str, Unit]) -> Unit | None:
    if name and name not in units and name.startswith("[") and name.endswith("]"):
        name = name[1:-1]  # As some CAD tools write them.
    return units.get(name, Unit(name, None)) if name else None


@dataclass(frozen=True)
class Base:
    """What relative references start from, and the archive's tree that they may not leave."""

    folder: Path
    tree: Path | None = None

    def path(self, reference: str) -> Path:
        try:
            parts = urlsplit(reference.replace("\\", "/"))
            path = (self.folder / unquote(parts.path)).resolve()
            is_relative = not (parts.scheme or parts.netloc or parts.path.startswith("/"))
            is_inside = is_relative and (self.tree is None or path.is_relative_to(self.tree))
            exists = is_inside and path.exists()
        except (OSError, RuntimeError, ValueError):
            raise InputError(f"{shown(reference)} is no usable reference. Correct it.") from None
        if not is_relative:
            raise InputError(f"{shown(reference, 200)} is no relative path. Refer to it by one.")
        if not is_inside:
            raise InputError(
                f"{shown(reference, 200)} lies outside the archive. "
                "Copy the file into it, and refer to it by a relative path."
            )
        if not exists:
            raise InputError(f"{shown(reference, 200)} does not exist. Add it to the system.")
        return path


def base_of(folder: Path) -> Base:
    return Base(folder.resolve(), folder.resolve())


def unpacked(archive: Path) -> Base:
    if archive.is_dir():
        return base_of(archive)
    return base_of(cached("ssp", file_digest(archive), lambda to: unpack(archive, to)))


def _undeclared_prefix(error: InputError) -> str | None:
    if getattr(error.__context__, "code", None) != etree.ErrorTypes.NS_ERR_UNDEFINED_NAMESPACE:
        return None
    found = re.search(r"prefix ([\w.-]+)", str(error.__context__), re.ASCII)
    return found[1] if found else None


def _parse_leniently(path: Path) -> Element:
    """Files written for tools that know no namespaces use prefixes without declaring them."""
    source, declared = path, set[str]()
    with tempfile.TemporaryDirectory(prefix="cobond-") as scratch:
        while True:
            try:
                root = parse_xml(source, path.name)
                break
            except InputError as error:
                prefix = _undeclared_prefix(error)
                if prefix is None or prefix in declared or len(declared) >= _MAX_UNDECLARED:
                    raise
            declared.add(prefix)
            text, source = source.read_bytes(), Path(scratch, "mended.xml")
            declaration = f' xmlns:{prefix}="urn:{prefix}"'.encode()
            source.write_bytes(_UP_TO_ROOT_TAG.sub(rb"\g<0>" + declaration, text))
    if vendors := sorted(declared - _STANDARD_PREFIXES):
        note_doubt(f"XML prefixes that {path.name} does not declare: {listed(vendors)}.")
    return root


def parse(path: Path, kind: str) -> Element:
    if not path.is_file():
        raise InputError(f"{path.name} is not a file. Refer to a {kind}.")
    root = _parse_leniently(path)
    with at(path.name):
        if tag(root) != kind:
            raise InputError(f"holds a {tag(root)}, not a {kind}. Refer to the right file.")
        if (version := root.get("version", "1.0")).partition(".")[0] not in ("1", "2"):
            raise InputError(f"is of SSP version {shown(version)}. Export it as 1.0 or 2.0.")
    return root
