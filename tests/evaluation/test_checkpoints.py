"""`state_dict` and `load_state_dict`."""

import copy
import gzip
import io
import json
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lossmith as ls
from damage import damaged_copies
from lossmith.evaluation.checkpoints import VERSION
from streams import STREAMS, assert_same, at_once, blank, feed
from support import refuses, subjects

pytestmark = pytest.mark.parametrize("back_end", ["arrays"], indirect=True)

# For each version, every stream's state after 24 rows, as JSON. Never write these files again.
STORED = Path(__file__).parent / "stored"


def loaded(running, state):
    running.load_state_dict(state)
    return running


def assert_resumes(name, state):
    running = feed(loaded(blank(name), state), name, 24)
    assert_same(running.result(), at_once(name))
    if isinstance(STREAMS[name][3], dict):
        baseline = STREAMS[name][1].get("baseline", "b")
        assert_same(running.compare(baseline), at_once(name, ls.compare, baseline=baseline))


@pytest.mark.parametrize("name", STREAMS)
def test_a_run_resumes_from_torchs_safe_loader(name, back_end):
    torch = pytest.importorskip("torch")
    torch.save({"metrics": feed(blank(name), name, stop=24).state_dict()}, file := io.BytesIO())
    assert_resumes(name, torch.load(io.BytesIO(file.getvalue()), weights_only=True)["metrics"])


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_version_still_loads(version, back_end):
    states = json.loads(gzip.decompress((STORED / f"states-{version}.json.gz").read_bytes()))
    assert len(states) >= 13
    for name, state in states.items():
        assert state["version"] == version
        assert_resumes(name, state)


@subjects()
def test_every_metric_is_stored_whole(subject, back_end):
    y, p, w = subject.sample(12)
    running = ls.Accumulator([subject.metric])
    running.update(y, p, sample_weight=w, columns=subject.columns(y))
    again = loaded(running.emptied(), json.loads(json.dumps(running.state_dict())))
    assert_same(again.result(), running.result())


def test_totals_are_found_by_name(back_end):
    state = json.dumps(feed(blank("moments"), "moments", stop=24).state_dict())
    assert "mean 1 of mae for model 2" in state
    assert_resumes("moments", json.loads(state, object_pairs_hook=lambda x: dict(x[::-1])))


def test_loading_replaces_the_rows(back_end):
    running = loaded(feed(blank("preset"), "preset"), blank("preset").state_dict())
    assert_same(feed(running, "preset").result(), at_once("preset"))


LABELS = [
    [True, False],
    [0.5, 2**70],
    np.array([b"", b"a"]),
    [Decimal("0.1"), Decimal("0.2")],
    [datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 2, tzinfo=UTC)],
    [time(1), time(2)],
    [timedelta(1), timedelta(2)],
    pd.Series([("a", 1), ("b", 2)]),
    pd.Series(pd.to_datetime(["2024-01-01", "2024-02-01"])),
    pd.Series(pd.to_timedelta([1, 2], "h")),
    pd.Series(pd.period_range("2024-01", periods=2, freq="M")),
    pd.cut(pd.Series([1, 7]), [0, 5, 10]),
    pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
]


@pytest.mark.parametrize("by", LABELS)
def test_groups_keep_their_labels(by, back_end):
    running = ls.Accumulator("mae")
    running.update([1, 2], [2, 5], by=by)
    again = loaded(ls.Accumulator("mae"), json.loads(json.dumps(running.state_dict())))
    for each in (running, again):
        each.update([1, 2], [4, 7], by=by)
    assert again.result().rows == running.result().rows
    assert [row.n for row in again.result().rows] == [4, 2, 2]


def test_a_label_of_an_unknown_type_is_refused(back_end):
    running = ls.Accumulator("mae")
    running.update([1], [2], by=np.array([Path("a")]))
    with refuses("Path", "as text"):
        running.state_dict()


def own(formula):
    return [ls.objective(formula, name="loss")]


def test_a_formula_may_be_spelt_differently_but_not_changed(back_end):
    running = ls.Accumulator(own(lambda y, p: abs(y - p)))
    running.update([1, 2], [2, 5])
    respelt = ls.Accumulator(own(lambda y, p: np.maximum(y, p) - np.minimum(y, p)))
    assert loaded(respelt, running.state_dict()).result()["loss"] == 2
    with refuses("loss", "another formula"):
        loaded(ls.Accumulator(own(lambda y, p: 2 * abs(y - p))), running.state_dict())


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(back_end):
    running = feed(blank("labels"), "labels")
    state, metrics = running.state_dict(), STREAMS["labels"][0]
    damaged = copy.deepcopy(state)
    del damaged["progress"]["choices"][0]["by baseline"][0]["cells"]
    for bad, words in [
        (state | {"version": VERSION + 1}, "Upgrade"),
        ({"weight": 1}, "state_dict"),
        (damaged, "damaged"),
        (ls.Accumulator("mae").state_dict(), "metrics=.*mae"),
        (ls.Accumulator(metrics, ci=0.9).state_dict(), "ci=0.9"),
        (ls.Accumulator(metrics, pos_label="dog").state_dict(), "pos_label"),
    ]:
        with refuses(words):
            running.load_state_dict(bad)
    assert_same(running.result(), at_once("labels"))


@pytest.mark.parametrize("name", ["moments", "groups", "units"])
def test_a_damaged_state_is_refused_or_gives_the_same_scores(name, back_end):
    running = feed(blank(name), name)
    expected, refused = running.result(), 0
    for state in damaged_copies(running.state_dict(), 50):
        try:
            running.load_state_dict(state)
        except ls.InputError:
            refused += 1
        else:
            assert_same(running.result(), expected)
    assert refused > 40
