"""Identities that hold for any data, tried on seeded random data."""

import pickle
from itertools import cycle, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lossmith as ls
from support import close, is_its_own_case, is_regression, only_row, running_on, subjects

# Random data includes constant targets, for which both sides of an identity must be NaN.
# It also includes targets of 0, whose percentage error is infinite.
pytestmark = [
    pytest.mark.usefixtures("on_arrays"),
    pytest.mark.filterwarnings("ignore::lossmith.UndefinedMetricWarning"),
    pytest.mark.filterwarnings("ignore::lossmith.InfiniteLossWarning"),
]


@pytest.fixture(scope="module")
def on_arrays():
    with running_on("arrays"):
        yield


def same(expected):
    # The absolute part is for values that cancel to nothing, such as an R² of 0.
    return close(expected, abs=1e-14)


@subjects(all_params=True)
def test_the_back_ends_agree_with_each_other_and_the_reference(subject):
    for y, p, w in subject.samples():
        arrays = subject(y, p, sample_weight=w)
        assert arrays == same(subject.reference(y, p, w))
        with running_on("kernels"):
            assert subject(y, p, sample_weight=w) == same(arrays)


@subjects(is_its_own_case)
def test_any_split_merged_in_any_order_equals_the_whole(subject):
    rng = np.random.default_rng(0)
    for y, p, w in subject.samples():
        cuts = sorted({0, len(y), *rng.integers(0, len(y), rng.integers(6))})
        streamed, merged = ls.Accumulator([subject.metric]), ls.Accumulator([subject.metric])
        for start, stop in rng.permutation(list(pairwise(cuts))):
            rows = slice(start, stop)
            beside = {"sample_weight": w[rows], "columns": subject.columns(y[rows])}
            streamed.update(y[rows], p[rows], **beside)
            part = ls.Accumulator([subject.metric])
            part.update(y[rows], p[rows], **beside)
            merged.merge(pickle.loads(pickle.dumps(part)))

        whole = same(subject(y, p, sample_weight=w))
        for accumulator in (streamed, merged):
            row = only_row(accumulator.result())
            assert (row.value, row.n) == (whole, np.count_nonzero(w))


# Adjusted R² counts rows, and that count cannot follow weights whose scale means nothing.
@subjects(lambda metric: is_its_own_case(metric) and metric.name != "adjusted_r2")
def test_whole_weights_equal_repeated_rows(subject):
    for y, p, w in subject.samples():
        repeated = (np.repeat(values, w.astype(int), axis=0) for values in (y, p))
        assert subject(y, p, sample_weight=w) == same(subject(*repeated))


@subjects(is_its_own_case)
def test_the_scale_of_the_weights_changes_nothing(subject):
    for (y, p, w), scale in zip(subject.samples(), cycle([1e-150, 1e-9, 0.3, 1e9, 1e150])):
        assert subject(y, p, sample_weight=scale * w) == same(subject(y, p, sample_weight=w))


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 99)), min_size=1, max_size=30))
def test_kl_divergence_is_cross_entropy_less_entropy(counts):
    p, q = (column / column.sum() for column in np.transpose([(1, 1), *counts]))
    assert ls.kl_divergence(p, q) == same(ls.cross_entropy(p, q) - ls.entropy(p))


@subjects(is_regression, compiled={"mse", "r2", "explained_variance"})
def test_batches_of_a_target_far_from_zero_equal_the_whole(subject, back_end):
    y, p, _ = subject.sample(300)
    y, p = y + 1e9, p + 1e9
    running = ls.Accumulator([subject.metric])
    for rows in np.array_split(np.arange(300), 7):
        running.update(y[rows], p[rows], columns=subject.columns(y[rows]))
    assert only_row(running.result()).value == close(subject(y, p))
