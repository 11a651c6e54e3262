"""Parquet files, as pandas and cobond write them."""

from __future__ import annotations

import io
import json
from typing import Any

from cobond.errors import InputError
from cobond.scenario.tables.contents import Cells, ColumnContents, Contents
from cobond.scenario.tables.header import heading_of
from cobond.scenario.tables.limits import check_rows, check_unpacked, damage_named


def _cells(column: Any) -> Cells:
    """Numbers stay numbers. Anything else becomes the text that a CSV file would hold."""
    import pyarrow

    kind, types = column.type, pyarrow.types
    if types.is_duration(kind):
        column = column.cast(pyarrow.int64())
    if types.is_floating(kind) or types.is_integer(kind) or types.is_duration(kind):
        numbers: Cells = column.to_numpy()
        return numbers
    if types.is_timestamp(kind):  # In UTC, which has no summer time.
        column = column.cast(pyarrow.timestamp(kind.unit))
    return [text or "" for text in column.cast(pyarrow.string()).to_pylist()]


def _range_index(schema: Any) -> tuple[str, range] | None:
    """pandas stores an index of whole numbers in even steps as three numbers, not as a column."""
    described = json.loads((schema.metadata or {}).get(b"pandas", b"{}"))
    for index in described.get("index_columns", ()):
        if isinstance(index, dict) and index["name"]:
            return str(index["name"]), range(index["start"], index["stop"], index["step"])
    return None


def read_parquet(data: bytes) -> Contents:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError("reading Parquet needs pyarrow: pip install 'cobond[parquet]'") from None

    with damage_named("whole Parquet file", "Write it again."):
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        check_rows(count := file.metadata.num_rows)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_unpacked(sum(group.total_byte_size for group in groups))
        fields, index = list(file.schema_arrow), _range_index(file.schema_arrow)
        headings = []
        for place, field in enumerate(fields):
            unit = (field.metadata or {}).get(b"unit", b"").decode()
            unit = field.type.unit if pyarrow.types.is_duration(field.type) else unit
            name = "" if field.name.startswith("__index_level_") else field.name
            headings.append(heading_of(place, name, unit))
        headings += [heading_of(len(fields), index[0])] if index else []
        is_text = (
            pyarrow.types.is_temporal,
            pyarrow.types.is_string,
            pyarrow.types.is_large_string,
        )
        texts = [n for n, field in enumerate(fields) if any(test(field.type) for test in is_text)]
        first = next(file.iter_batches(1, columns=[fields[n].name for n in texts]), None)
        starts = {n: str(_cells(first[fields[n].name])[0]) for n in texts if first}

    def column(place: int) -> Cells:
        if index and place == len(fields):
            return list(map(str, index[1][: count + 1]))
        with damage_named("Parquet file of plain columns", "Write it again."):
            return _cells(file.read([fields[place].name], use_threads=False).column(0))

    return ColumnContents("Parquet", headings, range(1, count + 1), column).with_texts(starts)
