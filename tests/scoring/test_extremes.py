"""At the edges of float64 and of 32-bit counts, a score is right or is refused."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

import lossmith as ls
from support import as_arrays, close, refuses

Y, P = np.array([1.0, 2, 4, 9]), np.array([2.0, 2, 7, 5])


def exact(name, y, p):
    """The textbook formula, in decimals that neither overflow nor lose digits."""
    with localcontext(prec=60):
        y, p = (np.array([Decimal(x) for x in values]) for values in (y, p))
        error, spread = y - p, y - y.mean()
        return float(
            {
                "mae": abs(error).mean(),
                "mse": (error**2).mean(),
                "rmse": (error**2).mean().sqrt(),
                "r2": 1 - (error**2).sum() / (spread**2).sum(),
                "explained_variance": 1 - ((error - error.mean()) ** 2).sum() / (spread**2).sum(),
                "max_error": abs(error).max(),
                "mape": abs(error / y).mean(),
                "wape": abs(error).sum() / abs(y).sum(),
            }[name]
        )


SCALES = [1e300, -1e300, 1e-300, 2.0**-1060]


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", ["mae", "max_error", "mape", "wape"])
def test_huge_tiny_and_subnormal_values(name, scale, back_end):
    y, p = Y * scale, P * scale
    assert ls.get(name)(y, p) == close(exact(name, y, p))


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", ["rmse", "r2", "explained_variance"])
def test_squares_that_leave_the_range_are_refused(name, scale, back_end):
    with refuses("units"):
        ls.get(name)(Y * scale, P * scale)


@pytest.mark.parametrize("scale", [1e300, 1e-300, 2.0**-1060])
def test_the_scale_of_the_weights_does_not_matter(scale):
    running = ls.Accumulator(["mae"])
    for rows in (slice(2), slice(2, 4)):
        running.update(Y[rows], P[rows], sample_weight=Y[rows] * scale)
    assert running.result()["mae"] == close((1 + 4 * 3 + 9 * 4) / 16)


@pytest.mark.parametrize("scale", [1e90, 1e-90, 1e300, 1e-300, 2.0**-1060])
def test_an_interval_scales_with_the_values_until_their_cubes_leave_the_range(scale):
    y, p = np.tile(Y, 25), np.tile(P, 25)
    (plain,), (row,) = (ls.evaluate(y * k, p * k, "mae").rows for k in (1, scale))
    assert row.value == close(2 * scale)
    if abs(math.log10(scale)) < 100:
        assert [row.low / scale, row.high / scale] == close([plain.low, plain.high], 1e-9)
    else:
        assert row.low is row.high is None


@pytest.mark.parametrize("digits", [-300, -160, -110, -80, -40, 40, 80, 110, 300])
@pytest.mark.parametrize("name", ["mae", "mse", "rmse", "r2", "wape", "median_absolute_error"])
def test_a_comparison_does_not_depend_on_the_units_or_is_not_given(name, digits):
    y, a, b = np.random.default_rng(0).normal(size=(3, 200))

    def compared(scale):
        return ls.compare(y * scale, {"a": a * scale, "b": b * scale}, name)

    if name in ("rmse", "r2") and abs(digits) > 150:
        with refuses("units"):
            compared(10.0**digits)
        return
    plain, found = compared(1), compared(10.0**digits)
    (row,), own, wanted = found.rows, found.scores.rows[0], plain.scores.rows[0]
    power = {"mse": 2, "rmse": 2, "r2": 2, "median_absolute_error": 0}.get(name, 1)
    if abs(digits) * power < 100:
        assert row.p_value == close(plain.rows[0].p_value, 1e-9)
        assert own.low / own.value == close(wanted.low / wanted.value, 1e-9)
    elif own.value == 0:  # an mse of 1e-600: the models tie
        assert row.p_value == 1
    else:
        assert row.p_value is None


def test_an_mse_beyond_float64_is_infinite_and_says_so(back_end):
    with pytest.warns(ls.InfiniteLossWarning):
        assert ls.mse(Y * 1e300, P * 1e300) == math.inf


@pytest.mark.parametrize("name", ["mse", "r2", "explained_variance"])
def test_an_offset_of_1e12(name, back_end):
    y, p = Y / 7 + 1e12, P / 7 + 1e12
    running = ls.Accumulator([name], ci=None)
    for row in range(4):
        running.update(y[[row]], p[[row]])
    expected = close(exact(name, y, p), 1e-9)
    assert [ls.get(name)(y, p), running.result()[name]] == [expected] * 2


def test_one_batch_of_more_rows_than_32_bits_can_count():
    rows = 2**31 + 5
    running = ls.Accumulator(["mae"], ci=None)
    running.update(np.broadcast_to(1.0, rows), np.broadcast_to(2.0, rows))
    running.update([0.0], [2.0**32])
    (row,) = running.result().rows
    assert (row.n, row.value) == (rows + 1, close((rows + 2**32) / (rows + 1)))


def test_counts_of_classes_and_ranks_pass_32_bits():
    running = ls.Accumulator(["accuracy", "f1", "roc_auc"])
    running.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    for _ in range(32):
        running.merge(running)
    rows = running.result().rows
    assert [row.value for row in rows] == close([3 / 4, 2 / 3, 3 / 4])
    assert all(row.n == 2**34 and 0 < row.high - row.low < 1e-4 for row in rows)


def test_smape_of_values_whose_sum_overflows(back_end):
    y, p = as_arrays([1.5e308, 1.5e308, 1e308, 5e-324], [1e308, -1e308, 0, 0])
    assert ls.smape(y, p) == close((0.4 + 2 + 2 + 2) / 4)


@pytest.mark.parametrize("name", ["median_absolute_error", "roc_auc", "average_precision", "f1"])
def test_weights_whose_sum_overflows_are_refused_by_summaries(name):
    y, p, w = [0, 1, 1, 0], [0.25, 0.75, 0.375, 0.5], np.full(4, 2e306)
    expected = {"median_absolute_error": 0.375, "roc_auc": 0.75, "average_precision": 5 / 6}
    assert ls.get(name)(y, p, sample_weight=w) == close({**expected, "f1": 2 / 3}[name])
    with refuses("sum of the weights"):
        ls.get(name)(y, p, sample_weight=w * 50)
    running = ls.Accumulator(name)
    for _ in range(50):
        running.update(y, p, sample_weight=w)
    with refuses("sum of the weights"):
        running.result()


def test_msle_of_values_whose_ratio_overflows(back_end):
    y, p = as_arrays([1e300, 1e-300], [1e-300, 1e300])
    assert ls.msle(y, p, offset=0) == close((600 * math.log(10)) ** 2)
    y, p = as_arrays([1e300], [2.0**-50 - 1])
    assert ls.msle(y, p) == close((300 * math.log(10) + 50 * math.log(2)) ** 2)
