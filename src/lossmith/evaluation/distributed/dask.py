"""Run a job on a Dask DataFrame, with whichever scheduler is current."""

from functools import partial
from typing import Any

from dask import delayed

from lossmith.evaluation.distributed.job import FAN_IN, Part, PartitionJob, merge, positions

count = len


def run(frame: Any, job: PartitionJob) -> Part:
    keys = [frame.columns[at] for at in positions(job.names, frame)]
    partitions = frame[list(dict.fromkeys(keys))].to_delayed()
    fold = delayed(partial(_fold, job, keys), name="lossmith-fold")
    parts = [fold(number, partition) for number, partition in enumerate(partitions)]
    while len(parts) > 1:
        parts = [delayed(merge)(parts[at : at + FAN_IN]) for at in range(0, len(parts), FAN_IN)]
    whole: Part = parts[0].compute()
    return whole


def collect(frame: Any, places: list[int]) -> list[Any]:
    keys = [frame.columns[at] for at in places]
    whole = frame[list(dict.fromkeys(keys))].compute().reset_index(drop=True)
    return [whole[key] for key in keys]


def _fold(job: PartitionJob, keys: list[Any], number: int, partition: Any) -> Part:
    """On one thread, since Dask already runs a task for each core."""
    return job.fold(number, [[partition[key] for key in keys]], threads=1)
