"""The boxes of a diagram, and which of them fold into which. `diagram.js` lays them out."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cobond.report.diagram.insides import Inside, Insides, Line, lines_of
from cobond.report.signals.grouping import LEAST_FAMILY
from cobond.system import System
from cobond.system.outline import Terminal
from cobond.system.sources import Table

_MOST_BOXES, _MOST_LINES = 3000, 6000
"""Of the whole tree, to bound the page's size. Parts of classes are left out beyond these."""
_LONGEST_NAME = 100


@dataclass(eq=False)
class Box:
    name: str
    model: str
    path: str = ""
    """What the names of its signals begin with. Empty for a box that only gathers others."""
    children: list[Box] = field(default_factory=list)
    fed: str = ""
    inside: Inside | None = None
    parts: dict[str, Box] = field(default_factory=dict)


def _count(box: Box) -> int:
    return 1 if box.path else sum(map(_count, box.children))


def _gathered(name: str, children: list[Box]) -> Box:
    models, count = {child.model for child in children}, sum(map(_count, children))
    is_uniform = len(models) == 1 and count == len(children)
    return Box(name, f"{count} × {models.pop()}" if is_uniform else f"{count} parts", "", children)


def _by_number(boxes: list[Box]) -> list[Box]:
    """Gather those whose names differ only in their numbers."""
    families: dict[str, list[Box]] = {}
    for box in boxes:
        families.setdefault(re.sub(r"\d+", "*", box.name), []).append(box)
    found = []
    for name, members in families.items():
        found += [_gathered(name, members)] if len(members) >= LEAST_FAMILY else members
    return found


def _by_prefix(boxes: list[Box], depth: int = 1) -> list[Box]:
    """Gather those that share a word before `_`, as those of a nested SSP system do."""
    sets: dict[object, list[Box]] = {}
    for box in boxes:
        words = box.name.split("_")
        is_nested = len(words) > depth and not words[depth].isdigit() and bool(box.path)
        sets.setdefault("_".join(words[:depth]) if is_nested else box, []).append(box)
    found = []
    for prefix, members in sets.items():
        inner = _by_prefix(members, depth + 1) if len(members) > 1 else members
        found += [_gathered(str(prefix), inner)] if len(inner) > 1 else inner
    return _by_number(found)


class _Tree:
    def __init__(self, system: System) -> None:
        outline, insides = system.outline, Insides(system)
        self._components = {n: Box(n, part.model, n) for n, part in outline.parts.items()}
        self._note_drives(system)
        signals = [(wire.source, wire.target) for wire in outline.wires]
        self._lines = [
            (self._components, line) for line in lines_of(outline.bonds, outline.circuit, signals)
        ]
        self._size = len(self._components)
        level = [(self._components[name], insides.of(name)) for name in outline.parts]
        while level:
            level = [pair for box, inside in level if inside for pair in self._open(box, inside)]
        groups: dict[str, list[Box]] = {}
        for name, part in outline.parts.items():
            groups.setdefault(part.group, []).append(self._components[name])
        self._roots = _by_prefix(groups.pop("", []))
        self._roots += [_gathered(name, _by_prefix(members)) for name, members in groups.items()]

    def _note_drives(self, system: System) -> None:
        members = {member.name: member for member in system.members}
        names = [members[d.target.member].label(d.target.variable) for d in system.drives]
        counts = Counter(name.partition(".")[0] for name in names)
        for name, (_, source) in zip(names, system.drives, strict=True):
            component, _, variable = name.partition(".")
            one = f"{variable}: {'table' if isinstance(source, Table) else 'formula'}"
            count = counts[component]
            self._components[component].fed = one if count == 1 else f"{count} inputs"

    def _open(self, box: Box, inside: Inside) -> Iterator[tuple[Box, Inside | None]]:
        size, lines = self._size + len(inside.parts), len(self._lines) + len(inside.lines)
        if size > _MOST_BOXES or lines > _MOST_LINES:
            return
        self._size, box.inside = size, inside
        for name, (model, inner) in inside.parts.items():
            box.parts[name] = Box(name, model, f"{box.path}.{name}")
            yield box.parts[name], inner
        box.children = _by_number(list(box.parts.values()))
        self._lines += [(box.parts, line) for line in inside.lines]

    def data(self) -> dict[str, Any] | None:
        boxes: list[dict[str, Any]] = []
        numbers: dict[Box, int] = {}

        def add(box: Box, parent: int | None) -> None:
            numbers[box] = len(boxes)
            texts = {"name": box.name, "model": box.model, "fed": box.fed}
            texts = {key: text[:_LONGEST_NAME] for key, text in texts.items()}
            boxes.append({**texts, "path": box.path, "parent": parent})
            for child in box.children:
                add(child, numbers[box])

        def chain(siblings: dict[str, Box], end: Terminal) -> list[tuple[int, str]]:
            """The box and its port, then the part and the port that serve that, and so on."""
            box = siblings[end[0]]
            inner = box.inside and box.inside.serving(end[1])
            here = numbers[box], end[1][:_LONGEST_NAME]
            return [here, *chain(box.parts, inner)] if inner else [here]

        def line_data(siblings: dict[str, Box], line: Line) -> list[Any]:
            ends = chain(siblings, line.first), chain(siblings, line.second)
            return [*ends, line.kind, line.node[:_LONGEST_NAME]]

        if not 0 < self._size <= _MOST_BOXES or len(self._lines) > _MOST_LINES:
            return None
        for root in self._roots:
            add(root, None)
        return {"boxes": boxes, "lines": [line_data(*pair) for pair in self._lines]}


def diagram(system: System) -> dict[str, Any] | None:
    """None for a system too large to draw."""
    return _Tree(system).data()
