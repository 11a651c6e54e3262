"""The sources and documentation of a native FMU."""

from __future__ import annotations

from cobond_fmus.export.native.binary import runtime_sources
from cobond_fmus.export.native.c_model import model_source
from cobond_fmus.export.native.documentation import documentation_page
from cobond_fmus.language.model import Model

_WHOLE = """\
/* The whole FMU. Compile this file alone, with the FMI {fmi} headers, and link it with libm. */
#define COBOND_FMI {fmi}
#if defined __GNUC__
#define CB_SHARED static __attribute__((unused))
#else
#define CB_SHARED static
#endif
#include "runtime.c"

#include "model.c"
"""


def native_files(model: Model, fmi: int) -> dict[str, bytes]:
    """All archive members but the XML and the binaries."""
    sources = runtime_sources(fmi) | {
        "model.c": model_source(model).encode(),
        "all.c": _WHOLE.format(fmi=fmi).encode(),
    }
    members = {f"sources/{name}": content for name, content in sources.items()}
    return members | {"documentation/index.html": documentation_page(model)}
