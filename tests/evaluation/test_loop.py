"""An accumulator in a training loop."""

import json
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import lossmith as ls
from streams import AMOUNTS, STREAMS, Y, assert_same, at_once, blank, feed
from support import close, refuses

on_arrays = pytest.mark.parametrize("back_end", ["arrays"], indirect=True)


def test_reset_forgets_the_rows_the_models_and_the_preset():
    running = feed(ls.Accumulator(), "preset")
    running.reset()
    with refuses("empty"):
        running.result()
    running.update([1, 2, 4], [2, 3, 7])
    assert running.result()["mae"] == close(5 / 3)


class TestCompare:
    @on_arrays
    @pytest.mark.parametrize("name", [k for k, x in STREAMS.items() if isinstance(x[3], dict)])
    def test_it_is_that_of_all_the_rows(self, name, back_end):
        running = feed(blank(name), name, stop=16).merge(feed(blank(name), name, 16))
        for baseline in [None, *(STREAMS[name][3] if running.baseline is None else ())]:
            found = running.compare(baseline)
            expected = at_once(name, ls.compare, baseline=baseline)
            assert_same(found, expected)
            assert_same(found.scores, expected.scores)

    @on_arrays
    def test_rows_in_time_order(self, back_end):
        running = feed(ls.Accumulator("mae", baseline="c", time_ordered=True), "moments")
        expected = ls.compare(Y, AMOUNTS, "mae", baseline="c", time_ordered=True)
        assert_same(running.compare(), expected)
        with refuses("time="):
            running.merge(running)

    @on_arrays
    def test_the_plots_follow_the_baseline(self, back_end):
        running = feed(ls.Accumulator("mae", details=True), "moments", step=48)
        expected = ls.compare(Y, AMOUNTS, "mae", baseline="b", details=True)
        assert running.compare("b").to_html() == expected.to_html()

    @pytest.mark.parametrize(
        ("options", "models", "words"),
        [
            ({}, "b", "two models"),
            ({}, "ac", "no model 'b'"),
            ({"ci": None}, "ab", "level"),
            ({"paired": False}, "ab", "paired=False"),
            ({"baseline": "a"}, "ab", "baseline='b'"),
            ({}, "abcde", "baseline='b'"),
        ],
    )
    @on_arrays
    def test_what_was_not_kept_is_refused(self, options, models, words, back_end):
        running = ls.Accumulator("mae", **options)
        running.update([1, 2], dict.fromkeys(models, (1, 3)))
        with refuses(words):
            running.compare("b")


class TestSmallBatches:
    """They wait to be folded together, which must never show."""

    @pytest.mark.parametrize("name", ["outputs", "medians", "class columns"])
    def test_they_score_as_one(self, name):
        running = feed(blank(name), name, step=5)
        assert running._backlog.rows
        assert_same(running.result(), at_once(name))
        assert_same(pickle.loads(pickle.dumps(running)).result(), at_once(name))

    @pytest.mark.parametrize("picks", [False, True])
    def test_a_long_stream_through_one_buffer(self, picks):
        rng, running = np.random.default_rng(0), ls.Accumulator(["accuracy", "f1(average=macro)"])
        y, p = rng.integers(0, 5, (600, 8)), rng.dirichlet(np.ones(5), (600, 8))
        given = p.argmax(-1) if picks else p
        labels, scores = y[0].copy(), given[0].copy()
        for labels[:], scores[:] in zip(y, given, strict=True):
            running.update(labels, scores)
        y, picked, report = y.ravel(), p.argmax(-1).ravel(), running.result()
        assert report["accuracy"] == close(np.mean(y == picked))
        assert report["f1"] == close(sk.f1_score(y, picked, average="macro"))

    def test_wide_rows_are_copied(self):
        rng, running = np.random.default_rng(0), ls.Accumulator("roc_auc")
        y, p = rng.integers(0, 8, (6, 9000)), rng.dirichlet(np.ones(8), (6, 9000))
        scores = p[0].copy()
        for labels, scores[:] in zip(y, p, strict=True):
            running.update(labels, scores)
        expected = sk.roc_auc_score(y.ravel(), p.reshape(-1, 8), multi_class="ovr")
        assert running.values()["roc_auc"] == close(expected)

    @pytest.mark.parametrize(
        ("metric", "y", "p", "words"),
        [
            ("mae", [0.0, np.nan], [0.5, 0.5], "row 1"),
            ("mae", [0.0, 1.0], [0.5], "unequal"),
            ("mae", [1e308, 1e308], [0.5, 0.5], "overflows"),
            ("mae", pd.Series([0.0, 1.0]), pd.Series([0.5, 0.5], [1, 0]), "indexes"),
            ("log_loss", [0.0, 1.0], [0.5, 1.5], "outside"),
            ("log_loss", [-1.0, 1.0], [0.5, 0.5], "-1"),
            (ls.objective(lambda y, p: np.sqrt(p)), [0.0, 1.0], [0.5, -1.0], "NaN"),
        ],
    )
    def test_an_error_comes_from_the_update_at_fault(self, metric, y, p, words):
        running = ls.Accumulator([metric])
        for _ in range(3):
            running.update([0.0, 1.0], [0.25, 0.5])
        with refuses(words):
            running.update(y, p)
        (row,) = running.result().rows
        assert (row.value, row.n) == (close(ls.get(metric)([0, 1], [0.25, 0.5])), 6)

    def test_a_batch_of_positives_does_not_hide_the_negative_label(self):
        running = ls.Accumulator("log_loss")
        for y in ([-1, 1], [1, 1]):
            running.update(y, [0.25, 0.5])
        with refuses("-1"):
            running.update([0, 1], [0.25, 0.5])

    def test_a_result_changes_no_later_bit(self):
        asked, plain = ls.Accumulator("r2"), ls.Accumulator("r2")
        for y, p in np.random.default_rng(0).normal(size=(20, 2, 7)):
            for running in (asked, plain):
                running.update(y, p)
            asked.result()
        assert asked.result().rows == plain.result().rows


