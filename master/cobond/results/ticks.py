"""Clocks and clocked variables at their ticks, which need not fall on rows."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from cobond.results.rows import Array, csv_cell

TICKS = "ticks.csv"


class Ticks(NamedTuple):
    time: Array
    value: NDArray[Any]
    """A clock's is the number of its ticks so far. Bytes are in hexadecimal."""


def write_ticks(path: Path, ticks: Mapping[str, Ticks]) -> None:
    """One line for each tick of each variable, in the order of time."""

    def lines(name: str, own: Ticks) -> Iterator[tuple[float, str]]:
        cell, text = csv_cell(name), csv_cell if own.value.dtype == object else repr
        for time, value in zip(own.time.tolist(), own.value.tolist(), strict=True):
            yield time, f"{time!r},{cell},{text(value)}\n"

    merged = heapq.merge(*(lines(*each) for each in ticks.items()), key=lambda line: line[0])
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("time,variable,value\n")
        file.writelines(line for _, line in merged)
