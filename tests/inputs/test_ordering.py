"""The order of many segments' labels."""

import numpy as np
import pytest

import lossmith as ls
from lossmith.report.rows import MISSING

PIECES = "a", "B", "é", "😀", " ", "\n", "\x01", "customer/europe/"


def listed_by_a_report(labels):
    shuffled = np.array(labels, object)[np.random.default_rng(0).permutation(len(labels))]
    zeros = np.zeros(len(labels))
    return [row.group for row in ls.evaluate(zeros, zeros, "mae", by=shuffled, ci=None).rows[1:]]


@pytest.mark.parametrize("start", ["", "shop ", "https://example.org/a/long/path/"])
@pytest.mark.parametrize("pieces", [PIECES, (*PIECES, "\0"), tuple("bcdghjkl")])
def test_text_is_in_the_order_of_its_characters(start, pieces):
    random = np.random.default_rng(1)
    drawn = (random.integers(len(pieces), size=random.integers(1, 7)) for _ in range(1500))
    labels = sorted({start + "".join(pieces[k] for k in each) for each in drawn})
    assert listed_by_a_report(labels) == labels


@pytest.mark.parametrize("count", [3, 1000])
def test_text_that_spells_numbers_comes_first_by_size_and_a_missing_label_last(count):
    labels = ["-inf", "-1e3", "-2", " 0.5", "01", "1", "True", *map(str, range(2, count))]
    labels += ["1e9", "A", "nan", "z"]
    assert listed_by_a_report([*labels, None]) == [*labels, MISSING]
