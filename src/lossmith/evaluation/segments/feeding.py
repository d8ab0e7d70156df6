"""Read the input once, for the scores and for a search."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.inputs import Input, Whole
from lossmith.evaluation.segments.weak import weak_segments
from lossmith.inputs.roles import Argument, read
from lossmith.report.listings import Segments


def searched(
    source: Input, running: Sequence[Accumulator], features: Any, seed: int = 0
) -> Segments:
    """Feed all the rows at once, since a search needs them in memory."""
    if source.data is None:
        rows = Whole(source.roles(running[0]).map(read), source.models, None, {})
        columns = named(features, "features")
    else:
        from lossmith.evaluation.distributed import engine_for
        from lossmith.evaluation.tables import column_names

        if engine_for(source.data):
            raise InputError("A search needs its rows in memory. Collect them, or a sample, first.")
        rows = source.whole(running[0], column_names(Argument("the features", features)))
        columns = rows.features
    running[0].add(rows.given, rows.models, rows.locate)
    return weak_segments(running[0], rows.given, rows.models, columns, seed)


def named(columns: Any, option: str) -> dict[str, Any]:
    """The columns of a frame, a dict or an array, by name."""
    if isinstance(columns, Mapping):
        pairs = list(columns.items())
    elif hasattr(columns, "columns"):
        pairs = [(x, columns[x]) for x in getattr(columns, "column_names", columns.columns)]
    elif isinstance(columns, np.ndarray) and columns.ndim == 2:
        pairs = [(f"x{k}", x) for k, x in enumerate(columns.T)]
    elif hasattr(columns, "dtype"):
        pairs = [(getattr(columns, "name", None) or "x0", columns)]
    else:
        raise InputError(f"{option} takes a frame or a dict of columns. Column names need data=.")
    found = {str(name): x for name, x in pairs}
    if not found or len(found) < len(pairs):
        raise InputError(f"{option} needs at least one column, and distinct names.")
    return found
