"""Every kind of array gives the number that the same values give as float64."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lossmith as ls
import references
from support import close

pytestmark = pytest.mark.usefixtures("back_end")

# Small whole numbers, which every dtype holds, though their differences and squares overflow some.
Y, P, W = [10, 120, 37, 0, 5], [42, 3, 127, 1, 5], [1, 2, 0, 3, 100]
Y2, P2 = np.column_stack([Y, P]), np.column_stack([W, Y])


def tensor(values, dtype="float64", **options):
    torch = pytest.importorskip("torch")
    return torch.tensor(values, dtype=getattr(torch, dtype), **options)


def read_only(values):
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array


def unaligned(values):
    records = np.zeros(len(values), dtype=[("pad", "u1"), ("value", "f8")])
    records["value"] = values
    return records["value"]


DTYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
DTYPES += ["float16", "float32", "float64", "longdouble", ">f8", ">i4", "object"]

COLUMNS = {
    **{dtype: lambda values, dtype=dtype: np.array(values, dtype=dtype) for dtype in DTYPES},
    "list": list,
    "tuple": tuple,
    "decimals": lambda values: [Decimal(value) for value in values],
    "strided": lambda values: np.repeat(values, 3).astype(float)[::3],
    "reversed": lambda values: np.array(values[::-1], dtype=float)[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "column": lambda values: np.array(values)[:, None],
    "nothing masked": lambda values: np.ma.array(values, mask=False),
    "pandas": pd.Series,
    "pandas index": pd.Index,
    "pandas nullable": lambda values: pd.Series(values, dtype="Int64"),
    "pandas arrow": lambda values: pd.Series(values, dtype="float32[pyarrow]"),
    "pandas frame": lambda values: pd.DataFrame({"a": values}),
    "polars": pl.Series,
    "polars uint8": lambda values: pl.Series(values, dtype=pl.UInt8),
    "polars decimal": lambda values: pl.Series(values).cast(pl.Decimal(10, 2)),
    "polars frame": lambda values: pl.DataFrame({"a": values}),
    "arrow": pa.array,
    "arrow slice": lambda values: pa.array([None, *values])[1:],
    "arrow chunks": lambda values: pa.chunked_array([values[:2], values[2:]]),
    "torch": tensor,
    "torch uint8": lambda values: tensor(values, "uint8"),
    "torch bfloat16": lambda values: tensor(values, "bfloat16"),
    "torch with a gradient": lambda values: tensor(values, "float32", requires_grad=True),
}

TABLES = {
    "lists": np.ndarray.tolist,
    "column-major": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "pandas mixed": lambda values: pd.DataFrame(values).astype({0: "Int64", 1: "float32"}),
    "polars": lambda values: pl.DataFrame(values, orient="row"),
    "arrow": lambda values: pa.table({"a": values[:, 0], "b": values[:, 1]}),
    "torch": tensor,
}

# Each holds 1, a missing value and 3.
GAPS = {
    "nan": lambda: np.array([1, np.nan, 3]),
    "none": lambda: [1, None, 3],
    "masked": lambda: np.ma.array([1, -9999, 3], mask=[False, True, False]),
    "pandas nullable": lambda: pd.Series([1, None, 3], dtype="Int64"),
    "pandas object": lambda: pd.Series([1, pd.NA, 3], dtype=object),
    "polars": lambda: pl.Series([1, None, 3]),
    "arrow": lambda: pa.array([1, None, 3]),
    "arrow chunks": lambda: pa.chunked_array([[1], [None, 3]]),
    "torch": lambda: tensor([1, np.nan, 3]),
}

LABELS = {
    "list": list,
    "numpy": np.array,
    "object": lambda values: np.array(values, dtype=object),
    "pandas": pd.Series,
    "pandas categorical": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "polars categorical": lambda values: pl.Series(values, dtype=pl.Categorical),
    "arrow": pa.array,
    "arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
}


def kinds(table):
    return pytest.mark.parametrize("make", table.values(), ids=table)


@kinds(COLUMNS)
def test_columns(make):
    result = ls.mse(make(Y), make(P), sample_weight=make(W))
    assert result == close(references.value("mse", Y, P, W))


@kinds(TABLES)
def test_tables(make):
    expected = [references.value("mse", y, p) for y, p in zip(Y2.T, P2.T, strict=True)]
    assert ls.mse(make(Y2), make(P2), multioutput="raw_values") == close(expected)


def test_kinds_can_be_mixed():
    result = ls.mse(pd.Series(Y), pl.Series(P), sample_weight=pa.array(W))
    assert result == close(references.value("mse", Y, P, W))


def test_booleans_are_zero_and_one():
    assert ls.mse(np.array([True, False, True, True]), np.array([False, True, True, True])) == 0.5


def test_a_repeated_view_of_one_value():
    assert ls.mse(Y, np.broadcast_to(7.0, 5)) == close(references.value("mse", Y, [7] * 5))


@kinds(GAPS)
def test_every_spelling_of_a_missing_value(make):
    with pytest.raises(ls.InputError, match="missing"):
        ls.mse(make(), [2, 2, 5])
    with pytest.warns(ls.OmittedRowsWarning):
        assert ls.mse(make(), [2, 2, 5], nan_policy="omit") == 2.5


@kinds(LABELS)
def test_text_labels(make):
    expected = close(references.value("log_loss", [1, 0, 1], [0.9, 0.2, 0.6]))
    p = np.array([0.9, 0.2, 0.6])
    y = make(["spam", "ham", "spam"])
    assert ls.log_loss(y, p, pos_label="spam") == expected
    assert ls.log_loss(y, np.column_stack([p, 1 - p]), labels=["spam", "ham"]) == expected

    y, p = make(["spam", "ham", None, "spam"]), [0.9, 0.2, 0.5, 0.6]
    with pytest.raises(ls.InputError, match="missing"):
        ls.log_loss(y, p, pos_label="spam")
    with pytest.warns(ls.OmittedRowsWarning):
        assert ls.log_loss(y, p, pos_label="spam", nan_policy="omit") == expected


@pytest.mark.parametrize(
    "values",
    [
        np.array([1 + 2j, 3]),
        np.array(["2020-01-01", "2020-01-02"], dtype="datetime64[D]"),
        ["a", "b"],
        [[1, 2], [3]],
        np.ones((2, 2, 2)),
        {1, 2},
        None,
    ],
    ids=["complex", "dates", "text", "ragged", "3-D", "set", "none"],
)
def test_what_is_not_a_column_of_real_numbers_is_refused(values):
    with pytest.raises(ls.InputError, match="y_true"):
        ls.mse(values, [1, 2])


def test_inputs_are_left_as_they_were():
    arrays = [np.array([1, np.nan, 3.0]), np.array([2, 2, 5.0]), np.array([1, 1, 4.0])]
    before = [array.copy() for array in arrays]
    ls.evaluate(*arrays[:2], ["r2", "msle"], sample_weight=arrays[2], nan_policy="omit", ci=None)
    for array, original in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(array, original)
        assert array.flags.writeable
