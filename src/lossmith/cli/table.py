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

from lossmith.errors import InputError, count_of
from lossmith.inputs.arrow import as_codes, as_numpy
from lossmith.inputs.batch import Locate
from lossmith.inputs.columns import Array
from lossmith.measures.metric import omitted_note
from lossmith.measures.objective import Objective
from lossmith.models.outputs import each_output
from lossmith.sources import Chunk, Files, ReadAs
from lossmith.sources.arrow import index_names
from lossmith.sources.cells import holds_text
from lossmith.sources.files import copy_pipes, described, gathered, read_files, read_names
from lossmith.sources.names import find_columns, fold, is_id_name, quote
from lossmith.sources.paths import expand

_INDEX = r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*"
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


@dataclass(frozen=True)
class TrainingFile:
    X: pa.Table
    uses: Uses  # as the file spells them
    others: Mapping[str, Array]  # the columns in `uses`
    positions: Array  # of the rows kept, among the file's, counted from 1
    notes: list[str]
    locate: Locate

    def __getitem__(self, name: str | None) -> Any:
        return None if name is None else self.others[name]

    @property
    def offset(self) -> Array | None:
        return offset_of(self.others, self.uses.offset, self.uses.exposure, self.locate)


def offset_of(
    columns: Mapping[str, Array], offset: str | None, exposure: str | None, locate: Locate
) -> Array | None:
    added = None if offset is None else columns[offset]
    if exposure is None:
        return added
    if (bad := columns[exposure] <= 0).any():
        raise InputError(
            f"Column {exposure!r} has {count_of(int(bad.sum()))} with an exposure of 0 or less; "
            f"the first is {locate(int(bad.argmax()))}."
        )
    return np.log(columns[exposure], dtype=float) + (0 if added is None else added)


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
    special = [name for name in (*uses[:5], *uses.columns.values()) if name is not None]
    target, asked = uses.target, [*special, *features, *categorical]
    paths = expand(files.paths)
    path = described(paths)
    with ExitStack() as cleanup:
        copies = copy_pipes(paths, cleanup)
        headers = [read_names(file, copies.get(file, file), asked, files) for file in paths]
        # With every file's names, one that lacks a column is refused wherever it comes.
        first = set(map(fold, headers[0]))
        later = {fold(name): name for header in headers for name in header if name}
        header = [*headers[0], *(name for key, name in later.items() if key not in first)]
        optional = [name for name in uses.optional if fold(name) in later]
        found = find_columns([*asked, *optional], header, path)
        spelt = {name: header[at] for name, at in found.items()}
        used = list(dict.fromkeys(spelt[name] for name in [*special, *optional]))
        columns = {**uses.columns, **{name: name for name in optional}}
        columns = {name: spelt[x] for name, x in columns.items()}
        uses = Uses(*(x and spelt[x] for x in uses[:5]), columns, ())  # type: ignore[arg-type,call-arg]
        if spelt[target] in (spelt[name] for name in asked[1:]):
            raise InputError(f"{target!r} is the target, so it cannot have another use in the fit.")
        names = [spelt[name] for name in features] or [n for n in header if n and n not in used]
        names = list(dict.fromkeys(names))
        marked = [spelt[name] for name in categorical]
        if unused := [name for name in marked if name not in names]:
            raise InputError(f"--categorical names {unused[0]!r}, which is not a feature.")
        stored = [] if features else [n for p in paths for n in index_names(copies.get(p, p))]
        indexes = [n for n in names if not features and (n in stored or re.fullmatch(_INDEX, n))]
        names = [name for name in names if name not in indexes]

        roles: dict[str, ReadAs] = {uses.group: "label"} if uses.group else {}
        roles |= dict.fromkeys(columns.values(), "either")  # such as a flag
        roles |= dict.fromkeys([uses.target, *names], "feature")
        roles |= dict.fromkeys(filter(None, [uses.weight, uses.offset, uses.exposure]), "number")
        rows = gathered(read_files(files, roles, copies))

    left_out = dict.fromkeys(indexes, "it is a data frame's index")
    if not features:
        counters = (name for name in names if _counts_rows(name, rows.columns[name], len(paths)))
        left_out |= dict.fromkeys(
            (name for name in counters if name not in marked), "it numbers the rows"
        )
    cells = {name: values for name, values in rows.columns.items() if name not in left_out}
    kept = np.flatnonzero(complete_rows(Chunk(cells, rows.locate), omit))
    if not len(kept):
        raise InputError(f"Every row of {path} has a missing value.")
    notes = []
    if len(kept) < len(rows):
        notes.append(omitted_note(len(rows) - len(kept)))
        cells = {name: values.take(kept) for name, values in cells.items()}
    if not features and "" in "\n".join(header).rstrip("\n").split("\n"):
        notes.append("A column without a name is left out.")
    notes += [
        f"Column {name!r} is left out, as {reason}. To use it, name it in --features."
        for name, reason in left_out.items()
    ]

    def locate(row: int) -> str:
        return rows.locate(int(kept[row]))

    for name in [spelt[target], *names]:
        if name in cells and holds_text(cells[name]):
            _check_levels(name, cells[name], locate)
    X = _features(
        {name: cells[name] for name in names if name in cells}, marked, notes, not features
    )
    if not X.num_columns:
        raise InputError(f"{path} has no column to use as a feature. {' '.join(notes)}".strip())
    return TrainingFile(
        X, uses, {name: _values(cells[name]) for name in used}, kept + 1, notes, locate
    )


def _values(cells: pa.Array) -> Array:
    if not holds_text(cells):
        return as_numpy(cells)
    codes, labels = as_codes(cells)
    return np.array(labels, object).take(codes)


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

    def refuse(name: str, bad: Array, problem: str, fix: str = "") -> None:
        if bad.any():
            raise InputError(
                f"Column {name!r} has {count_of(int(bad.sum()))} with {problem}; the first is "
                f"{rows.locate(int(bad.argmax()))}.{fix}"
            )

    complete = np.ones(len(rows), bool)
    for name, values in rows.columns.items():
        missing = as_numpy(pc.is_null(values, nan_is_null=pa.types.is_floating(values.type)))
        complete &= ~missing
        if not omit:
            refuse(name, missing, "a missing value", " To go on, pass nan_policy='omit'.")
        if pa.types.is_floating(values.type):
            refuse(name, np.isinf(as_numpy(values)), "an infinite value")
    return complete


def _check_levels(name: str, cells: pa.Array, locate: Locate) -> None:
    """Refuse spellings that would quietly make two categories of one."""
    codes, levels = as_codes(cells)
    spellings: dict[str, str] = {}
    for code, level in enumerate(levels if len(levels) < len(codes) else ()):
        if (first := spellings.setdefault(fold(level).rstrip("."), level)) != level:
            raise InputError(
                f"Column {name!r} has {quote(level)} on {locate(int((codes == code).argmax()))}, "
                f"and also {quote(first)}. Spell them alike, or rename one if they differ."
            )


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
