"""`confusion_matrix`: the weight of each pair of a true and a predicted class."""

import warnings
from typing import Any, Literal, Unpack

import numpy as np

from lossmith.catalog import recall
from lossmith.catalog.averaging import with_one_negative
from lossmith.errors import InputError, UndefinedMetricWarning
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.gathering import Gathered
from lossmith.evaluation.selection import ReadingOptions
from lossmith.formula.readers import Reader
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import Rest
from lossmith.inputs.labels import find, find_each, listed
from lossmith.measures.metric import NanPolicy
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.tags import TagCounts, Tags

_AXES = {None: None, "true": -1, "pred": -2, "all": (-2, -1)}
_MOST_ENTRIES = 1 << 28


def confusion_matrix(
    y_true: Any,
    y_pred: Any = None,
    *,
    threshold: float | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
    data: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    per: Any = None,
    nan_policy: NanPolicy | None = None,
    **options: Unpack[ReadingOptions],
) -> Any:
    """An array with a row for each true class and a column for each predicted one.

    The classes are in the order of ``labels``, which may leave some out. Otherwise labels are
    sorted, class columns keep their order, and with one score a row the negative class is first.
    With ``multilabel=True`` there is a matrix of two classes for each tag.

    Args:
        y_true: The truth, or an `Accumulator` of a metric such as ``f1``.
        y_pred: Labels, scores or class columns, as for `accuracy`.
        threshold: A score above it picks the positive class. By default, 0.5.
        normalize: Give shares of each ``"true"`` class, of each ``"pred"`` one, or of ``"all"``.
        data: As in `evaluate`, and so are the other arguments.
        by: The result is then a dict with a matrix for each group.
        per: The result is then the mean of the units' matrices.

    >>> confusion_matrix([0, 0, 1, 1], [0.2, 0.7, 0.8, 0.9])
    array([[1, 1],
           [0, 2]])
    """
    if normalize not in list(_AXES):
        raise InputError(f'normalize must be "true", "pred", "all" or None, not {normalize!r}.')
    if threshold is not None and isinstance(y_true, Accumulator):
        raise InputError("An Accumulator has its own threshold: that of its metric.")
    metric = recall if threshold is None else recall.with_params(threshold=threshold)
    given = {"data": data, "sample_weight": sample_weight, "by": by, "per": per}
    kept = Gathered.of(metric, y_true, y_pred, **given, nan_policy=nan_policy, **options)
    summary = kept.summary
    found = (
        _of_tags(summary) if isinstance(summary, Tags) else _of_classes(summary, kept.metric.reader)
    )
    if normalize:
        with np.errstate(invalid="ignore"):
            found /= found.sum(axis=_AXES[normalize], keepdims=True)
    found = kept.over_units(found)
    if normalize and np.isnan(found).any():
        warnings.warn(
            "The shares of a class with no rows are undefined.", UndefinedMetricWarning, 2
        )
    are_whole = sample_weight is None or np.asarray(sample_weight).dtype.kind in "iub"
    are_counts = (
        not (normalize or kept.has_units)
        and are_whole
        and not (found % 1).any()
        and found.max() < 2**53
    )
    return kept.by_group(found.astype(np.int64) if are_counts else found)


def _of_classes(confusion: Confusion, reader: Reader) -> Array:
    confusion = with_one_negative(confusion, reader.pos_label)
    if np.prod(confusion.shape, dtype=float) > _MOST_ENTRIES:
        raise InputError(
            f"A matrix of {len(confusion.labels):,} classes for each of {confusion.size:,} groups "
            "or units is too large. Ask for each class's values, as in 'recall(average=None)'."
        )
    codes, size = confusion.codes(confusion.whole), np.prod(confusion.shape)
    found = np.bincount(codes, confusion.whole.weights, size).reshape(confusion.shape).astype(float)
    if not reader.labels or reader.multilabel:
        return found
    places: Any = find_each(reader.labels, confusion.labels)
    if Rest.NEGATIVE in confusion.labels:
        places = [int(k == find(confusion.labels[1], reader.labels)) for k in (0, 1)]
    if not found[:, places].any():
        raise InputError(f"None of the labels {listed(reader.labels)} is in y_true.")
    return found[:, places][:, :, places]


def _of_tags(tags: Tags) -> Array:
    tp, fp, fn, tn = TagCounts(tags).tabled(tags.whole.all_weights())
    return np.stack([tn, fp, fn, tp], axis=-1).reshape(tags.size, -1, 2, 2)
