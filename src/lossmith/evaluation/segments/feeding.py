"""Read the input once, for the scores and for a search."""

from collections.abc import Mapping
from typing import Any

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.scored_input import AllRows, Input
from lossmith.evaluation.segments.weak import weak_segments
from lossmith.inputs.roles import Argument, headers_of, read, several
from lossmith.report.listings import Segments


def fed(source: Input, running: Accumulator, features: Any) -> Segments | None:
    """Feed the input, and search any features."""
    if features is not None:
        return searched(source, running, features)
    source.feed(running)
    return None


def searched(source: Input, running: Accumulator, features: Any, seed: int = 0) -> Segments:
    """Feed all the rows at once, since a search needs them in memory."""
    if source.data is None:
        if isinstance(features, list | tuple | str) and all(isinstance(x, str) for x in features):
            raise InputError("Give the features as a frame or a dict. Column names need data=.")
        rows = AllRows(source.roles(running).map(read), source.models, None, {})
        columns = named(features, "features")
    else:
        from lossmith.evaluation.named_columns import column_names

        rows = source.whole(running, column_names(Argument("the features", features)))
        columns = rows.features
    running.add(rows.given, rows.models, rows.locate)
    return weak_segments(running, rows.given, rows.models, columns, seed)


def named(columns: Any, option: str) -> dict[str, Any]:
    """The columns of a frame, a dict or an array, by name."""
    parts = several(columns)
    if isinstance(columns, Mapping) or hasattr(columns, "columns"):
        names = headers_of(columns)
    else:
        names = [getattr(x, "name", None) or f"x{k}" for k, x in enumerate(parts)]
    found = dict(zip(map(str, names), parts, strict=True))
    if not found or len(found) < len(parts):
        raise InputError(f"{option} needs at least one column, and distinct names.")
    return found
