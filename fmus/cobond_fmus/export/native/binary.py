"""Compiling a native FMU, for this machine or for others."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from cobond_fmus.errors import BuildError
from cobond_fmus.export.compiler import Compiler, find_zig, host_platform, require_compiler
from cobond_fmus.export.store import cached, digest

_RUNTIME = Path(__file__).with_name("runtime")
_SOLVERS = Path(__file__).parents[2] / "solvers" / "native"

# For each FMI 3 platform: zig's name for it, and the folder that FMI 2 has for it, if any.
PLATFORMS = {
    "x86_64-linux": ("x86_64-linux-gnu.2.17", "linux64"),
    "aarch64-linux": ("aarch64-linux-gnu.2.17", None),
    "x86_64-windows": ("x86_64-windows-gnu", "win64"),
    "x86_64-darwin": ("x86_64-macos", "darwin64"),
    "aarch64-darwin": ("aarch64-macos", None),
}
_SUFFIXES = {"windows": ".dll", "darwin": ".dylib"}


def runtime_sources(fmi: int) -> dict[str, bytes]:
    other = f"fmi{5 - fmi}.c"
    paths = sorted([*_RUNTIME.glob("*.c"), *_SOLVERS.glob("*.[ch]")])
    return {path.name: path.read_bytes() for path in paths if path.name != other}


def solver_options() -> list[str]:
    """For C code that includes runtime.c for its solver. They change whenever the runtime does."""
    return [f"-I{_RUNTIME}", f"-I{_SOLVERS}", f"-DRUNTIME_{digest(*runtime_sources(3).values())}"]


def runtime_object(fmi: int, compiler: Compiler | None = None) -> Path:
    """The runtime takes most of the compiler's time, so it is compiled once for all models."""
    compiler = compiler or require_compiler()
    sources = runtime_sources(fmi)

    def fill(folder: Path) -> None:
        for name, content in sources.items():
            (folder / name).write_bytes(content)
        options = ["-fvisibility=hidden", f"-DCOBOND_FMI={fmi}"]
        compiler.run([*options, "-c", "runtime.c", "-o", "runtime.o"], folder)

    key = digest(compiler.identity, str(fmi), *sources.values())
    return cached("runtime", key, fill) / "runtime.o"


def binary_files(name: str, source: bytes, fmi: int, platforms: Sequence[str]) -> dict[str, bytes]:
    """The `binaries/` members for a model's C file."""
    return {
        path.as_posix(): _link(path.name, source, fmi, compiler)
        for _, path, compiler in targets(name, fmi, platforms)
    }


def targets(name: str, fmi: int, platforms: Sequence[str]) -> Iterator[tuple[str, Path, Compiler]]:
    """Each platform, by default this one, with its library's place in an FMU and a compiler."""
    compilers = _cross_compilers(platforms) or {host_platform(): require_compiler()}
    for target, compiler in compilers.items():
        folder = target
        if fmi == 2:
            # FMI 2 names one 64-bit folder a system. Importers on ARM look there for their own.
            shared = PLATFORMS.get(f"x86_64-{target.partition('-')[2]}", ("", None))[1]
            taken = [PLATFORMS[other][1] for other in compilers if other != target]
            folder = shared if shared and shared not in taken else target
        library = name + _SUFFIXES.get(target.partition("-")[2], ".so")
        yield target, Path("binaries", folder, library), compiler


def _cross_compilers(platforms: Sequence[str]) -> dict[str, Compiler]:
    if not platforms:
        return {}
    for name in platforms:
        if name != "all" and name not in PLATFORMS:
            raise BuildError(f"There is no platform {name!r}. Choose all, {', '.join(PLATFORMS)}.")
    zig = find_zig()
    if zig is None:
        raise BuildError("Building for chosen platforms needs zig: pip install 'cobond[zig]'")
    return {
        name: Compiler((*zig.command, "-target", triple, "-s"))
        for name, (triple, _) in PLATFORMS.items()
        if name in platforms or "all" in platforms
    }


def _link(library: str, source: bytes, fmi: int, compiler: Compiler) -> bytes:
    with tempfile.TemporaryDirectory(prefix="cobond-") as scratch:
        # With only relative names on the command line, no path can end up in the binary.
        folder = Path(scratch)
        (folder / "model.c").write_bytes(source)
        (folder / "model.h").write_bytes((_SOLVERS / "model.h").read_bytes())
        (folder / "runtime.o").write_bytes(runtime_object(fmi, compiler).read_bytes())
        # A vector load of values that were just stored one by one stalls the processor.
        options = ["-fvisibility=hidden", "-fno-tree-slp-vectorize", "-shared"]
        compiler.run([*options, "model.c", "runtime.o", "-o", library, "-lm"], folder)
        return (folder / library).read_bytes()
