"""Makes the tests' FMUs into ones for Windows."""

import shutil
from pathlib import Path

from cobond.importer.binary import PLATFORM
from cobond_fmus.export.compiler import find_windows_compiler
from support.foreign import SOURCES


def for_windows(fmu, target, source, *flags):
    """A copy of an FMU's folder, with a DLL in place of its library."""
    (library,) = Path(fmu, "binaries", PLATFORM).iterdir()
    shutil.copytree(fmu, target, ignore=shutil.ignore_patterns(PLATFORM))
    (binaries := target / "binaries" / "win64").mkdir()
    options = ["-shared", "-static-libgcc", "-w", "-o", f"{library.stem}.dll"]
    find_windows_compiler().run([SOURCES / source, *options, *flags], binaries)
    return target
