"""The page inside an FMU that tells its user what it computes."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from cobond_fmus.export.layout import Slot, layout
from cobond_fmus.language.model import Model

_STYLE = (
    "body{font:16px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}"
    "table{border-collapse:collapse}p{white-space:pre-line}"
    "td,th{border-bottom:1px solid #ccc;padding:.2rem .8rem;text-align:left}"
    "pre{background:#f4f4f4;padding:1rem;overflow:auto}"
)
_SECTIONS = {
    "Parameters": ("parameter",),
    "Inputs": ("input",),
    "States": ("state", "discrete"),
    "Outputs": ("output",),
    "Energy meters": ("meter",),
}


def documentation_page(model: Model) -> bytes:
    slots = layout(model, "native", 3)
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        f"<title>{escape(model.name)}</title>\n<style>{_STYLE}</style>",
        f"<h1>{escape(model.name)}</h1>\n<p>{escape(model.description)}</p>",
        "<h2>Equations</h2>\n<pre>" + escape("\n".join(model.equations)) + "</pre>",
        _table(
            "Ports",
            ("Name", "Domain", "Shared at a bond", "Sums to zero, positive inward", "Description"),
            [(p.name, p.domain, p.shared, p.summed, p.description) for p in model.ports],
        ),
    ]
    for title, roles in _SECTIONS.items():
        heads = ("Name", "Start", "Unit", "Limits", "Description")
        parts.append(_table(title, heads, [_row(slot) for slot in slots.of(*roles)]))
    return "\n".join([*filter(None, parts), "</html>\n"]).encode(errors="replace")


def _row(slot: Slot) -> tuple[str, ...]:
    v = slot.variable
    limits = (("≥", v.minimum), (">", v.above), ("≤", v.maximum))
    return (
        v.name,
        "" if v.start is None else f"{v.start:.15g}",
        v.unit.name if v.unit else "",
        ", ".join(f"{sign} {limit:.15g}" for sign, limit in limits if limit is not None),
        v.description,
    )


def _table(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    lines = [f"<h2>{title}</h2>\n<table>", line("th", heads), *(line("td", row) for row in rows)]
    return "\n".join([*lines, "</table>"]) if rows else ""
