"""`Keys`: the labels of some segments, in an array for each column of ``by=``."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.inputs.factorising import factorise, factorise_objects, paired
from lossmith.inputs.labels import Labels
from lossmith.inputs.ordering import reading_order


@dataclass(frozen=True, eq=False)
class Keys:
    """A column holds integers, or objects with None for a missing label. No two keys are equal.

    With no columns there is one key, which stands for all the rows.
    """

    columns: tuple[Array, ...] = ()

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 1

    def take(self, chosen: Any) -> Keys:
        return Keys(tuple([column[chosen] for column in self.columns]))

    def order(self, orders: Sequence[Labels] = ()) -> Array:
        """Positions that sort the keys, with missing labels last. A column may have its own."""
        pairs = list(zip(self.columns, chain(orders, repeat(())), strict=False))
        if len(pairs) < 2:
            return _order(*pairs[0]) if pairs else np.zeros(1, np.intp)
        ranks = []
        for column, own in pairs:
            codes, labels = _numbered(column)
            ranks.append(_order(labels, own).argsort()[codes])
        return np.lexsort(ranks[::-1])


def as_array(labels: Sequence[Hashable]) -> Array:
    """A column of keys."""
    return np.fromiter(labels, object, len(labels))


def united(parts: Sequence[Keys]) -> tuple[Keys, Array]:
    """The keys of all, and the place among them of each part's keys, one part after another."""
    columns = [np.concatenate(each) for each in zip(*(x.columns for x in parts), strict=True)]
    keys, places = Keys(), np.zeros(len(parts), np.intp)
    for column in columns:
        keys, places = extended(keys, places, *_numbered(column))
    return keys, places


def extended(keys: Keys, places: Array, codes: Array, labels: Array) -> tuple[Keys, Array]:
    """Split the segments of some rows by a further column, which is ``labels[codes]``."""
    if not keys.columns:
        return Keys((labels,)), codes
    places, old, new = paired(places, codes, len(labels))
    return Keys((*keys.take(old).columns, labels[new])), places


def _numbered(column: Array) -> tuple[Array, Array]:
    """Codes and labels, among which None counts."""
    return factorise_objects(column) if column.dtype == object else factorise(column)


def _order(labels: Array, own: Labels) -> Array:
    if labels.dtype != object and not own:
        return labels.argsort(kind="stable")
    listed = labels.tolist()
    if not own:
        return reading_order(listed)
    ranks, order = {label: rank for rank, label in enumerate(own)}, reading_order(listed)
    return order[np.argsort([ranks.get(listed[k], len(own)) for k in order], kind="stable")]
