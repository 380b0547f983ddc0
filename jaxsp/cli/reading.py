"""A table from a file, whose format is known from its name."""

import itertools
import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxsp.cli.delimited import delimited_rows, open_text
from jaxsp.linking.tables.arrow import takeable, with_pandas_index
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.headers import positions_of, require_named

JSON_LINES, PARQUET = (".jsonl", ".ndjson"), (".parquet", ".pq")
_ROWS_AT_ONCE = 50_000


def read_table(
    path: Path,
    columns: Sequence[str],
    encoding: str,
    separator: str | None = None,
    named: Sequence[str] = (),
) -> Frame:
    """It must have ``columns``. Parquet keeps its types, and all other cells are text as typed.

    The ``named`` columns of JSON Lines may also hold lists of alternatives.
    """
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".json", ".gz", ".zip"):
        raise ValueError(f"{path} is a {suffix} file. Save it as CSV, xlsx, Parquet or JSON Lines.")
    if suffix in PARQUET:
        table = _parquet(path)
    elif suffix in JSON_LINES:
        table = _json_lines(
            path, encoding, [part for name in named for part in (name, *name.split("+"))]
        )
    elif suffix in (".xlsx", ".xlsm"):
        from jaxsp.cli.workbooks import workbook_rows

        table = _from_rows(path, workbook_rows(path, columns), columns, ragged=True)
    else:
        rows = delimited_rows(path, columns, encoding, separator)
        table = _from_rows(path, rows, columns, ragged=False)
    frame = Frame(table, str(path), from_file=True)
    for name in columns:
        frame.require(name)
    return frame


def _from_rows(
    path: Path, rows: Iterator[list[str]], columns: Sequence[str], ragged: bool
) -> pa.Table:
    """On a ``ragged`` sheet, a cell past the header is in a column with no name."""
    if (header := next(rows, None)) is None:
        raise ValueError(f"{path} is empty.")
    for name in columns:
        require_named(name, header, str(path))
    if ragged:
        rows = iter(held := list(rows))
        header += [""] * (max(map(len, held), default=0) - len(header))
    width, batches, done, short = len(header), [], 0, []
    while part := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        for number, row in enumerate(part, done + 1):
            if len(row) != width:
                if any(row[width:]):
                    raise ValueError(
                        f"{path}, row {number} after the header: it has more cells than the "
                        f"header's {width}. Put quotes around text that holds the separator."
                    )
                if len(row) < width and not ragged:
                    short.append(number)
                row[:] = [*row, *[""] * width][:width]
        cells = [pa.array(column, pa.large_string()) for column in zip(*part, strict=True)]
        batches.append(pa.record_batch(cells, header))
        done += len(part)
    if short:
        others = f", as have {len(short) - 1:,} later rows" if short[1:] else ""
        warnings.warn(
            f"{path}, row {short[0]} after the header has fewer cells than the header{others}. "
            "The rest count as empty. Check that the file was not cut short.",
            stacklevel=2,
        )
    table = pa.Table.from_batches(batches, pa.schema([(n, pa.large_string()) for n in header]))
    used = [k for k, name in enumerate(header) if name.strip() or any(table[k].to_pylist())]
    return table.select(used).rename_columns([header[k].strip() for k in used])


def _parquet(path: Path) -> pa.Table:
    import pyarrow.parquet

    path.stat()  # Arrow's error for a missing file gives no reason
    try:
        return takeable(with_pandas_index(pyarrow.parquet.read_table(path)))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a Parquet file, or is damaged ({error}).") from error


def _json_lines(path: Path, encoding: str, lists: Sequence[str]) -> pa.Table:
    """Nested cells become JSON text, apart from plain lists in those columns."""
    as_typed = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None)
    columns: dict[str, list[Any]] = {}
    count = 0
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if not (line := line.removeprefix("\ufeff").strip()):
                continue
            try:
                record = as_typed.decode(line)
            except (json.JSONDecodeError, RecursionError) as error:
                raise ValueError(f"{path}, line {number}: this is not JSON ({error}).") from error
            if not isinstance(record, dict):
                raise ValueError(f"{path}, line {number}: expected one JSON object on each line.")
            for name, value in record.items():
                is_list = isinstance(value, list) and all(isinstance(v, str | None) for v in value)
                if not (isinstance(value, str | None) or (is_list and positions_of(name, lists))):
                    value = json.dumps(json.loads(line)[name], ensure_ascii=False)
                cells = columns.setdefault(name, [])
                cells += [None] * (count - len(cells)) + [value]
            count += 1
    if not count:
        raise ValueError(f"{path} is empty.")
    padded = {name: cells + [None] * (count - len(cells)) for name, cells in columns.items()}
    return pa.table({name: _array(cells) for name, cells in padded.items()})


def _array(cells: list[Any]) -> pa.Array:
    if list not in set(map(type, cells)):
        return pa.array(cells, pa.large_string())
    lists = [[cell] if isinstance(cell, str) else cell for cell in cells]
    return pa.array(lists, pa.large_list(pa.large_string()))
