"""A file as the features, the target and the other columns of ``lossmith fit``."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lossmith.errors import InputError
from lossmith.inputs.arrow import as_codes, as_numpy
from lossmith.inputs.columns import Array
from lossmith.measures.metric import omitted_note
from lossmith.measures.objective import Objective
from lossmith.models.outputs import each_output
from lossmith.sources import Chunk, Files, ReadAs
from lossmith.sources.cells import holds_text, refuse_cell, refuse_rows
from lossmith.sources.files import Survey, described, gathered, read_files
from lossmith.sources.names import find_columns, fold, is_id_name, quote

_INDEX = r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*"
_TO_GO_ON = " To go on, pass nan_policy='omit'."
_ROWS_TO_COUNT = 10
_YEARS = range(1800, 2101)


class Uses(NamedTuple):
    """The file's columns that have another use than as a feature."""

    target: str
    group: str | None
    weight: str | None
    offset: str | None
    exposure: str | None
    columns: Mapping[str, str]  # by the names that the formulas take
    optional: Sequence[str]  # columns that have a default, for a file that lacks them

    @property
    def names(self) -> list[str]:
        return [name for name in (*self[:5], *self.columns.values()) if name is not None]


@dataclass(frozen=True)
class TrainingFile:
    X: pa.Table
    uses: Uses  # as the file spells them
    others: Chunk  # the columns in `uses`
    positions: Array  # of the rows kept, among the file's, counted from 1
    notes: list[str]

    def __getitem__(self, name: str | None) -> Any:
        if name is None:
            return None
        if not holds_text(cells := self.others.columns[name]):
            return as_numpy(cells)
        codes, labels = as_codes(cells)
        return np.array(labels, object).take(codes)


def offset_of(rows: Chunk, offset: str | None, exposure: str | None) -> Array | None:
    added = None if offset is None else as_numpy(rows.columns[offset])
    if exposure is None:
        return added
    factors = as_numpy(rows.columns[exposure])
    refuse_rows(rows, exposure, factors <= 0, "an exposure of 0 or less")
    logs: Array = np.log(factors, dtype=float)
    return logs if added is None else logs + added


def check_takes_exposure(objective: Objective) -> None:
    first = each_output(objective)[0] if objective.outputs else objective
    if first.link != "log":
        raise InputError(
            f"--exposure multiplies the prediction, which needs a log link, and {objective} has "
            f"the link {first.link}. Fit with --objective poisson_deviance or the like, or use "
            "--offset."
        )


def read_table(
    files: Files, uses: Uses, features: list[str], categorical: list[str], *, omit: bool
) -> TrainingFile:
    """With no `features` named, they are all the columns that have no other use."""
    asked = [*uses.names, *features, *categorical]
    with ExitStack() as cleanup:
        survey = Survey(files, asked, cleanup)
        header, path = survey.names, described(survey.paths)
        optional = [name for name in uses.optional if fold(name) in map(fold, header)]
        spelt = {k: header[at] for k, at in find_columns([*asked, *optional], header, path).items()}
        if spelt[uses.target] in (spelt[name] for name in asked[1:]):
            raise InputError(
                f"{uses.target!r} is the target, so it cannot have another use in the fit."
            )
        columns = {k: spelt[x] for k, x in {**uses.columns, **{x: x for x in optional}}.items()}
        uses = Uses._make([*(x and spelt[x] for x in uses[:5]), columns, ()])
        names = [spelt[x] for x in features] or [x for x in header if x and x not in uses.names]
        marked = [spelt[name] for name in categorical]
        if unused := [name for name in marked if name not in names]:
            raise InputError(f"--categorical names {unused[0]!r}, which is not a feature.")
        indexes = (x for x in names if x in survey.indexes or re.fullmatch(_INDEX, x))
        left_out = {} if features else dict.fromkeys(indexes, "it is a data frame's index")
        names = [name for name in dict.fromkeys(names) if name not in left_out]

        roles: dict[str, ReadAs] = {uses.group: "label"} if uses.group else {}
        roles |= dict.fromkeys(columns.values(), "either")  # such as a flag
        roles |= dict.fromkeys([uses.target, *names], "feature")
        roles |= dict.fromkeys(filter(None, [uses.weight, uses.offset, uses.exposure]), "number")
        rows = gathered(read_files(files, roles, survey.copies))

    for name in () if features else names:
        if name not in marked and _counts_rows(name, rows.columns[name], len(survey.paths)):
            left_out[name] = "it numbers the rows"
    names = [name for name in names if name not in left_out]
    rows = rows.select(name for name in roles if name not in left_out)
    kept, notes = np.flatnonzero(complete_rows(rows, omit)), []
    if not len(kept):
        raise InputError(f"Every row of {path} has a missing value.")
    if len(kept) < len(rows):
        notes.append(omitted_note(len(rows) - len(kept)))
        rows = rows.take(kept)
    if not features and "" in "\n".join(header).rstrip("\n").split("\n"):
        notes.append("A column without a name is left out.")
    notes += [
        f"Column {name!r} is left out, as {reason}. To use it, name it in --features."
        for name, reason in left_out.items()
    ]
    for name in [uses.target, *names]:
        _check_levels(rows, name)
    X = _features(rows.select(names).columns, marked, notes, not features)
    if not X.num_columns:
        raise InputError(f"{path} has no column to use as a feature. {' '.join(notes)}".strip())
    return TrainingFile(X, uses, rows.select(uses.names), kept + 1, notes)


