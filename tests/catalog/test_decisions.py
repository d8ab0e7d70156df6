"""Formulas of the confusion counts, and the measures of ranks, against other libraries."""

import json
import math
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import lossmith as ls
from support import SHARED, close, only_row, refuses

RNG = np.random.default_rng(5)
Y = RNG.choice(4, 300, p=[0.4, 0.3, 0.2, 0.1])
P = special.softmax(RNG.normal(size=(300, 4)).round(1) + np.eye(4)[Y], axis=1)
GUESS, NAMES = P.argmax(axis=1), np.array(["mid", "low", "top", "high"])
YES, TIED = (Y == 0).astype(int), P[:, 0].round(1)
W, GROUP = RNG.uniform(0.2, 3, 300), RNG.integers(0, 3, 300)

CASES = {
    "mcc": (sk.matthews_corrcoef, Y, GUESS),
    "cohen_kappa": (sk.cohen_kappa_score, Y, GUESS),
    "cohen_kappa(weights=linear)": (partial(sk.cohen_kappa_score, weights="linear"), Y, GUESS),
    "cohen_kappa(weights=quadratic)": (
        partial(sk.cohen_kappa_score, weights="quadratic"),
        Y,
        GUESS,
    ),
    "cohen_kappa(labels=[2, 0, 3], weights=linear)": (
        partial(sk.cohen_kappa_score, labels=[2, 0, 3], weights="linear"),
        Y,
        GUESS,
    ),
    "balanced_accuracy": (sk.balanced_accuracy_score, Y, GUESS),
    "balanced_accuracy(adjusted=True)": (
        partial(sk.balanced_accuracy_score, adjusted=True),
        Y,
        GUESS,
    ),
    "fbeta(beta=2)": (partial(sk.fbeta_score, beta=2, average="macro"), Y, GUESS),
    "jaccard_weighted": (partial(sk.jaccard_score, average="weighted"), Y, GUESS),
    "f1(average=micro, labels=[3, 1])": (
        partial(sk.f1_score, average="micro", labels=[3, 1]),
        Y,
        GUESS,
    ),
    "positive_likelihood_ratio": (
        lambda *x, **w: sk.class_likelihood_ratios(*x, **w)[0],
        YES,
        GUESS == 0,
    ),
    "top_k_accuracy": (sk.top_k_accuracy_score, Y, P),
    "roc_auc(max_fpr=0.3)": (partial(sk.roc_auc_score, max_fpr=0.3), YES, TIED),
    "roc_auc(average=micro)": (partial(sk.roc_auc_score, average="micro", multi_class="ovr"), Y, P),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("w", [np.ones(300), W], ids=["plain", "weighted"])
def test_values_in_calls_units_groups_and_streams(name, w):
    (peer, y, p), metric = CASES[name], ls.get(name)
    whole = peer(y, p, sample_weight=w)
    each = [peer(y[g == GROUP], p[g == GROUP], sample_weight=w[g == GROUP]) for g in range(3)]
    assert metric(y, p, sample_weight=w if w is W else None) == close(whole)
    assert metric(y, p, sample_weight=w, per=GROUP) == close(np.mean(each))
    running = ls.Accumulator([metric])
    for rows in (y == 0, y != 0):
        part = ls.Accumulator([metric])
        part.update(y[rows], p[rows], sample_weight=w[rows], by=GROUP[rows])
        running.merge(pickle.loads(pickle.dumps(part)))
    rows = running.result().rows
    assert [row.value for row in rows] == close([whole, *each])
    assert all(row.low < row.value < row.high for row in rows)


@pytest.mark.parametrize(
    ("name", "y", "p"),
    [
        ("cohen_kappa(weights=quadratic)", Y, GUESS),
        ("cohen_kappa(labels=[0, 2])", Y, GUESS),
        ("mcc", Y, GUESS),
        ("roc_auc_ovo", Y, P),
        ("roc_auc_ovo_weighted", Y, P),
        ("roc_auc(max_fpr=0.3)", YES, P[:, 0]),
        ("ks", YES, P[:, 0]),
    ],
)
def test_a_large_samples_interval_follows_from_numerical_slopes(name, y, p):
    """Many copies of the rows leave nothing but the delta method."""
    metric, y, p, copies = ls.get(name), y[:60], p[:60], 400
    value, steps = metric(y, p), 1 + 1e-6 * np.eye(60)
    slopes = np.array([metric(y, p, sample_weight=w) - value for w in steps]) / 1e-6
    row = only_row(ls.evaluate(y.repeat(copies), p.repeat(copies, axis=0), metric))
    expected = 1.96 * math.sqrt(slopes @ slopes / copies)
    assert row.high - row.value == close(expected, rel=0.05)


def test_one_against_one_matches_published_values():
    folder = SHARED / "data" / "yardstick"
    if not folder.exists():
        pytest.skip("the reference data is absent")
    rows = pd.read_csv(folder / "hpc_cv.csv")
    published = json.loads((folder / "published_values.json").read_text())["roc-auc"]["hand_till"]
    later = rows[rows.Resample > "Fold05"]
    for some, expected in ((rows, published), (later, 0.827387699597311)):
        assert ls.roc_auc(some.obs, some[["VF", "F", "M", "L"]], multi_class="ovo") == close(
            expected
        )


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_one_against_one_takes_weights_as_repeated_rows(average):
    times, options = W.round().astype(int), {"multi_class": "ovo", "average": average}
    expected = sk.roc_auc_score(Y.repeat(times), P.repeat(times, axis=0), **options)
    assert ls.roc_auc(Y, P, sample_weight=times, **options) == close(expected)


def test_one_against_one_leaves_out_a_class_with_no_rows():
    y, p = Y[Y < 3], P[Y < 3]
    row = only_row(ls.evaluate(y, p, "roc_auc_ovo"))
    assert row.low < row.value == close(sk.roc_auc_score(y, p, multi_class="ovo", labels=range(4)))


def test_ranks_of_tags_have_one_reading_unless_the_scores_are_raw():
    tags = np.eye(4)[Y] + np.eye(4)[GUESS] > 0
    assert ls.roc_auc(tags, P) == close(sk.roc_auc_score(tags, P))
    with refuses("multilabel=True"):
        ls.roc_auc(tags, P, raw=True)
    with refuses("one class a row"):
        ls.roc_auc(tags, P, multi_class="ovo")


def test_ks_is_scipys_statistic():
    for scores in (TIED, -P[:, 0]):
        assert ls.ks(YES, scores) == close(stats.ks_2samp(scores[YES == 1], scores[YES == 0])[0])


def test_a_weighted_kappa_needs_the_order_of_text():
    with refuses("order", "labels="):
        ls.cohen_kappa(NAMES[Y], NAMES[GUESS], weights="linear")
    found = ls.cohen_kappa(NAMES[Y], NAMES[GUESS], weights="linear", labels=NAMES)
    assert found == close(sk.cohen_kappa_score(Y, GUESS, weights="linear"))


def test_a_count_that_has_no_rows_is_exactly_zero():
    with pytest.warns(ls.UndefinedMetricWarning, match="always predicted"):
        assert math.isnan(
            ls.get("npv")([0, 1, 2], [1, 1, 1], sample_weight=[0.1, 0.2, 0.7], pos_label=1)
        )


@pytest.mark.parametrize("stand_in", [0, 1, np.nan])
@pytest.mark.parametrize("average", ["macro", "weighted", "micro", None])
def test_zero_division_and_some_labels_are_scikit_learns(stand_in, average):
    options = {"zero_division": stand_in, "average": average, "labels": [3, 7, 0]}
    guess = GUESS % 3
    assert ls.precision(Y, guess, **options) == close(sk.precision_score(Y, guess, **options))
    metric = ls.precision.with_params(**options)
    assert pickle.loads(pickle.dumps(metric)) == metric


def test_labels_that_match_nothing_are_undefined():
    with pytest.warns(ls.UndefinedMetricWarning, match="no class"):
        assert math.isnan(ls.f1(NAMES[Y], NAMES[GUESS], labels=["Top"]))


class TestEachClassInAReport:
    def test_rows_are_those_of_each_class_against_the_rest(self):
        metrics = ["recall(average=None)", "log_loss", "roc_auc(average=None)"]
        models = {"old": P, "new": P**2 / (P**2).sum(axis=1, keepdims=True)}
        found = ls.compare(NAMES[Y], models, metrics, labels=NAMES, by=GROUP)
        rows = {(row.model, row.group, row.metric): row for row in found.scores.rows}
        assert len(rows) == 2 * 4 * 9
        for name, p in (("recall", GUESS == 2), ("roc_auc", P[:, 2])):
            for alone in ls.evaluate(Y == 2, p, name, by=GROUP).rows:
                row = rows["old", alone.group, f"{name}[top]"]
                assert (row.value, row.low, row.high) == close((alone.value, alone.low, alone.high))
        assert found["new", "recall[top]"] == 0

    def test_a_class_may_first_appear_in_a_later_batch(self):
        running = ls.Accumulator(["f1(average=None)"])
        running.update(["a", "b"], ["a", "a"])
        running.update(["c", "b"], ["c", "b"])
        assert {r.metric: r.value for r in running.result().rows} == close(
            {"f1[a]": 2 / 3, "f1[b]": 2 / 3, "f1[c]": 1}
        )

    def test_the_negative_class_keeps_its_name(self):
        report = ls.evaluate(NAMES[YES], TIED, ["recall(average=None)"], pos_label="low", per=GROUP)
        assert report["recall[mid]"] == close(ls.specificity(YES, TIED, per=GROUP))


class TestOwnFormula:
    def test_it_takes_the_shared_options(self):
        @ls.confusion_metric(greater_is_better=True, range=(0, 1))
        def worse_of_two(tp, fp, fn, tn):
            return np.minimum(tp / (tp + fp), tp / (tp + fn))

        each = np.minimum(*sk.precision_recall_fscore_support(Y, GUESS)[:2])
        assert worse_of_two(Y, P, average=None) == close(each)
        assert worse_of_two(YES, 1 * (GUESS == 0)) == close(each[0])
        row = only_row(ls.evaluate(Y, P, [pickle.loads(pickle.dumps(worse_of_two))]))
        assert row.low < row.value == close(each.mean())

    def test_its_interval_is_wilsons_where_that_applies(self):
        missed = ls.confusion_metric(lambda tp, fp, fn, tn: abs(tp / (tp + fn) - 1))
        row = only_row(ls.evaluate(YES, GUESS == 0, missed))
        wilson = stats.binomtest(sum(GUESS[Y == 0] != 0), sum(YES)).proportion_ci(method="wilson")
        assert (row.low, row.high) == close(tuple(wilson), rel=1e-6)

    def test_what_is_refused(self):
        with refuses("ratio", error=ls.FormulaError):
            ls.confusion_metric(lambda tp, fp, fn, tn: fp + 5 * fn)
        with refuses("in that order", error=ls.FormulaError):
            ls.confusion_metric(lambda tn, fp, fn, tp: tp / (tp + fn))


class TestCostMatrix:
    COSTS = np.array([[0, 1, 2, 7], [3, 0, 1, 1], [9, 4, 0.5, 2], [20, 5, 1, 0]])

    def test_each_pair_of_classes_has_its_price(self):
        metric, each = ls.expected_cost.with_params(costs=self.COSTS), self.COSTS[Y, GUESS]
        assert metric(Y, P, sample_weight=W) == close(np.average(each, weights=W))
        assert metric(NAMES[Y], NAMES[GUESS], labels=NAMES) == close(each.mean())
        assert metric([3], [1], labels=range(4)) == 5
        overall, *groups = ls.evaluate(Y, GUESS, [metric], by=GROUP).rows
        assert [x.value for x in groups] == close([each[k == GROUP].mean() for k in range(3)])
        ends = stats.t.interval(0.95, 299, each.mean(), stats.sem(each))
        assert (overall.low, overall.high) == close(ends, rel=0.15)

    def test_the_interval_allows_for_a_dear_mistake_that_was_not_seen(self):
        costs, chances = np.array([[0, 1, 2], [5, 0, 1], [50, 20, 0]]), np.full((3, 3), 0.005)
        np.fill_diagonal(chances, [0.8, 0.12, 0.05])
        y, p = np.divmod(np.random.default_rng(3).choice(9, 30_000, p=chances.ravel()), 3)
        metric = ls.expected_cost.with_params(costs=costs)
        rows = ls.evaluate(y, p, [metric], by=np.arange(30_000) // 100).rows[1:]
        assert np.mean([x.low <= (costs * chances).sum() <= x.high for x in rows]) > 0.93

    def test_two_classes_have_thresholds_whatever_their_names(self):
        costs, words = np.array([[0, 2], [7, 1]]), np.array(["well", "ill"])
        expected = close(costs[YES, (TIED > 0.35).astype(int)].mean())
        named = {"pos_label": "ill", "costs": costs}
        turned = {"pos_label": "ill", "costs": costs[::-1, ::-1], "labels": ["ill", "well"]}
        for y, options in (YES, {"costs": costs}), (words[YES], named), (words[YES], turned):
            metric = ls.expected_cost.with_params(**options)
            assert metric(y, TIED, threshold=0.35) == expected
            assert ls.curve(y, TIED, [metric], thresholds=[0.35])[str(metric)][0] == expected
        assert ls.expected_cost(words[YES], words[1 * (TIED > 0.35)], **named) == expected

    def test_a_matrix_that_does_not_fit_is_refused(self):
        with refuses("costs has 4 classes", "labels="):
            ls.expected_cost([1, 2], [2, 1], costs=self.COSTS)
        with refuses("costs has 2 classes"):
            ls.expected_cost(Y, GUESS, costs=np.eye(2))
        with refuses("a row for each true class"):
            ls.expected_cost(Y, GUESS, costs=self.COSTS[:2])
        with refuses("no fp_cost"):
            ls.expected_cost(Y, GUESS, costs=self.COSTS, fn_cost=2)


def test_scikit_learns_name_for_both_likelihood_ratios_gives_the_pair():
    y, p = list("aabbbab"), list("abbbaab")
    options = {"labels": ["b", "a"], "sample_weight": np.arange(1.0, 8)}
    found = ls.get("class_likelihood_ratios")(y, p, **options)
    assert found == close(sk.class_likelihood_ratios(y, p, **options))
    with refuses("several values"):
        ls.evaluate(y, p, ["class_likelihood_ratios"])
    with refuses("ls.curve"):
        ls.get("roc_curve")
