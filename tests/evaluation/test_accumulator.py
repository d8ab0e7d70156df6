"""An update or a merge that fails leaves an accumulator as it was."""

import numpy as np
import pytest

import lossmith as ls
from support import close, refuses


def fed(metrics=("mae", "median_absolute_error"), y=(1, 2), p=(2, 5), by=None, **options):
    running = ls.Accumulator(metrics, **options)
    running.update(y, p, by=by)
    return running


@pytest.mark.parametrize(
    ("y", "p", "options"),
    [
        ([1, np.nan], [1, 2], {}),
        ([1, 2], [1, np.inf], {}),
        ([1, 2], [1], {}),
        (["a", "b"], [1, 2], {}),
        ([[1, 2]], [[1, 2]], {}),
        ([1, 2], {"other": [1, 2]}, {}),
        ([1e308, 1e308], [0, 0], {}),
        ([1, 2], [1, 2], {"sample_weight": [1, -1]}),
        ([1, 2], [1, 2], {"by": ["a", "b"]}),
        ([1, 2], [1, 2], {"cluster": [1, 2]}),
    ],
)
def test_a_failed_update_changes_nothing(y, p, options):
    running = fed(details=True)
    before = running.result().to_json()
    with refuses():
        running.update(y, p, **options)
    assert running.result().to_json() == before
    running.update([0], [8])
    assert (running.result()["mae"], running.result()["median_absolute_error"]) == (4, 3)


def test_a_failed_first_update_does_not_choose_the_preset():
    running = ls.Accumulator()
    with refuses():
        running.update(["a", "b"], [0.5, 7], sample_weight=[1, -1])
    running.update([1, 2, 4], [2, 3, 5])
    assert running.result()["mae"] == close(1)


def scaled(factor):
    return [ls.objective(lambda y, p: factor * abs(y - p), name="loss")]


LABELS = {"y": ["a", "b"], "p": [0.25, 0.75]}
UNLIKE = {
    "metrics": ({}, {"metrics": ["mse"]}),
    "parameters": ({"metrics": ["huber(delta=1)"]}, {"metrics": ["huber(delta=2)"]}),
    "formulas of one name": ({"metrics": scaled(2)}, {"metrics": scaled(3)}),
    "levels": ({}, {"ci": 0.9}),
    "policies": ({}, {"nan_policy": "omit"}),
    "segments": ({}, {"by": ["a", "b"]}),
    "outputs": ({}, {"y": [[1, 2], [3, 4]], "p": [[1, 2], [3, 5]]}),
    "models": ({"p": {"a": [1, 3]}}, {"p": {"b": [1, 3]}}),
    "positive classes": [{"metrics": ["brier"], "pos_label": x, **LABELS} for x in "ab"],
}


@pytest.mark.parametrize("what", UNLIKE)
def test_unlike_accumulators_are_refused_and_both_kept(what):
    both = [fed(**options) for options in UNLIKE[what]]
    before = [running.result().to_json() for running in both]
    for one, other in (both, both[::-1]):
        with refuses("Cannot|models were"):
            one.merge(other)
    assert [running.result().to_json() for running in both] == before
