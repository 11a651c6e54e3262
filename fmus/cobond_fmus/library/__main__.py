"""Prints the component reference: `python -m cobond_fmus.library > docs/library.md`."""

from __future__ import annotations

import importlib
import inspect
import io
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from cobond_fmus import Component, ListParameter, Output, library
from cobond_fmus.language.component import contents_of
from cobond_fmus.language.declarations import Quantity
from cobond_fmus.language.ports import PortQuantity
from cobond_fmus.recipe import Values

_INTRODUCTION = """\
# The component library

A scenario names these classes as `model = "Winding"`, and Python imports them from
`cobond_fmus.library`. A port *takes* one quantity as its input and gives the other;
`takes = { port = "i" }` in a scenario turns it round, where the equations allow. Currents, forces,
torques and flows count positive inward. A value beyond its limits is refused before the run.
[Writing a component](components.md) explains the notation.

`python -m cobond_fmus.library > docs/library.md` writes this page from the declarations."""


def reference() -> str:
    domains: dict[str, list[str]] = {}
    for name, module in library.NAMES.items():
        domains.setdefault(module, []).append(name)
    index = (
        (_title(module), ", ".join(f"[{name}](#{name.lower()})" for name in names))
        for module, names in domains.items()
    )
    paragraphs = [_INTRODUCTION, _table(("Domain", "Components"), index)]
    for module, names in domains.items():
        paragraphs += [f"## {_title(module)}", importlib.import_module(module).__doc__ or ""]
        for name in names:
            paragraphs += _entry(getattr(library, name))
    return "\n\n".join(paragraphs) + "\n"


def _title(module: str) -> str:
    return module.rpartition(".")[2].capitalize()


def _entry(component: type[Component]) -> Iterator[str]:
    contents = contents_of(component)
    yield f"### {contents.name}"
    yield inspect.cleandoc(component.__doc__ or "")
    ports = [
        (f"`{name}`", f"{port.domain} port", f"takes `{port.takes}`", "", "", port.description)
        for name, port in contents.ports.items()
    ]
    variables = [v for v in contents.variables.values() if not isinstance(v, PortQuantity)]
    heading = ("Name", "Kind", "Default", "Unit", "Limits", "Meaning")
    yield _table(heading, [*ports, *map(_row, variables)])
    lines = [
        *map(repr, (*contents.equations, *contents.events)),
        *(f"{name} = {term!r}" for name, term in contents.ledger.items()),
        *(f"requires {condition!r}" for condition in contents.requires),
    ]
    wrapped = (textwrap.fill(line, 100, subsequent_indent="    ") for line in lines)
    yield "\n".join(["```text", *wrapped, "```"])


def _row(variable: Quantity | ListParameter) -> tuple[str, ...]:
    if isinstance(variable, ListParameter):
        default, limits = _listed(variable.values), ""
    else:
        default = "" if isinstance(variable, Output) else f"{variable.value:g}"
        bounds = (("≥", variable.minimum), (">", variable.above), ("≤", variable.maximum))
        limits = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
    unit = f"`{variable.unit.name}`" if variable.unit else ""
    kind = type(variable).__name__
    if isinstance(variable, Quantity) and variable.length is not None:
        kind += f", `size={variable.length!r}`"
    return f"`{variable.name}`", kind, default, unit, limits, variable.description


def _listed(values: Values) -> str:
    return ", ".join(f"[{_listed(x)}]" if isinstance(x, tuple) else f"{x:g}" for x in values)


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    sys.stdout.write(reference())
