"""Ranks and quantiles of many rows, which take shortcuts that few rows do not."""

import pickle

import numpy as np
import pytest
from sklearn import metrics as sk

import lossmith as ls
from support import close

ROWS = 40_960
rng = np.random.default_rng(0)
SCORES = {
    "both signs": rng.normal(size=ROWS),
    "float32": rng.normal(size=ROWS).astype("float32"),
    "last digits": -1 + rng.integers(0, 10**5, ROWS) * 2.0**-52,
    "ties and both zeros": rng.normal(size=ROWS).round(),
    "unlike any regular sample": rng.random(ROWS) + 9.0 * (np.arange(ROWS) % 10 == 0),
    "two halves": np.arange(ROWS) % 2 * 1.0,
}


@pytest.mark.parametrize("kind", SCORES)
def test_weighted_ranks(kind):
    scores, weights = SCORES[kind], rng.uniform(0.5, 2, ROWS)
    y = rng.random(ROWS) < 0.2 + 0.6 * scores.argsort().argsort() / ROWS
    for name in ("roc_auc_score", "average_precision_score"):
        expected = getattr(sk, name)(y, scores, sample_weight=weights)
        assert ls.get(name)(y, scores, sample_weight=weights) == close(expected, rel=1e-10)


@pytest.mark.parametrize("kind", SCORES)
def test_medians(kind):
    errors, repeats = SCORES[kind].astype(float), rng.integers(1, 4, ROWS)
    assert ls.median_absolute_error(errors, 0 * errors) == np.median(abs(errors))
    weighted = ls.median_absolute_error(errors, 0 * errors, sample_weight=repeats / 10)
    assert weighted == np.median(abs(errors).repeat(repeats))


@pytest.mark.parametrize("level", [0, 0.001, 0.9, 1])
def test_quantiles(level):
    y = SCORES["both signs"]
    expected = np.quantile(y, level, method="averaged_inverted_cdf")
    assert ls.pinball.best_constant(y, alpha=level) == close(expected)


def test_a_batch_outlives_its_arrays_and_travels():
    y, weights = SCORES["both signs"].copy(), np.ones(ROWS)
    running, expected = ls.Accumulator("median_absolute_error"), np.median(abs(y))
    running.update(y, np.zeros(ROWS), sample_weight=weights)
    weights[y > 1], y[:] = 100, 0
    for each in (running, pickle.loads(pickle.dumps(running))):
        assert each.result()["median_absolute_error"] == expected


@pytest.mark.parametrize("weight", [1e-300, 1e-310, 5e-324])
@pytest.mark.parametrize("rows", [4, 5, ROWS, ROWS + 1])
def test_a_median_does_not_depend_on_the_scale_of_the_weights(rows, weight):
    errors, weights = np.arange(1.0, rows + 1), np.full(rows, weight)
    assert ls.median_absolute_error(errors, 0 * errors, sample_weight=weights) == (rows + 1) / 2
