"""How an FMU's sources are to be compiled, from its buildDescription.xml or its list of files."""

from __future__ import annotations

import re
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

from cobond.errors import InputError
from cobond.importer.archive import parse_xml
from cobond.importer.description import Description, Interface
from cobond.importer.variables import is_true

RULES = "2"
"""Part of the key of a compiled library. Raise it when the same FMU would compile differently."""
_CPP_SUFFIXES = (".cpp", ".cc", ".cxx")
CODE_SUFFIXES = (".c", *_CPP_SUFFIXES)
_CPP_LIBRARY = "-lc++" if sys.platform == "darwin" else "-lstdc++"


class Build(NamedTuple):
    files: dict[Path, list[str]]
    """Each source file, with the options that it is compiled with."""
    libraries: list[str]


def _takes_gcc_options(file_set: Any) -> bool:
    compiler, options = file_set.get("compiler"), file_set.get("compilerOptions", "")
    if compiler:
        return bool(re.search(r"gcc|g\+\+|gnu|clang(?!-cl)|mingw|^cc$", compiler, re.IGNORECASE))
    return not options.lstrip().startswith("/")


def _dialect(file: Path, language: str) -> str:
    """With GNU's extensions, since many sources rely on what strict C hides."""
    if file.suffix not in _CPP_SUFFIXES:
        return "-std=gnu11"
    year = re.fullmatch(r"C\+\+(98|03|11|14|17|20)", language)
    return f"-std=gnu++{year[1] if year else 17}"


def _options(file_set: Any, sources: Path, place: str) -> list[str]:
    options = [
        f"-D{macro.get('name')}={macro.get('value', '1')}"
        for macro in file_set.iterfind("PreprocessorDefinition")
        if not is_true(macro.get("optional"))
    ]
    options += [f"-I{sources / e.get('name', '')}" for e in file_set.iterfind("IncludeDirectory")]
    try:
        own = shlex.split(file_set.get("compilerOptions", ""))
    except ValueError as error:
        raise InputError(f"{place}: compilerOptions cannot be split: {error}.") from None
    return options + own * _takes_gcc_options(file_set)


def _configuration(root: Any, interface: Interface, platform: str) -> Any:
    """One for this platform goes before the fallback, which names none."""

    def misfit(build: Any) -> tuple[bool, ...]:
        # One for another identifier is most likely just misnamed.
        return (
            build.get("modelIdentifier") != interface.identifier,
            build.get("platform") is None,
            not all(map(_takes_gcc_options, build.iterfind("SourceFileSet"))),
        )

    builds = root.iterfind("BuildConfiguration")
    return min(
        (b for b in builds if b.get("platform", platform) == platform), key=misfit, default=None
    )


def _library(element: Any, binaries: Path) -> str:
    name = element.get("name", "")
    shipped = (binaries / each for each in (name, f"lib{name}.a", f"{name}.a", f"{name}.lib"))
    found = None if is_true(element.get("external")) else next(filter(Path.is_file, shipped), None)
    return str(found) if found else f"-l{name}"


def _listed_files(fmu: Description, interface: Interface, sources: Path) -> list[Path]:
    root = parse_xml(fmu.folder / "modelDescription.xml", str(fmu.origin))
    kind = "ModelExchange" if interface is fmu.model_exchange else "CoSimulation"
    listed = [sources / file.get("name", "") for file in root.iterfind(f"{kind}/SourceFiles/File")]
    return listed or sorted(sources.glob("*.c"))


def read_build(fmu: Description, interface: Interface, platform: str) -> Build:
    sources = fmu.folder / "sources"
    file = sources / "buildDescription.xml"
    place = f"{fmu.origin}: {file.name}"
    build = _configuration(parse_xml(file, place), interface, platform) if file.is_file() else None
    sets: list[tuple[list[Path], str, list[str]]] = []
    libraries = []
    if build is None:
        sets.append((_listed_files(fmu, interface, sources), "", []))
    else:
        for each in build.iterfind("SourceFileSet"):
            paths = [sources / source.get("name", "") for source in each.iterfind("SourceFile")]
            sets.append((paths, each.get("language", ""), _options(each, sources, place)))
        binaries = fmu.folder / "binaries" / platform
        libraries = [_library(element, binaries) for element in build.iterfind("Library")]
    files = {
        path: [_dialect(path, language), f"-I{sources}", *options]
        for paths, language, options in sets
        for path in paths
        if path.suffix not in (".h", ".hpp")
    }
    return Build(files, libraries + [_CPP_LIBRARY] * any(f.suffix in _CPP_SUFFIXES for f in files))
