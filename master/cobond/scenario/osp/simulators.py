"""A Simulator element: its FMU, its initial values, and the groups of its OspModelDescription."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from cobond.errors import InputError
from cobond.importer import open_fmu
from cobond.importer.archive import parse_xml
from cobond.importer.description import Description, Variable
from cobond.messages import shown, suggest
from cobond.scenario.foreign import without_proxy
from cobond.scenario.ssp import documents as xml
from cobond.scenario.ssp.documents import Element
from cobond.scenario.ssp.values import kind_of
from cobond.scenario.text import locate
from cobond.scenario.values import spelled

_VALUES: dict[str, Callable[[str], Any]] = {
    "Real": xml.double,
    "Integer": xml.integer,
    "Enumeration": xml.integer,
    "Boolean": xml.boolean,
    "String": str,
}
_ITEM_BY_NUMBER = ("Integer", "Enumeration")


def _in_any_case(path: Path) -> Path:
    """Systems made on Windows often spell a file's name in another case than it has."""
    if path.exists():
        return path
    found = [other for other in path.parent.glob("*") if other.name.lower() == path.name.lower()]
    return found[0] if len(found) == 1 else path


def _source(written: str, folder: Path) -> tuple[Path, bool]:
    """The FMU's file, and whether OSP's proxyfmu would give it a process of its own."""
    reference, is_proxied = without_proxy(written)
    try:
        parts = urlsplit(reference.replace("\\", "/"))
        if parts.scheme not in ("", "file") or parts.netloc not in ("", "localhost"):
            raise InputError(f"{shown(written, 200)} is not a local file. Give the FMU's path.")
        path = folder / (url2pathname(parts.path) if parts.scheme else unquote(parts.path))
        return locate(str(_in_any_case(path)), folder), is_proxied
    except (OSError, ValueError):
        raise InputError(f"{shown(written)} is no usable source. Correct it.") from None


@dataclass(eq=False)
class Simulator:
    name: str
    """As the scenario has it."""
    fmu: Description
    is_proxied: bool
    folder: Path
    """That of the system's file."""

    @classmethod
    def read(cls, name: str, element: Element, folder: Path) -> Simulator:
        path, is_proxied = _source(xml.required(element, "source"), folder)
        return cls(name, open_fmu(path), is_proxied, folder)

    def variable(self, name: str) -> Variable:
        if name not in self.fmu.variables:
            known = suggest(name, self.fmu.variables)
            raise InputError(f"{self.name} has no variable {name}. {known}")
        return self.fmu.variables[name]

    def initial_value(self, element: Element) -> tuple[Variable, Any]:
        variable = self.variable(xml.required(element, "variable"))
        typed, taken = xml.first(element, "*"), kind_of(variable.type)
        given = "none" if typed is None else xml.tag(typed)
        if given not in _VALUES or not (given == taken or (given, taken) == _ITEM_BY_NUMBER):
            raise InputError(
                f"{variable.name} takes a value of type {taken}, not {given}. Correct it."
            )
        return variable, spelled(_VALUES[given](xml.required(typed, "value")))

    @cached_property
    def _groups(self) -> dict[str, Element]:
        file = f"{self.fmu.name}_OspModelDescription.xml"
        places = (_in_any_case(folder / file) for folder in (self.fmu.origin.parent, self.folder))
        path = next((path for path in places if path.is_file()), None)
        if path is None:
            raise InputError(
                f"the groups of {self.name} are unknown. Put {file} beside its FMU or this file."
            )
        groups: dict[str, Element] = {}
        level = list(xml.every(parse_xml(path, path.name), "VariableGroups/*"))
        while level:  # An outer group hides an inner one of the same name.
            for group in level:
                groups.setdefault(group.get("name", ""), group)
            level = [inner for group in level for inner in subgroups(group)]
        return groups

    def group(self, name: str) -> Element:
        if name not in self._groups:
            raise InputError(f"{self.name} has no group {name}. {suggest(name, self._groups)}")
        return self._groups[name]


def subgroups(group: Element) -> list[Element]:
    return [child for child in xml.every(group, "*") if xml.tag(child) != "Variable"]
