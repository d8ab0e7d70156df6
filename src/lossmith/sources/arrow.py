"""The formats whose columns have a type: Parquet, and Arrow IPC as a file or a stream."""

from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lossmith.engine.threads import thread_count
from lossmith.errors import InputError
from lossmith.inputs.arrow import is_list, is_string
from lossmith.sources.ahead import ahead
from lossmith.sources.cells import relabelled
from lossmith.sources.chunk import Chunk, ReadAs, batch_rows, rows_from
from lossmith.sources.kinds import Kinds
from lossmith.sources.names import find_columns, fold
from lossmith.sources.numbers import NumberReader
from lossmith.sources.opening import Opened

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MOST_READERS = 4  # of Parquet, each with a thread for each column
_ROWS_FOR_CODES = 1 << 15  # codes end a batch with its row group, which must be worth a batch
_PARQUET = {
    "pre_buffer": False,
    "buffer_size": 1 << 16,
    "page_checksum_verification": True,
    "coerce_int96_timestamp_unit": "us",
}

Batches = Generator[tuple[pa.RecordBatch, float], None, None]  # with the share of the file read


def arrow_names(file: Opened, wanted: Collection[str]) -> tuple[list[str], list[Any]]:
    """All the columns, and those of them that pandas wrote from a frame's index."""
    with _batches(file, wanted) as (schema, _):
        names = [*schema.names, *_partitions(file.name, schema.names, wanted)]
        with suppress(ValueError, KeyError, TypeError):
            return names, list(schema.pandas_metadata["index_columns"])
        return names, []


def read_arrow(file: Opened, kinds: Kinds) -> Iterator[Chunk]:
    """The columns as numbers, booleans or text."""
    numbers, start = NumberReader(), 0
    numeric = [name for name, role in kinds.roles.items() if role == "number"]
    with _batches(file, kinds.roles) as (schema, batches):
        folders = _partitions(file.name, schema.names, kinds.roles)
        names = [*schema.names, *folders]
        positions = find_columns(kinds.roles, names, str(file.name))
        for batch, file.share in batches:
            for name, value in folders.items():
                batch = batch.append_column(name, pa.repeat(pa.scalar(value, "str"), len(batch)))
            if not len(batch):
                continue
            locate = rows_from(start, str(file.name))
            cells = {name: batch[names[at]] for name, at in positions.items()}
            plain = {name: _plain(cells[name], name, kinds.roles[name], file) for name in cells}
            # A folder's name is text, which may spell a number as a cell of CSV does.
            spelt = {name: plain[name] for name, at in positions.items() if names[at] in folders}
            plain |= kinds.parse(Chunk(spelt, locate), numbers).columns
            yield numbers.convert(Chunk(plain, locate), numeric)
            start += len(batch)


@contextmanager
def _batches(file: Opened, wanted: Collection[str]) -> Iterator[tuple[pa.Schema, Batches]]:
    """Within the block, damage is an `InputError`."""
    rows, folded = batch_rows(wanted), set(map(fold, wanted))
    try:
        if file.format == "arrow stream":
            data = file.stream.read()
            # Cut between two batches, a stream would otherwise pass for a shorter one.
            if not data.endswith(_END_OF_STREAM):
                raise InputError(f"{file.name} is truncated: its Arrow stream has no end marker.")
            table = pa.ipc.open_stream(data).read_all()
            yield table.schema, ((batch, 1) for batch in table.to_batches(rows))
            return
        source = file.cleanup.enter_context(pa.OSFile(str(file.on_disk())))
        if file.format == "parquet":
            schema, batches = _parquet(source, folded, rows)
            with closing(batches):
                yield schema, batches
        else:
            schema = pa.ipc.open_file(source).schema
            fields = [at for at, name in enumerate(schema.names) if fold(name) in folded]
            ipc = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=fields))
            count = ipc.num_record_batches
            yield schema, ((ipc.get_batch(at), (at + 1) / count) for at in range(count))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        kind = "Parquet" if file.format == "parquet" else "Arrow"
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file.name} is truncated, damaged or not {kind}: {cause}") from None


def _parquet(source: pa.OSFile, folded: set[str], rows: int) -> tuple[pa.Schema, Batches]:
    whole = pq.ParquetFile(source, **_PARQUET)
    names = [name for name in whole.schema_arrow.names if fold(name) in folded]
    runs, has_threads = _runs(whole.metadata, rows), thread_count() > 1

    def started(groups: list[int]) -> Iterator[pa.RecordBatch]:
        """Only the first batch is decoded yet, which bounds the memory."""
        coded = [name for name in _coded(whole.metadata.row_group(groups[0])) if name in names]
        reader = pq.ParquetFile(source, metadata=whole.metadata, read_dictionary=coded, **_PARQUET)
        batches = reader.iter_batches(rows, groups, names, use_threads=has_threads)
        return chain(list(islice(batches, 1)), batches)

    def batches() -> Batches:
        done = 0
        with closing(ahead((partial(started, run) for run in runs), _MOST_READERS)) as each:
            for batch in chain.from_iterable(each):
                done += len(batch)
                yield batch, done / max(whole.metadata.num_rows, 1)

    return whole.schema_arrow, batches()


def _runs(metadata: pq.FileMetaData, rows: int) -> list[list[int]]:
    """Consecutive row groups that fit in one batch, or one that does not."""
    runs: list[list[int]] = []
    held = 0
    for at in range(metadata.num_row_groups):
        size = metadata.row_group(at).num_rows
        if not runs or held + size > rows:
            runs.append([])
            held = 0
        runs[-1].append(at)
        held += size
    return runs


def _coded(group: pq.RowGroupMetaData) -> Iterator[str]:
    """The text columns that are small enough to be stored as codes, which need not be spelt out."""
    if group.num_rows >= _ROWS_FOR_CODES:
        for column in map(group.column, range(group.num_columns)):
            is_small = column.total_uncompressed_size < 4 * group.num_rows
            if is_small and column.physical_type == "BYTE_ARRAY":
                yield column.path_in_schema


def _partitions(path: Path, held: list[str], wanted: Collection[str]) -> dict[str, str | None]:
    """The wanted columns that Spark and Arrow keep only in folder names, as in region=EU."""
    lacking = set(map(fold, wanted)) - set(map(fold, held))
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {n: None if text == _NULL_PARTITION else text for n, text in pairs if fold(n) in lacking}


def _plain(values: pa.Array, name: str, role: ReadAs, file: Opened) -> pa.Array:
    values.validate(full=True)
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        if is_string(values.dictionary) or (kind.ordered and role == "label"):
            return relabelled(values, lambda each: _plain(each, name, role, file).cast(pa.string()))
        return _plain(values.dictionary_decode(), name, role, file)
    item = kind.value_type if is_list(values) and role not in ("label", "feature") else pa.null()
    if types.is_integer(item) or types.is_floating(item):
        return values.cast(pa.large_list(pa.float64()), safe=False)
    if types.is_decimal(kind):
        # By way of its digits, a decimal rounds once, to the float that a CSV file would give.
        return values.cast(pa.string()).cast(pa.float64())
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return values
    if types.is_duration(kind):
        spans = values.cast(pa.duration("us"), safe=False)
        return relabelled(spans, lambda each: pa.array(map(str, each.to_pylist()), pa.string()))
    if types.is_time(kind):
        return pc.replace_substring_regex(values.cast(pa.string()), r"\.0+$", "")
    if is_string(values) or types.is_temporal(kind) or types.is_null(kind):
        return values.cast(pa.string())
    raise InputError(
        f"Column {name!r} of {file.name} holds {kind}, not one number or label in each row."
    )
