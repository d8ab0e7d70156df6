"""A report's JSON, read back. Reports with no version are those of lossmith 0.1."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lossmith.errors import InputError
from lossmith.inputs.labels import as_seen
from lossmith.report.exports import VERSION, as_json
from lossmith.report.report import Table
from lossmith.report.rows import Row

_MALFORMED = ValueError, KeyError, TypeError, AttributeError, ArithmeticError, RuntimeError


class Saved(NamedTuple):
    """The scores in a report. A group is as `group_keys` gives it."""

    rows: list[Row]
    level: float | None  # None if it was not recorded
    counts: str
    omitted: int


def read_saved(source: Any) -> Saved:
    """From the path of the JSON, from what `to_dict` gives, or from a report itself."""
    name = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "The baseline"
    try:
        if isinstance(source, str | os.PathLike):
            content = json.loads(Path(source).expanduser().read_bytes())
        else:
            content = json.loads(source.to_json() if isinstance(source, Table) else as_json(source))
        if float(content.get("version", VERSION)) <= VERSION:
            return _scores_in(content)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    except _MALFORMED as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{name} is not the JSON of a lossmith report: {reason}.") from None
    raise InputError(f"{name} has version {content['version']}, which needs a later lossmith.")


def _scores_in(content: Mapping[str, Any]) -> Saved:
    # A comparison with a saved report holds that one's scores too, which are not its own.
    older = {row["baseline"] for row in content["rows"] if not content.get("paired", True)}
    rows = [_row(x) for x in content.get("scores", content["rows"]) if x["model"] not in older]
    if not rows or len({(x.model, x.group, x.metric) for x in rows}) < len(rows):
        raise ValueError("it must have some scores, and each only once")
    level = None if content.get("level") is None else float(content["level"])
    if level is not None and not 0 < level < 1:
        raise ValueError(f"its level is {level}")
    return Saved(rows, level, str(content.get("counts", "row")), _count(content.get("omitted", 0)))


def _row(found: Mapping[str, Any]) -> Row:
    low, high = (None if found[end] is None else float(found[end]) for end in ("low", "high"))
    model, metric, value = str(found["model"]), str(found["metric"]), float(found["value"])
    if low is not None and high is not None and (value < low or value > high):
        raise ValueError(f"the interval of {metric} does not hold its value")
    return Row(model, _key(found["group"]), metric, value, low, high, _count(found["n"]))


def _count(found: Any) -> int:
    if not 0 <= int(found) < 2**53:
        raise ValueError("a count of rows is out of range")
    return int(found)


def group_keys(groups: list[Any]) -> list[Any]:
    """The same for a label and for its JSON, and for the 7 of Parquet and the "7" of CSV."""
    return list(map(_key, json.loads(as_json(groups))))


def _key(group: Any) -> Any:
    if isinstance(group, list):
        return tuple(map(_key, group))
    if isinstance(group, float):
        return repr(group).removesuffix(".0")
    if isinstance(group, str):
        return as_seen(group)
    return group if group is None else json.dumps(group)
