"""From a model to an FMU file, through either back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cobond_fmus.errors import BuildError
from cobond_fmus.export.archive import write_archive

if TYPE_CHECKING:
    from cobond_fmus.language.model import Model


def prepare(
    model: Model, backend: str, fmi: int, platforms: Sequence[str] = ()
) -> Callable[[Path], Path]:
    """Do all the algebra. What is returned compiles and writes the FMU, in any thread."""
    from cobond_fmus.export.description import description_files
    from cobond_fmus.export.layout import identifier

    if backend not in ("native", "python"):
        raise BuildError(f"There is no back end {backend!r}. Choose native or python.")
    if fmi not in (2, 3):
        raise BuildError(f"FMUs cannot be built for FMI {fmi!r}. Choose 3 or 2.")
    if model.code:
        backend = "python"
    if platforms and backend == "python":
        raise BuildError("Only native FMUs are built for chosen platforms. Use that back end.")
    name = identifier(model)
    members = description_files(model, backend, fmi)
    if backend == "python":
        from cobond_fmus.export.python.files import python_files

        members |= python_files(model, fmi)
    else:
        from cobond_fmus.export.native.files import native_files

        members |= native_files(model, fmi)

    def write(out: Path) -> Path:
        binaries, reference = {}, {}
        if backend == "native":
            from cobond_fmus.export.native.binary import binary_files

            binaries = binary_files(name, members["sources/model.c"], fmi, platforms)
        if platforms:
            from cobond_fmus.export.reference_result import reference_files

            own = binary_files(name, members["sources/model.c"], fmi, ())
            reference = reference_files(model, members | own)
        path = out if out.suffix == ".fmu" else out / f"{name}.fmu"
        try:
            return write_archive(path, members | binaries | reference)
        except OSError as error:
            raise BuildError(f"{path} cannot be written: {error.strerror}.") from error

    return write
