"""Harrell's concordance against a count of all the pairs."""

import numpy as np
import pytest
from scipy import stats

import lossmith as ls
from support import close, only_row

RNG = np.random.default_rng(0)
Y = RNG.exponential(5, 300).round()  # with many ties, as the predictions have
P, CENSORED = (Y + RNG.normal(0, 5, 300)).round(), RNG.random(300) < 0.3
W = RNG.uniform(0.1, 3, 300)


def by_pairs(w):
    is_first = ~CENSORED[:, None] & ((Y[:, None] < Y) | ((Y[:, None] == Y) & CENSORED))
    return w @ (is_first * (1 + np.sign(P - P[:, None])) / 2) @ w / (w @ is_first @ w)


def test_groups_weights_and_ties():
    by = np.arange(300) % 3
    beside = {"by": by, "sample_weight": W, "columns": {"censored": CENSORED}}
    report = ls.evaluate(Y, P, ["concordance"], **beside)
    expected = [by_pairs(W), *(by_pairs(W * (by == k)) for k in range(3))]
    assert [row.value for row in report.rows] == close(expected)


def test_without_censoring_it_is_somers_d():
    assert ls.concordance(Y, P, censored=0) == close((1 + stats.somersd(Y, P).statistic) / 2)


def test_the_interval_has_the_width_of_the_jackknife():
    left_out = [by_pairs(1.0 * (np.arange(300) != k)) for k in range(300)]
    row = only_row(ls.evaluate(Y, P, ["concordance"], columns={"censored": CENSORED}))
    assert row.high - row.low == close(2 * 1.96 * np.std(left_out) * 299**0.5, rel=0.05)


def test_the_mean_of_several_outputs_has_the_width_of_the_jackknife():
    y, p = np.c_[Y, Y], np.c_[P, P[::-1]]
    kept = (np.arange(300) != k for k in range(300))
    left_out = [ls.concordance(y[rows], p[rows], censored=CENSORED[rows]) for rows in kept]
    row = only_row(ls.evaluate(y, p, ["concordance"], columns={"censored": CENSORED}))
    assert row.high - row.low == close(2 * 1.96 * np.std(left_out) * 299**0.5, rel=0.05)


def test_a_model_that_ranks_better_is_shown_to():
    models = {"noise": P[::-1], "model": P}
    comparison = ls.compare(Y, models, ["concordance"], columns={"censored": CENSORED})
    assert comparison.verdict(only_row(comparison)) == "better"


def test_each_output_is_scored_on_its_own():
    found = ls.concordance(np.c_[Y, Y], np.c_[P, -P], censored=CENSORED, multioutput="raw_values")
    assert found == close([by_pairs(np.ones(300)), 1 - by_pairs(np.ones(300))])


def test_no_events():
    with pytest.warns(ls.UndefinedMetricWarning, match="no event"):
        assert np.isnan(ls.concordance([1, 2], [1, 2], censored=[1, 1]))
