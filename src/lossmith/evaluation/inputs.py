"""What a report was scored from. It is read a second time only if the page is asked for."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator, check_one_unit, models_in
from lossmith.report import Report
from lossmith.report.details import Details

_ADVICE = "Score it again, with details=True to gather the plots in the same pass."


@dataclass(frozen=True)
class Input:
    """Arrays, or the names of columns of `data`."""

    y_true: Any
    y_pred: Any
    data: Any
    sample_weight: Any
    by: Any
    cluster: Any
    time: Any = None

    def feed(self, running: Accumulator) -> None:
        check_one_unit(cluster=self.cluster, time=self.time)
        others = {name: getattr(self, name) for name in ("sample_weight", "by", "cluster", "time")}
        if self.data is None:
            running.update(self.y_true, self.y_pred, **others)
            return

        from lossmith.evaluation.distributed import engine_for, feed_partitions
        from lossmith.evaluation.tables import Selection, column_names

        y_pred = self.y_pred
        name = "" if isinstance(y_pred, Mapping) else ",".join(column_names(y_pred, "y_pred"))
        selection = Selection(self.y_true, models_in(y_pred, name), running.readers, **others)
        if engine := engine_for(self.data):
            feed_partitions(running, selection, self.data, engine)
            return
        for batch in selection.batches(self.data):
            running.add(batch, selection.models)

    def attached_to(self, report: Report, running: Accumulator) -> Report:
        """The report, with a way to its plots and with the files that it must not overwrite."""
        details = report.details or _Replay(self, running.emptied())
        return replace(report, details=details, files=files_in(self.data))


def files_in(data: Any) -> tuple[Path, ...]:
    """The files that `data` names, if any. Standard input may be one that the shell has opened."""
    if data is None:
        return ()

    from lossmith.sources import Files
    from lossmith.sources.paths import STANDARD_INPUT, expand

    names = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(name, str | os.PathLike) for name in names):
        data = Files(names)
    if not isinstance(data, Files):
        return ()
    own = (Path("/dev/stdin") if p == STANDARD_INPUT else p.absolute() for p in expand(data.paths))
    return *own, *files_in(data.predictions)


@dataclass(frozen=True)
class _Replay:
    source: Input
    blank: Accumulator  # with the report's metrics and options, and no rows

    def __call__(self, report: Report) -> Details:
        """The details, if the input still gives the report's scores."""
        running = self.blank.emptied(details=True)
        try:
            if any(file.is_fifo() for file in report.files):  # which would wait for ever
                raise InputError("It came through a pipe.")
            self.source.feed(running)
            again = running.values()
        except InputError as error:
            raise InputError(f"The input cannot be read again. {error} {_ADVICE}") from error
        then, now = ([(row.value, row.n) for row in each.rows] for each in (report, again))
        if len(then) != len(now) or not np.allclose(then, now, rtol=1e-12, atol=0, equal_nan=True):
            raise InputError(
                "The input has changed since it was scored, so its plots would not match the "
                f"scores. {_ADVICE}"
            )
        assert isinstance(again.details, Details)
        return again.details

    def __reduce__(self) -> tuple[Any, ...]:
        """As None: a pickled report must not carry the rows along."""
        return type(None), ()
