"""Give each class of a metric with ``average=None`` its own rows in a report."""

from collections import Counter
from dataclasses import replace

from lossmith.inputs.decisions import OneClass, Rest
from lossmith.scoring.scheme import scheme_for
from lossmith.scoring.state import State


def by_class(state: State) -> State:
    """The same rows, with a metric for each class, since those are known only at the end.

    They finish the same summaries in other ways, so nothing that the state holds changes.
    """
    scheme, request = state.scheme, state.scheme.request
    if not any(metric.is_by_class for metric in request.metrics):
        return state
    each = [
        [metric.with_params(average=one) for one in _classes(state, at)]
        if metric.is_by_class
        else [metric]
        for at, metric in enumerate(request.metrics)
    ]
    origins = [t for t in range(len(scheme.targets)) for _ in each[t % len(each)]]
    wider = replace(request, metrics=tuple(metric for own in each for metric in own))
    infinite = Counter({origins.index(t): rows for t, rows in (state.infinite or {}).items()})
    return replace(state, scheme=scheme_for(wider, scheme.shapes), infinite=infinite)


def _classes(state: State, at: int) -> list[OneClass]:
    target = state.scheme.targets[at]
    metric, reader = target.metric, state.scheme.request.readers.index(target.metric.reader)
    labels = state.scheme.shapes[reader].classes or state.summary_for(target.graph).labels
    positive = metric.reader.positive
    if not labels or (Rest.NEGATIVE in labels and metric.reader.multilabel):
        labels = (positive,)
    elif Rest.NEGATIVE in labels:
        negative = next(iter(state.seen[reader].negatives), Rest.NEGATIVE.value)  # in the truth
        return [OneClass(Rest.NEGATIVE, str(negative)), OneClass(positive, str(positive))]
    elif metric.reader.labels:
        labels = metric.reader.labels
    return [OneClass(label, str(label)) for label in labels]
