"""A file as the features, target, groups and weights of ``lossmith fit``."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import polars as pl

from lossmith.errors import InputError, count_of
from lossmith.sources import Chunk, Files, Role
from lossmith.sources.files import copy_pipes, described, read_files, read_names
from lossmith.sources.names import find_columns, fold, quote
from lossmith.sources.paths import expand

_MOST_LEVELS = 1000
_AMOUNT = r"^-?\p{Sc} ?-?\d[\d., ]*$|^-?\d[\d., ]*[\p{Sc}%]$|^-?\d+[.,]\d+ \p{L}+$"


@dataclass(frozen=True)
class Table:
    X: pl.DataFrame
    target: pl.Series
    groups: pl.Series | None
    weights: pl.Series | None
    positions: pl.Series  # of the rows kept, among the file's, counted from 1
    notes: list[str]
    chunks: list[Chunk]

    def locate(self, row: int) -> str:
        return _locate(self.chunks, self.positions[row] - 1)


def read_table(
    files: Files,
    target: str,
    features: list[str] | None,
    group: str | None,
    weight: str | None,
    *,
    omit: bool,
) -> Table:
    """With no `features` named, they are all the columns that have no other use."""
    special = [name for name in (target, group, weight) if name is not None]
    asked = [*special, *(features or ())]
    paths = expand(files.paths)
    path = described(paths)
    with ExitStack() as cleanup:
        copies = copy_pipes(paths, cleanup)
        headers = [read_names(file, copies.get(file, file), asked, files) for file in paths]
        # With every file's names, one that lacks a column is refused wherever it comes.
        first = set(map(fold, headers[0]))
        later = {fold(name): name for header in headers for name in header if name}
        header = [*headers[0], *(name for key, name in later.items() if key not in first)]
        spelt = {name: header[at] for name, at in find_columns(asked, header, path).items()}
        used = [spelt[name] for name in special]
        if spelt[target] in (spelt[name] for name in asked[1:]):
            raise InputError(f"{target!r} is the target, so it cannot have another use in the fit.")
        names = [spelt[name] for name in features or ()] or [
            n for n in header if n and n not in used
        ]
        names = list(dict.fromkeys(names))

        roles: dict[str, Role] = {} if group is None else {spelt[group]: "label"}
        roles |= dict.fromkeys([spelt[target], *names], "either")
        roles |= {} if weight is None else {spelt[weight]: "number"}
        chunks = list(read_files(files, roles, copies))
    frame, complete = _complete_rows(chunks, omit)
    if frame.is_empty():
        raise InputError(f"Every row of {path} has a missing value.")
    notes = []
    if not complete.all():
        notes.append(f"Omitted {count_of(int((~complete).sum()))} with a missing value.")
    if not features and "" in "\n".join(header).rstrip("\n").split("\n"):
        notes.append("A column without a name is left out.")

    for name in [spelt[target], *names]:
        if frame[name].dtype == pl.String:
            _check_levels(frame[name], lambda row: _locate(chunks, complete.arg_true()[row]))

    columns: list[pl.Series] = []
    for name in names:
        values = frame[name]
        if values.dtype != pl.String:
            columns.append(values.cast(pl.Float64))
        elif not features and values.n_unique() == len(values):
            notes.append(f"Column {name!r} is left out, as its text is different in every row.")
        else:
            columns += _one_hot(values, notes)
    if not columns:
        raise InputError(f"{path} has no column to use as a feature. {' '.join(notes)}".strip())
    if (clash := pl.Series([column.name for column in columns]).is_duplicated()).any():
        name = columns[clash.arg_true()[0]].name
        raise InputError(f"Two features would be called {name!r}. Rename that column.")
    groups, weights = (None if name is None else frame[spelt[name]] for name in (group, weight))
    positions = complete.arg_true() + 1
    return Table(
        pl.DataFrame(columns), frame[spelt[target]], groups, weights, positions, notes, chunks
    )


def _locate(chunks: list[Chunk], row: int) -> str:
    for chunk in chunks:
        if row < (size := len(chunk)):
            break
        row -= size
    return chunk.locate(row)


def _complete_rows(chunks: list[Chunk], omit: bool) -> tuple[pl.DataFrame, pl.Series]:
    """The rows that have every value, and which of the file's rows those are."""
    frame = pl.concat([pl.DataFrame(chunk.columns) for chunk in chunks], how="vertical_relaxed")
    frame = frame.fill_nan(None).cast({pl.Categorical: pl.String})

    def refuse(bad: pl.Series, problem: str, fix: str = "") -> None:
        if bad.any():
            raise InputError(
                f"Column {bad.name!r} has {count_of(int(bad.sum()))} with {problem}; the first is "
                f"{_locate(chunks, bad.arg_true()[0])}.{fix}"
            )

    complete = pl.repeat(True, len(frame), eager=True)
    for values in frame:
        complete &= values.is_not_null()
        if not omit:
            refuse(values.is_null(), "a missing value", " To go on, pass nan_policy='omit'.")
        if values.dtype.is_float():
            refuse(values.is_infinite(), "an infinite value")
    return frame.filter(complete), complete


def _check_levels(values: pl.Series, locate: Callable[[int], str]) -> None:
    """Refuse text that would quietly make the wrong categories."""
    if values.str.contains(_AMOUNT).all():
        raise InputError(
            f"Column {values.name!r} has numbers with a unit, such as {quote(values[0])} on "
            f"{locate(0)}. Save them as plain numbers."
        )
    spellings: dict[str, str] = {}
    for level in values.unique(maintain_order=True) if values.is_duplicated().any() else ():
        if (first := spellings.setdefault(fold(level).rstrip("."), level)) != level:
            where = locate((values == level).arg_true()[0])
            raise InputError(
                f"Column {values.name!r} has {quote(level)} on {where}, "
                f"and also {quote(first)}. Spell them alike, or rename one if they differ."
            )


def _one_hot(values: pl.Series, notes: list[str]) -> list[pl.Series]:
    """A column for each level but the commonest.

    The target has no part in this, and a level that a fold does not train on gets no coefficient
    there. So it is the same as to encode within each fold.
    """
    counts = dict(values.alias("level").value_counts().iter_rows())
    if len(counts) > _MOST_LEVELS:
        raise InputError(
            f"Column {values.name!r} has {len(counts):,} different texts, too many to give each a "
            "coefficient. Name the columns to use with --features."
        )
    levels = sorted(counts, key=lambda level: (fold(level), level))
    baseline = max(levels, key=counts.__getitem__)
    notes.append(f"The coefficients of {values.name!r} are relative to {quote(baseline)}.")
    return [
        (values == level).cast(pl.Float64).alias(f"{values.name}={level}")
        for level in levels
        if level != baseline
    ]
