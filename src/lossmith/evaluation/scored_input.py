"""What a report was scored from. It is read a second time only if the page is asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.model_names import models_in
from lossmith.evaluation.segments.features import Features, named, read_features
from lossmith.formula.arranging import columns_taken
from lossmith.inputs.batch import Locate
from lossmith.inputs.columns import Array, Column
from lossmith.inputs.roles import Argument, Roles, arguments, read
from lossmith.report import Report
from lossmith.report.details import Details

if TYPE_CHECKING:
    from lossmith.evaluation.named_columns import NamedColumns
    from lossmith.sources import Chunk

_ADVICE = "Score it again, with details=True to gather the plots in the same pass."


class AllRows(NamedTuple):
    given: Roles[Column]
    models: tuple[str, ...]
    locate: Locate | None
    features: Features


@dataclass(frozen=True)
class Input:
    """Arrays, or the names of columns of `data`."""

    given: Roles[Argument]
    models: tuple[str, ...]
    data: Any

    @classmethod
    def of(cls, y_true: Any, y_pred: Any, data: Any, by: Any, **roles: Any) -> Input:
        name = "y_pred"
        if data is not None:
            from lossmith.evaluation.named_columns import column_names

            by = None if by is None else {"by": by}  # names, which are no labels
            if not isinstance(y_pred, Mapping):
                name = ",".join(column_names(Argument(name, y_pred)))
        models = models_in(y_pred, name)
        given = arguments(Argument("y_true", y_true), list(models.values()), by=by, **roles)
        return cls(given, tuple(models), data)

    def feed(self, running: Accumulator) -> None:
        if self.data is None:
            given = self.roles(running).map(read)
            given.is_steady = True
            running.add(given, self.models, None)
            return

        from lossmith.evaluation.distributed import engine_for, feed_partitions

        selection = self.selection(running)
        if engine := engine_for(self.data):
            feed_partitions(running, selection, self.data, engine)
            return
        for chunks in selection.chunks(self.data):
            selection.feed(running, *chunks)

    def selection(self, running: Accumulator) -> NamedColumns:
        from lossmith.evaluation.named_columns import NamedColumns

        own = {name: Argument(name, name) for name in columns_taken(running.metrics)}
        given = replace(self.roles(running), columns={**own, **self.given.columns})
        return NamedColumns(given, self.models, running)

    def whole(self, running: Accumulator, features: Any) -> AllRows:
        """All the rows at once, with the features of a search."""
        if self.data is None:
            if isinstance(features, list | tuple | str) and all(
                isinstance(x, str) for x in features
            ):
                raise InputError("Give the features as a frame or a dict. Column names need data=.")
            columns = read_features(named(features, "features"))
            return AllRows(self.roles(running).map(read), self.models, None, columns)
        selection = self.selection(running)
        chunks, columns = self._chunks(selection, features)
        return AllRows(selection.read(running, *chunks), self.models, chunks[0].locate, columns)

    def _chunks(
        self, selection: NamedColumns, features: Any, keys: Sequence[str] = ()
    ) -> tuple[list[Chunk], Features]:
        """A whole table, with any features and some further columns of labels."""
        from lossmith.evaluation.distributed import in_memory
        from lossmith.evaluation.named_columns import column_names

        names = [] if features is None else column_names(Argument("the features", features))
        further: dict[str, Any] = dict.fromkeys(names, "feature") | dict.fromkeys(keys, "label")
        chunks = selection.whole(in_memory(self.data, [*selection.roles | further]), further)
        return chunks, read_features({name: chunks[0].columns[name] for name in names})

    def roles(self, running: Accumulator) -> Roles[Argument]:
        has_truth = running.takes_truth(self.given.truth.data)
        return self.given if has_truth else replace(self.given, truth=self.given.predictions[0])

    def attached_to(self, report: Report, running: Accumulator) -> Report:
        """The report, with a way to its plots and with the files that it must not overwrite."""
        details = report.details or _Replay(self, running.emptied())
        return replace(report, details=details, files=files_in(self.data))


def files_in(data: Any) -> tuple[Path, ...]:
    """The files that `data` names, if any. Standard input may be one that the shell has opened."""
    if data is None:
        return ()

    from lossmith.sources.options import as_files
    from lossmith.sources.paths import STANDARD_INPUT, expand

    if (data := as_files(data)) is None:
        return ()
    own = (Path("/dev/stdin") if p == STANDARD_INPUT else p.absolute() for p in expand(data.paths))
    others = (
        data.predictions.values() if isinstance(data.predictions, Mapping) else [data.predictions]
    )
    return *own, *(file for each in others for file in files_in(each))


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
        if not _are_alike(report.records.numbers, again.records.numbers):
            raise InputError(
                "The input has changed since it was scored, so its plots would not match the "
                f"scores. {_ADVICE}"
            )
        assert isinstance(again.details, Details)
        return again.details

    def __reduce__(self) -> tuple[Any, ...]:
        """As None: a pickled report must not carry the rows along."""
        return type(None), ()


@np.errstate(invalid="ignore")
def _are_alike(then: Mapping[str, Array], now: Mapping[str, Array]) -> bool:
    """But for rounding, which is all there is to a score that cancels to 0, as a bias may."""
    noise = 1e-10 * np.nan_to_num(then["high"] - then["low"], posinf=0)
    return np.array_equal(then["n"], now["n"]) and np.allclose(
        then["value"], now["value"], rtol=1e-12, atol=noise, equal_nan=True
    )
