"""Finding a C compiler, and compiling into the cache."""

from __future__ import annotations

import functools
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cobond_fmus.errors import BuildError
from cobond_fmus.export.store import cached, check_room, digest, file_digest
from cobond_fmus.reuse import once

LIBRARY_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")

_ZIG_SYSTEMS = {"win32": "windows-gnu", "darwin": "macos"}

# Without contraction into fused multiply-adds, every processor rounds alike.
_FLAGS = ("-std=c99", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fPIC")
_PROBE = "#include <math.h>\n#include <stdlib.h>\ndouble probe(double x) { return sin(x); }\n"


@dataclass(frozen=True)
class Compiler:
    """A compiler that takes GCC's options."""

    command: tuple[str, ...]

    @property
    def identity(self) -> str:
        """Changes whenever the same sources could give another binary."""
        program = Path(self.command[0]).resolve()
        status = program.stat()
        stamp = f"{program} {status.st_size} {status.st_mtime_ns}"
        return digest(stamp, *self.command, *_FLAGS, *_extra_flags(), str(fmi_headers()))

    def run(self, arguments: Iterable[str | Path], folder: Path) -> None:
        """Run in `folder`, with the flags that all of cobond's C is compiled with."""
        command = [*self.command, *_FLAGS, f"-I{fmi_headers()}", *map(str, arguments)]
        try:
            done = subprocess.run(
                [*command, *_extra_flags()],
                cwd=folder,
                env={**os.environ, "LC_ALL": "C"},  # `check_room` reads English.
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise BuildError(f"{self.command[0]} could not be run: {error}") from error
        if done.returncode:
            check_room(done.stderr)
            raise BuildError(f"{shlex.join(command)} failed:\n{done.stderr[-4000:]}")


def host_platform() -> str:
    """FMI 3's name for the platform of this process."""
    # On Windows for ARM, `platform.machine` says ARM64 even in an emulated Intel program.
    name = sysconfig.get_platform() if sys.platform == "win32" else platform.machine()
    machine = name.lower().removeprefix("win-")
    machine = {"amd64": "x86_64", "arm64": "aarch64", "win32": "x86"}.get(machine, machine)
    return f"{machine}-{'windows' if sys.platform == 'win32' else sys.platform}"


def _words(line: str) -> list[str]:
    """As a shell splits it, except that on Windows a backslash belongs to a path."""
    return shlex.split(line.replace("\\", "\\\\") if sys.platform == "win32" else line)


def _extra_flags() -> list[str]:
    try:
        return _words(os.environ.get("COBOND_CFLAGS", ""))
    except ValueError as error:
        raise BuildError(f"COBOND_CFLAGS cannot be split into options: {error}.") from error


def package_folder(name: str) -> Path | None:
    """Where a package is installed, found without importing it."""
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


@functools.cache
def fmi_headers() -> Path:
    folder = package_folder("fmpy")
    if folder is None:
        raise BuildError("The FMI headers come with FMPy, which is missing: pip install fmpy")
    return folder / "c-code"


def find_zig() -> Compiler | None:
    folder = package_folder("ziglang")
    program = shutil.which("zig", path=folder) if folder else None
    return Compiler((program, "cc")) if program else None


def find_compiler() -> Compiler | None:
    """`CC` if it is set, else the first that works of the system's and ziglang's, else None.

    On Windows and macOS ziglang's comes first. What the PATH offers there may build for 32 bits or
    for Cygwin, or only open a dialog that offers to install a compiler.
    """
    return once(find_compiler, _first_working)


def _first_working() -> Compiler | None:
    chosen = os.environ.get("CC", "").strip()
    if chosen:
        try:
            words = [chosen] if shutil.which(chosen) else _words(chosen)
        except ValueError:
            return None
        return _working(words)
    usual = [["cc"], ["gcc"], ["clang"]]
    order = _own_zig() + usual if sys.platform in _ZIG_SYSTEMS else usual + _own_zig()
    return next(filter(None, map(_working, order)), None)


def _own_zig() -> list[list[str]]:
    """Left to itself, zig builds for this very processor, and the FMU would run on few others."""
    target = ["-mcpu=baseline"]
    if system := _ZIG_SYSTEMS.get(sys.platform):
        target = ["-target", f"{host_platform().partition('-')[0]}-{system}", "-s"]
    return [[*zig.command, *target]] if (zig := find_zig()) else []


def find_windows_compiler() -> Compiler | None:
    """One that builds for x86-64 Windows. MinGW-w64 comes first, as zig's first build is slow."""
    if program := shutil.which("x86_64-w64-mingw32-gcc"):
        return Compiler((program,))
    zig = find_zig()
    return Compiler((*zig.command, "-target", "x86_64-windows-gnu")) if zig else None


def require_compiler() -> Compiler:
    compiler = find_compiler()
    if compiler is None:
        chosen = os.environ.get("CC", "").strip()
        fault = f"CC is {chosen!r}, which does not compile C" if chosen else "none was found"
        raise BuildError(
            f"Native code needs a C compiler, and {fault}. Install gcc or clang, "
            "or pip install 'cobond[zig]', or use the Python back end."
        )
    return compiler


def _working(words: Sequence[str]) -> Compiler | None:
    program = shutil.which(words[0])
    if program is None:
        return None
    compiler = Compiler((str(Path(program).absolute()), *words[1:]))

    def probe(folder: Path) -> None:
        (folder / "probe.c").write_text(_PROBE)
        with suppress(BuildError):
            compiler.run(["-shared", "probe.c", "-o", "probe.bin", "-lm"], folder)
            if (folder / "probe.bin").is_file():
                return
        raise _NoCompiler

    try:
        cached("compiler", compiler.identity, probe)
    except _NoCompiler:
        return None
    return compiler


class _NoCompiler(Exception):
    pass


def cached_library(name: str, sources: Sequence[Path], flags: Sequence[str] = ()) -> Path:
    """A shared library, compiled again when a source, or a header beside one, has changed."""
    compiler = require_compiler()
    sources = [source.absolute() for source in sources]
    headers = sorted({header for source in sources for header in source.parent.glob("*.h")})
    contents = [f"{path.name} {file_digest(path)}" for path in (*sources, *headers)]
    library = name + LIBRARY_SUFFIX

    def fill(folder: Path) -> None:
        compiler.run(["-shared", *sources, "-o", library, *flags, "-lm"], folder)

    return cached("library", digest(name, compiler.identity, *flags, *contents), fill) / library


def cached_program(name: str, source: Path, flags: Sequence[str], compiler: Compiler) -> Path:
    """A program, compiled again when any C file in the folder of its source has changed."""
    contents = [f"{path.name} {file_digest(path)}" for path in sorted(source.parent.glob("*.[ch]"))]

    def fill(folder: Path) -> None:
        compiler.run([source, "-o", name, *flags], folder)

    return cached("library", digest(name, compiler.identity, *flags, *contents), fill) / name
