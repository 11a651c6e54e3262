"""An FMU's log message, with the variables that it refers to by number given their names."""

from __future__ import annotations

import re

from cobond.importer.description import Description

_TYPES = {"r": ("Float64",), "i": ("Int32", "Enumeration"), "b": ("Boolean",), "s": ("String",)}
"""FMI 1 and 2 number each type by itself, and write #r12#. FMI 3 writes #12#."""
_REFERENCE = re.compile(r"##|#([ribs]?)(\d{1,10})#")


def with_names(message: str, fmu: Description) -> str:
    def name(found: re.Match[str]) -> str:
        if found[0] == "##":
            return "#"
        letter, reference = found[1], int(found[2])
        if not letter and fmu.fmi < 3:
            return found[0]
        names = (
            variable.name
            for variable in fmu.variables.values()
            if variable.reference == reference and (not letter or variable.type in _TYPES[letter])
        )
        return next(names, found[0])

    return _REFERENCE.sub(name, message)
