"""Names of classes and columns are followed or refused, never ignored."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lossmith as ls

P = [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1]]


def shares(text):
    return pd.Series(list(text)).value_counts(normalize=True)


def test_some_numeric_headers_name_the_classes():
    found = ls.log_loss([1, 2], pd.DataFrame(P, columns=["1", "2", "3+"]))
    assert found == pytest.approx(-math.log(0.7 * 0.8) / 2)


REFUSED = {
    "numbered headers": (
        lambda: ls.log_loss([1, 2], pd.DataFrame(P, columns=["p1", "p2", "p3"])),
        "labels=",
    ),
    "one-hot against labels": (
        lambda: ls.log_loss(pd.get_dummies(["b", "a"]), [[0.1, 0.9]] * 2, labels=["b", "a"]),
        "another order",
    ),
    "partly shared names": (lambda: ls.kl_divergence(shares("aab"), shares("bbc")), "order"),
    "labels for one column": (lambda: ls.log_loss([1, 1], [0.9, 0.9], labels=[1, 2]), "pos_label"),
    "unknown pos_label": (lambda: ls.log_loss([0, 1], P, pos_label="x"), "not among"),
    "respelt pos_label": (lambda: ls.log_loss(["spam"], [0.9], pos_label="Spam"), "not among"),
    "a set of labels": (lambda: ls.log_loss(["a", "b"], P, labels={"a", "b", "c"}), "in order"),
    "mse with pos_label": (
        lambda: ls.evaluate([0, 1], [0.9, 0.1], ["mse", "log_loss"], pos_label=0),
        "brier",
    ),
    "mse of logits": (lambda: ls.evaluate([0, 1], [-2, 2], ["mse", "log_loss"], raw=True), "links"),
    "masked rows": (lambda: ls.mse([np.ma.array([1, 2], mask=[0, 1])], [[1, 5]]), "missing"),
    "a huge integer": (lambda: ls.mse([1, 10**400], [1, 2]), "y_true"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(case):
    call, cause = REFUSED[case]
    with pytest.raises(ls.InputError, match=cause):
        call()


def test_outputs_keep_their_order_between_batches():
    y = pd.DataFrame({"a": [1.0, 2.0], "b": [100.0, 200.0]})
    running = ls.Accumulator(["r2"])
    running.update(y, y + 1)
    with pytest.raises(ls.InputError, match="another order"):
        running.update(y[["b", "a"]], y[["b", "a"]] + 1)


def test_a_sum_that_overflows_in_a_merge_is_an_error():
    running = ls.Accumulator(["mae"], ci=None)
    running.update([1e308], [0])
    with pytest.raises(ls.InputError, match="overflows"):
        running.update([1e308], [0])


def test_a_frame_of_one_column_of_labels():
    found = ls.log_loss(pd.DataFrame({"y": ["a", "b"]}), [0.1, 0.9], pos_label="b")
    assert found == pytest.approx(-math.log(0.9))


def test_a_null_list_is_a_missing_row():
    with pytest.warns(ls.OmittedRowsWarning):
        found = ls.log_loss([0, 1], pl.Series([[0.25, 0.75], None]), nan_policy="omit")
    assert found == pytest.approx(math.log(4))


def test_max_error_is_the_worst_of_all_outputs():
    assert ls.max_error([[0, 0]], [[1, 9]]) == 9
    assert ls.max_error([[0, 0]], [[1, 9]], multioutput="uniform_average") == 5


def test_a_batch_with_no_labels_at_all_merges_with_the_rest():
    running = ls.Accumulator(["log_loss"], nan_policy="omit")
    for truth in (None, "b"):
        running.update(pl.Series([truth], dtype=pl.String), pl.DataFrame({"a": [0.2], "b": [0.8]}))
    assert running.result()["log_loss"] == pytest.approx(-math.log(0.8))
