"""Names for models that are cheap to hold: a recipe pickles and imports no SymPy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Column:
    """The values of a list parameter, as a column of a CSV file whose first row names them."""

    file: str
    name: str


Values: TypeAlias = "tuple[float | Values, ...]"


@dataclass(frozen=True)
class Recipe:
    """One component class, and the choices that change its equations."""

    model: str
    """A library class, or `/absolute/file.py:Class`."""
    takes: tuple[tuple[str, str], ...] = ()
    """Ports turned round, as (port, the quantity that it takes)."""
    tables: tuple[tuple[str, Values | Column], ...] = ()
    """Values of list parameters. They are compiled in, since they change the model's size."""


@dataclass(frozen=True)
class Wire:
    """`target = offset + sum(gain * source)`, between variables named `part.variable`."""

    target: str
    terms: tuple[tuple[str, float], ...]
    offset: float = 0.0
    rest: str = ""
    """Names a new input that is added to the sum, for terms from outside the assembly."""


GROUND = "0"


@dataclass(frozen=True)
class Joint:
    """Ports named `part.port`: bonded to each other, or else between the `nodes` of a circuit."""

    ports: tuple[str, ...]
    nodes: tuple[str, ...] = ()
    """The plus and the minus node."""


@dataclass(frozen=True)
class Network:
    """Connections that have no causality: the parts' equations are solved together with theirs."""

    joints: tuple[Joint, ...]
    wires: tuple[Wire, ...] = ()
    ports: tuple[tuple[str, str, str], ...] = ()
    """Ports of the whole, for joints to name: each one's name, a part's port of the same domain,
    and the quantity that it is to take if it can."""
    held: tuple[str, ...] = ()
    """Inputs that stay constant, so that a constraint on one can be differentiated."""


@dataclass(frozen=True)
class Assembly:
    """Several models flattened into one, whose variables and ports are named `part.name`.

    A wired input becomes an output; the other inputs stay inputs. A part named "" keeps its
    variables' names, which lets an assembly be a part of another.
    """

    name: str
    parts: tuple[tuple[str, Recipe | Assembly], ...]
    wires: tuple[Wire, ...] = ()
    network: Network | None = None
    """In place of `wires`. Each part is then a Recipe."""
