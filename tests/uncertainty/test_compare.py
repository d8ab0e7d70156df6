"""`compare` against SciPy and statsmodels."""

import numpy as np
import pytest
from scipy import signal, stats

import lossmith as ls
from support import close

RNG = np.random.default_rng(0)
Y, A, B, C = RNG.normal(size=(4, 480))
SHOP, DAY, WEIGHT = np.arange(480) % 4, np.arange(480) // 12, RNG.uniform(0.5, 2, 480)
MODELS = {"old": Y + A, "new": Y + B * np.where(SHOP == 2, 2, 0.3), "same": Y + C}
LOSSES = {"mae": np.abs, "mse": np.square}


def losses(row, models=MODELS, y=Y):
    chosen = np.full(480, True) if row.group is None else row.group == SHOP
    return chosen, *(LOSSES[row.metric](models[m] - y)[chosen] for m in (row.model, row.baseline))


@pytest.mark.parametrize("shift", [0, 1e9])
def test_differences_are_paired_t_tests(back_end, shift):
    y, models = Y + shift * SHOP, {name: p + shift * SHOP for name, p in MODELS.items()}
    rows = ls.compare(y, models, list(LOSSES), by=SHOP, baseline="new", ci=0.9).rows
    assert (len(rows), {row.baseline for row in rows}) == (20, {"new"})
    for row in rows:
        _, mine, theirs = losses(row, models, y)
        test = stats.ttest_rel(mine, theirs)
        wanted = [np.mean(mine - theirs), *test.confidence_interval(0.9), test.pvalue, len(mine)]
        assert [row.difference, row.low, row.high, row.p_value, row.n] == close(wanted, 1e-8)


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-9])
def test_nearly_equal_models(gap):
    models = {"old": Y + A, "new": Y + A + gap * B}
    (row,) = ls.compare(Y, models, "mse").rows
    assert row.p_value == close(stats.ttest_rel(*losses(row, models)[1:]).pvalue, 1e-3)


def test_clusters_give_cluster_robust_errors(back_end):
    sm = pytest.importorskip("statsmodels.api")
    for row in ls.compare(Y, MODELS, list(LOSSES), by=SHOP, cluster=DAY).rows:
        chosen, mine, theirs = losses(row)
        model = sm.OLS(mine - theirs, np.ones(len(mine)))
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": DAY[chosen]}, use_t=True)
        assert [row.low, row.high, row.p_value] == close([*fit.conf_int()[0], *fit.pvalues], 1e-8)


def test_weights_give_robust_errors():
    sm = pytest.importorskip("statsmodels.api")
    for row in ls.compare(Y, MODELS, "mae", sample_weight=WEIGHT * 1e6).rows:
        _, mine, theirs = losses(row)
        fit = sm.WLS(mine - theirs, np.ones(480), WEIGHT).fit(cov_type="HC1", use_t=True)
        assert row.difference == close(fit.params[0], 1e-9)
        assert row.high - row.low == close(np.ptp(fit.conf_int()), 2e-3)  # Kish's n, not 480


def test_holm_within_the_overall_tests_and_within_the_segments():
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    rows = ls.compare(Y, MODELS, ["mae", "mse", "max_error"], by=SHOP).rows
    for overall in (True, False):
        family = [r for r in rows if (r.group is None) == overall and r.metric != "max_error"]
        wanted = multitest.multipletests([r.p_value for r in family], method="holm")[1]
        assert [r.p_holm for r in family] == close(wanted)


@pytest.mark.parametrize("kind", ["rows", "clusters", "series"])
def test_equally_good_models_are_told_apart_at_the_stated_rate(kind):
    trials, n = 1500, 300
    errors = np.random.default_rng(1).normal(size=(2, trials, n))
    options = {}
    if kind == "clusters":
        errors += errors[..., ::10].repeat(10, axis=-1)
        options = {"cluster": np.arange(trials * n) // 10}
    elif kind == "series":
        errors, options = signal.lfilter([1], [1, -0.7], errors), {"time_ordered": True}
    models = dict(zip("ab", errors.reshape(2, -1), strict=True))
    by = np.arange(trials).repeat(n)
    rows = ls.compare(np.zeros(trials * n), models, ["mae", "mse"], by=by, **options).rows[2:]
    assert 0.03 < np.mean([row.p_value < 0.05 for row in rows]) < 0.07


@pytest.mark.parametrize("options", [{}, {"cluster": "day"}, {"time_ordered": True}])
def test_several_files_are_one_table(tmp_path, options):
    import polars as pl

    frame = pl.DataFrame({"y": Y, **MODELS, "shop": SHOP, "day": DAY.astype(str)})
    paths = [tmp_path / f"{k}.parquet" for k in range(5)]
    for k, path in enumerate(paths):
        frame.slice(100 * k, 100).write_parquet(path)
    whole, parts = (
        ls.compare("y", {m: m for m in MODELS}, "r2", data=data, by="shop", **options).rows
        for data in (frame, paths)
    )
    assert [row.p_value for row in parts] == close([row.p_value for row in whole], 1e-8)


@pytest.mark.parametrize("metric", ["mae", "r2"])
def test_conclusions_follow_the_metrics_direction(metric):
    models = MODELS | {"new": Y + B * np.where(SHOP == 2, 1.6, 0.1), "same": Y + A[::-1]}
    _, segments, unclear = ls.compare(Y, models, metric, by=SHOP).conclusions
    assert segments == f"{metric}: new got worse in: 2."
    assert "cannot tell whether same" in unclear
    for baseline, word in (("old", "better"), ("new", "worse")):
        found = ls.compare(Y, {"old": Y + A, "new": Y + B / 4}, metric, baseline=baseline)
        assert f" is {word} than {baseline}" in found.conclusions[0]


@pytest.mark.parametrize("metric", ["mae", "rmse", "r2"])
def test_losses_that_differ_only_by_rounding_are_not_told_apart(metric):
    found = ls.compare(Y, {"old": Y + A, "mirrored": Y - A}, metric, by=SHOP)
    assert set(map(found.verdict, found.rows)) == {"unclear"}


def test_a_far_larger_bias_of_the_other_sign_is_worse():
    found = ls.compare(Y, {"old": Y + A / 10 + 0.1, "new": Y + B - 100}, "bias")
    assert found.verdict(found.rows[0]) == "worse"


def test_a_constant_gap_is_significant_and_no_gap_is_not():
    y = np.arange(50.0)
    found = ls.compare(y, {"old": y + 1, "same": y - 1, "far": y + 2}, "mae")
    assert list(map(found.verdict, found.rows)) == ["unclear", "worse"]


def test_a_segment_with_no_test_harms_no_other():
    by = np.where(np.arange(480) < 2, 9, SHOP)
    *others, last = ls.compare(Y, {m: MODELS[m] for m in ("old", "new")}, "mae", by=by).rows
    assert (last.group, last.low, last.p_value, last.p_holm) == (9, None, None, None)
    assert all(row.p_holm >= row.p_value for row in others)


@pytest.mark.parametrize("metric", ["accuracy", "recall"])
def test_rows_that_all_differ_alike_get_the_sign_test(metric):
    (row,) = ls.compare([1] * 6, {"a": [1] * 6, "b": [0] * 6}, [metric]).rows
    assert row.p_value == pytest.approx(2 * 0.5**6)


def test_a_difference_stays_in_its_range():
    models = {"a": [1, 0] * 3, "b": [0, 1, 0, 1, 0, 0]}
    assert ls.compare([1, 0] * 3, models, ["accuracy"]).rows[0].low == -1
