"""Run a job on a PySpark DataFrame, through Arrow."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import cloudpickle
import pyarrow as pa
from pyspark import TaskContext
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import functions as sql

from lossmith.evaluation.distributed.job import FAN_IN, Part, PartitionJob, merge, positions

_PARTS = "first long, part binary"  # each with the number of its first partition
_LEVELS = 2  # fixed, since to ask a frame how many partitions it has can run its query
_CELLS = 1 << 20  # to fold at once: Spark's batches of 10,000 rows are too small for a kernel


def run(frame: Any, job: PartitionJob) -> Part:
    parts = _select(frame, positions(job.names, frame)).mapInArrow(partial(_fold, job), _PARTS)
    for level in range(1, _LEVELS + 1):
        neighbours = sql.floor(sql.col("first") / FAN_IN**level).alias("neighbours")
        parts = parts.groupBy(neighbours).applyInArrow(_merge, _PARTS)
    return _merged(parts.collect())


def count(frame: Any) -> Any:
    return frame.count()


def collect(frame: Any, places: list[int]) -> Any:
    return _select(frame, places).toArrow().columns


def _select(frame: Any, places: list[int]) -> Any:
    """Some columns, named by number: Spark takes a dot in a name for a path."""
    fields = frame.schema.fields
    numbered = frame.toDF(*(f"c{at}" for at in range(len(fields))))
    columns = [
        vector_to_array(numbered[at])
        if isinstance(fields[at].dataType, VectorUDT)
        else numbered[at]
        for at in places
    ]
    return numbered.select(*(column.alias(f"x{at}") for at, column in enumerate(columns)))


def _fold(job: PartitionJob, batches: Iterable[Any]) -> Iterator[Any]:
    task = TaskContext.get()
    assert task
    part = job.fold(task.partitionId(), _pieces(batches), threads=task.cpus())
    yield from _packed(task.partitionId(), part).to_batches()


def _pieces(batches: Iterable[Any]) -> Iterator[list[Any]]:
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        size += batch.nbytes
        if size >= 8 * _CELLS:
            yield pa.Table.from_batches(waiting).columns
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting).columns


def _merge(parts: Any) -> Any:
    rows = parts.to_pylist()
    return _packed(min(row["first"] for row in rows), _merged(rows))


def _merged(rows: Iterable[Any]) -> Part:
    """In the order of the partitions, so that every run adds the same numbers the same way."""
    ordered = sorted(rows, key=lambda row: row["first"])
    return merge(cloudpickle.loads(row["part"]) for row in ordered)


def _packed(first: int, part: Part) -> Any:
    return pa.table({"first": [first], "part": [cloudpickle.dumps(part)]})
