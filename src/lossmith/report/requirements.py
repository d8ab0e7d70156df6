"""Requirements such as ``rmse<5`` and ``mae not worse by 2%``: how they are read and judged."""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

from lossmith.catalog import get
from lossmith.errors import InputError, RequirementError, count_of, did_you_mean, no_direction
from lossmith.formula.definition import shortfall
from lossmith.report.findings import Findings
from lossmith.report.rows import Difference, Row, called
from lossmith.report.text import group_name, number, printable

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SIZE = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_LIMIT = re.compile(rf"([^<>]+)([<>]=?)\s*([+-]?{_SIZE})(\s+in (?:every|each) (?:segment|group))?")
_NOT_WORSE = re.compile(rf"(?:(.*\S)\s+)?not[ -]worse(?:\s+by\s+({_SIZE})\s*(%)?)?")

_BLOW_UP_SHARE = 0.2  # of the level's false alarms, for the check that needs no paired test
_MOST_SAID = 20  # failures of one rule
_z = NormalDist().inv_cdf


class Requirement(NamedTuple):
    """A limit on a metric or, with no `sign`, the condition that no model is worse."""

    text: str
    metric: str | None  # None for every metric that is reported
    sign: str = ""
    limit: float | None = None  # with no sign, the margin
    is_percent: bool = False
    in_segments: bool = False  # the limit holds in each of them too

    @classmethod
    def parse(cls, text: str, *, comparing: bool) -> "Requirement":
        if not isinstance(text, str):
            raise InputError(f"A requirement is text, such as 'rmse<5', not {text!r}.")
        text = text.strip()
        if (found := _LIMIT.fullmatch(text)) and math.isfinite(float(found[3])):
            return cls(
                text, found[1].rstrip(), found[2], float(found[3]), in_segments=bool(found[4])
            )
        if (found := _NOT_WORSE.fullmatch(text)) and math.isfinite(float(found[2] or 0)):
            if not comparing:
                raise InputError(f"The requirement {text!r} needs a baseline. Use compare.")
            return cls(text, found[1], "", float(found[2]) if found[2] else None, bool(found[3]))
        other = ", or 'rmse not worse', or 'rmse not worse by 2%'" * comparing
        raise InputError(
            f"Cannot read the requirement {text[:80]!r}. Write a metric, one of < <= > >= and a "
            f"number, in quotes, as in 'rmse<5' or 'rmse<5 in every segment'{other}. "
            "Give each requirement on its own."
        )

    @property
    def adds_a_metric(self) -> bool:
        """One class's row, such as ``recall[cat]``, must come from a metric that was asked for."""
        return bool(self.metric) and not str(self.metric).endswith("]")

    def allows(self, value: Any) -> Any:
        """Whether a value, or each of an array of them, is within the limit."""
        assert self.limit is not None
        return _OPERATORS[self.sign](value, self.limit)

    def failures(self, found: Findings) -> list[str]:
        """Why the requirement is not met, or nothing if it is."""
        if found.omitted:
            raise InputError(
                f"A requirement needs every row, or blanking the worst would meet it, but "
                f"{count_of(found.omitted)} with a missing value went unscored."
            )
        metric = self.metric and reported_as(self.metric, found.scores)
        if not self.sign or self.limit is None:
            return list(_NotWorse(self, metric, found).failures())
        if self.in_segments and all(row.group is None for row in found.scores):
            raise InputError(f"The requirement {self.text!r} needs segments. Give by=.")
        exempt = {row.baseline for row in found.differences}
        return [
            f"{row.metric} of {row.model} is {row.value!r}{_place(row)}"
            for row in found.scores
            if row.group is None or (self.in_segments and row.n)
            if row.metric == metric and row.model not in exempt
            if not _OPERATORS[self.sign](row.value, self.limit)
        ]


def _place(row: Row | Difference) -> str:
    return "" if row.group is None else f" in group {group_name(row.group)}"


def enforce(texts: Sequence[str], found: Findings) -> None:
    if not texts:
        raise InputError("Give a requirement, such as 'rmse<5'.")
    rules = [Requirement.parse(text, comparing=bool(found.differences)) for text in texts]
    if lines := sentences({rule.text: rule.failures(found) for rule in rules}):
        raise RequirementError("\n".join(lines))


def sentences(failures: dict[str, list[str]]) -> list[str]:
    return [
        printable(f"Requirement failed: {text}: {reason}.")
        for text, reasons in failures.items()
        for reason in _first_of(reasons)
    ]


def _first_of(reasons: list[str]) -> list[str]:
    more = len(reasons) - _MOST_SAID
    return [*reasons[:_MOST_SAID], f"there are {more:,} more failures"] if more > 1 else reasons


def reported_as(name: str, rows: Sequence[Row | Difference]) -> str:
    known = list(dict.fromkeys(row.metric for row in rows))
    if name not in known:
        with suppress(InputError):  # a user's own metric is not in the catalogue
            name = str(get(name))
    alike = called(name, known)
    if len(alike) != 1:
        hint = did_you_mean(name, known) or f" It has {', '.join(known)}."
        raise InputError(f"The report has no metric {name[:80]!r}.{hint}")
    return alike[0]


