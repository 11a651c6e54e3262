"""The notices that other people's code asks for, in an FMU that holds it."""

from __future__ import annotations

import importlib.metadata
import re

from cobond_fmus.export.compiler import fmi_headers

_ENTRY = """\
This FMU holds code by third parties, whose notices are in this folder:

{files}

They do not cover the model, nor the code that cobond wrote or added.
"""

_CPPFMU = """\
The binaries of {name} are built on CPPFMU, Copyright 2016-2019, SINTEF Ocean.

That code is under the Mozilla Public License, version 2.0: https://mozilla.org/MPL/2.0/
Its source is in that of {name} {version}, at {address}
"""


def notice_files(fmi: int, wrapper: str | None = None) -> dict[str, bytes]:
    """For the FMI headers that binaries are compiled with, and for a Python FMU's wrapper."""
    header = (fmi_headers() / f"fmi{fmi}Functions.h").read_bytes()
    notices = {"fmi-headers": b"".join(re.findall(rb"(Copyright .*?)\*/", header, re.DOTALL)[:1])}
    if wrapper:
        package = importlib.metadata.distribution(wrapper)
        found = [file for file in package.files or () if file.name == "LICENSE"]
        notices[wrapper] = b"".join(file.read_binary() for file in found[:1])
        notices["cppfmu"] = _CPPFMU.format(
            name=wrapper, version=package.version, address=package.metadata["Home-page"]
        ).encode()
    # The standard asks for license.txt as the entry point of the folder.
    notices["license"] = _ENTRY.format(files="\n".join(f"{n}.txt" for n in notices)).encode()
    return {f"documentation/licenses/{name}.txt": text for name, text in notices.items()}