RANK = """
import json, sys
import torch.distributed as dist
from streams import blank, feed
from support import running_on

rank, found = int(sys.argv[1]), []
dist.init_process_group("gloo", f"tcp://127.0.0.1:{sys.argv[2]}", rank=rank, world_size=2)
with running_on("arrays"):
    for name in ("groups", "preset"):
        running = feed(blank(name), name, 0, 16 * rank).sync()  # rank 0 has no rows
        assert {row.n for row in running.sync().result().rows if row.group is None} == {16}
        feed(running, name, 16 + 8 * rank, 24 + 8 * rank)
        resumed = blank(name)
        resumed.load_state_dict(running.state_dict())
        feed(resumed.sync(), name, 32 + 8 * rank, 40 + 8 * rank)
        found.append(resumed.sync().sync().state_dict())
dist.destroy_process_group()
with open(f"{rank}.json", "w") as file:
    json.dump(found, file)
"""


@on_arrays
def test_ranks_count_each_row_once(back_end, tmp_path):
    pytest.importorskip("torch")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    env["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    commands = ([sys.executable, "-c", RANK, rank, port] for rank in "01")
    ranks = [subprocess.Popen(command, env=env, cwd=tmp_path) for command in commands]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    assert first == second
    for name, state in zip(("groups", "preset"), first, strict=True):
        running = blank(name)
        running.load_state_dict(state)
        assert running.sync() is running  # which does nothing in one process
        assert_same(running.result(), at_once(name))


class TestFlat:
    def test_keys_name_what_varies(self):
        y, p, by = [1, 2, 3], [1, 4, 7], ["a", "a", None]
        assert ls.evaluate(y, p, ["mae"]).to_flat("val/") == {"val/mae": 2}
        assert ls.evaluate(y, {"old": p, "new": y}, ["mae"], by=[by, [0, 0, 1]]).to_flat() == {
            **{"old/mae": 2, "old/mae/a/0": 1, "old/mae/(missing)/1": 4},
            **{"new/mae": 0, "new/mae/a/0": 0, "new/mae/(missing)/1": 0},
        }

    def test_each_class_has_a_key(self):
        running = ls.Accumulator(["recall(average=None)"])
        running.update(["cat", "cat", "dog"], ["cat", "dog", "dog"])
        again = running.emptied()
        again.load_state_dict(running.state_dict())
        assert again.result().to_flat() == {"recall[cat]": 0.5, "recall[dog]": 1}

    def test_intervals_and_tests(self):
        comparison = ls.compare(Y, {k: AMOUNTS[k] for k in "ab"}, ["mae", "max_error"])
        flat, row = comparison.to_flat(intervals=True), comparison.rows[0]
        assert (flat["b/mae"], flat["b/mae/p_value"]) == (row.difference, row.p_value)
        assert "b/max_error/low" not in flat
        assert set(map(type, flat.values())) == {float}

    def test_no_value_overwrites_another(self):
        with refuses("mae/low"):
            ls.evaluate(Y, AMOUNTS["a"], ["mae"], by=["low"] * 48).to_flat(intervals=True)
