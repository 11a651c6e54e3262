"""Running the host under Wine, for an FMU that has only Windows binaries."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
from pathlib import Path, PureWindowsPath

from cobond_fmus.errors import BuildError
from cobond_fmus.export.compiler import cached_program, find_compiler, find_windows_compiler

_SOURCE = Path(__file__).with_name("native") / "program.c"
_STACK_BYTES = 8 << 20
"""As on Linux. An FMU cannot choose its stack, and some keep large arrays there."""


def _find_wine() -> str | None:
    return shutil.which("wine64") or shutil.which("wine")


def lacking() -> str | None:
    """What has to be installed first, if anything."""
    packages = {
        "wine wine64": _find_wine(),
        "gcc": find_compiler(),
        "gcc-mingw-w64-x86-64": find_windows_compiler(),
    }
    if all(packages.values()):
        return None
    names = " ".join(name for name, found in packages.items() if not found)
    what = "Wine" if not _find_wine() else "a C compiler for its host"
    return f"{what} (on Debian or Ubuntu: apt install {names})"


def windows_path(path: Path) -> PureWindowsPath:
    """Wine shows the whole file system as drive Z."""
    return PureWindowsPath("Z:", str(path.absolute()))


def environment() -> dict[str, str]:
    # One would keep a crashed process waiting, and the other adds to the desktop's menus.
    disabled = "winedbg.exe,winemenubuilder.exe=d"
    return {
        "WINEDEBUG": "-all",
        **os.environ,
        "WINEDLLOVERRIDES": f"{disabled};{os.environ.get('WINEDLLOVERRIDES', '')}",
        "LC_ALL": "C.UTF-8",  # Wine decodes file names by the locale.
    }


@functools.cache
def _start_wine(wine: str, program: Path) -> None:
    """Wine's server and services outlive the program that starts them, and keep its streams open.

    So a program that has none starts them. Wine also sets itself up now, if it has never run.
    """
    unseen = {k: v for k, v in environment().items() if k not in ("DISPLAY", "WAYLAND_DISPLAY")}
    unseen["WINEDLLOVERRIDES"] += ";mscoree,mshtml=d"  # Or it offers to download Mono and Gecko.
    null = subprocess.DEVNULL
    status = subprocess.call(
        [wine, program], stdin=null, stdout=null, stderr=null, env=unseen, start_new_session=True
    )
    if status:
        raise BuildError(
            f"Wine does not run 64-bit programs: `{wine} {program}` shows why. Install wine64, "
            "or set WINEPREFIX to a new folder."
        )


def command() -> list[str | Path]:
    wine, compiler = _find_wine(), find_windows_compiler()
    if not (wine and compiler):
        raise BuildError(f"Install {lacking()}.")
    flags = ["-municode", "-static", f"-Wl,--stack,{_STACK_BYTES}"]
    program = cached_program("host.exe", _SOURCE, flags, compiler)
    _start_wine(wine, program)
    return [wine, program]
