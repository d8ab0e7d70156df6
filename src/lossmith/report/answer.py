"""Which model to choose and what to worry about, in two or three sentences."""

import math
from collections.abc import Iterable, Iterator, Sequence

from lossmith.errors import count_of
from lossmith.formula.definition import shortfall
from lossmith.report.findings import Findings
from lossmith.report.leaderboard import Standing
from lossmith.report.rows import Difference, Row
from lossmith.report.text import abridged, group_name, interval_heading, p_phrase, rounded

_MOST_NAMED = 3


def answer(found: Findings) -> list[str]:
    """The verdict by the leading metric, what the others say, and where the model is weak."""
    if not found.differences:
        verdict, *others = _of_scores(found)
    elif len(found.ranking) > 2:
        verdict, *others = _of_ranking(found)
    else:
        verdict, *others = _of_pair(found)
    if found.ranking and (needed := found.ranking[1].needed):
        rows = f"{count_of(needed, found.counts)} like these would settle"
        gap = "it" if len(found.ranking) == 2 else f"its lead over {found.ranking[1].model}"
        if others:
            others = [f"{others[0]}; about {rows} the first place by {found.metric}"]
        else:
            others = [f"About {rows} {gap}"]
    return [abridged(f"{sentence}.") for sentence in (verdict, *others, _worry(found))]


def _series(names: Iterable[str], count: int = 0) -> str:
    """Some of `count` names."""
    every = list(dict.fromkeys(names))
    count = count or len(every)
    shown = every if len(every) == count <= _MOST_NAMED + 1 else every[:_MOST_NAMED]
    *most, last = shown + [f"{count - len(shown):,} more"] * (count > len(shown))
    return f"{', '.join(most)} and {last}" if most else last


def _against(a: float, b: float) -> str:
    """With enough digits to tell them apart."""
    digits = next((n for n in range(4, 13) if rounded(a, n) != rounded(b, n)), 4)
    return f"{rounded(a, digits)} against {rounded(b, digits)}"


def _overall(found: Findings, model: str) -> Row:
    return next(x for x in found.scores if (x.model, x.metric) == (model, found.metric))


def _of_scores(found: Findings) -> Iterator[str]:
    row, models = _overall(found, found.model), len(found.models)
    value = rounded(row.value)
    if found.level and row.low is not None and row.high is not None:
        value += f" ({interval_heading(found.level)}: {rounded(row.low)} to {rounded(row.high)})"
    if models > 1 and found.best.get(row.metric, "nominal") != "nominal":
        yield f"Of the {models:,} models, {row.model} comes first by {row.metric}, with {value}"
        yield "The models were not tested against each other, so its lead may be chance"
    else:
        yield f"The {row.metric} of {row.model} is {value}"


def _change(found: Findings, row: Difference) -> str:
    """In percent, where the metric is a loss that starts at 0."""
    new, old = (_overall(found, model).value for model in (row.model, row.baseline))
    figures = _against(new, old)
    if row.p_adjusted is not None:
        figures += f", {p_phrase(row.p_adjusted)}"
    is_loss = found.best[row.metric] == "lower" and found.bounds.get(row.metric, (1,))[0] == 0
    if not (is_loss and 0 < old < math.inf and 1e-4 < abs(new / old - 1) < 0.99):
        return f"its {row.metric} is {figures}"
    way = "higher" if new > old else "lower"
    return f"its {row.metric} is {100 * abs(new / old - 1):.2g}% {way} ({figures})"


def _judged(found: Findings) -> list[tuple[Difference, str]]:
    each = zip(found.differences, found.verdicts, strict=True)
    return [(row, verdict) for row, verdict in each if row.group is None]


def _of_pair(found: Findings) -> Iterator[str]:
    own = {x.metric: (x, verdict) for x, verdict in _judged(found) if x.model == found.model}
    row, verdict = own.pop(found.metric)
    new, old, change = row.model, row.baseline, _change(found, row)
    if row.p_adjusted is None:
        yield f"There is no valid test of {new} against {old}: {change}"
    elif found.best[row.metric] == "nominal":
        yield f"{new} is better than {old} if it is nearer the nominal level: {change}"
    elif verdict == "unclear":
        yield f"The data cannot tell whether {new} is better or worse than {old}: {change}"
    else:
        yield f"{new} is {verdict} than {old}: {change}"
    others = [
        f"{way} by {_series(metrics)}"
        for way in ("better", "worse")
        if way != verdict and (metrics := [x for x, (_, said) in own.items() if said == way])
    ]
    clauses = [f"{new} is {' and '.join(others)}"] * bool(others)
    if worse := [x.model for x, said in _judged(found) if said == "worse" and x.model != new]:
        clauses.append(f"{_series(worse)} got worse")  # each against its own saved scores
    if clauses:
        yield f"{'But' if others else 'Also,'} {', and '.join(clauses)}"


