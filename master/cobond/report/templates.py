"""Filling a page, with its style, its script and Plotly inside it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import jinja2
import orjson
from markupsafe import Markup

from cobond.version import __version__
from cobond_fmus.export.compiler import package_folder


def _plotly_script() -> Markup:
    """Read from Plotly's package without importing it, which is slow."""
    folder = package_folder("plotly")
    assert folder is not None
    return Markup((folder / "package_data" / "plotly.min.js").read_text(encoding="utf-8"))


def _script_data(data: Any) -> Markup:
    """JSON in which no text can close the script element."""
    text = orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return Markup(text.replace("<", "\\u003c"))


def fill(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["script_data"] = _script_data
    environment.filters["g"] = lambda value, digits=4: (
        "" if value is None else f"{value + 0.0:.{digits}g}"
    )
    page = environment.get_template(template)
    text = page.render(plotly=_plotly_script(), version=__version__, **values)
    return text.encode(errors="replace")
