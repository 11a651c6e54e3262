"""MATLAB's .mat files, and the results that Dymola and OpenModelica store in them."""

from __future__ import annotations

import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.io
from numpy.typing import NDArray

from cobond.errors import InputError
from cobond.scenario.tables.contents import ColumnContents, Contents
from cobond.scenario.tables.header import Heading, heading_of, is_time_name, numbered
from cobond.scenario.tables.limits import check_unpacked, chosen_sheet, damage_named

_REMEDY = "In MATLAB, save plain vectors or a matrix, with -v7."
_UNIT = re.compile(r"\[([^\[\]|:]*)(?:[|:][^\[\]]*)?\]$")
"""Dymola ends a description with [unit], [unit|display unit] or [:#(type=Boolean)]."""


def read_mat(data: bytes, sheet: str | None, known: Sequence[str]) -> Contents:
    if data.startswith(b"MATLAB 7.3"):
        raise InputError(f"is a MATLAB file of version 7.3, which is not read. {_REMEDY}")
    file: Any = io.BytesIO(data)
    with damage_named("whole MATLAB file", _REMEDY):
        sizes = {name: shape for name, shape, _ in scipy.io.whosmat(file)}
        check_unpacked(sum(map(math.prod, sizes.values())) * 4)
        if "Aclass" in sizes:
            return _result(scipy.io.loadmat(file, chars_as_strings=False))
        variables = scipy.io.loadmat(file, simplify_cells=True)
    return _variables({name: variables[name] for name in sizes if name[:2] != "__"}, sheet, known)


def _lines(characters: NDArray[np.str_]) -> list[str]:
    rows = np.ascontiguousarray(characters).view(f"U{characters.shape[1]}").ravel()
    return [row.rstrip("\0 ") for row in rows.tolist()]


def _result(stored: Mapping[str, Any]) -> Contents:
    """Each name points to a column of a matrix, with a sign. Parameters have a short matrix."""
    if not _lines(stored["Aclass"])[0].startswith("Atrajectory"):
        raise InputError("is a Modelica tool's file, but no simulation result. Choose another.")
    is_transposed = "binTrans" in _lines(stored["Aclass"])

    def matrix(name: str) -> NDArray[Any]:
        return np.asarray(stored[name].T if is_transposed else stored[name])

    if "dataInfo" in stored:
        names, places = _lines(matrix("name")), matrix("dataInfo")[:, :2].astype(int)
        blocks = {int(k[5:]): matrix(k) for k in stored if re.fullmatch(r"data_\d+", k)}
        descriptions = _lines(matrix("description")) if "description" in stored else []
    else:  # Version 1.0, in which Dymola takes inputs.
        names, blocks, descriptions = _lines(matrix("names")), {1: matrix("data")}, []
        places = np.array([(1, number) for number in range(1, len(names) + 1)])
    main = blocks[max(blocks)]

    def column(index: int) -> NDArray[Any]:
        with damage_named("whole result file", "Run its simulation again."):
            block, place = blocks[places[index, 0]] if places[index, 0] else main, places[index, 1]
            values: NDArray[Any] = block[:, abs(place) - 1]
            if block is not main:
                values = np.interp(main[:, 0], block[:, 0], values).astype(block.dtype)
            return -values if place < 0 else values

    units = {index: found[1] for index, d in enumerate(descriptions) if (found := _UNIT.search(d))}
    headings = [Heading(i, name, name, units.get(i) or None) for i, name in enumerate(names)]
    contents = ColumnContents("Modelica result", headings, range(1, len(main) + 1), column)
    contents.time, contents.has_events = headings[0], True
    return contents


def _is_table(array: NDArray[Any]) -> bool:
    return array.ndim in (1, 2) and array.size > 0


def _arrays(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """The vectors and matrices in a variable, which may be a structure."""
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _arrays(f"{name}.{field}" if name else field, item)
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _arrays(f"{name}[{number}]", item)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and _is_table(value):
        yield name, value


def _variables(variables: dict[str, Any], sheet: str | None, known: Sequence[str]) -> Contents:
    """A table is a matrix, or the arrays that are as long as a vector of times beside them."""
    arrays = dict(_arrays("", variables))
    vectors = {name: array for name, array in arrays.items() if array.ndim == 1}
    times = [n for n in vectors if is_time_name(n) or n == "tout" or n in known]
    if times and sheet is None:
        return _vectors(arrays, len(vectors[times[0]]))
    tables = [name for name, value in variables.items() if isinstance(value, dict)]
    tables = [name for name in tables if any(_arrays(name, variables[name]))]
    tables += [name for name in variables if name in arrays and name not in vectors]
    if not arrays:
        raise InputError(f"holds no arrays of numbers. Tables are not read. {_REMEDY}")
    if not tables and sheet is None:
        return _vectors(arrays, Counter(map(len, vectors.values())).most_common(1)[0][0])
    name = chosen_sheet(tables, sheet)
    if name not in arrays:
        return _variables(variables[name], None, known)
    return _matrix(name, arrays[name])


def _vectors(arrays: Mapping[str, NDArray[Any]], length: int) -> Contents:
    columns: dict[str, NDArray[Any]] = {}
    for name, array in arrays.items():
        if array.shape == (length,):
            columns[name] = array
        elif array.ndim == 2 and length in array.shape:
            each = enumerate(array.T if len(array) == length else array, 1)
            columns |= {f"{name}[{number}]": column for number, column in each}
    headings = [heading_of(index, name) for index, name in enumerate(columns)]
    values = list(columns.values())
    contents = ColumnContents("MATLAB vectors", headings, range(1, length + 1), values.__getitem__)
    if "tout" in columns and not any(map(is_time_name, columns)):
        contents.time = headings[list(columns).index("tout")]
    return contents


def _is_rising(values: NDArray[Any]) -> bool:
    return bool((values[1:] >= values[:-1]).all() and values[-1] > values[0])


def _matrix(name: str, matrix: NDArray[Any]) -> Contents:
    """Modelica has the times in the first column, and Simulink's To File in the first row."""
    is_turned = len(matrix) < matrix.shape[1] and _is_rising(matrix[0])
    # Times are spaced evenly there, which a row of a time and its values is not by chance.
    if is_turned and _is_rising(matrix[:, 0]):
        steps = np.diff(matrix[0].astype(float))
        if matrix.shape[1] < 10 or not np.allclose(steps, steps[0], rtol=1e-3, atol=0):
            raise InputError(
                f"the times of {name} may be its first row or its first column. "
                "Save them as a vector named time, beside the values."
            )
    rows = matrix.T if is_turned else matrix
    headings = numbered(rows.shape[1])
    form = f"MATLAB matrix {name}" + ", with its rows as columns" * is_turned
    contents = ColumnContents(form, headings, range(1, len(rows) + 1), rows.T.__getitem__)
    contents.time = headings[0]
    return contents
