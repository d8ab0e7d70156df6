"""`compare_reports`: today's scores against a saved report of other rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lossmith.catalog import get
from lossmith.errors import InputError, count_of, did_you_mean
from lossmith.evaluation.joining import by_family
from lossmith.inputs.labels import listed
from lossmith.measures.metric import Metric
from lossmith.report import Comparison, Difference, Report
from lossmith.report.records import Records
from lossmith.report.saved import Saved, group_keys, read_saved
from lossmith.uncertainty import blow_ups, unpaired
from lossmith.uncertainty.unpaired import Reported

_USUAL_LEVEL = 0.95
_OF_A_CLASS = re.compile(r"(\w+(?:\([^()]*\))?)\[.*\]", re.DOTALL)  # as in fbeta(beta=2)[cat]


@np.errstate(all="ignore")
def compare_reports(saved: Any, report: Report, *, baseline: str | None = None) -> Comparison:
    """Test a report against an earlier one of other rows, overall and in each segment.

    Args:
        saved: The path of a report's or a comparison's JSON, or the report itself.
        report: What `evaluate` or `Accumulator.result` gave for the new rows.
        baseline: The saved model to compare with. By default the only one or, of several, the one
            that has the same name.

    >>> from lossmith import evaluate
    >>> then = evaluate(None, [1] * 90 + [0] * 10, ["mean_score"])
    >>> now = evaluate(None, [1] * 60 + [0] * 40, ["mean_score"])
    >>> found = compare_reports(then, now)
    >>> found.verdict(found.rows[0])
    'worse'
    """
    if not (isinstance(report, Report) and report.level and report.bounds):
        raise InputError(
            "The new scores must be a report from evaluate, with a level such as ci=0.95."
        )
    then, records, level = read_saved(saved), report.records, report.level
    if (then.counts == "unit") != (report.counts == "unit"):
        raise InputError(
            "Only one of the two reports was scored with per=, so they do not compare."
        )
    models, metrics = records.names["model"], records.names["metric"]
    rivals = [_rival(model, then, baseline) for model in models]
    groups = group_keys(records.groups)
    new = Reported(**records.numbers)
    old = _aligned(then, groups, rivals, metrics).at_level(then.level or _USUAL_LEVEL, level)
    if not old.n[0].any():
        own = listed(
            dict.fromkeys(x.metric for x in then.rows if x.group is None and x.model in rivals)
        )
        raise InputError(f"The saved report has none of these metrics. It has {own}.")

    change, low, high, p = unpaired.difference(new, old, level)
    is_signed = np.array([report.directions[metric] == "zero" for metric in metrics])
    p = np.where(is_signed, unpaired.p_of_distances(new, old, level), p)
    adjusted = by_family(p)
    numbers = {"difference": change, "low": low, "high": high, "p_value": p, "n": new.n}
    names = [f"{rival} (saved)" for rival in rivals]
    differences = Records(
        Difference,
        records.keys,
        {**records.names, "baseline": names},
        numbers | {"p_holm": adjusted, "p_adjusted": adjusted},
    )
    chances = [
        blow_ups.of_reported(
            Reported(*(x[:, t] for x in new)),
            Reported(*(x[:, t] for x in old)),
            report.directions[metric],
            report.bounds[metric],
        )
        for t, metric in enumerate(metrics)
    ]
    notes = [*_notes(report, then, old, groups), *report.notes]
    return Comparison(
        differences,
        notes,
        _with_saved(report, old, names, notes),
        report.directions,
        level,
        chances=np.transpose(chances).ravel().tolist(),
        is_paired=False,
        segments=report.segments,
        gaps=report.gaps,
    )


def saved_metrics(saved: Any) -> list[Metric]:
    """The catalogue's metrics that a saved report holds. No name in it is ever loaded as code."""
    found = []
    for name in dict.fromkeys(row.metric for row in read_saved(saved).rows):
        of_class = _OF_A_CLASS.fullmatch(name)
        try:
            found.append(get(of_class[1]).with_params(average=None) if of_class else get(name))
        except InputError:
            raise InputError(
                f"The saved report has {name[:80]!r}, which is not in the catalogue. Name the "
                "metrics to compare."
            ) from None
    return list(dict.fromkeys(found))


def _rival(model: str, saved: Saved, asked: str | None) -> str:
    names = list(dict.fromkeys(row.model for row in saved.rows))
    wanted = str(asked) if asked is not None else names[0] if len(names) == 1 else model
    if wanted not in names:
        hint = did_you_mean(wanted, names) or f" Name one of {listed(names)} with baseline=."
        raise InputError(f"The saved report has no model {wanted!r}.{hint}")
    return wanted


def _aligned(
    saved: Saved, groups: Sequence[Any], models: Sequence[str], metrics: Sequence[str]
) -> Reported:
    """The saved scores, laid out as the new ones are."""
    own = {(x.group, x.model, x.metric): (x.value, x.low, x.high, x.n) for x in saved.rows}
    targets, absent = list(zip(models, metrics, strict=True)), (None, None, None, 0)
    found = [[own.get((group, *target), absent) for target in targets] for group in groups]
    value, low, high, n = np.array(found, float).transpose(2, 0, 1)
    return Reported(value, low, high, n.astype(np.int64))


def _with_saved(report: Report, old: Reported, names: list[str], notes: list[str]) -> Report:
    """The new scores, and after them each saved one once."""
    records = report.records
    targets = list(zip(names, records.names["metric"], strict=True))
    once = [targets.index(target) for target in dict.fromkeys(targets)]
    saved = replace(
        records,
        names={"model": [names[t] for t in once], "metric": [targets[t][1] for t in once]},
        numbers={name: x[:, once] for name, x in old._asdict().items()},
    )
    both = Records.beside([records, saved], np.arange(len(targets) + len(once)))
    return replace(report, records=both, notes=notes, details=None, segments=None, gaps=None)


def _notes(report: Report, saved: Saved, old: Reported, groups: list[Any]) -> Iterator[str]:
    now = count_of(int(report.records.numbers["n"][0].max()), report.counts)
    yield f"The tests are unpaired: {now} against {old.n[0].max():,} others in the saved report."
    if saved.level is None and report.level != _USUAL_LEVEL:
        yield "The saved report does not give the level of its intervals, which is taken as 0.95."
    if saved.omitted:
        yield f"The saved report omitted {count_of(saved.omitted)} with a missing value."
    metrics = report.records.names["metric"]
    if absent := dict.fromkeys(x for x, n in zip(metrics, old.n[0], strict=True) if not n):
        yield f"The saved report has no {', '.join(absent)}."
    if unused := dict.fromkeys(x.metric for x in saved.rows if x.metric not in metrics):
        yield f"Only the saved report has {listed(unused)}."
    before, known = dict.fromkeys(row.group for row in saved.rows), set(groups)
    if new := [x for x in groups if x not in before]:
        yield f"The saved report lacks {count_of(len(new), 'group')} ({listed(new)})."
    if gone := [x for x in before if x not in known]:
        yield f"Only the saved report has {count_of(len(gone), 'group')} ({listed(gone)})."
