import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lossmith as ls
from lossmith.inputs.columns import as_labels
from lossmith.inputs.factorising import digests, factorise

RNG = np.random.default_rng(0)
ROWS = 140_000  # enough for two threads
DRAW = RNG.integers(5000, size=ROWS)
# Of every length about the kernel's limits, and alike but for one end or for their length.
WORDS = ["", "é", "1" + "a" * 16, "2" + "a" * 17, *("a" * k for k in range(1, 40))]
WORDS += [f"{k}{'x' * (k % 35)}" if k % 2 else f"{'x' * (k % 35)}{k}" for k in range(5000)]
TEXT = [WORDS[k] for k in DRAW]

NUMBERS = {
    "dense": DRAW,
    "gaps": DRAW * 3 - 700,
    "sparse": DRAW * 10**12 - 10**14,
    "huge": DRAW.astype(np.uint64) + 2**63,
    "bytes": DRAW.astype(np.uint8),
    "signed bytes": DRAW.astype(np.int8),
    "sparse int32": (DRAW * 400_000).astype(np.int32),
    "swapped": DRAW.astype(">i4"),
    "rising": np.arange(ROWS) * 1000,
    "all different": RNG.permutation(ROWS) * 1000,
    "flags": DRAW > 9,
    "floats": np.r_[DRAW / 7, -0.0, np.nan, -np.nan, np.inf],
    "float32": (DRAW / 7).astype(np.float32)[::-1],
    "text": np.array(TEXT),
    "short text": DRAW.astype("S4"),
}


@pytest.mark.parametrize("rows", [3, 600, None])
@pytest.mark.parametrize("kind", NUMBERS)
def test_arrays_are_numbered_as_numpy_does(kind, rows):
    values = NUMBERS[kind][:rows]
    (codes, labels), expected = factorise(values), np.unique(values, return_inverse=True)
    np.testing.assert_array_equal(labels, expected[0])
    np.testing.assert_array_equal(codes, expected[1])


CONTAINERS = {
    "list": list,
    "objects": lambda x: np.array(x, object),
    "pandas": pd.Series,
    "pandas index": pd.Index,
    "pandas objects": lambda x: pd.Series(x, dtype=object),
    "polars": pl.Series,
    "arrow": pa.array,
    "large": lambda x: pa.array(x, pa.large_string()),
    "views": lambda x: pa.array(x, pa.string_view()),
    "chunks": lambda x: pa.chunked_array([x[:99], x[99:]]),
}


@pytest.mark.parametrize("last", ["end", None])
@pytest.mark.parametrize("container", CONTAINERS)
def test_text_comes_back_from_its_codes(container, last):
    text = [*TEXT, last]
    column = as_labels(CONTAINERS[container](text)[5:], "by")
    assert len(column.labels) == len(set(text[5:]) - {None})
    assert np.array([*column.labels, None], object)[column.values].tolist() == text[5:]


def test_digests_tell_similar_texts_apart():
    texts = list({*WORDS, "a\n", "\na", "a\0", "ab", "ba", *map(str, range(100_000))})
    found = digests(texts)
    assert len(set(found.tolist())) == len(texts)
    assert digests(texts[::-1]).tolist() == found[::-1].tolist()


def test_a_unit_is_the_same_in_every_container():
    errors, running = RNG.random(ROWS), ls.Accumulator("rmse")
    for k, container in enumerate([np.array, pl.Series, pd.Series, list]):
        running.update(0 * errors[k::4], errors[k::4], per=container(TEXT[k::4]))
    expected = np.sqrt(pd.Series(errors**2).groupby(DRAW).mean())
    assert running.result()["rmse"] == pytest.approx(expected.mean(), rel=1e-12)


@pytest.mark.parametrize("kind", ["dense", "gaps", "sparse", "huge", "bytes", "signed bytes"])
def test_medians_of_many_groups(kind):
    errors, by = RNG.random(ROWS), NUMBERS[kind]
    found = ls.evaluate(0 * errors, errors, "median_absolute_error", by=by, ci=None).rows[1:]
    expected = pd.Series(errors).groupby(by).median()
    assert [row.group for row in found] == expected.index.tolist()
    np.testing.assert_allclose([row.value for row in found], expected, rtol=1e-15)
