"""What it takes to keep two instances of a library from sharing static variables.

FMUs that keep their state there seldom declare it, so the library itself is examined.
"""

from __future__ import annotations

import re
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from cobond.importer.binary import SUFFIX
from cobond.importer.description import Description
from cobond_fmus.export.store import cached, digest

_SYMBOL = np.dtype("<u4, u1, u1, <u2, <u8, <u8")
"""Elf64_Sym. pyelftools would take seconds over the symbols of a large library."""
_GNU_UNIQUE, _OBJECT, _WRITABLE = 10, 1, 1
_STANDARD_LIBRARY = re.compile(rb"_Z(T[A-Z]|(GV)?Z?N?K?(S[a-z]|9__gnu_cxx))")
"""The C++ names of type information, and of whatever lies in `std`."""
_RELOCATED = re.compile(r"\.(data\.rel\.ro|got|init_array|fini_array|dynamic|relro_padding)")
"""Sections that only the loader writes to."""
_START_UP = re.compile(rb"completed\.\d+$|__dso_handle$|__TMC_END__$")
"""What GCC's start-up code adds to every library: a word in .data, and one in .bss."""


class Isolation(Enum):
    NONE = "none"
    """It has no static variables."""
    COPY = "copy"
    """A copy of the library under another path has its own."""
    PROCESS = "process"
    """Even copies would share some."""


def _variables(elf: Any, table: str) -> list[tuple[bytes, int]]:
    """The name and the binding of each writable variable in a symbol table."""
    if (symbols := elf.get_section_by_name(table)) is None:
        return []
    names = symbols.stringtable.data()
    writable = {
        number
        for number, section in enumerate(elf.iter_sections())
        if section["sh_flags"] & _WRITABLE and not _RELOCATED.match(section.name)
    }
    return [
        (names[name : names.index(0, name)], info >> 4)
        for name, info, _, section, _, size in np.frombuffer(symbols.data(), _SYMBOL).tolist()
        if section in writable and (size or info & 15 == _OBJECT)
    ]


def _examine(library: Path) -> Isolation:
    from elftools.elf.elffile import ELFFile

    with library.open("rb") as stream:
        elf = ELFFile(stream)
        # The loader gives a unique symbol, such as a singleton's, one place in the whole process.
        for name, binding in _variables(elf, ".dynsym"):
            if binding == _GNU_UNIQUE and not _STANDARD_LIBRARY.match(name):
                return Isolation.PROCESS
        names = [name for name, _ in _variables(elf, ".symtab")]
    # Where the start-up code's are missing, the names have been stripped, and prove nothing.
    is_listed = any(name.startswith(b"completed.") for name in names)
    return Isolation.NONE if is_listed and all(map(_START_UP.match, names)) else Isolation.COPY


def _ships_other_libraries(fmu: Description, library: Path) -> bool:
    """Copies of the library would all use the same ones."""
    own = {library.name, *(each.identifier + SUFFIX for each in fmu.interfaces.values())}
    files = (*library.parent.rglob("*"), *(fmu.folder / "resources").rglob("*"))
    return any(SUFFIX in file.suffixes and file.name not in own for file in files)


_known: dict[tuple[str, Path], Isolation] = {}


def isolation_for(fmu: Description, library: Path) -> Isolation:
    key = (fmu.sha256, library)
    if key not in _known:
        is_alone = not _ships_other_libraries(fmu, library)
        _known[key] = _examined(*key) if is_alone else Isolation.PROCESS
    return _known[key]


def _examined(sha256: str, library: Path) -> Isolation:
    def fill(entry: Path) -> None:
        try:
            found = _examine(library)
        except Exception:  # On any file but a sound ELF, pyelftools raises whatever it meets.
            found = Isolation.COPY
        (entry / "isolation").write_text(found.value)

    entry = cached("statics", digest(sha256, library.name), fill)
    return Isolation((entry / "isolation").read_text())
