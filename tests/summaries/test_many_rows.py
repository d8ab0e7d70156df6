"""With enough rows, ranks and quantiles go through kernels and threads."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

import lossmith as ls
from lossmith.engine.backends import kernels
from lossmith.summaries.rows import Sample
from lossmith.summaries.tally import Tally

RNG = np.random.default_rng(0)
ROWS = 270_000
Y = RNG.random(ROWS) < 0.3
OLD, NEW = (Y * shift + RNG.normal(size=ROWS) for shift in (1, 1.01))
GROUP, WEIGHT = RNG.integers(2, size=ROWS), RNG.random(ROWS)


def components(y, score):
    """DeLong's, from midranks."""
    ranks = stats.rankdata(score)
    return [(ranks[side] - stats.rankdata(score[side])) / (~side).sum() for side in (y, ~y)]


@pytest.mark.parametrize("digits", [20, 2])
def test_the_difference_of_two_areas_has_delongs_test(digits):
    old, new = OLD.round(digits), NEW.round(digits)
    found = ls.compare(Y, {"old": old, "new": new}, "roc_auc", by=GROUP)
    for row, chosen in zip(found.rows, [GROUP >= 0, GROUP == 0, GROUP == 1], strict=True):
        pairs = zip(*(components(Y[chosen], x[chosen]) for x in (new, old)), strict=True)
        gaps = [a - b for a, b in pairs]
        error = np.sqrt(sum(x.var(ddof=1) / len(x) for x in gaps))
        assert row.difference == pytest.approx(gaps[0].mean(), rel=1e-9)
        assert (row.high - row.low) / 2 == pytest.approx(1.96 * error, rel=2e-3)
    error = np.sqrt(sum(x.var(ddof=1) / len(x) for x in components(Y, old)))
    own = found.scores.rows[0]
    assert (own.high - own.low) / 2 == pytest.approx(1.96 * error, rel=2e-3)


@pytest.mark.parametrize("compiled", [True, False])
def test_weighted_ranks(monkeypatch, compiled):
    monkeypatch.setattr(kernels, "enabled", compiled)
    metrics = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
    rows = ls.evaluate(Y, OLD, list(metrics), sample_weight=WEIGHT, by=GROUP * 10**9).rows
    for row in rows[:4]:
        chosen = slice(None) if row.group is None else GROUP == 0
        expected = metrics[row.metric](Y[chosen], OLD[chosen], sample_weight=WEIGHT[chosen])
        assert row.value == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("rows", [500, ROWS])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("form", ["signed", "positive", "the whole range"])
def test_tied_scores_in_any_precision(rows, dtype, form):
    y, w, limits = Y[:rows], WEIGHT[:rows], np.finfo(dtype)
    score = (np.exp(OLD[:rows]) if form == "positive" else OLD[:rows]).round(3).astype(dtype)
    score[:2] = 0.0, -0.0
    if form == "the whole range":
        score[2:6] = limits.max, -limits.max, limits.smallest_subnormal, -limits.tiny
    ranks = stats.rankdata(score)
    assert ls.roc_auc(y, score) == pytest.approx(roc_auc_score(y, ranks), rel=1e-12)
    expected = average_precision_score(y, ranks, sample_weight=w)
    assert ls.average_precision(y, score, sample_weight=w) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("size", [1, 7, 700])
@pytest.mark.parametrize("values", [OLD, OLD.round(), np.sort(OLD)], ids=["any", "tied", "sorted"])
def test_quantiles_one_after_another(values, size):
    cells = RNG.integers(size, size=ROWS)
    tally, groups = Tally.of(Sample([values], None, cells), size), pd.Series(values).groupby(cells)
    for level in (0.5, 0.25, 0, 1):
        expected = [np.quantile(x, level, method="averaged_inverted_cdf") for _, x in groups]
        np.testing.assert_allclose(tally.quantile(level), expected, rtol=1e-14)
