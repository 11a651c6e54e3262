"""Finding an FMU's shared library for this machine, or compiling it from the FMU's sources."""

from __future__ import annotations

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

from cobond.errors import InputError
from cobond.importer.build_description import CODE_SUFFIXES, RULES, read_build
from cobond.importer.dependencies import has_arm_code
from cobond.importer.description import Description, Extensions, Interface
from cobond.importer.hosted import wine
from cobond_fmus.errors import BuildError
from cobond_fmus.export.compiler import LIBRARY_SUFFIX, host_platform, require_compiler
from cobond_fmus.export.store import cached, digest

_OLD_SYSTEM = {"win32": "win64", "darwin": "darwin64"}.get(sys.platform, "linux64")
PLATFORM, SUFFIX = host_platform(), LIBRARY_SUFFIX


def platforms(fmu: Description) -> list[str]:
    """The platforms for which it has binaries, by the names of their folders."""
    return sorted(p.name for p in fmu.folder.glob("binaries/*") if p.is_dir() and any(p.iterdir()))


def has_sources(fmu: Description) -> bool:
    return any(path.suffix in CODE_SUFFIXES for path in (fmu.folder / "sources").rglob("*"))


def shipped_library(fmu: Description, interface: Interface) -> Path | None:
    if found := shipped_in(fmu, interface, (PLATFORM,), SUFFIX):
        return found
    # The folders of FMI 1 and 2 name no processor, and nearly always mean Intel's.
    found = shipped_in(fmu, interface, (_OLD_SYSTEM,), SUFFIX)
    is_arm = PLATFORM.startswith("aarch64")
    return found if found and (not is_arm or has_arm_code(found)) else None


def wine_library(fmu: Description, interface: Interface) -> Path | None:
    """Its Windows library, if this is a machine on which Wine could run that."""
    is_possible = PLATFORM == "x86_64-linux"
    return shipped_in(fmu, interface, ("x86_64-windows", "win64"), ".dll") if is_possible else None


def needs_wine(library: Path) -> bool:
    return library.suffix.lower() == ".dll" != SUFFIX


def shipped_in(
    fmu: Description, interface: Interface, folders: tuple[str, ...], suffix: str
) -> Path | None:
    # A folder that the user named may change. One that an archive was unpacked into cannot.
    search = _search if fmu.folder == fmu.origin else _search_once
    return search(fmu.folder, interface.identifier.lower(), folders, suffix)


def _search(root: Path, wanted: str, folders: tuple[str, ...], suffix: str) -> Path | None:
    for name in folders:
        files = (root / "binaries" / name).glob("*")
        found = sorted(path for path in files if path.suffix.lower() == suffix)
        named = [path for path in found if path.stem.lower() in (wanted, f"lib{wanted}")]
        # A misnamed library is common, and harmless while there is only one.
        if named or len(found) == 1:
            return (named or found)[0]
    return None


_search_once = functools.lru_cache(maxsize=256)(_search)


def library(fmu: Description, interface: Interface) -> Path:
    """This machine's own, else one compiled from its sources, else one for Wine."""
    if found := shipped_library(fmu, interface):
        return found
    windows = wine_library(fmu, interface)
    fallback = windows if windows and not wine.lacking() else None
    if has_sources(fmu):
        return _compiled(fmu, interface, fallback)
    if fallback is None:
        raise no_binary(fmu, interface)
    return fallback


def no_binary(fmu: Description, interface: Interface) -> InputError:
    if fmu.is_python and fmu.extensions != Extensions():
        return InputError(
            f"{fmu.origin}: is a Python FMU without a binary for {PLATFORM}. Build it on this "
            "machine, for FMI 3 and with a C++ compiler installed, or use the native back end."
        )
    return InputError(
        f"{fmu.origin}: has no {interface.identifier}{SUFFIX} for {PLATFORM}, and no sources. "
        f"It has binaries for {', '.join(platforms(fmu)) or 'no platform'}. "
        f"Ask its supplier for a {PLATFORM} build.{_wine_remedy(fmu, interface)}"
    )


def _wine_remedy(fmu: Description, interface: Interface) -> str:
    lacking = wine_library(fmu, interface) and wine.lacking()
    return f" Or, to run its Windows binary here, install {lacking}." if lacking else ""


def _compiled(fmu: Description, interface: Interface, fallback: Path | None) -> Path:
    """With a `fallback`, a failure is kept in the cache too, as an entry without a library."""
    name = f"model{SUFFIX}"
    try:
        compiler = require_compiler()

        def compile_all(folder: Path) -> None:
            build = read_build(fmu, interface, PLATFORM)
            # Sources of FMI 2 and 3 prefix their functions unless told otherwise, each tool in
            # its own way.
            plain = ["-DNO_FUNCTION_PREFIX", "-DDISABLE_PREFIX", "-DFMI2_OVERRIDE_FUNCTION_PREFIX"]
            objects = [folder / f"{number}.o" for number in range(len(build.files))]

            def compile_one(source: Path, target: Path) -> None:
                options = [*plain, *build.files[source], "-w", "-fvisibility=default"]
                compiler.run(["-c", *options, source, "-o", target], folder)

            # Some tools ship their whole runtime, in a hundred files.
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(compile_one, build.files, objects))
            # Sources for Windows may call functions that would be missed only at loading.
            link = ["-shared", "-Wl,--no-undefined"] if fallback else ["-shared"]
            compiler.run([*link, *objects, "-o", name, *build.libraries, "-lm"], folder)

        def fill(folder: Path) -> None:
            with suppress(BuildError, InputError) if fallback else nullcontext():
                compile_all(folder)
            for target in folder.glob("*.o"):
                target.unlink()

        key = digest(fmu.sha256, compiler.identity, interface.identifier, RULES, str(not fallback))
        built = cached("compiled", key, fill) / name
        return fallback if fallback and not built.is_file() else built
    except BuildError as error:
        raise InputError(
            f"{fmu.origin}: has only sources for {PLATFORM}, and they do not compile."
            f"{_wine_remedy(fmu, interface)} {error}"
        ) from None
