"""Where the boxes and lines of a system's diagram go."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from cobond.system import System
from cobond.system.sources import Table
from cobond_fmus.recipe import Assembly

MOST_MEMBERS = 80
WIDTH, HEIGHT = 150, 52
"""Of a box. All lengths are in pixels."""
_COLUMN, _ROW, _MARGIN, _SIDE_MARGIN = 246, 104, 40, 84
_MAX_COLUMNS = 5
_ANCHORS = {1: "start", -1: "end"}
"""Of a label to the right of a box, and to its left."""
_BEND = 56
"""From a line's end to the control point of its curve."""


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    name: str
    model: str
    fed: str
    """Its inputs that follow a formula or a table."""


@dataclass(frozen=True)
class Line:
    path: str
    kind: str
    """A bond's domain, or Signal."""
    title: str
    labels: tuple[tuple[float, float, str, str], ...]
    """Each end's x, y, text anchor and text."""


@dataclass(frozen=True)
class Diagram:
    width: float
    height: float
    boxes: tuple[Box, ...]
    lines: tuple[Line, ...]


_Edge = tuple[str, str, str, str, str]
"""From a member and its port or variable, to another and its own, and the kind."""


def _edges(system: System) -> list[_Edge]:
    members = {member.name: member for member in system.members}
    edges, bonded = [], set()
    for bond in system.bonds:
        edges += [(*bond.ports[0], *end, bond.domain) for end in bond.ports[1:]]
        for member, name in bond.ports:
            port = members[member].ports[name]
            bonded |= {(member, port.shared), (member, port.summed)}
    for link in system.links:
        target = (link.target.member, link.target.variable)
        if target not in bonded:
            edges += [(s.member, s.variable, *target, "Signal") for s, _ in link.terms]
    return [edge for edge in dict.fromkeys(edges) if edge[0] != edge[2]]


def _layers(start: str, neighbours: dict[str, list[str]]) -> list[list[str]]:
    layers, seen = [[start]], {start}
    while following := [n for name in layers[-1] for n in neighbours[name] if n not in seen]:
        layers.append(list(dict.fromkeys(following)))
        seen.update(following)
    return layers


def _places(names: list[str], edges: list[_Edge]) -> dict[str, tuple[float, float]]:
    """Columns by distance from one end, so that a line joins neighbouring columns at most."""
    neighbours: dict[str, list[str]] = {name: [] for name in names}
    for first, _, second, _, _ in edges:
        neighbours[first].append(second)
        neighbours[second].append(first)
    places: dict[str, tuple[float, float]] = {}
    top = 0.0
    for name in names:
        if name in places or not neighbours[name]:
            continue
        far = _layers(name, neighbours)[-1][0]
        other = _layers(far, neighbours)[-1][0]
        layers = _layers(min(far, other, key=names.index), neighbours)
        # A long chain winds down the page, to the right and back.
        for band, first_layer in enumerate(range(0, len(layers), _MAX_COLUMNS)):
            shown = layers[first_layer : first_layer + _MAX_COLUMNS]
            tallest = max(map(len, shown))
            for column, layer in enumerate(shown):
                x = (_MAX_COLUMNS - 1 - column if band % 2 else column) * _COLUMN
                for row, member in enumerate(layer):
                    places[member] = (x, top + (row + (tallest - len(layer)) / 2) * _ROW)
            top += tallest * _ROW
    for count, name in enumerate(name for name in names if not neighbours[name]):
        places[name] = (count % _MAX_COLUMNS * _COLUMN, top + count // _MAX_COLUMNS * _ROW)
    return {name: (x + _SIDE_MARGIN, y + _MARGIN) for name, (x, y) in places.items()}


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _lines(edges: list[_Edge], places: dict[str, tuple[float, float]]) -> list[Line]:
    # Each side of a box spreads its lines in the order of their far ends, so that few cross.
    sides = defaultdict(list)
    for number, (first, _, second, _, _) in enumerate(edges):
        for own, other in ((first, second), (second, first)):
            x, (far_x, far_y) = places[own][0], places[other]
            is_right = far_x > x or (far_x == x and x > _SIDE_MARGIN)
            sides[own, is_right].append((far_y, number))
    ends = {}
    for (name, is_right), found in sides.items():
        x, y = places[name]
        for rank, (_, number) in enumerate(sorted(found)):
            height = y + HEIGHT * (rank + 0.5) / len(found)
            ends[name, number] = (x + WIDTH * is_right, height, 1 if is_right else -1)
    lines = []
    for number, (first, port, second, other, kind) in enumerate(edges):
        (x0, y0, side0), (x1, y1, side1) = ends[first, number], ends[second, number]
        bend0, bend1 = x0 + _BEND * side0, x1 + _BEND * side1
        path = f"M{x0},{y0:.1f} C{bend0},{y0:.1f} {bend1},{y1:.1f} {x1},{y1:.1f}"
        # Both labels go above the line if they fit. One below could be taken for the next line's.
        drop = -5 if len(port) + len(other) <= 13 else 12
        labels = tuple(
            (x + 5 * side, y + (-5 if side > 0 else drop), _ANCHORS[side], _short(text, 12))
            for x, y, side, text in ((x0, y0, side0, port), (x1, y1, side1, other))
        )
        lines.append(Line(path, kind, f"{first}.{port} – {second}.{other}", labels))
    return lines


def diagram(system: System) -> Diagram | None:
    """None for a system too large to draw."""
    edges = _edges(system)
    if len(system.members) > MOST_MEMBERS or len(edges) > 10 * MOST_MEMBERS:
        return None
    places = _places([member.name for member in system.members], edges)
    fed: dict[str, str] = {}
    counts = Counter(drive.target.member for drive in system.drives)
    for (name, variable, _), source in system.drives:
        kind = "table" if isinstance(source, Table) else "formula"
        fed[name] = f"{variable}: {kind}" if counts[name] == 1 else f"{counts[name]} inputs"
    boxes = []
    for member in system.members:
        model = member.fmu.name
        if isinstance(member.recipe, Assembly):
            model = f"{len(member.recipe.parts)} in one FMU"
        texts = _short(member.name, 19), _short(model, 22), _short(fed.get(member.name, ""), 26)
        boxes.append(Box(*places[member.name], *texts))
    width = max(x for x, _ in places.values()) + WIDTH + _SIDE_MARGIN
    height = max(y for _, y in places.values()) + HEIGHT + _MARGIN / 2
    return Diagram(width, height, tuple(boxes), tuple(_lines(edges, places)))
