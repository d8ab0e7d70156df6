"""Writing predictions, a batch of rows at a time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lossmith.cli.output import Format, laid_out, write
from lossmith.report.exports import as_json, defused
from lossmith.report.output import draft_of
from lossmith.report.text import Grid, number, printable

Columns = list[tuple[str, Any]]  # NumPy or Arrow arrays

_NOT_PLAIN = r'[^ -~]|[",]|^[ =+@-]'


def save(batches: Iterable[Columns], path: Path | None, form: Format = Format.csv) -> None:
    """To standard output, or to a file, which appears whole or not at all and may be Parquet."""
    tables = map(_table, batches)
    if path is None:
        for text in _pieces(tables, form, printable):
            write(text)
        return
    with draft_of(path) as draft, draft.open("wb") as file, ExitStack() as cleanup:
        if path.suffix.lower() != ".parquet":
            file.writelines(text.encode() for text in _pieces(tables, form, str))
            return
        writer = None
        for table in tables:
            writer = writer or cleanup.enter_context(
                pq.ParquetWriter(file, table.schema, write_page_checksum=True)
            )
            writer.write_table(table.cast(writer.schema))


def _table(columns: Columns) -> pa.Table:
    named: dict[str, Any] = {}
    for name, values in columns:
        while name in named:
            name += "_"
        is_coded = isinstance(values, pa.DictionaryArray)
        named[name] = values.dictionary_decode() if is_coded else values
    return pa.table(named)


def _pieces(tables: Iterable[pa.Table], form: Format, shown: Callable[[str], str]) -> Iterator[str]:
    if form is Format.csv:
        for at, table in enumerate(tables):
            header = ",".join(_csv_cell(shown(name)) for name in table.column_names) + "\n"
            yield header * (at == 0) + _csv_lines(table, shown)
    elif form is Format.json:
        for at, table in enumerate(tables):
            yield ("," if at else "[") + as_json(table.to_pylist())[1:-2]
        yield "\n]\n"
    else:  # for reading, and laid out once every row is known
        parts = list(tables)
        rows = [list(map(_worded, row.values())) for part in parts for row in part.to_pylist()]
        numbers = [pa.types.is_floating(field.type) for field in parts[0].schema]
        grid = Grid(parts[0].column_names, rows, [*numbers, True].index(True))
        yield laid_out([grid], form)


def _csv_lines(table: pa.Table, shown: Callable[[str], str]) -> str:
    cells = []
    for column in table.columns:
        texts = column.combine_chunks().cast(pa.string())
        if not pa.types.is_primitive(column.type):
            odd = pc.match_substring_regex(texts, _NOT_PLAIN).fill_null(False)
            tamed = [_csv_cell(shown(text)) for text in texts.filter(odd).to_pylist()]
            texts = pc.replace_with_mask(texts, odd, pa.array(tamed, pa.string()))
        cells.append(texts.fill_null('""' if table.num_columns == 1 else ""))  # no blank line
    lines = pc.binary_join_element_wise(*cells, ",")
    text: str = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py()
    return text + "\n"


def _csv_cell(text: str) -> str:
    text = defused(text)
    return '"' + text.replace('"', '""') + '"' if re.search('[",\r\n]', text) else text


def _worded(value: Any) -> str:
    return "" if value is None else number(value) if isinstance(value, float) else str(value)
