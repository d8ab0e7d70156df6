"""Score a Dask or Spark frame where its rows are, or fetch the columns that must be in memory."""

import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.distributed.job import PartitionJob, positions
from lossmith.evaluation.named_columns import NamedColumns
from lossmith.frameworks import require

_ENGINES = {"dask.dataframe": "dask", "pyspark.sql": "spark"}
_MOST_COLLECTED = 1 << 28  # cells


def engine_for(data: Any) -> ModuleType | None:
    """The module that works on `data`, if that is a distributed frame. No framework is imported."""
    for library, name in _ENGINES.items():
        if isinstance(data, getattr(sys.modules.get(library), "DataFrame", ())):
            require(library)
            return import_module(f"{__name__}.{name}")
    return None


def in_memory(data: Any, names: Sequence[str]) -> Any:
    """Those columns of a distributed frame. Any other data stays as it is."""
    if not (engine := engine_for(data)):
        return data
    places, rows = positions(names, data), engine.count(data)
    if rows * len(names) > _MOST_COLLECTED:
        raise InputError(
            f"A long table or a search is held in memory, up to {_MOST_COLLECTED:,} cells, but "
            f"this has {rows:,} rows of {len(names)} columns. Pivot the table to a column for "
            "each model, or search a sample."
        )
    return dict(zip(names, engine.collect(data, places), strict=True))


def feed_partitions(
    running: Accumulator, selection: NamedColumns, data: Any, engine: ModuleType
) -> None:
    """Add all the rows of a distributed frame."""
    if running.time_ordered:
        raise InputError(
            "time_ordered=True needs every row's loss, in order, in one place, so it cannot take a "
            "Dask or Spark frame. Give time= the column of dates or periods."
        )
    whole = engine.run(data, PartitionJob(running, selection))
    if whole.error:
        raise whole.error
    if whole.running:
        running.merge(whole.running)
