"""Rare classes, few positives and models that seldom differ. Each trial is a segment."""

import numpy as np
import pytest
from scipy import special, stats

import lossmith as ls
from simulation import coverage
from support import close

RARE = [0.6, 0.25, 0.1, 0.03, 0.02]
TRIALS = 600


def draw(shares, rows, skill=1.8, cluster=1, seed=0):
    """The truth and two equally good models. A cluster's rows are copies."""
    random = np.random.default_rng(seed)
    y = random.choice(len(shares), rows // cluster, p=shares)
    noise = random.normal(size=(2, len(y), len(shares)))
    a, b = special.softmax(skill * np.eye(len(shares))[y] + noise + np.log(shares) / 3, axis=2)
    return [x.repeat(cluster, axis=0) for x in (y, a, b)]


@pytest.mark.parametrize(
    ("shares", "rows", "cluster", "metrics"),
    [
        (RARE, 50, 1, ["f1", "recall", "precision", "f1(average=weighted)"]),
        (RARE, 200, 1, ["roc_auc", "average_precision"]),
        (RARE, 240, 4, ["f1", "recall", "average_precision"]),
        ([0.05] * 20, 100, 1, ["f1", "precision(average=weighted)"]),
        ([0.95, 0.05], 160, 1, ["roc_auc", "average_precision"]),
    ],
)
def test_intervals_cover_and_tests_hold_their_level(shares, rows, cluster, metrics):
    def arrays(*size, **options):
        y, *models = draw(shares, *size, **options)
        return y, *(p[:, 1] if len(shares) == 2 else p for p in models)

    truth = ls.evaluate(*arrays(100_000, seed=1)[:2], metrics, ci=None)
    (y, a, b), each = arrays(rows * TRIALS, cluster=cluster), np.arange(rows * TRIALS)
    clusters = each // cluster if cluster > 1 else None
    found = ls.compare(y, {"a": a, "b": b}, metrics, by=each // rows, cluster=clusters)
    for true in truth.rows:
        scores = [r for r in found.scores.rows if r.metric == true.metric and r.value == r.value]
        given = [r.low <= true.value <= r.high for r in scores if r.low is not None]
        assert len(given) > 0.85 * len(scores)
        assert np.mean(given) >= 0.9
        tests = [r.p_value for r in found.rows if r.metric == true.metric and r.p_value]
        assert np.mean(np.less(tests, 0.05)) <= 0.07


@pytest.mark.parametrize("metric", ["recall", "f1(average=micro)"])
@pytest.mark.parametrize(("gained", "lost"), [(4, 0), (6, 0), (9, 2), (3, 3)])
def test_few_rows_that_differ_get_mcnemars_exact_test(metric, gained, lost):
    y = np.arange(200) < 100
    old, new = y.copy(), y.copy()
    old[:gained], new[gained : gained + lost] = False, False
    (row,) = ls.compare(y, {"old": old, "new": new}, [metric]).rows
    assert row.p_value == close(stats.binomtest(gained, gained + lost).pvalue)
    assert (row.low > 0) == (row.p_value < 0.05)


@pytest.mark.parametrize("metric", ["f1", "precision", "roc_auc", "average_precision"])
def test_four_rows_cannot_tell_models_apart(metric):
    y, old = np.arange(200) % 2, np.random.default_rng(0).uniform(0.1, 0.9, 200)
    old[1:8:2] = 0.05
    new = np.where(old == 0.05, 0.95, old)
    (row,) = ls.compare(y, {"old": old, "new": new}, [metric]).rows
    assert row.difference > 0
    assert row.p_value > 0.05
    assert row.low <= 0


@pytest.mark.parametrize("metric", ["f1", "recall", "roc_auc", "average_precision"])
def test_a_far_better_model_is_found_despite_rare_classes(metric):
    (y, old, _), (_, _, new) = draw(RARE, 400, skill=0.8), draw(RARE, 400, skill=2.8)
    found = ls.compare(y, {"old": old, "new": new}, [metric])
    assert found.verdict(found.rows[0]) == "better"


@pytest.mark.parametrize("rows", [40, 70])
def test_agreement_beside_a_dominant_class_is_covered(rows):
    random, shares = np.random.default_rng(0), [0.88, 0.08, 0.04]
    y, guess = random.choice(3, (2, 400 * rows), p=shares)
    p = np.where(random.random(len(y)) < 0.8, y, guess)  # so both measures are 0.8
    report = ls.evaluate(y, p, ["mcc", "cohen_kappa"], by=np.arange(len(y)) // rows)
    assert min(coverage(report, [0.8, 0.8])) >= 0.9