def _of_ranking(found: Findings) -> Iterator[str]:
    first, second, *_ = ranking = found.ranking
    rivals = [x for x in ranking[1:] if x.is_best]
    models = f"Of the {len(ranking):,} models, {first.model}"
    lead = f"{models} comes first by {first.metric} ({rounded(first.value)})"
    if not rivals:
        figures = f"{_against(first.value, second.value)} for the next, {second.model}"
        yield f"{models} is the best: its {first.metric} is {figures}"
    elif all(x.p_value is None for x in rivals):
        yield f"{lead}, but there is no valid test"
    else:
        is_open = len(rivals) == len(ranking) - 1 > _MOST_NAMED
        names = "any of the others" if is_open else _series(x.model for x in rivals)
        yield f"{lead}, but the data cannot separate it from {names}"
    if beaten := _beaten(first.model, found.rankings.values()):
        winners = _series(x.model for x in beaten)
        yield f"By {_series(x.metric for x in beaten)}, {first.model} is behind {winners}"


def _beaten(model: str, rankings: Iterable[Sequence[Standing]]) -> list[Standing]:
    """The first by each metric that rules the model out."""
    return [x[0] for x in rankings if any(y.model == model and not y.is_best for y in x)]


def _worry(found: Findings) -> str:
    clauses = [*_unbounded(found), *_in_groups(found), *_in_segments(found), *_in_gaps(found)]
    is_clear = found.segments and all(row.model != found.model for row in found.segments.rows)
    if clauses:
        clauses = clauses[:2] + ["the search confirmed nothing more"] * bool(is_clear)
        return f"Take care: {'; '.join(clauses)}"
    if is_clear and found.segments:
        other = found.segments.baseline
        against = f" against {other}" * (other not in (None, found.model))
        return f"The search confirmed no weak segment of {found.model}{against}"
    for row in found.differences:
        if row.model == found.model and row.group is not None and row.p_adjusted is not None:
            if any(x.model == row.model and said == "worse" for x, said in _judged(found)):
                return f"No single group is enough to show that {row.model} is worse"
            return f"No group shows {row.model} to be worse than {row.baseline}"
    if found.groups:
        return _weakest(found)
    return "No segments were examined, so there may be weak ones"


def _unbounded(found: Findings) -> Iterator[str]:
    own = (x for x in found.scores if x.model == found.model and x.group is None)
    if metrics := [x.metric for x in own if math.isinf(x.value) and x.metric != found.metric]:
        yield f"{found.model} has an infinite {_series(metrics)}"


def _in_groups(found: Findings) -> Iterator[str]:
    if rows := sorted(found.setbacks, key=lambda row: row.p_adjusted or 0):
        count = found.worse[found.model]
        names = _series((group_name(row.group) for row in rows), count)
        groups = "the group" if count == 1 else f"{count:,} of the {found.groups:,} groups:"
        yield f"{found.model} is worse than {rows[0].baseline} in {groups} {names}"


def _in_segments(found: Findings) -> Iterator[str]:
    rows = found.segments.rows if found.segments else []
    if rows := [row for row in rows if row.model == found.model]:
        rows = [row for row in rows if row.baseline] or rows  # getting worse matters most
        row, more = rows[0], f", and in {count_of(len(rows) - 1, 'more segment')}" * (len(rows) > 1)
        than = f"worse than {row.baseline}" if row.baseline else "weak"
        figures = _against(row.value, row.reference) + " elsewhere" * (not row.baseline)
        where = f"where {row.conditions} ({row.metric} {figures})"
        yield f"{row.model} is {than} {where}{more}"


def _in_gaps(found: Findings) -> Iterator[str]:
    alarm = 1 - (found.level or 1)
    rows = [x for x in (found.gaps.rows if found.gaps else ()) if x.model == found.model]
    if rows := [x for x in rows if x.p_adjusted is not None and x.p_adjusted < alarm]:
        metric = rows[0].metric
        columns = _series(x.column for x in rows if x.metric == metric)
        yield f"the {metric} of {found.model} differs by {columns}"


def _weakest(found: Findings) -> str:
    best = found.best.get(found.metric, "nominal")
    rows = [x for x in found.scores if (x.model, x.metric) == (found.model, found.metric)][1:]
    rows = [row for row in rows if not math.isnan(row.value)]
    if best == "nominal" or len(rows) < 2:
        return f"The scores of {count_of(found.groups, 'group')} are below"
    row = max(rows, key=lambda row: shortfall(row.value, best))
    return (
        f"Of the {found.groups:,} groups, {row.model} scores worst in {group_name(row.group)} "
        f"({rounded(row.value)} on {count_of(row.n, found.counts)})"
    )
