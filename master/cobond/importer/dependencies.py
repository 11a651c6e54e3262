"""The shared libraries that an ELF library needs and would not find. Nothing is loaded."""

from __future__ import annotations

import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_ELF_ARM, _PE_ARM, _MACH_ARM = b"\xb7\x00", b"\x64\xaa", b"\x0c\x00\x00\x01"
_MACH_UNIVERSAL = b"\xca\xfe\xba\xbe"
_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


@dataclass(frozen=True)
class _Elf:
    machine: tuple[str, int]
    name: str | None
    needed: tuple[str, ...]
    inherited_path: tuple[Path, ...]
    """RPATH, which also serves the libraries that it needs."""
    own_path: tuple[Path, ...]
    """RUNPATH, which does not."""
    versions: frozenset[str]
    needed_versions: dict[str, tuple[str, ...]]


def _parse(elf: Any, folder: Path) -> _Elf:
    tags = [tag for segment in elf.iter_segments("PT_DYNAMIC") for tag in segment.iter_tags()]

    def texts(kind: str) -> list[str]:
        return [getattr(t, kind) for t in tags if t.entry.d_tag == f"DT_{kind.upper()}"]

    def folders(kind: str) -> tuple[Path, ...]:
        text = ":".join(texts(kind)).replace("${ORIGIN}", "$ORIGIN")
        # A library is loaded from within its own folder, so relative paths start there.
        return tuple(folder / p.replace("$ORIGIN", str(folder)) for p in text.split(":") if p)

    return _Elf(
        machine=(elf["e_machine"], elf.elfclass),
        name=next(iter(texts("soname")), None),
        needed=tuple(texts("needed")),
        inherited_path=() if texts("runpath") else folders("rpath"),
        own_path=folders("runpath"),
        versions=frozenset(
            next(names).name
            for section in elf.iter_sections("SHT_GNU_verdef")
            for _, names in section.iter_versions()
        ),
        needed_versions={
            library.name: tuple(version.name for version in versions)
            for section in elf.iter_sections("SHT_GNU_verneed")
            for library, versions in section.iter_versions()
        },
    )


def _read(path: Path) -> _Elf | None:
    from elftools.elf.elffile import ELFFile

    try:
        if path.is_file():
            with path.open("rb") as stream:
                return _parse(ELFFile(stream), path.parent)
    except Exception:  # On a damaged file, pyelftools raises whatever its arithmetic meets.
        pass
    return None


def _configured_folders(file: Path, depth: int = 0) -> list[Path]:
    """The folders that ld.so.conf lists."""
    folders = []
    lines = file.read_text(errors="replace").splitlines() if file.is_file() and depth < 8 else []
    for line in lines:
        match line.partition("#")[0].split():
            case ["include", *patterns]:
                for pattern in (file.parent / each for each in patterns):
                    for included in sorted(pattern.parent.glob(pattern.name)):
                        folders += _configured_folders(included, depth + 1)
            case [folder]:
                folders.append(Path(folder))
    return folders


def has_arm_code(library: Path) -> bool:
    """Whether the header of a library for Linux, macOS or Windows names 64-bit ARM."""
    with library.open("rb") as file:
        head = file.read(4096)
    if head.startswith(b"\x7fELF"):
        return head[18:20] == _ELF_ARM
    if head.startswith(b"MZ"):
        return head[int.from_bytes(head[60:64], "little") + 4 :].startswith(_PE_ARM)
    if head.startswith(_MACH_UNIVERSAL):  # It lists its processors, big-endian, in 20 bytes each.
        count = int.from_bytes(head[4:8])
        return _MACH_ARM[::-1] in (head[at : at + 4] for at in range(8, len(head), 20)[:count])
    return head[4:8] == _MACH_ARM


def load_problems(library: Path) -> tuple[list[str], str | None]:
    """The libraries that are missing or too old, and any other reason why it would not load."""
    read = functools.cache(_read)
    top, host = read(library), read(Path(sys.executable).resolve())
    if host is None:
        return [], None
    if top is None:
        return [], f"{library.name} is damaged, or no Linux library"
    if top.machine != host.machine:
        kind, bits = top.machine
        return [], f"{library.name} is for another processor ({kind}, {bits} bits)"
    given = [Path(p) for p in os.environ.get("LD_LIBRARY_PATH", "").split(":") if p]
    system = [*_configured_folders(Path("/etc/ld.so.conf")), *map(Path, _DEFAULT_FOLDERS)]

    def find(name: str, folders: list[Path]) -> _Elf | None:
        for folder in folders:
            if (found := read(folder / name)) and found.machine == top.machine:
                return found
        # cobond loads a library beside the FMU's own first, and it is then known by its soname.
        beside = read(library.parent / name)
        return beside if beside and beside.name == name else None

    missing: dict[str, None] = {}
    loaded: dict[str, _Elf | None] = {}
    pending = [(top, host.inherited_path)]
    for user, inherited in pending:
        inherited = (*user.inherited_path, *inherited)
        first = [] if user.own_path else inherited
        for name in user.needed:
            if name not in loaded:
                loaded[name] = found = find(name, [*first, *given, *user.own_path, *system])
                pending += [(found, inherited)] if found else []
            if (found := loaded[name]) is None:
                missing[name] = None
            elif found.versions:
                absent = sorted(set(user.needed_versions.get(name, ())) - found.versions)
                missing |= {f"{name} with {version}": None for version in absent}
    return list(missing), None
