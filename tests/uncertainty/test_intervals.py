"""Intervals and tests: against direct formulas and peers, and in small simulations."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import metrics as sk
from statsmodels.stats.proportion import proportion_confint

import lossmith as ls
import simulation

Z = stats.norm.ppf(0.975)
SHARES = ["precision", "recall", "f1", "roc_auc", "average_precision"]


@ls.metric
def mean_gap(y, p, sample_weight=None):
    return np.average(np.abs(y - p), weights=sample_weight)


CASES = {
    "binary": (simulation.binary, SHARES),
    "classes": (simulation.three_classes, [*SHARES, "f1(average=weighted)", "f1(average=micro)"]),
    "numbers": (simulation.regression, ["median_absolute_error", mean_gap]),
}
each_case = pytest.mark.parametrize(("problem", "metrics"), CASES.values(), ids=CASES)


def draw(problem, rows=200):
    """Predictions are rounded, so that some tie."""
    y, p = problem(np.random.default_rng(1), rows)
    return y, p.round(2) if p.ndim == 1 else p


def some_weights(rows=200):
    return np.random.default_rng(2).uniform(0.2, 3, rows)


def ends(report):
    return np.array([(row.low, row.high) for row in report.rows], float)


def interval(y, p, metric, **options):
    return ends(ls.evaluate(y, p, [metric], **options))[0]


def assert_same(actual, expected, rtol=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=rtol, equal_nan=False)


def test_a_mean_of_normal_errors_has_nearly_halls_interval():
    y, p = draw(simulation.regression)
    losses, n = (y - p) ** 2, len(y)
    skew, t = stats.skew(losses), stats.t.ppf(0.975, n - 1)

    def hall(mean):
        s = (losses.mean() - mean) / losses.std(ddof=1)
        return np.sqrt(n) * (s + skew * s**2 / 3 + skew**2 * s**3 / 27 + skew / (6 * n))

    expected = [optimize.brentq(lambda x, q=q: hall(x) - q, 0, 9) for q in (t, -t)]
    low, high = interval(y, p, "mse")
    assert_same(low, expected[0], rtol=0.01)
    assert expected[1] <= high < expected[1] + 0.2 * np.ptp(expected)
    assert_same(interval(y, p, "rmse"), np.sqrt([low, high]))


def test_proportions_have_wilsons_interval():
    y, p = draw(simulation.binary)
    (tn, fp), (fn, tp) = sk.confusion_matrix(y, p > 0.5)
    wilson = partial(proportion_confint, method="wilson")
    assert_same(interval(y, p, "precision"), wilson(tp, tp + fp))
    assert_same(interval(y, p, "recall"), wilson(tp, tp + fn))
    for metric in ("accuracy", "f1(average=micro)", "recall(average=weighted)"):
        assert_same(interval(y, p, metric), wilson(tp + tn, len(y)))
    jaccard = np.array(wilson(tp, tp + fp + fn))
    assert_same(interval(y, p, "f1"), 2 * jaccard / (1 + jaccard))


@pytest.mark.parametrize("metric", ["accuracy", "recall"])
@pytest.mark.parametrize("n", [10, 50, 60, 2000])
def test_a_proportion_is_covered_however_rare_its_misses(metric, n):
    misses, rates = np.arange(min(n, 20) + 1), np.geomspace(0.01, 5, 500)[:, None] / n
    low, high = np.transpose([interval(np.ones(n), np.arange(n) >= k, metric) for k in misses])
    is_inside = (low <= 1 - rates) & (1 - rates <= high)
    assert (stats.binom.pmf(misses, n, rates) * is_inside).sum(axis=1).min() > 0.91


@pytest.mark.parametrize("metric", SHARES)
def test_a_perfect_score_is_still_uncertain(metric):
    y = np.repeat([0, 1], [30, 10])
    low, _ = proportion_confint(10, 10, method="wilson")
    expected = 2 * low / (1 + low) if metric == "f1" else low
    assert_same(interval(y, y * 0.8 + 0.1, metric), [expected, 1])


def wins(y, p):
    return (np.sign(p[y == 1, None] - p[y == 0]) + 1) / 2


def delong_error(pairs):
    return np.sqrt(sum(np.var(x, ddof=1) / len(x) for x in (pairs.mean(0), pairs.mean(1))))


def test_auc_has_delongs_interval_and_test():
    y, p = draw(simulation.binary)
    auc, error = wins(y, p).mean(), delong_error(wins(y, p))
    half = Z * error / (auc * (1 - auc))
    assert_same(
        interval(y, p, "roc_auc"), special.expit(special.logit(auc) + np.array([-half, half]))
    )

    other = (p + some_weights() / 4).round(1) / 2
    (row,) = ls.compare(y, {"old": p, "new": other}, ["roc_auc"]).rows
    pairs = wins(y, other) - wins(y, p)
    null = stats.t(np.bincount(y).min() - 1, scale=delong_error(pairs))
    assert_same([row.low, row.high], pairs.mean() + np.array(null.interval(0.95)))
    assert_same(row.p_value, 2 * null.sf(abs(pairs.mean())))


@pytest.mark.parametrize(
    ("metric", "average"),
    [
        ("precision", "weighted"),
        ("f1", "macro"),
        ("average_precision", "weighted"),
        ("roc_auc", "macro"),
    ],
)
def test_the_delta_method_agrees_with_differences_of_scikit_learns_value(metric, average):
    (y, p), w = draw(simulation.three_classes, 320), some_weights(320)
    is_ranking = metric in SHARES[3:]
    arrays = (np.eye(3)[y], p) if is_ranking else (y, p.argmax(1))
    score = partial(getattr(sk, f"{metric}_score"), *arrays, average=average)
    value = score(sample_weight=w)
    error = (
        np.linalg.norm([score(sample_weight=w * (1 + 1e-6 * e)) - value for e in np.eye(320)]) * 1e6
    )
    if is_ranking:
        half = Z * error / (value * (1 - value))
        expected = special.expit(special.logit(value) + np.array([-half, half]))
    else:
        trials = value * (1 - value) / error**2
        expected = proportion_confint(value * trials, trials, method="wilson")
    found = interval(y, p, f"{metric}(average={average})", sample_weight=w)
    # No class is scarce, so all that is added is a small allowance for bias, on one side.
    assert np.abs(found - expected).min() < (1e-3 if metric == "roc_auc" else 1e-6)
    assert_same(np.diff(found), np.diff(expected), rtol=0.06)


@pytest.mark.parametrize("rows", [6, 25, 200])
def test_a_median_has_the_sign_tests_interval(rows):
    y, p = draw(simulation.regression, rows)
    expected = stats.quantile_test(np.abs(y - p)).confidence_interval()
    assert_same(interval(y, p, "median_absolute_error"), expected)


def test_medians_of_whole_numbers_are_not_told_apart_by_one_step():
    errors = np.random.default_rng(0).permutation(np.repeat([1.0, 2.0], [101, 99]))
    models = {"a": errors, "b": 3 - errors[::-1], "c": errors + 5}
    close, far = ls.compare(np.zeros(200), models, ["median_absolute_error"]).rows
    assert close.difference == 1
    assert close.p_value > 0.05 > far.p_value


@pytest.mark.parametrize("rows", [400, 50_000])
def test_the_bootstrap_of_a_mean_is_near_its_t_interval(rows):
    y, p = draw(simulation.regression, rows)
    gaps = np.abs(y - p)
    half = Z * stats.sem(gaps)
    assert_same(interval(y, p, mean_gap) - gaps.mean(), [-half, half], rtol=0.2)
    other = p + some_weights(rows) - 1.6
    ours, exact = ls.compare(y, {"old": p, "new": other}, [mean_gap, "mae"]).rows
    assert_same(ours.high - ours.low, exact.high - exact.low, rtol=0.15)
    assert ours.p_value < 0.01


def test_there_is_no_interval_where_none_is_valid():
    y, p = draw(simulation.regression, 30_000)
    worst = ls.metric(lambda y, p: np.abs(y - p).max())
    total = ls.metric(lambda y, p: np.abs(y - p).sum())
    labels = np.repeat([0, 1], [196, 4])
    reports = [
        ls.evaluate(y[:200], p[:200], ["max_error", worst]),
        ls.evaluate(y, p, [total]),
        ls.evaluate(y[:4], p[:4], ["mae", "median_absolute_error", mean_gap]),
        ls.evaluate(
            y, p, ["mae", "median_absolute_error", mean_gap], cluster=np.arange(len(y)) % 4
        ),
        ls.evaluate(labels, p[:200] / 30, ["recall", "roc_auc", "average_precision"]),
        ls.evaluate(np.arange(200) % 2, np.full(200, 0.3), ["roc_auc"]),
    ]
    assert all(row.low is row.high is None for report in reports for row in report.rows)


@each_case
@pytest.mark.parametrize("scale", [1e-200, 3, 1e200])
def test_the_scale_of_the_weights_does_not_matter(problem, metrics, scale):
    (y, p), w = draw(problem), some_weights()
    for plain, weights in ((None, np.ones(200)), (w, w)):
        expected = ends(ls.evaluate(y, p, metrics, sample_weight=plain))
        assert_same(ends(ls.evaluate(y, p, metrics, sample_weight=weights * scale)), expected)


@each_case
@pytest.mark.parametrize("cluster", [None, np.arange(200) % 40], ids=["rows", "clusters"])
def test_batches_and_their_order_do_not_matter(problem, metrics, cluster):
    (y, p), w = draw(problem), np.where(np.arange(200) < 70, 1, some_weights())
    merged = ls.Accumulator(metrics)
    for rows in (slice(150, None), slice(70), slice(149, 69, -1)):
        part = ls.Accumulator(metrics)
        weights = None if rows.start is None else w[rows]
        clusters = None if cluster is None else cluster[rows]
        part.update(y[rows], p[rows], sample_weight=weights, cluster=clusters)
        merged = merged.merge(pickle.loads(pickle.dumps(part)))
    whole = ls.evaluate(y, p, metrics, sample_weight=w, cluster=cluster)
    assert_same(ends(merged.result()), ends(whole))


@each_case
def test_copies_within_a_cluster_add_no_certainty(problem, metrics):
    (y, p), rows = draw(problem, 400), np.arange(1600) % 400
    copied = ls.evaluate(y[rows], p[rows], metrics, cluster=rows)
    assert_same(np.diff(ends(copied)), np.diff(ends(ls.evaluate(y, p, metrics))), rtol=0.15)


@each_case
def test_intervals_of_small_groups_stay_in_range(problem, metrics):
    y, p = draw(problem, 600)
    report = ls.evaluate(y, p, metrics, by=np.arange(600) // 30)
    rows = [row for row in report.rows if row.low is not None]
    assert len(rows) > len(report.rows) / 2
    top = np.inf if problem is simulation.regression else 1
    assert all(0 <= row.low <= row.value <= row.high <= top for row in rows)


@each_case
def test_a_model_does_not_differ_from_itself(problem, metrics):
    y, p = draw(problem)
    rows = ls.compare(y, {"a": p, "b": p}, metrics).rows
    assert {(row.low, row.high, row.p_value) for row in rows} == {(0, 0, 1)}


@pytest.mark.parametrize(
    ("problem", "metrics"),
    [
        (simulation.regression, ["mae", "mse", "r2", "median_absolute_error"]),
        (simulation.binary, SHARES),
    ],
)
def test_intervals_cover_the_truth(problem, metrics):
    sample = partial(problem, np.random.default_rng(0))
    truth = [row.value for row in ls.evaluate(*sample(400_000), metrics, ci=None).rows]
    report = ls.evaluate(*sample(200_000), metrics, by=np.arange(200_000) // 200)
    shares = simulation.coverage(report, truth)
    assert all((shares >= 0.92) & (shares <= 0.98)), shares


@pytest.mark.parametrize("unit", [None, "cluster", "time"])
def test_equally_good_classifiers_are_rarely_told_apart(unit):
    noise, rows = np.random.default_rng(0).normal(size=(4, 60_000)), np.arange(60_000)
    signal, shared, a, b = noise + noise[:, ::-5].repeat(5, axis=1) * bool(unit) / 2
    models = {"a": special.expit(signal + a), "b": special.expit(signal + b)}
    options = {unit: rows // 5} if unit else {}
    found = ls.compare(signal + shared > 0, models, SHARES, by=rows // 200, **options)
    assert 0.02 <= np.mean([row.p_value < 0.05 for row in found.rows]) <= 0.07


@pytest.mark.parametrize("spread", [1.0, 1.5])
def test_coverage_under_uneven_weights(spread):
    rng, size = np.random.default_rng(0), 200 * 2000
    weights, trial = rng.lognormal(0, spread, size), np.arange(size) // 200
    report = ls.evaluate(
        np.zeros(size), rng.normal(size=size), ["mse"], sample_weight=weights, by=trial
    )
    covered = [row.low <= 1 <= row.high for row in report.rows[1:] if row.low is not None]
    assert 0.92 <= np.mean(covered) <= 0.975
