"""Intervals under heavy tails and uneven clusters, and the reasons for withholding one."""

import numpy as np
import pytest
from scipy import special

import lossmith as ls
from simulation import coverage


def test_a_log_normal_target_is_covered():
    signal, noise = np.random.default_rng(0).normal(0, 0.5**0.5, (2, 500_000))
    y, p = np.exp(signal + noise), np.exp(signal + 0.25)
    mse = np.exp(2) - np.exp(1.5)  # E[y²] - E[p²], since p is the mean of y given the signal
    report = ls.evaluate(y, p, ["mse", "r2"], by=np.arange(len(y)) // 500)
    assert min(coverage(report, [mse, 1 - mse / (np.exp(2) - np.e)])) >= 0.9


@pytest.mark.parametrize("rows", [20, 40])
def test_a_few_rows_of_a_log_normal_target_are_covered(rows):
    y, mean = np.random.default_rng(2).lognormal(size=1000 * rows), np.exp(0.5)
    truth = [2 * mean * special.erf(8**-0.5), np.exp(2) - np.e, 0]
    report = ls.evaluate(y, 0 * y + mean, ["mae", "mse", "bias"], by=np.arange(len(y)) // rows)
    assert min(coverage(report, truth)) >= 0.9


def test_a_few_rows_of_normal_errors_are_not_covered_too_often():
    p, errors = np.random.default_rng(2).normal([[30], [0]], [[2], [1]], (2, 100_000))
    square = ls.objective(lambda y, p: (y - p) ** 2, name="square")
    report = ls.evaluate(p + errors, p, ["mse", square, "r2"], by=np.arange(len(p)) // 20)
    shares = coverage(report, [1, 1, 0.8])
    assert all((shares >= 0.93) & (shares <= 0.98))


@pytest.mark.parametrize(("metric", "most"), [("mae", 12), ("rmse", 5.5)])
def test_one_dominant_row_leaves_a_useful_upper_end(metric, most):
    p, errors = np.random.default_rng(0).normal([[100], [0]], 1, (2, 1000))
    errors[0] = 1e4
    (row,) = ls.evaluate(p, p + errors, [metric]).rows
    assert 2 * row.value < row.high < most * row.value


def test_uneven_clusters_are_covered_and_wapes_lower_arm_is_short():
    random = np.random.default_rng(0)
    cluster = np.repeat(np.arange(20_000), np.ceil(random.lognormal(1.5, 1.3, 20_000)).astype(int))
    errors = (random.normal(size=20_000)[cluster] + random.normal(size=len(cluster))) / 2**0.5
    y, mae = random.uniform(5, 15, len(cluster)), (2 / np.pi) ** 0.5
    report = ls.evaluate(y, y + errors, ["mse", "wape"], by=cluster // 20, cluster=cluster)
    shares = coverage(report, [1, mae / 10])
    assert all((shares >= 0.9) & (shares <= 0.98))
    values, lows = np.array([(row.value, row.low) for row in report.rows[3::2]], float).T
    assert np.isfinite(lows).mean() > 0.9
    assert np.nanquantile(values - lows, 0.95) < 2.5 * np.quantile(values - mae / 10, 0.975)


Y, A, B = np.random.default_rng(1).normal(size=(3, 60))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"by": np.arange(60) < 3}, " in 1 group (True): it rests on fewer than 5 rows"),
        ({"cluster": np.arange(60) % 4}, ": there are fewer than 5 clusters"),
        ({"time": np.arange(60) % 10}, ": there are fewer than 20 periods"),
    ],
)
def test_a_note_says_why_there_is_no_interval_or_test(options, reason):
    intervals, tests = ls.compare(Y, {"a": A, "b": B}, ["mae", "r2"], **options).notes
    assert intervals.startswith(f"No interval for mae, r2{reason}")
    assert tests.startswith(f"No test of mae, r2{reason}")


def test_a_note_names_the_one_model_that_has_no_interval():
    (note,) = ls.evaluate(Y, {"a": A, "b": Y}, ["mae"]).notes
    assert note == "No interval for mae of b: too few rows show how it varies."


def test_a_function_that_closes_over_a_column_gets_no_bootstrap():
    prices = np.exp(Y)
    cost = ls.metric(lambda y, p: np.mean(prices * np.abs(y - p)), name="cost")
    gap = ls.metric(lambda y, p: np.abs(y - p).astype(np.float32).mean(), name="gap")
    found = ls.compare(Y, {"a": A, "b": B}, [cost, gap])
    for row in [*found.rows, *found.scores.rows]:
        assert (row.low is None) == (row.metric == "cost")
    assert found.rows[0].p_value is None
    assert [note.partition(": its value changes when")[0] for note in found.notes] == [
        "No interval for cost",
        "No test of cost",
    ]
