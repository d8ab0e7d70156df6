"""Read the input once, for the scores and for a search."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.inputs import Input
from lossmith.evaluation.segments.weak import weak_segments
from lossmith.inputs.roles import Argument, read
from lossmith.report.listings import Segments
from lossmith.sources import Chunk


def searched(
    source: Input, running: Sequence[Accumulator], features: Any, seed: int = 0
) -> Segments:
    """Feed all the rows at once, since a search needs them in memory."""
    if source.data is None:
        given, locate, columns = source.given.map(read), None, named(features, "features")
    else:
        from lossmith.evaluation.distributed import engine_for
        from lossmith.evaluation.tables import column_names

        if engine_for(source.data):
            raise InputError("A search needs its rows in memory. Collect them, or a sample, first.")
        names = column_names(Argument("the features", features))
        selection = source.selection(running[0])
        for roles in (selection.roles, selection.given):
            roles |= {name: "feature" for name in names if name not in roles}
        chunk, predicted = map(_whole, zip(*selection.chunks(source.data), strict=True))
        given, locate = selection.read(running[0], chunk, predicted), chunk.locate
        columns = {name: chunk.columns[name] for name in names}
    running[0].add(given, source.models, locate)
    return weak_segments(running[0], given, source.models, columns, seed)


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


def _whole(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]

    from lossmith.inputs.arrow import whole
    from lossmith.sources.files import gathered

    return gathered(Chunk({k: whole(x) for k, x in c.columns.items()}, c.locate) for c in chunks)
