"""A frame's categorical and text columns as numbers: a column for each level but the commonest.

The target has no part in this, and a level that a fold does not train on gets no coefficient there.
So to encode all the rows is the same as to encode within each fold.
"""

import re
import warnings
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from lossmith.errors import InputError, SuspectRowsWarning
from lossmith.frameworks import require
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column, as_column, is_number
from lossmith.inputs.labels import find_each, spelt
from lossmith.sources.names import fold, quote

Categories = Mapping[str, Sequence[Hashable]]  # each column's levels, with the baseline first

_MOST_LEVELS = 1000
_MISSING, _UNSEEN = -1, -2
_DECLARED = "categor|dictionary|enum"  # in the names of types in pandas, Polars and Arrow
_TEXT = "object|(large_)?str"


def categories_in(X: Any, names: Sequence[str]) -> Categories:
    """Text that spells numbers is numbers, unless its type says that it is categorical."""
    found = {}
    for j, (name, kind) in enumerate(zip(names, _types(X), strict=True)):
        if re.match(f"{_DECLARED}|{_TEXT}", kind):
            column = _column(X, j, name).categorised()
            if re.match(_DECLARED, kind) or _is_text(column):
                found[name] = _levels(column)
    for name, count in Counter(terms(names, found) if found else ()).items():
        if count > 1:
            raise InputError(f"Two features would be called {name!r}. Rename that column.")
    return found


def _is_text(column: Column) -> bool:
    are_numbers = [is_number(spelt(label)) for label in column.labels or ()]
    if len(are_numbers) / 2 < sum(are_numbers) < len(are_numbers):
        fix = "Correct it or, if these are categories, give the column that type."
        is_text = [not x for x in are_numbers]
        raise Batch(column, ()).label_error(column, is_text, "of text among numbers", fix)
    return not all(are_numbers)


def booster_levels(X: Any, names: Sequence[str], with_text: bool) -> Categories:
    """In the order by which a booster numbers them: that of a categorical type, or else sorted."""
    found = {}
    for j, (name, kind) in enumerate(zip(names, _types(X) if len(names) else (), strict=True)):
        if hasattr(X, "iloc") and kind == "category":
            found[name] = X.iloc[:, j].cat.categories.tolist()
        elif re.match(_DECLARED, kind):
            found[name] = list(_column(X, j, name).categorised().labels or ())
        elif with_text and re.match(_TEXT, kind):
            column = _column(X, j, name).categorised()
            if _is_text(column):
                found[name] = sorted(column.labels or (), key=_place)
    return found


def as_categorical(X: Any, names: Sequence[str], categories: Categories, only_ascii: bool) -> Any:
    """A pandas frame whose categorical columns have just these levels. Any other is missing.

    With `only_ascii`, the levels of a column that has other text are called by their positions.
    """
    pandas, is_pandas = require("pandas"), hasattr(X, "iloc")
    columns = {}
    for j, name in enumerate(names):
        cells = _safe_indexing(X, j, axis=1)
        if name not in categories:
            columns[name] = cells.array if is_pandas else np.asarray(cells)
            continue
        column, levels = as_column(cells, name).categorised(), list(categories[name])
        codes = _positions(column, levels)
        if (codes == _UNSEEN).any():
            problem = "with a category that the model has not seen, which counts as missing"
            said = Batch(column, ()).error(column, codes == _UNSEEN, problem)
            warnings.warn(str(said), SuspectRowsWarning, stacklevel=2)
        if only_ascii and not all(str(level).isascii() for level in levels):
            levels = list(range(len(levels)))
        is_ordered = is_pandas and getattr(cells.dtype, "ordered", False)
        columns[name] = pandas.Categorical.from_codes(codes.clip(-1), levels, ordered=is_ordered)
    return pandas.DataFrame(columns, copy=False)


def _types(X: Any) -> list[str]:
    dtypes = list(X.schema.types if hasattr(type(X), "column_names") else X.dtypes)
    kinds = {dtype: str(dtype).lower() for dtype in set(dtypes)}
    return [kinds[dtype] for dtype in dtypes]


def _levels(column: Column) -> list[Hashable]:
    counts = np.bincount(column.values + 1, minlength=1)[1:]
    levels = (int(x) if isinstance(x, float) and x.is_integer() else x for x in column.labels or ())
    sizes = {level: n for level, n in zip(levels, counts, strict=False) if n}
    if len(sizes) > _MOST_LEVELS:
        raise InputError(
            f"Column {column.name!r} has {len(sizes):,} different texts, too many to give each a "
            "coefficient. Leave it out of the features."
        )
    order = sorted(sizes, key=_place)
    baseline = max(order, key=sizes.__getitem__, default=None)
    return sorted(order, key=lambda level: level != baseline)


def terms(names: Sequence[str], categories: Categories) -> list[str]:
    """What the encoded columns are called."""
    each = ([f"{n}={x}" for x in categories[n][1:]] if n in categories else [n] for n in names)
    return [term for some in each for term in some]


def baseline_notes(categories: Categories) -> list[str]:
    return [
        f"The coefficients of {name!r} are relative to {quote(str(levels[0]))}."
        for name, levels in categories.items()
    ]


def encoded(X: Any, names: Sequence[str], categories: Categories) -> Array:
    parts = []
    for j, name in enumerate(names):
        column = _column(X, j, name)
        rows = Batch(column, ())
        if name not in categories:
            if column.labels:
                column.labels = tuple(map(spelt, column.labels))
            parts.append(rows.numbers(column).values[None])
            continue
        column = column.categorised()
        codes = _positions(column, list(categories[name]))
        if (is_missing := codes == _MISSING).any():
            raise rows.error(column, is_missing, "with a missing value")
        if (is_unseen := codes == _UNSEEN).any():
            raise rows.error(column, is_unseen, "with a category that the model has not seen")
        parts.append(codes == np.arange(1, len(categories[name]))[:, None])
    return np.concatenate(parts, dtype=float).T


def _positions(column: Column, levels: list[Hashable]) -> Array:
    places = find_each(column.labels or (), levels)
    return np.array([*(_UNSEEN if at is None else at for at in places), _MISSING])[column.values]


def _column(X: Any, j: int, name: str) -> Column:
    return as_column(_safe_indexing(X, j, axis=1), name)


def _place(level: Hashable) -> tuple[Any, ...]:
    """Numbers in their own order, and then text in the alphabet's."""
    return (0, spelt(level)) if is_number(spelt(level)) else (1, fold(str(level)), str(level))