class _NotWorse:
    """Its tests are adjusted for each other alone, or one more metric would loosen the rule."""

    def __init__(self, rule: Requirement, metric: str | None, found: Findings) -> None:
        self.rule, self.found, self.alarms = rule, found, 1 - (found.level or 0)
        chances = found.chances or [math.nan] * len(found.differences)
        each = zip(found.differences, found.verdicts, chances, strict=True)
        asked = [check for check in each if metric in (None, check[0].metric)]
        self.checks = [check for check in asked if found.best[check[0].metric] != "nominal"]
        if asked and not self.checks:
            raise no_direction(asked[0][0].metric)
        self.own = {(row.model, row.group, row.metric): row for row in found.scores}
        # Metrics that are one test, as mse and r2 are, have the very same p-value. They count once.
        overall = (row for row, *_ in self.checks if row.group is None)
        tests = {(x.model, x.p_value if 0 < (x.p_value or 0) < 1 else x.metric): x for x in overall}
        counted = {(row.model, row.metric) for row in tests.values()}
        self.distinct = [row for row, *_ in self.checks if (row.model, row.metric) in counted]

    @cached_property
    def _family(self) -> dict[bool, list[Difference]]:
        """The rows that have a test: the overall ones, and those of segments."""
        tested = [row for row in self.distinct if row.p_value is not None]
        return {x: [row for row in tested if (row.group is None) == x] for x in (True, False)}

    def failures(self) -> Iterator[str]:
        for row, verdict, chance in self.checks:
            new, old = (self.own[x, row.group, row.metric] for x in (row.model, row.baseline))
            if reason := self._reason(row, new, old, verdict, chance):
                values = f"{number(new.value)} against {number(old.value)}"
                yield f"{row.metric} of {row.model} {reason}{_place(row)} ({values})"

    def _reason(self, row: Difference, new: Row, old: Row, verdict: str, chance: float) -> str:
        best, is_overall = self.found.best[row.metric], row.group is None
        loss = shortfall(new.value, best) - shortfall(old.value, best)
        margin = (self.rule.limit or 0) * (abs(old.value) / 100 if self.rule.is_percent else 1)
        than = f"than {row.baseline}'s"
        if is_overall and (units := self.found.gives_up.get((row.model, row.metric))):
            return f"is undefined in {count_of(units, 'unit')} where {row.baseline}'s is not"
        if loss == -math.inf:
            return ""
        if is_overall and math.isnan(loss):
            return f"cannot be compared with {row.baseline}'s"
        is_unlikely = chance * len(self.distinct) < _BLOW_UP_SHARE * self.alarms
        if loss > margin and self._is_shown(row, loss - margin, verdict, best):
            return f"is significantly worse {than}"
        if loss == math.inf or (is_unlikely and not loss <= margin):
            return f"is far worse {than}"
        if not is_overall:
            return ""
        if row.p_value is None or (self.rule.limit is not None and row.low is None):
            # A preset holds max_error, which has no test, so one tested metric is enough.
            others = (x for x in self._family[True] if x.model == row.model and x.low is not None)
            return "" if any(others) else f"has no valid test against {row.baseline}'s"
        if self.rule.limit is not None and not (most := self._most(row, new, old, best)) <= margin:
            return f"may be {number(most)} worse {than}, and {number(margin)} is allowed"
        return ""

    def _is_shown(self, row: Difference, beyond: float, verdict: str, best: str) -> bool:
        """Whether the paired test finds the model worse, and by more than the margin."""
        if row.p_value is None:
            return False
        alarms = self.alarms / max(len(self._family[row.group is None]), 1)
        if not (row.p_value < alarms or verdict == "worse"):
            return False
        if not self.rule.limit or row.low is None or row.high is None:
            return True
        arm = row.difference - row.low if row.difference > 0 else row.high - row.difference
        return beyond > arm * self._stretch(alarms / 2)

    def _most(self, row: Difference, new: Row, old: Row, best: str) -> float:
        """The most that the model may be worse by: the end of the one-sided interval."""
        low, high = self._one_sided(row)
        if best != "zero":
            return high if best == "lower" else -low
        mine, theirs = self._one_sided(new), self._one_sided(old)
        if min(*mine, *theirs) > 0 or max(*mine, *theirs) < 0:  # both on one side of 0
            return high if old.value > 0 else -low
        apart = max(map(abs, mine)) - max(theirs[0], -theirs[1], 0)
        return min(max(-low, high), apart)

    def _one_sided(self, row: Row | Difference) -> tuple[float, float]:
        if row.low is None or row.high is None:
            return -math.inf, math.inf
        stretch = self._stretch(self.alarms)
        low, high = (row.value + (end - row.value) * stretch for end in (row.low, row.high))
        return low, high

    def _stretch(self, tail: float) -> float:
        """How much longer than the reported interval's is an arm that leaves out this tail."""
        return _z(min(tail, 0.5)) / _z(self.alarms / 2)
