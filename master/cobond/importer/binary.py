"""Finding an FMU's shared library for this machine, or compiling it from the FMU's sources."""

from __future__ import annotations

import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cobond.errors import InputError
from cobond.importer.archive import parse_xml
from cobond.importer.description import Description, Interface
from cobond_fmus.errors import BuildError
from cobond_fmus.export.compiler import require_compiler
from cobond_fmus.export.store import cached, digest

_SYSTEM, _OLD_SYSTEM, SUFFIX = {
    "win32": ("windows", "win64", ".dll"),
    "darwin": ("darwin", "darwin64", ".dylib"),
}.get(sys.platform, ("linux", "linux64", ".so"))
_MACHINE = "aarch64" if platform.machine().lower() in ("aarch64", "arm64") else "x86_64"
PLATFORM = f"{_MACHINE}-{_SYSTEM}"


def platforms(fmu: Description) -> list[str]:
    """The platforms for which it has binaries, by the names of their folders."""
    return sorted(p.name for p in fmu.folder.glob("binaries/*") if p.is_dir() and any(p.iterdir()))


def has_sources(fmu: Description) -> bool:
    return any((fmu.folder / "sources").rglob("*.c"))


def shipped_library(fmu: Description, interface: Interface) -> Path | None:
    for name in (PLATFORM, _OLD_SYSTEM):
        found = sorted((fmu.folder / "binaries" / name).glob(f"*{SUFFIX}"))
        wanted = interface.identifier.lower()
        named = [path for path in found if path.stem.lower() in (wanted, f"lib{wanted}")]
        # A misnamed library is common, and harmless while there is only one.
        if named or len(found) == 1:
            return (named or found)[0]
    return None


def library(fmu: Description, interface: Interface) -> Path:
    if found := shipped_library(fmu, interface):
        return found
    if has_sources(fmu):
        return _compiled(fmu, interface)
    raise no_binary(fmu, interface)


def no_binary(fmu: Description, interface: Interface) -> InputError:
    return InputError(
        f"{fmu.origin}: has no {interface.identifier}{SUFFIX} for {PLATFORM}, and no sources. "
        f"It has binaries for {', '.join(platforms(fmu)) or 'no platform'}. "
        f"Ask its supplier for a {PLATFORM} build."
    )


def _build_options(fmu: Description, interface: Interface) -> tuple[list[Path], list[str]]:
    sources = fmu.folder / "sources"
    options = [f"-I{sources}"]
    build_file = sources / "buildDescription.xml"
    if build_file.is_file():
        root = parse_xml(build_file, f"{fmu.origin}: {build_file.name}")
        builds = root.iterfind("BuildConfiguration")
        fitting = [build for build in builds if build.get("platform", PLATFORM) == PLATFORM]
        # Prefer this interface's configuration. Any other is most likely just misnamed.
        fitting.sort(key=lambda build: build.get("modelIdentifier") != interface.identifier)
        for build in fitting[:1]:
            for macro in build.iterfind("SourceFileSet/PreprocessorDefinition"):
                if macro.get("optional") not in ("true", "1"):
                    options.append(f"-D{macro.get('name')}={macro.get('value', '1')}")
            for folder in build.iterfind("SourceFileSet/IncludeDirectory"):
                options.append(f"-I{sources / folder.get('name', '')}")
            return [sources / f.get("name", "") for f in build.iter("SourceFile")], options
    root = parse_xml(fmu.folder / "modelDescription.xml", str(fmu.origin))
    kind = "ModelExchange" if interface is fmu.model_exchange else "CoSimulation"
    listed = root.iterfind(f"{kind}/SourceFiles/File")
    files = list(dict.fromkeys(sources / file.get("name", "") for file in listed))
    return files or sorted(sources.glob("*.c")), options


def _compiled(fmu: Description, interface: Interface) -> Path:
    name = f"model{SUFFIX}"
    try:
        compiler = require_compiler()

        def fill(folder: Path) -> None:
            files, options = _build_options(fmu, interface)
            # Sources of FMI 2 and 3 prefix their functions unless told otherwise, each tool in
            # its own way. Many also rely on what strict C99 hides.
            plain = ["-DNO_FUNCTION_PREFIX", "-DDISABLE_PREFIX", "-DFMI2_OVERRIDE_FUNCTION_PREFIX"]
            lenient = ["-std=gnu11", "-w", "-fvisibility=default"]
            code = [file for file in files if file.suffix != ".h"]
            objects = [folder / f"{number}.o" for number in range(len(code))]

            def compile_one(source: Path, target: Path) -> None:
                compiler.run(["-c", *lenient, *plain, *options, source, "-o", target], folder)

            # Some tools ship their whole runtime, in a hundred files.
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(compile_one, code, objects))
            compiler.run(["-shared", *objects, "-o", name, "-lm"], folder)
            for target in objects:
                target.unlink()

        key = digest(fmu.sha256, compiler.identity, interface.identifier)
        return cached("compiled", key, fill) / name
    except BuildError as error:
        raise InputError(
            f"{fmu.origin}: has only sources for {PLATFORM}, and they do not compile. {error}"
        ) from None
