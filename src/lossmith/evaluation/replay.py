"""A second pass over a report's input, taken only if its page is asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.report import Report
from lossmith.report.details import Details

_ADVICE = "Score it again, with details=True to gather the plots in the same pass."


@dataclass(frozen=True)
class Replay:
    blank: Accumulator  # with the report's metrics and options, and no rows
    feed: Callable[[Accumulator], None]

    def __call__(self, report: Report) -> Details:
        """The details, if the input still gives the report's scores."""
        running = self.blank.emptied(details=True)
        try:
            self.feed(running)
            again = running.values()
        except InputError as error:
            raise InputError(f"The input cannot be read again. {error} {_ADVICE}") from error
        then, now = ([(row.value, row.n) for row in each.rows] for each in (report, again))
        if len(then) != len(now) or not np.allclose(then, now, rtol=1e-12, atol=0, equal_nan=True):
            raise InputError(
                "The input has changed since it was scored, so its plots would not match the "
                f"scores. {_ADVICE}"
            )
        assert isinstance(again.details, Details)
        return again.details

    def __reduce__(self) -> tuple[Any, ...]:
        """As None: a pickled report must not carry the rows along."""
        return type(None), ()
