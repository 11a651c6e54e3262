"""The sources and documentation of a native FMU."""

from __future__ import annotations

from pathlib import Path

import jinja2

from cobond_fmus.export.layout import identifier
from cobond_fmus.export.native.binary import runtime_sources
from cobond_fmus.export.native.c_model import model_source
from cobond_fmus.export.notices import notice_files
from cobond_fmus.language.model import Model, Variable

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
)
_ALL_C = """\
/* The whole FMU. Compile this file alone, with the FMI {fmi} headers, and link it with libm. */
#define COBOND_FMI {fmi}
{prefix}#if defined __GNUC__
#define CB_SHARED static __attribute__((unused))
#else
#define CB_SHARED static
#endif
#include "runtime.c"

#include "model.c"
"""
# FMI 2 has the source define it. FMI 3 also lets the importer, which knows if it needs one.
_PREFIX = "#ifndef FMI2_FUNCTION_PREFIX\n#define FMI2_FUNCTION_PREFIX {}_\n#endif\n"


def native_files(model: Model, fmi: int) -> dict[str, bytes]:
    """All archive members but the XML and the binaries."""
    prefix = _PREFIX.format(identifier(model)) if fmi == 2 else ""
    sources = runtime_sources(fmi) | {
        "model.c": model_source(model).encode(),
        "all.c": _ALL_C.format(fmi=fmi, prefix=prefix).encode(),
    }
    members = {f"sources/{name}": content for name, content in sources.items()}
    return members | notice_files(fmi) | {"documentation/index.html": _documentation(model)}


def _documentation(model: Model) -> bytes:
    """The page inside an FMU that tells its user what it computes."""
    sections = {
        "Parameters": model.parameters,
        "Inputs": model.inputs,
        "States": (*model.states, *model.discretes),
        "Outputs": model.outputs,
        "Energy meters": tuple(meter.variable for meter in model.meters),
    }
    page = _TEMPLATES.get_template("documentation.html.jinja").render(
        model=model,
        ports=[(p.name, p.domain, p.shared, p.summed, p.description) for p in model.ports],
        variables={title: list(map(_row, variables)) for title, variables in sections.items()},
    )
    return page.encode(errors="replace")


def _row(v: Variable) -> tuple[str, ...]:
    start = "" if v.start is None else f"{v.start:.15g}"
    if v.starts:
        start = f"{v.starts[0]:.15g} … {v.starts[-1]:.15g}"
    bounds = (("≥", v.minimum), (">", v.above), ("≤", v.maximum))
    limits = ", ".join(f"{sign} {bound:.15g}" for sign, bound in bounds if bound is not None)
    return v.name, start, v.unit.name if v.unit else "", limits, v.description
