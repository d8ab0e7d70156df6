"""Curves, best thresholds and confusion matrices, against scikit-learn and direct calls."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics as sk

import lossmith as ls
from support import close, refuses

RNG = np.random.default_rng(8)
Y = (RNG.random(120) < 0.4).astype(int)
Z = (Y + RNG.normal(size=120)).round(1)
P, W, GROUP = special.expit(Z), RNG.uniform(0.1, 9, 120), RNG.choice(["b", "a", "c"], 120)
FRAME = pd.DataFrame({"y": Y, "p": P, "w": W, "g": GROUP})

pytestmark = pytest.mark.filterwarnings("ignore::lossmith.UndefinedMetricWarning")
weights = pytest.mark.parametrize("w", [None, W], ids=["plain", "weighted"])


class TestCurve:
    @weights
    def test_it_has_scikit_learns_points(self, w):
        table = ls.curve(Y, Z, [ls.precision, "recall", "fpr", "tp"], sample_weight=w)
        precision, recall, scores = sk.precision_recall_curve(Y, Z, sample_weight=w)
        assert table["threshold"][1:] == close(scores)
        assert table[ls.precision] == close([*precision[:-1], math.nan])
        assert table["recall"] == close(recall)
        assert table["tp"] == close(recall * (Y.sum() if w is None else Y @ w))
        rates = sk.roc_curve(Y, Z, sample_weight=w, drop_intermediate=False)[0]
        assert table.to_pandas()["false_positive_rate"].tolist() == close(rates[::-1])

    @pytest.mark.parametrize(
        "options",
        [{}, {"raw": True}, {"sample_weight": W, "per": GROUP}, {"pos_label": 0}],
        ids=["plain", "logits", "units", "flipped"],
    )
    @pytest.mark.parametrize("grid", [None, [0.9, 0.2, float(P[0])]], ids=["all", "some"])
    def test_each_row_is_a_call_with_that_threshold(self, options, grid):
        metrics = [ls.accuracy, ls.mcc, ls.get("f1_macro"), ls.precision]
        metrics += [ls.net_benefit] * (grid is not None or "per" not in options)
        scores = Z if "raw" in options else P
        rows = ls.curve(Y, scores, metrics, thresholds=grid, **options).rows
        for row in rows[: -1 if "raw" in options else None : 1 if grid else 9]:
            t, *values = row.values()
            expected = [metric(Y, scores, threshold=t, **options) for metric in metrics]
            assert values == close(expected, abs=1e-13)

    def test_groups_frames_and_streams(self):
        running = ls.Accumulator(["mae", "roc_auc"])
        for rows in np.array_split(np.arange(120), 3):
            running.update(Y[rows], P[rows], sample_weight=W[rows], by=GROUP[rows], cluster=rows)
        expected = sk.precision_recall_curve(
            Y[GROUP == "b"], P[GROUP == "b"], sample_weight=W[GROUP == "b"]
        )[1]
        for table in (ls.curve(running), ls.curve("y", "p", data=FRAME, sample_weight="w", by="g")):
            assert list(dict.fromkeys(table["group"])) == ["a", "b", "c"]
            assert table["recall"][table["group"] == "b"] == close(expected)
            assert table.to_polars().height == len(table.rows)
            assert "20 of" in repr(table)

    def test_what_is_refused(self):
        with refuses("log_loss", "threshold"):
            ls.curve(Y, P, ["log_loss"])
        with refuses("one score a row"):
            ls.curve(Y, np.c_[1 - P, P])
        with refuses("one model"):
            ls.curve(Y, {"a": P, "b": P})
        with refuses("thresholds="):
            ls.curve(Y, P, ["net_benefit"], per=GROUP)


class TestBestThreshold:
    @pytest.mark.parametrize(
        "scores",
        [
            P,
            np.float32(P),
            Z,
            Z.round(),
            1 * (Z > 0),
            0.5 + np.unique(Z, return_inverse=True)[1] * 2**-53,
        ],
        ids=["probabilities", "float32", "margins", "whole", "certain", "adjacent floats"],
    )
    @pytest.mark.parametrize(
        ("metric", "peer"), [(ls.f1, sk.f1_score), (ls.zero_one_loss, sk.zero_one_loss)]
    )
    def test_it_reproduces_the_best_value(self, metric, peer, scores):
        column = ls.curve(Y, scores, metric)[metric]
        best = np.argmax(column if metric.greater_is_better else -column)
        found = ls.best_threshold(Y, scores, metric)
        assert metric(Y, scores, threshold=found) == column[best]
        assert peer(Y, np.float64(scores) > found) == close(column[best])

    @pytest.mark.parametrize(
        ("low", "high", "cut"),
        [(0.3112, 0.3271, 0.319), (0.5, 0.5 + 2**-53, 0.5), (950, 2107, 1500)],
    )
    def test_it_has_no_needless_digits(self, low, high, cut):
        assert ls.best_threshold([0, 1], [low, high]) == cut

    def test_a_plain_threshold_still_refuses_logits(self):
        found = ls.best_threshold([0, 1], [-2.0, 2.5])
        assert ls.evaluate([0, 1], [-2.0, 2.5], ls.f1.with_params(threshold=found))["f1"] == 1
        with refuses("raw=True"):
            ls.evaluate([0, 1], [-2.0, 2.5], ls.f1.with_params(threshold=float(found)))

    @weights
    @pytest.mark.parametrize("raw", [False, True])
    def test_a_limit_holds(self, w, raw):
        precision, recall, _ = sk.precision_recall_curve(Y, P, sample_weight=w)
        scores, options = Z if raw else P, {"sample_weight": w, "raw": raw}
        found = ls.best_threshold(Y, scores, "recall", subject_to="precision>=0.8", **options)
        expected = close(recall[precision >= 0.8].max())
        assert ls.recall(Y, scores, threshold=found, **options) == expected
        assert ls.precision(Y, scores, threshold=found, **options) >= 0.8
        assert ls.recall_at_precision(Y, scores, precision=0.8, **options) == expected

    def test_groups_and_units(self):
        found = ls.best_threshold(Y, P, by=GROUP)
        assert found == {g: ls.best_threshold(Y[g == GROUP], P[g == GROUP]) for g in "abc"}
        best = max(ls.f1(Y, P, threshold=t, per=GROUP) for t in np.unique(P))
        assert ls.f1(Y, P, threshold=ls.best_threshold(Y, P, per=GROUP), per=GROUP) == close(best)

    def test_no_threshold_may_do(self):
        with pytest.warns(ls.UndefinedMetricWarning, match="precision>0.6"):
            assert math.isnan(ls.best_threshold([1, 0], [0.1, 0.9], subject_to="precision>0.6"))
        with refuses("costs"):
            ls.best_threshold(Y, P, "net_benefit")
        with refuses("raw=True"):
            ls.best_threshold([0, 1], [50.0, 60.0], raw=True)


class TestConfusionMatrix:
    GUESS = np.roll(GROUP, 1)

    @weights
    @pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
    @pytest.mark.parametrize("labels", [None, ["c", "a"]])
    def test_it_is_scikit_learns(self, w, normalize, labels):
        options = {"sample_weight": w, "normalize": normalize, "labels": labels}
        found, expected = (x.confusion_matrix(GROUP, self.GUESS, **options) for x in (ls, sk))
        assert (found, found.dtype) == (close(expected), expected.dtype)

    def test_scores_and_tags(self):
        expected = sk.confusion_matrix(Y, P > 0.7)
        assert (ls.confusion_matrix(Y, P, threshold=0.7) == expected).all()
        assert (
            ls.confusion_matrix(Y, P, threshold=0.7, labels=[1, 0]) == expected[::-1, ::-1]
        ).all()
        tags, proba = Y.reshape(40, 3), P.reshape(40, 3)
        for w in (None, W[:40]):
            expected = sk.multilabel_confusion_matrix(tags, proba > 0.5, sample_weight=w)
            assert ls.confusion_matrix(tags, proba, multilabel=True, sample_weight=w) == close(
                expected
            )

    def test_groups_units_and_streams(self):
        each = {g: sk.confusion_matrix(Y[g == GROUP], P[g == GROUP] > 0.5) for g in "abc"}
        running = ls.Accumulator(["f1"])
        for rows in (Y == 0, Y == 1):
            running.update(Y[rows], P[rows], by=GROUP[rows])
        for found in (
            ls.confusion_matrix(running),
            ls.confusion_matrix("y", "p", data=FRAME, by="g"),
        ):
            np.testing.assert_equal(found, each)
        expected = np.mean([x / x.sum() for x in each.values()], axis=0)
        assert ls.confusion_matrix(Y, P, per=GROUP, normalize="all") == close(expected)
