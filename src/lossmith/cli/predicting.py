"""The work of ``lossmith predict``: from a file's columns to the model's, and back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lossmith.cli.saving import Columns
from lossmith.cli.table import check_takes_exposure, complete_rows, offset_of
from lossmith.errors import InputError, count_of, did_you_mean
from lossmith.frameworks import require
from lossmith.inputs.arrow import as_codes, as_numpy
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import as_seen, find_each, listed
from lossmith.models.samples import feature_names
from lossmith.models.saving.state import levels_of
from lossmith.sources import Chunk, Files, ReadAs, read_chunks
from lossmith.sources.cells import holds_text, refuse_cell
from lossmith.sources.chunk import batch_rows


@dataclass
class Predictor:
    model: Any
    _: KW_ONLY
    features: list[str]  # the file's columns, in the model's order
    kept: list[str]
    offset: str | None
    exposure: str | None
    levels: list[float]
    omit: bool
    omitted: int = 0

    def __post_init__(self) -> None:
        model, count = self.model, self.model.n_features_in_
        self.is_linear = model._family == "Linear"
        self.names: list[str] = list(getattr(model, "feature_names_in_", ()))
        self.features = self.features or self.names
        if len(self.features) != count:
            raise InputError(
                f"The model has {count_of(count, 'feature')}. Name the file's column for each, in "
                "the model's order, with --features."
            )
        if model.has_offset_ and not (self.offset or self.exposure):
            raise InputError(
                "The model was fitted with an offset. Name its column with --offset or --exposure."
            )
        if self.exposure:
            check_takes_exposure(model.objective_)
        if self.levels and hasattr(model, "classes_"):
            raise InputError("The model predicts classes, which have no --quantiles.")
        known = levels_of(model)
        self.categories = {j: known[name] for j, name in enumerate(self.names) if name in known}
        self.texts = _text_features(model) - set(self.categories)
        if self.is_linear:  # it gets each level's position, whatever the level's type
            model.categories_ = {name: range(len(x)) for name, x in known.items()}

    @property
    def notes(self) -> list[str]:
        rows = count_of(self.omitted)
        return [f"Note: No prediction for {rows} with a missing value."] * bool(self.omitted)

    def batches(self, files: Files) -> Iterator[Columns]:
        roles: dict[str, ReadAs] = dict.fromkeys(self.kept, "label")
        for j, name in enumerate(self.features):
            are_numbers = all(isinstance(x, int | float) for x in self.categories.get(j, ()))
            roles[name] = "feature" if are_numbers and j not in self.texts else "label"
        roles |= dict.fromkeys(self._offsets, "number")
        size = batch_rows(feature_names(self.model))  # once they are encoded
        for chunk in read_chunks(files, roles):
            for start in range(0, len(chunk), size):
                yield self._answer(chunk.take(range(start, min(start + size, len(chunk)))))

    @property
    def _offsets(self) -> list[str]:
        return [name for name in (self.offset, self.exposure) if name]

    def _answer(self, rows: Chunk) -> Columns:
        kept = [(name, rows.columns[name]) for name in self.kept]
        needed = [*self.features * self.is_linear, *self._offsets]  # a booster takes a gap
        complete = complete_rows(rows.select(needed), self.omit) if needed else np.True_
        if complete.all():
            return kept + self._predicted(rows)
        self.omitted += int((~complete).sum())
        found = self._predicted(rows.take(np.flatnonzero(complete)))
        places = pa.array(complete.cumsum() - 1, mask=~complete)
        return kept + [(name, pa.array(values).take(places)) for name, values in found]

    def _predicted(self, rows: Chunk) -> Columns:
        model, labels = self.model, self.model._labels
        method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
        if labels:
            prefix = "p" if method == "predict_proba" else "score"
            shown = labels[1:] if (prefix, len(labels)) == ("score", 2) else labels
            names = [f"{prefix}_{label}" for label in shown]
        else:
            method, names = "predict", list(model.objective_.outputs or ["prediction"])
            names += [f"q{level:g}" for level in self.levels]
        values = np.empty((0, len(names)))
        if len(rows):
            X, offset = self._features(rows), offset_of(rows, self.offset, self.exposure)
            values = getattr(model, method)(X, offset=offset).reshape(len(rows), -1)
            if self.levels:
                values = np.hstack([values, model.predict_quantiles(X, self.levels, offset=offset)])
        columns: Columns = list(zip(names, values.T, strict=True))
        if labels:
            best = values.argmax(axis=1) if len(names) > 1 else (values[:, 0] > 0).astype(int)
            columns.insert(0, ("prediction", pa.array(labels).take(best)))
        return columns

    def _features(self, rows: Chunk) -> Any:
        columns: list[Any] = []
        for j, name in enumerate(self.features):
            cells = rows.columns[name]
            if j in self.categories:
                codes = _positions(rows, name, self.categories[j])
                if not self.is_linear:
                    codes = require("pandas").Categorical.from_codes(codes, self.categories[j])
                columns.append(codes)
            elif j in self.texts:
                complete_rows(rows.select([name]), False)
                columns.append(cells.cast(pa.string()).to_numpy(zero_copy_only=False))
            else:
                if holds_text(cells):
                    refuse_cell(rows, name, as_numpy(cells.is_valid()), "which is not a number.")
                columns.append(as_numpy(cells).astype(float, copy=False))
        if not self.names:
            return np.array(columns, object if self.texts else float).T
        named = dict(zip(self.names, columns, strict=True))
        return pa.table(named) if self.is_linear else require("pandas").DataFrame(named)


def _text_features(model: Any) -> set[int]:
    """Those that CatBoost takes as they are written."""
    booster: Any = getattr(model, "estimator_", None)
    if not hasattr(booster, "get_cat_feature_indices"):
        return set()
    return {*booster.get_cat_feature_indices(), *booster.get_text_feature_indices()}


def _positions(rows: Chunk, name: str, levels: Sequence[Any]) -> Array:
    """Each row's place among a feature's levels, or -1 if it has no value."""
    codes, labels = as_codes(rows.columns[name])
    # As a file has a date, a bin or an accent.
    texts = {as_seen(str(level)): at for at, level in enumerate(levels)}
    places = [
        -1 if label != label else texts.get(str(label), -2) if at is None else at
        for label, at in zip(labels, find_each(labels, list(levels)), strict=True)
    ]
    positions: Array = np.array([*places, -1], np.int32)[codes]
    if (unseen := positions == -2).any():
        hint = did_you_mean(str(labels[codes[unseen.argmax()]]), texts)
        cause = f"a category that the model has not seen.{hint} It knows {listed(levels)}."
        refuse_cell(rows, name, unseen, cause)
    return positions
