"""Read times as integers that sort as the times do, and are the same in every batch."""

from collections.abc import Hashable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from lossmith.engine.program import to_host
from lossmith.errors import InputError
from lossmith.inputs.columns import Column, as_labels, index_of, is_number, type_of

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), np.timedelta64(1, "us")
# Those in which the day cannot be taken for the month.
_PLAIN_DATES = "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"


def as_periods(data: Any, name: str) -> Column:
    """From numbers, dates, datetimes or their ISO text. Rows with equal times share a period."""
    index = index_of(data)
    dtype = type_of(data)
    if dtype.startswith(("date", "timestamp")) and (stamps := np.asarray(data)).dtype.kind == "M":
        data = (stamps.astype("datetime64[us]") - np.datetime64(0, "us")) / _TICK
    column = as_labels(data, name)
    if column.labels is not None:
        column = column.recoded([instant(label, name) for label in column.labels])
    times = np.asarray(to_host(column.values), float) + 0.0  # which has no -0
    if missing := np.count_nonzero(np.isnan(times)):
        raise InputError(f"{name} has no time in {missing:,} of its rows. Every row needs one.")
    bits = np.abs(times).view(np.int64)  # positive floats sort as their bits do
    return Column(name, np.where(times < 0, -bits, bits), index=index)


def instant(label: Hashable, name: str) -> float:
    """A number as it is, and a date in microseconds. One with no time zone counts as UTC."""
    time: Any = getattr(label, "start_time", label)  # of a pandas period
    if isinstance(time, str):
        time = _parsed(time.strip())
    if isinstance(time, date):
        time = time if isinstance(time, datetime) else datetime(time.year, time.month, time.day)
        time = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
    if isinstance(time, timedelta):
        return time / timedelta(microseconds=1)
    if not is_number(time):
        raise InputError(
            f"{name} holds {label!r}, whose place in time is not clear. Give numbers, dates, or "
            "ISO text such as 2024-03-31."
        )
    return float(time)


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return float(text)
    for whole in (text, f"{text}-01"):  # a month stands for its first day
        with suppress(ValueError):
            return datetime.fromisoformat(whole)
    for form in _PLAIN_DATES:
        with suppress(ValueError):
            return datetime.strptime(text, form)
    return text
