"""One summary holds all the cells: each must come out as if it had been scored alone."""

import pickle

import numpy as np
import pytest
from sklearn import metrics as sk

import lossmith as ls
from support import close

PEERS = {
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "f1": lambda y, p, sample_weight: sk.f1_score(y, p > 0.5, sample_weight=sample_weight),
    "median_absolute_error": lambda y, p, sample_weight: np.median(
        abs(y - p).repeat(1 if sample_weight is None else sample_weight)
    ),
}


def draw(rows, digits=None):
    random = np.random.default_rng(0)
    p = random.random(rows)
    y = (random.random(rows) < p).astype(int)
    return y, p if digits is None else p.round(digits), random


@pytest.mark.parametrize(("rows", "groups"), [(900, 7), (140_000, 3), (140_000, 4000)])
@pytest.mark.parametrize("digits", [1, None])
@pytest.mark.parametrize("weighted", [False, True])
def test_groups(rows, groups, digits, weighted):
    y, p, random = draw(rows, digits)
    by, w = random.integers(groups, size=rows), random.integers(1, 4, rows)
    scaled = (
        w * 10.0 ** (by % 3 * -14) if weighted else None
    )  # a light group owes nothing to others
    report = ls.evaluate(y, p, list(PEERS), by=by, sample_weight=scaled, ci=None)
    for row in report.rows[-8:]:
        own = by == row.group
        expected = PEERS[row.metric](y[own], p[own], sample_weight=w[own] if weighted else None)
        assert row.value == close(expected, rel=1e-10)


@pytest.mark.parametrize(
    "scores", [[-1e300, -1e-300, 0, 1e-300, 2e-300, 1e300], [-3, -2, -0.0, 0.0, 5e-324, 7]]
)
def test_ranks_lose_no_digit(scores):
    y = [1, 0, 0, 1, 0, 1]
    expected = sk.roc_auc_score(y, np.unique(scores, return_inverse=True)[1])
    assert ls.roc_auc(y, np.array(scores)) == close(expected)


def test_a_stream_of_ties_stays_small_and_exact():
    y, p, random = draw(200_000, digits=2)
    by, running = random.integers(5, size=len(y)), ls.Accumulator(list(PEERS))
    for start in range(0, len(y), 4000):
        rows = slice(start, start + 4000)
        running.update(y[rows], p[rows], by=by[rows] + start // 100_000)
    stored = pickle.dumps(running)
    assert len(stored) < 1_000_000
    whole = ls.evaluate(y, p, list(PEERS), by=by + np.arange(len(y)) // 100_000)
    for each in (running, pickle.loads(stored)):
        for mine, expected in zip(each.result().rows, whole.rows, strict=True):
            assert (mine.value, mine.low) == close((expected.value, expected.low))


def test_many_classes_in_many_groups():
    random = np.random.default_rng(0)
    y, by = random.integers(300, size=(2, 3000))
    p = np.where(random.random(3000) < 0.6, y, random.integers(300, size=3000))
    for row in ls.evaluate(y, p, ["f1"], by=by).rows[1:4]:
        assert row.value == close(
            sk.f1_score(y[by == row.group], p[by == row.group], average="macro")
        )
