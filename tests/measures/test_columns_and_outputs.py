"""Losses that take further values for each row, and losses of several predicted numbers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import lossmith as ls
from support import close, refuses

RNG = np.random.default_rng(0)
Y, P, PRICE, SD, W = RNG.uniform(1, 5, (5, 50))
LOSSES = np.where(Y > P, (PRICE - 1) * (Y - P), P - Y)
OUTPUTS = np.c_[P, SD]
SURPRISE = -stats.norm.logpdf(Y, P, SD) - np.log(2 * np.pi) / 2


@ls.objective(columns=["price"], domain={"price": "(0, inf)"})
def newsvendor(y, p, *, price, cost=1.0):
    return np.where(y > p, (price - cost) * (y - p), cost * (p - y))


@ls.metric(columns=["price"])
def revenue(y, p, *, price):
    return np.mean(price * np.minimum(y, p))


@ls.objective(outputs={"mean": "identity", "sd": "log"})
def gaussian(y, mean, sd):
    return np.log(sd) + ((y - mean) / sd) ** 2 / 2


class TestColumns:
    def test_a_direct_call(self):
        assert newsvendor(Y, P, price=PRICE, sample_weight=W) == close(
            np.average(LOSSES, weights=W)
        )
        assert newsvendor(Y, P, price=2) == close(np.mean(abs(Y - P)))
        assert revenue(Y, P, price=PRICE) == close(np.mean(PRICE * np.minimum(Y, P)))
        gradient, _ = newsvendor.gradient_hessian(Y, P, price=PRICE)
        assert gradient == close(np.where(Y > P, 1 - PRICE, 1))
        assert (newsvendor + ls.mae)(Y, P, price=PRICE) == close(np.mean(LOSSES + abs(Y - P)))

    def test_the_best_constant(self):
        costs = [np.where(c < Y, (PRICE - 1) * (Y - c), c - Y).sum() for c in Y]
        assert newsvendor.best_constant(Y, price=PRICE) == close(Y[np.argmin(costs)], 1e-9)

    def test_they_follow_their_rows_through_omissions_groups_and_batches(self):
        price, groups = np.where(np.arange(50) % 7, PRICE, np.nan), np.arange(50) % 2
        running = ls.Accumulator([newsvendor, revenue], nan_policy="omit")
        for rows in (slice(20), slice(20, 50)):
            running.update(Y[rows], P[rows], by=groups[rows], columns={"price": price[rows]})
        found = {(row.group, row.metric): row.value for row in running.result().rows}
        kept = (groups == 1) & ~np.isnan(price)
        assert found[1, "newsvendor"] == close(LOSSES[kept].mean())
        assert found[1, "revenue"] == close((PRICE * np.minimum(Y, P))[kept].mean())

    def test_they_follow_their_rows_through_a_bootstrap(self):
        (row,) = ls.compare(Y, {"a": P, "b": P + 1}, revenue, columns={"price": PRICE}).rows
        gains = PRICE * (np.minimum(Y, P + 1) - np.minimum(Y, P))
        expected = stats.ttest_1samp(gains, 0).confidence_interval()
        assert (row.low, row.high) == close(tuple(expected), 0.1)

    def test_in_a_table_a_column_goes_by_its_own_name_or_another(self, tmp_path):
        frame = pd.DataFrame({"y": Y, "p": P, "price": PRICE, "list": 2.0})
        frame.to_csv(path := tmp_path / "sales.csv", index=False)
        for data in (frame, path):
            assert ls.evaluate("y", "p", newsvendor, data=data)["newsvendor"] == close(
                LOSSES.mean()
            )
            listed = ls.evaluate("y", "p", newsvendor, data=data, columns={"price": "list"})
            assert listed["newsvendor"] == close(np.mean(abs(Y - P)))

    def test_one_with_a_default_may_be_left_out(self):
        capped = ls.objective(lambda y, p, cap=1.0: np.minimum(abs(y - p), cap), columns=["cap"])
        assert capped([0, 0], [5, 0.5]) == 0.75
        assert capped([0, 0], [5, 0.5], cap=[2, 0.25]) == 1.125

    def test_what_is_wrong_with_one_is_named(self):
        with refuses("needs the column 'price'"):
            newsvendor(Y, P)
        with refuses("price", "50 rows and 49 rows"):
            newsvendor(Y, P, price=PRICE[1:])
        with refuses("price", "row 3", r"\(0, inf\)"):
            newsvendor(Y, P, price=np.where(np.arange(50) == 3, -1, PRICE))
        with refuses("price", "text"):
            newsvendor([1], [1], price=["dear"])
        with refuses("'prise'", "'price'"):
            ls.evaluate(Y, P, newsvendor, columns={"prise": PRICE})
        with refuses("indexes", "price"):
            newsvendor(pd.Series(Y), P, price=pd.Series(PRICE)[::-1])
        with refuses("def lambda", error=ls.FormulaError):
            ls.objective(lambda y, p: y - p, columns=["price"])


class TestOutputs:
    def test_values(self):
        assert gaussian(Y, OUTPUTS, reduction="none") == close(SURPRISE)
        assert gaussian(Y, np.c_[P, np.log(SD)], raw=True) == close(SURPRISE.mean())
        assert gaussian(Y.reshape(5, 10), OUTPUTS.reshape(5, 10, 2)) == close(SURPRISE.mean())
        assert pickle.loads(pickle.dumps(2 * gaussian))(Y, OUTPUTS) == close(2 * SURPRISE.mean())

    def test_a_frame_is_read_by_its_names(self):
        frame = pd.DataFrame({"y": Y, "sd": SD, "mean": P})
        assert gaussian(Y, frame[["sd", "mean"]]) == close(SURPRISE.mean())
        report = ls.evaluate("y", ["sd", "mean"], gaussian, data=frame, details=True)
        assert report["gaussian"] == close(SURPRISE.mean())
        with refuses("another order"):
            gaussian(Y, frame[["sd", "y"]])

    def test_the_function_takes_them_by_name(self):
        swapped = ls.objective(
            gaussian.definition.formula, outputs={"sd": "log", "mean": "identity"}
        )
        assert swapped(Y, OUTPUTS[:, ::-1]) == close(SURPRISE.mean())

    def test_derivatives(self):
        gradient, hessian = gaussian.gradient_hessian(Y, np.c_[P, np.log(SD)], sample_weight=W)
        z = (Y - P) / SD
        assert gradient == close(np.c_[-z / SD, 1 - z**2] * W[:, None], 1e-10)
        assert hessian == close(np.c_[1 / SD**2, 2 * z**2] * W[:, None], 1e-10)

    @pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
    def test_the_best_constant_whatever_the_units(self, unit):
        assert gaussian.best_constant(Y * unit) == close(np.array([Y.mean(), Y.std()]) * unit, 1e-7)

    def test_the_best_constant_of_outputs_that_depend_on_each_other(self):
        @ls.objective(outputs={"scale": "log", "shape": "log"})
        def weibull(y, scale, shape):
            return (y / scale) ** shape - np.log(shape) - shape * np.log(y / scale)

        shape = optimize.brentq(
            lambda k: np.average(np.log(Y), weights=Y**k) - 1 / k - np.log(Y).mean(), 0.1, 20
        )
        assert weibull.best_constant(Y) == close([np.mean(Y**shape) ** (1 / shape), shape], 1e-6)

    def test_what_is_wrong_with_them_is_named(self):
        with refuses("sd", "row 1", r"\(0, inf\)"):
            gaussian([1, 2], [[1, 1], [1, 0]])
        with refuses("'mean', 'sd'", "has 1"):
            gaussian(Y, P)


def test_an_array_for_a_built_in_parameter_shows_how_to_declare_a_column():
    with refuses("one number", "columns="):
        ls.pinball([1, 2], [2, 2], alpha=[0.1, 0.9])
