"""Score a Dask or Spark frame where its rows are. Only states travel."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.distributed.job import Part, PartitionJob
from lossmith.evaluation.named_columns import NamedColumns
from lossmith.frameworks import require

Engine = Callable[[Any, PartitionJob], Part]

_ENGINES = {"dask.dataframe": "dask", "pyspark.sql": "spark"}


def engine_for(data: Any) -> Engine | None:
    """What runs a job on `data`, if that is a distributed frame. No framework is imported."""
    for library, name in _ENGINES.items():
        if isinstance(data, getattr(sys.modules.get(library), "DataFrame", ())):
            require(library)
            run: Engine = import_module(f"{__name__}.{name}").run
            return run
    return None


def feed_partitions(running: Accumulator, selection: NamedColumns, data: Any, run: Engine) -> None:
    """Add all the rows of a distributed frame."""
    if running.time_ordered:
        raise InputError(
            "time_ordered=True needs every row's loss, in order, in one place, so it cannot take a "
            "Dask or Spark frame. Give time= the column of dates or periods."
        )
    whole = run(data, PartitionJob(running, selection))
    if whole.error:
        raise whole.error
    if whole.running:
        running.merge(whole.running)
