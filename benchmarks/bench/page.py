"""Writes figures into docs/benchmarks.md, between markers."""

from __future__ import annotations

import contextlib
import os
import platform
from importlib.metadata import version
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGE, PICTURE = DOCS / "benchmarks.md", DOCS / "work-precision.svg"


def machine(*packages: str) -> str:
    processor = platform.machine()
    with contextlib.suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if "model name" in line).partition(": ")[2]
    versions = "".join(f", {name} {version(name)}" for name in packages)
    return (
        f"Measured on {os.cpu_count()} cores of {processor}, {platform.system()}, "
        f"Python {platform.python_version()}{versions}."
    )


def write(marker: str, text: str, page: Path = PAGE) -> None:
    opening, closing = f"<!-- {marker} -->", f"<!-- end of {marker} -->"
    before, rest = page.read_text(encoding="utf-8").split(opening)
    _, after = rest.split(closing)
    page.write_text(f"{before}{opening}\n{text}\n{closing}{after}", encoding="utf-8")