def _counts_rows(name: str, cells: pa.Array, files: int) -> bool:
    """An id or a row number, which tells the target wherever the rows were once sorted by it."""
    if not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return False
    values = as_numpy(cells).astype(float)
    if len(values) < _ROWS_TO_COUNT or not (np.isfinite(values) & (values == values.round())).all():
        return False
    steps, distinct = np.diff(values), np.unique(values)
    if is_id_name(name) and len(distinct) == len(values):
        return True
    if int(distinct[0]) in _YEARS and int(distinct[-1]) in _YEARS:
        return False
    span = distinct[-1] - distinct[0] + 1
    # Each file may count anew. Rows may have been shuffled since, or else some taken out.
    if (steps != 1).sum() < min(files, len(values) / _ROWS_TO_COUNT):
        return True
    is_sorted = (steps > 0).all() or (steps < 0).all()
    return bool(span == len(distinct) == len(values) or (is_sorted and span <= 2 * len(values)))


def complete_rows(rows: Chunk, omit: bool) -> Array:
    """Which rows have every value."""
    complete = np.ones(len(rows), bool)
    for name, values in rows.columns.items():
        missing = as_numpy(pc.is_null(values, nan_is_null=pa.types.is_floating(values.type)))
        complete &= ~missing
        if not omit:
            refuse_rows(rows, name, missing, "a missing value", _TO_GO_ON)
        if pa.types.is_floating(values.type):
            refuse_rows(rows, name, np.isinf(as_numpy(values)), "an infinite value")
    return complete


def _check_levels(rows: Chunk, name: str) -> None:
    """Refuse spellings that would quietly make two categories of one."""
    codes, levels = as_codes(cells) if holds_text(cells := rows.columns[name]) else ((), ())
    spellings: dict[str, str] = {}
    for code, level in enumerate(levels if len(levels) < len(codes) else ()):
        if (first := spellings.setdefault(fold(level).rstrip("."), level)) != level:
            cause = f"and also {quote(first)}. Spell them alike, or rename one if they differ."
            refuse_cell(rows, name, np.equal(codes, code), cause)


def _features(
    cells: Mapping[str, pa.Array], categorical: list[str], notes: list[str], by_default: bool
) -> pa.Table:
    """Categories are dictionaries, which the model encodes."""
    columns = {}
    for name, values in cells.items():
        if not holds_text(values):
            columns[name] = values.dictionary_encode() if name in categorical else values
        elif by_default and len(as_codes(values)[1]) == len(values):
            notes.append(f"Column {name!r} is left out, as its text is different in every row.")
        else:
            columns[name] = values.dictionary_encode()
    return pa.table(columns)
