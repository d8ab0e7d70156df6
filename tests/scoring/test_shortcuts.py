"""Plain arrays skip the reading of a batch, and many models share a kernel. Neither may show."""

import numpy as np
import pytest
from sklearn import metrics as sk

import lossmith as ls
from support import close, refuses

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("rows", [50, 5000])
def test_a_wrong_guess_of_the_labels_gives_way(rows):
    p, signs = RNG.uniform(0.1, 0.9, rows), np.r_[np.ones(rows - 1), -1]
    assert ls.log_loss(signs, p) == close(sk.log_loss(signs, p))
    soft = np.r_[np.ones(rows - 1), 0.5]
    assert ls.brier(soft, p) == close(np.mean((soft - p) ** 2))
    with refuses("labels"):
        ls.log_loss(np.r_[0, signs[1:]], p)
    with refuses("look like scores"):
        ls.accuracy(np.arange(rows) % 2, np.arange(rows) % 100)


def test_a_mean_that_is_far_from_the_first_rows_costs_no_digits():
    y = np.r_[np.zeros(64), 1e9 + RNG.normal(size=100_000)]
    p = y + RNG.normal(0, 1e7, len(y))
    assert ls.r2(y, p) == close(sk.r2_score(y, p))
    assert ls.r2(y[64:], p[64:]) == close(sk.r2_score(y[64:], p[64:]))


def test_the_same_call_gives_the_same_bits_whatever_ran_before():
    y, p = RNG.integers(0, 2, 1000), RNG.random(1000)
    loss = ls.log_loss.with_params(label_smoothing=0.125)
    first = loss(y, p)
    loss(p, p), loss(2 * y - 1, p), loss(y, p.astype("f4"))
    assert loss(y, p) == first


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
def test_each_of_many_models_gets_its_own_scores_and_errors(nan_policy):
    y = RNG.normal(size=200)
    models = {f"m{k}": y + RNG.normal(0, 1 + k, 200) for k in range(6)}
    kept = np.arange(200) != (7 if nan_policy == "omit" else -1)
    models["m4"][~kept] = np.nan
    report = ls.evaluate(y, models, ["mae", "r2"], nan_policy=nan_policy)
    for name, p in models.items():
        assert report[name, "r2"] == close(sk.r2_score(y[kept], p[kept]))
        alone = ls.evaluate(y[kept], p[kept], ["mae", "r2"]).rows
        own = [row for row in report.rows if row.model == name]
        assert [x.high for x in own] == close([x.high for x in alone], 1e-9)
    models["m5"][3] = np.inf
    with refuses("m5", "row 3"):
        ls.evaluate(y, models, ["mae"], nan_policy=nan_policy)


def test_many_batches_with_new_groups():
    y, p = RNG.normal(size=(2, 600))
    running = ls.Accumulator(["r2", "median_absolute_error"])
    for at in range(0, 600, 2):
        running.update(y[at : at + 2], p[at : at + 2], by=np.full(2, at // 50))
    found = {(row.group, row.metric): row.value for row in running.result().rows}
    assert found[None, "r2"] == close(sk.r2_score(y, p))
    assert found[3, "median_absolute_error"] == close(np.median(abs(y - p)[150:200]))


@pytest.mark.parametrize("rows, width", [(1, 16), (37, 21), (700, 100)])
def test_many_outputs_get_their_own_totals_and_slopes(rows, width):
    y, p = RNG.normal(3, 1, (2, rows + 1, width))
    each = {"multioutput": "raw_values"}
    assert ls.r2(y, p, **each) == close(sk.r2_score(y, p, **each))
    assert ls.max_error(y, p, **each) == close(abs(y - p).max(axis=0))
    assert ls.msle(abs(y), abs(p), **each) == close(
        sk.mean_squared_log_error(abs(y), abs(p), **each)
    )
    gradient, hessian = ls.mse.gradient_hessian(y, p)
    assert gradient == close(2 * (p - y))
    assert hessian == close(np.full(y.shape, 2))


@pytest.mark.parametrize("label", [-1, 10**7])
def test_whole_numbers_that_are_no_codes_give_way(label):
    y = np.arange(50) % 5
    p = np.r_[y[:-1], label]
    assert ls.accuracy(y, p) == ls.accuracy(p, y) == close(0.98)


@pytest.mark.parametrize(
    "name", ["roc_auc", "ks", "calibration_error", "gini", "spearman", "median_absolute_error"]
)
def test_a_few_rows_that_a_metric_keeps_are_scored_and_checked_as_many_are(name):
    y, p, metric = np.arange(60) % 2, RNG.random(60).round(1).astype("f4"), ls.get(name)
    assert metric(y, p) == close(metric(y.repeat(100), p.repeat(100)))
    with refuses("missing", "row 59"):
        metric(y, np.r_[p[1:], np.nan])
