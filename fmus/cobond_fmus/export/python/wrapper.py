"""The binaries that call a Python FMU's code: pythonfmu's own, and ours for other machines."""

from __future__ import annotations

import re
import sys
import sysconfig
from pathlib import Path

from cobond_fmus.errors import BuildError
from cobond_fmus.export.compiler import (
    LIBRARY_SUFFIX,
    cached_library,
    find_compiler,
    fmi_headers,
    host_platform,
)

_LINUX = {3: "x86_64-linux", 2: "linux64"}
_IN_LOADER = re.compile(
    "GetVersion|GetTypesPlatform|Instantiate(CoSimulation)?|(Get|Free)FMU[Ss]tate"
    "|EvaluateDiscreteStates"
)
"""The FMI functions that loader.c defines itself, beside FMI 3's DoStep."""
_ABORTING = re.compile(
    "[GS]et(Float32|U?Int(8|16)|UInt32|Clock|Binary|Interval.*|Shift.*)"
    "|.*VariableDependencies|GetAdjointDerivative|ActivateModelPartition"
)
"""The functions in which pythonfmu3 ends the process. The loader returns Error from them."""


def wrapper_binaries(wrapper: Path, name: str, fmi: int) -> dict[str, bytes]:
    """The `binaries/` members. `wrapper` is the folder of pythonfmu3 or pythonfmu."""
    files = {}
    for path in (wrapper / "resources" / "binaries").glob("*/*"):
        if path.suffix in (".so", ".dll", ".dylib"):
            files[f"binaries/{path.parent.name}/{name}{path.suffix}"] = path.read_bytes()
    if not files:
        raise BuildError(f"{wrapper} holds no binaries. Install {wrapper.name} from its wheel.")
    own = f"binaries/{host_platform()}/{name}{LIBRARY_SUFFIX}"
    # Only pythonfmu3 ships its sources.
    if fmi == 3 and own not in files and sys.platform != "win32" and find_compiler():
        files[own] = _compiled(wrapper / "pythonfmu-export" / "src").read_bytes()
    entry = f"binaries/{_LINUX[fmi]}/{name}.so"
    if host_platform() == "x86_64-linux" and entry in files and find_compiler():
        files[f"binaries/{_LINUX[fmi]}/libpythonfmu-export.so"] = files[entry]
        files[entry] = _loader(fmi).read_bytes()
    return files


def _compiled(sources: Path) -> Path:
    """It takes Python's functions from the process that loads it."""
    flags = ["-std=c++17", "-w", "-DPy_LIMITED_API", f"-I{sources}"]
    flags += [f"-I{sysconfig.get_path('include')}"]
    flags += ["-undefined", "dynamic_lookup", "-lc++"] if sys.platform == "darwin" else ["-lstdc++"]
    try:
        return cached_library("pythonfmu-export", sorted(sources.rglob("*.cpp")), flags)
    except BuildError as error:
        raise BuildError(
            f"pythonfmu3 has no binary for {host_platform()}, and compiling one needs a C++ "
            f"compiler and Python's headers. {error}"
        ) from None


def _loader(fmi: int) -> Path:
    header = (fmi_headers() / f"fmi{fmi}Functions.h").read_text()
    names = set(re.findall(rf"FMI{fmi}_Export\s+fmi{fmi}(\w+)TYPE", header))
    names -= {*filter(_IN_LOADER.fullmatch, names), *["DoStep"] * (fmi == 3)}
    listed = "".join(
        f"{'REFUSE' if _ABORTING.fullmatch(name) else 'FORWARD'}(fmi{fmi}{name})"
        for name in sorted(names)
    )
    flags = [f"-DFMI={fmi}", f"-DFUNCTIONS={listed}", "-s", "-pthread", "-ldl"]
    return cached_library("loader", [Path(__file__).with_name("loader.c")], flags)
