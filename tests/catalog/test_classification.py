"""Rank and threshold metrics against scikit-learn: ties, weights, labels and batches."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics as sk

import lossmith as ls
from support import close, only_row, refuses

COUNTED = {"precision": sk.precision_score, "recall": sk.recall_score, "f1": sk.f1_score}
THRESHOLD = {"accuracy": sk.accuracy_score, **COUNTED}
RANK = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
NAMES = np.array(["mid", "low", "top", "high"])  # Not in sorted order.

RNG = np.random.default_rng(3)
Y = RNG.integers(0, 4, 300)
LOGITS = RNG.normal(size=(300, 4)) + np.eye(4)[Y]
P = special.softmax(LOGITS, axis=1)
GUESS = P.argmax(axis=1)
YES, TIED = (Y == 0).astype(int), P[:, 0].round(1)


@pytest.fixture(params=["plain", "weighted"])
def w(request):
    return np.random.default_rng(0).integers(0, 9, 300) / 7 if request.param == "weighted" else None


def in_batches(metric, y, p, w, **options):
    """Merge, through pickles, one accumulator for each true class."""
    total = ls.Accumulator([metric], **options)
    for label in np.unique(y)[::-1]:
        part, rows = ls.Accumulator([metric], **options), y == label
        part.update(y[rows], p[rows], sample_weight=None if w is None else w[rows])
        total.merge(pickle.loads(pickle.dumps(part)))
    return only_row(total.result()).value


class TestThresholds:
    @pytest.mark.parametrize("name", THRESHOLD)
    @pytest.mark.parametrize("threshold", [0.5, 0.2])
    def test_two_classes(self, name, threshold, w):
        metric = ls.get(name).with_params(threshold=threshold)
        expected = close(THRESHOLD[name](YES, threshold < TIED, sample_weight=w))
        assert metric(YES, TIED, sample_weight=w) == expected
        assert metric(2 * YES - 1, TIED, sample_weight=w) == expected
        assert metric(YES, threshold < TIED, sample_weight=w) == expected
        assert in_batches(metric, NAMES[YES], TIED, w, pos_label="low") == expected

        expected = close(THRESHOLD[name](YES, P[:, 0] > threshold, sample_weight=w))
        assert metric(YES, special.logit(P[:, 0]), sample_weight=w, raw=True) == expected

    @pytest.mark.parametrize("name", COUNTED)
    @pytest.mark.parametrize("average", ["macro", "micro", "weighted", None])
    def test_averages(self, name, average, w):
        metric, options = ls.get(name), {"average": average, "sample_weight": w}
        expected = close(COUNTED[name](Y, GUESS, **options))
        assert metric(Y, P, **options) == expected
        assert metric(Y, GUESS, **options) == expected
        assert metric(Y, LOGITS, raw=True, **options) == expected
        assert metric(np.eye(4)[Y], P, **options) == expected
        assert metric(NAMES[Y], pd.DataFrame(P, columns=NAMES), **options) == expected
        assert metric(NAMES[Y], NAMES[GUESS], labels=list(NAMES), **options) == expected
        in_sorted_order = COUNTED[name](NAMES[Y], NAMES[GUESS], **options)
        assert metric(NAMES[Y], NAMES[GUESS], **options) == close(in_sorted_order)
        assert metric(YES, TIED, **options) == close(COUNTED[name](YES, TIED > 0.5, **options))

    def test_class_columns_on_both_back_ends(self, back_end):
        assert ls.f1(Y, P) == close(sk.f1_score(Y, GUESS, average="macro"))

    @pytest.mark.parametrize(
        ("y", "p"),
        [
            (Y, P),
            (Y, GUESS),
            (Y, GUESS.astype(float)),
            (NAMES[Y], NAMES[GUESS]),
            (10 * Y - 5, 10 * GUESS - 5),
        ],
        ids=["columns", "integers", "floats", "text", "codes"],
    )
    def test_batches_that_lack_a_class(self, y, p, w):
        assert in_batches(ls.accuracy, y, p, w) == close(
            sk.accuracy_score(Y, GUESS, sample_weight=w)
        )
        expected = sk.f1_score(Y, GUESS, sample_weight=w, average="macro")
        assert in_batches(ls.f1, y, p, w) == close(expected)

    def test_a_first_batch_that_looks_binary(self):
        running = ls.Accumulator(["f1"])
        running.update([0, 1, 1], [0, 1, 0])
        running.update([2, 2], [2, 1])
        expected = sk.f1_score([0, 1, 1, 2, 2], [0, 1, 0, 2, 1], average="macro")
        assert running.result()["f1"] == close(expected)

    def test_pos_label_picks_one_class(self):
        expected = sk.recall_score(Y == 2, GUESS == 2)
        assert ls.recall(NAMES[Y], NAMES[GUESS], pos_label="top") == close(expected)

    def test_two_text_classes_need_to_know_which_is_positive(self):
        with refuses("pos_label"):
            ls.f1(["a", "b", "b"], ["a", "b", "a"])
        assert ls.accuracy(["a", "b", "b"], ["a", "b", "a"]) == close(2 / 3)

    def test_tied_columns_go_to_the_first(self, back_end):
        assert ls.accuracy([1] * 24 + [2] * 8, [[0.2, 0.4, 0.4]] * 32) == 0.75

    def test_a_class_seen_nowhere_is_left_out(self):
        assert ls.f1([0, 1, 2], np.eye(4)[:3], average="macro") == 1

    def test_a_ratio_of_nothing_is_undefined(self):
        with pytest.warns(ls.UndefinedMetricWarning):
            assert math.isnan(ls.precision([0, 1], [0.1, 0.2]))
        with pytest.warns(ls.UndefinedMetricWarning):
            assert math.isnan(ls.recall([0, 0], [0.1, 0.9]))
        with pytest.warns(ls.UndefinedMetricWarning):
            assert math.isnan(ls.precision([0, 1, 2], [0, 1, 1], average="macro"))
        assert ls.f1([0, 1], [0.1, 0.2]) == 0

    def test_what_is_refused(self):
        with refuses("y_pred", "raw=True"):
            ls.accuracy([0, 1], [-2.5, 3.5])
        with refuses("binary|pos_label"):
            ls.f1(Y, GUESS, average="binary")
        with refuses("y_pred", "missing"):
            ls.accuracy(["a", "b"], ["a", None])
        with pytest.raises(ls.InputError):
            ls.accuracy(["a", "b", "c"], [0, 1, 2])


@pytest.mark.parametrize("name", RANK)
class TestRanks:
    @pytest.mark.parametrize(
        "scores",
        [P[:, 0], TIED, np.zeros(300), GUESS, np.round(LOGITS[:, 0]) * 1e300, np.float32(TIED)],
        ids=["distinct", "tied", "constant", "integers", "huge and signed zeros", "float32"],
    )
    def test_two_classes(self, name, scores, w):
        metric, expected = ls.get(name), close(RANK[name](YES, scores, sample_weight=w))
        assert metric(YES, scores, sample_weight=w) == expected
        assert in_batches(metric, NAMES[YES], scores, w, pos_label="low") == expected

    def test_logits_too_large_for_a_probability_keep_their_order(self, name):
        scores = 50 + LOGITS[:, 0]
        assert ls.get(name)(YES, scores, raw=True) == close(RANK[name](YES, scores))

    @pytest.mark.parametrize("average", ["macro", "weighted", None])
    def test_one_against_the_rest(self, name, average, w):
        metric, options = ls.get(name), {"average": average, "sample_weight": w}
        expected = close(RANK[name](np.eye(4)[Y], P, **options))
        assert metric(Y, P, **options) == expected
        assert metric(Y, LOGITS, raw=True, **options) == expected
        assert metric(NAMES[Y], P, labels=list(NAMES), **options) == expected
        if average:
            assert in_batches(metric.with_params(average=average), Y, P, w) == expected

    def test_a_large_input_with_ties(self, name):
        rng = np.random.default_rng(0)
        y = rng.random(300_007) < 0.2
        scores = np.round(rng.normal(size=len(y)) + y, 4)
        assert ls.get(name)(y, scores) == close(RANK[name](y, scores))

    def test_the_scores_are_neither_changed_nor_held(self, name):
        running, scores = ls.Accumulator([name]), P[:, 0].copy()
        running.update(YES, scores)
        assert (scores == P[:, 0]).all()
        scores[:] = 0
        assert running.result()[name] == close(RANK[name](YES, P[:, 0]))

    def test_a_class_without_rows_is_undefined(self, name):
        with pytest.warns(ls.UndefinedMetricWarning):
            assert math.isnan(ls.get(name)([0, 0], [0.2, 0.7]))
        with pytest.warns(ls.UndefinedMetricWarning):
            assert math.isnan(ls.get(name)([0, 1], [0.2, 0.7], sample_weight=[1, 0]))
        with pytest.warns(ls.UndefinedMetricWarning):
            assert math.isnan(ls.get(name)(Y[Y < 3], P[Y < 3]))


@pytest.mark.parametrize("name", [*THRESHOLD, *RANK])
def test_soft_labels_are_refused(name):
    with refuses("y_true"):
        ls.get(name)([0, 0.3, 1], [0.2, 0.4, 0.9])
    with refuses("y_true"):
        ls.get(name)(P, P)


def test_a_missing_label_is_shown_as_none():
    with refuses("missing", r"row 1 \(None\)"):
        ls.LinearClassifier().fit([[0.0], [1.0], [2.0]], ["a", None, "b"])


@pytest.mark.parametrize("name", ["accuracy", "f1"])
@pytest.mark.parametrize("row", [[0, 0, 0], [1, 1, 0]])
def test_predictions_that_mark_no_class_or_several_are_refused(name, row):
    with refuses("1 row of zeros and ones", "row 0"):
        ls.get(name)([[1, 0, 0], [0, 0, 1]], [row, [0, 0, 1]])
    assert ls.accuracy([0, 2], [[1, 0, 0], [0, 1, 0]]) == 0.5
