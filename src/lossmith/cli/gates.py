"""``--require``: conditions on the results that decide the exit status."""

import math
import operator
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lossmith.errors import InputError
from lossmith.report import Comparison, Difference, Report
from lossmith.report.text import group_name
from lossmith.uncertainty.intervals import holm

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_LIMIT = re.compile(r"([^<>]+)([<>]=?)\s*([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)")
_NOT_WORSE = re.compile(r"(?:(.*\S)\s+)?not[ -]worse")


class Gate(NamedTuple):
    """A limit on a metric or, with no `sign`, the condition that no model is worse."""

    text: str
    metric: str | None  # None for every metric that is reported
    sign: str = ""
    limit: float = math.nan

    @classmethod
    def parse(cls, text: str, *, comparing: bool) -> "Gate":
        text = text.strip()
        if (found := _LIMIT.fullmatch(text)) and math.isfinite(float(found[3])):
            return cls(text, found[1].rstrip(), found[2], float(found[3]))
        if found := _NOT_WORSE.fullmatch(text):
            if not comparing:
                raise InputError(f"--require {text!r} needs a baseline. Use 'lossmith compare'.")
            return cls(text, found[1])
        other = ", or 'rmse not worse'" * comparing
        raise InputError(
            f"Cannot read --require {text[:80]!r}. Write a metric, one of < <= > >= and a number, "
            f"in quotes, as in 'rmse<5'{other}. Repeat the option for each requirement."
        )

    def failures(self, result: Report | Comparison) -> list[str]:
        """Why the requirement is not met, or nothing if it is."""
        if not isinstance(result, Comparison):
            return list(self._beyond_limit(result, None))
        if self.sign:
            return list(self._beyond_limit(result.scores, result.rows[0].baseline))
        return list(self._worse(result))

    def _beyond_limit(self, report: Report, baseline: str | None) -> Iterator[str]:
        for row in report.rows:
            applies = row.group is None and row.metric == self.metric and row.model != baseline
            if applies and not _OPERATORS[self.sign](row.value, self.limit):
                yield f"{row.metric} of {row.model} is {row.value!r}"

    def _tests(self, comparison: Comparison) -> Iterator[Difference]:
        """Adjusted for each other alone, or reporting one more metric would loosen the rule."""
        own = (row for row in comparison.rows if self.metric in (None, row.metric))
        for _, family in groupby(own, key=lambda row: row.group is None):
            rows = list(family)
            adjusted = holm(np.array([row.p_value for row in rows], float))
            for row, p in zip(rows, adjusted, strict=True):
                yield row if row.p_value is None else replace(row, p_holm=p)

    def _worse(self, comparison: Comparison) -> Iterator[str]:
        rows = list(self._tests(comparison))
        # A preset holds max_error, which has no test, so one tested metric is enough.
        tested = {row.model for row in rows if row.group is None and row.p_holm is not None}
        for row in rows:
            subject = f"{row.metric} of {row.model}"
            if comparison.verdict(row) == "worse":
                place = "" if row.group is None else f" in group {group_name(row.group)}"
                yield f"{subject} is significantly worse than {row.baseline}'s{place}"
            elif row.group is None and not math.isfinite(row.difference):
                yield f"{subject} differs from {row.baseline}'s by {row.difference}"
            elif row.group is None and row.model not in tested:
                yield f"{subject} has no valid test against {row.baseline}'s"
