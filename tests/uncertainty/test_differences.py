"""Exact tests, distances from 0, and one verdict for one hypothesis."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import lossmith as ls
from support import close

RNG = np.random.default_rng(0)
Y, A, B, C = RNG.normal(size=(4, 400))

MODELS = {"old": Y + A, "new": Y + 1.01 * B, "twin": Y + (B + C / 4) / 1.02}


@pytest.mark.parametrize(("gained", "lost"), [(4, 0), (0, 6), (9, 2), (3, 3), (60, 35)])
@pytest.mark.parametrize("metric", ["accuracy", "mae"])
def test_losses_of_0_or_1_get_the_exact_test(metric, gained, lost):
    y, old, new = np.ones((3, 200))
    old[:gained], new[200 - lost :] = 0, 0
    for weights in (None, np.full(200, 0.3)):
        (row,) = ls.compare(y, {"old": old, "new": new}, [metric], sample_weight=weights).rows
        assert row.p_value == close(stats.binomtest(gained, gained + lost).pvalue, 1e-9)
        assert (row.low * row.high > 0) == (row.p_value < 0.05)


def test_so_do_few_clusters_that_differ():
    y, rows = np.ones(600), np.arange(600)
    (row,) = ls.compare(y, {"old": rows >= 12, "new": y}, ["accuracy"], cluster=rows // 3).rows
    assert row.p_value == close(0.125, 1e-9)


@pytest.mark.parametrize("shifts", [(0, -0.01), (0.2, -0.2), (0.3, 0.5), (0.5, -0.1)])
def test_bias_is_tested_by_its_distance_from_0(shifts):
    old, new = (shift - (Y - Y.mean()) + x / 9 for shift, x in zip(shifts, (A, B), strict=True))
    found = ls.compare(Y, {"old": Y + old, "new": Y + new}, "bias")
    p = max(stats.ttest_rel(new, old).pvalue, stats.ttest_rel(new, -old).pvalue)
    assert found.rows[0].p_value == close(p, 1e-8)
    word = "better" if abs(shifts[1]) < abs(shifts[0]) else "worse"
    assert found.verdict(found.rows[0]) == (word if p < 0.05 else "unclear")


@pytest.mark.parametrize("rows", [15, 30])
def test_equal_misses_of_a_skewed_target_are_rarely_told_apart(rows):
    y = np.random.default_rng(1).gamma(0.6, size=1000 * rows)
    models = {"low": 0 * y + 0.3, "high": 0 * y + 0.9}
    found = ls.compare(y, models, ["mse", "bias"], by=np.arange(len(y)) // rows).rows[2:]
    assert all((row.low * row.high > 0) == (row.p_value < 0.05) for row in found[::2])
    assert np.reshape([row.p_value < 0.05 for row in found], (-1, 2)).mean(axis=0).max() <= 0.07


@pytest.mark.parametrize(
    "metric", ["explained_variance", "pearson", "d2(loss=expectile(alpha=0.3))"]
)
def test_a_dear_row_does_not_hide_its_luck_in_a_ratio(metric):
    random = np.random.default_rng(1)
    y = random.lognormal(0, 1.3, 30_000)
    models = dict(zip("ab", y * random.lognormal(0, 0.15, (2, len(y))), strict=True))
    rows = ls.compare(y, models, [metric], by=np.arange(len(y)) // 100).rows
    assert np.mean([row.p_value < 0.05 for row in rows]) <= 0.07


@pytest.mark.parametrize("options", [{}, {"by": Y > 0}, {"cluster": np.arange(400) // 4}])
def test_mse_rmse_and_r2_are_one_test(options):
    alone = ls.compare(Y, MODELS, ["mse"], **options)
    together = ls.compare(Y, MODELS, ["r2", "rmse", "mse"], **options)
    expected = {(r.model, r.group): (r.p_adjusted, alone.verdict(r)) for r in alone.rows}
    for row in together.rows:
        p, verdict = expected[row.model, row.group]
        assert (row.p_adjusted, together.verdict(row)) == (close(p, 1e-9), verdict)
        assert (row.low * row.high > 0) == (row.p_value < 0.05)


@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(400)}, {"sample_weight": 2 + 0 * Y}])
def test_the_smallest_p_value_is_adjusted_by_the_largest_normal(back_end, options):
    rows = ls.compare(Y, MODELS, ["mae", "mse"], **options).rows
    gaps = [abs(MODELS[m] - Y) ** k - abs(A) ** k for m in ("new", "twin") for k in (1, 2)]
    first = min(rows, key=lambda row: row.p_value)
    z = np.full(4, stats.norm.isf(first.p_value / 2))
    inside = stats.multivariate_normal(cov=np.corrcoef(gaps), seed=0).cdf(z, lower_limit=-z)
    assert first.p_adjusted == close(1 - inside, 0.04)
    assert first.p_adjusted < 0.6 * first.p_holm
    assert all(row.p_value <= row.p_adjusted <= row.p_holm for row in rows)


def test_rank_metrics_of_like_models_are_nearly_one_test():
    models = {"old": Y + A, "new": Y + 0.8 * B, "twin": Y + 0.8 * B + C / 1000}
    first = min(ls.compare(Y > 0, models, "roc_auc").rows, key=lambda row: row.p_value)
    assert first.p_adjusted < 1.1 * first.p_value


def test_the_correlations_merge_across_batches(tmp_path):
    frame = pl.DataFrame({"y": Y, **MODELS, "w": np.where(np.arange(400) < 99, 1e40, 3e40)})
    paths = [tmp_path / f"{k}.parquet" for k in range(4)]
    for path, part in zip(paths, frame.iter_slices(100), strict=True):
        part.write_parquet(path)
    whole, parts = (
        ls.compare("y", {m: m for m in MODELS}, ["mae", "mse"], data=data, sample_weight="w").rows
        for data in (frame, paths)
    )
    assert [row.p_adjusted for row in parts] == close([row.p_adjusted for row in whole], 1e-6)
