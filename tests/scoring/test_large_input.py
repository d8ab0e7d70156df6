"""Inputs large enough for kernels and threads, and what a fresh process loads."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import metrics as sk

import lossmith as ls
from lossmith.inputs.labels import SAMPLE
from support import Subject, close, is_its_own_case, run_python, subjects

ROWS = 1_000_003  # A prime, so the last block and the last chunk are both partial.

SCORE = f"""
import threading
import numpy as np
import lossmith as ls

y, p, w = np.random.default_rng(0).uniform(size=(3, {3 * ROWS}))
def score():
    report = ls.evaluate(y, p, ["mae", "mse", "rmse", "max_error", "r2", "msle"], sample_weight=w)
    return [row.value.hex() for row in report.rows]
"""


@subjects(lambda metric: is_its_own_case(metric) and metric.name != "adjusted_r2")
def test_many_copies_of_a_sample_score_as_the_sample_does(subject):
    y, p, w = subject.sample(61)
    rows = np.arange(ROWS) % 61
    expected = subject.reference(y, p, w * np.bincount(rows))
    assert subject(y[rows], p[rows], sample_weight=w[rows]) == close(expected)


def test_large_input_that_needs_converting():
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 200, ROWS, dtype=np.uint8), rng.uniform(0, 200, 2 * ROWS)
    p = p.astype(np.float32)[::-2]
    assert ls.r2(y, p) == close(sk.r2_score(y.astype(float), p.astype(float)))


def test_large_input_with_missing_rows():
    y, p, _ = Subject("r2", {}).sample(ROWS)
    y[:300_000] = p[::1000] = math.nan
    kept = ~np.isnan(y + p)
    with pytest.warns(ls.OmittedRowsWarning, match=f"{ROWS - kept.sum():,}"):
        assert ls.r2(y, p, nan_policy="omit") == close(sk.r2_score(y[kept], p[kept]))


def test_the_number_of_threads_changes_no_bit():
    results = {
        run_python(SCORE + "print(score())", LOSSMITH_NUM_THREADS=n) for n in ("1", "2", "64")
    }
    assert len(results) == 1


@pytest.mark.parametrize("variable", ["LOSSMITH_NUM_THREADS", "OMP_NUM_THREADS"])
def test_a_limit_of_one_starts_no_thread(variable):
    assert run_python(SCORE + "score(); print(threading.active_count())", **{variable: "1"}) == "1"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_cpus_that_the_process_may_use():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run_python(pin + SCORE + "score(); print(threading.active_count())") == "1"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_score():
    fork = """
import multiprocessing
before = score()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(score).get(60) == before)
"""
    assert run_python(SCORE + fork) == "True"


def test_callers_may_score_from_their_own_threads():
    y, p, _ = Subject("mse", {}).sample(ROWS)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda shift: ls.mse(y, p + shift), range(8)))
    assert results == close([np.mean((y - (p + shift)) ** 2) for shift in range(8)])


def test_small_input_loads_nothing_heavy():
    code = """
import sys
import lossmith as ls

ls.mse([1, 2], [2, 4])
ls.log_loss(["a", "b"], [0.5, 0.5], pos_label="a")
ls.evaluate([1, 2], [2, 4], ci=None)
ls.roc_auc([0, 1], [0.2, 0.6])
ls.objective(lambda y, p: (y - p) ** 4).gradient_hessian([1, 2], [2, 4])
heavy = "scipy sklearn pandas polars pyarrow narwhals torch rich typer joblib"
print([name for name in heavy.split() if name in sys.modules])
"""
    assert run_python(code) == "[]"


def test_large_input_runs_on_a_kernel_that_later_processes_reuse(tmp_path):
    code = f"import numpy as np, lossmith as ls; print(ls.mse(np.ones({ROWS}), np.zeros({ROWS})))"

    def cache_after_a_run():
        assert run_python(code, LOSSMITH_CACHE_DIR=str(tmp_path)) == "1.0"
        return {file: file.stat().st_mtime_ns for file in tmp_path.rglob("kernel_*")}

    compiled = cache_after_a_run()
    assert compiled
    assert cache_after_a_run() == compiled


def test_a_million_distinct_probabilities_are_not_classes_though_a_sample_is_whole():
    p, draws = np.random.default_rng(0).random((2, 1_100_000))
    p[:: len(p) // SAMPLE + 1] = 0
    assert ls.accuracy(draws < p, p) == close(np.mean((draws < p) == (p > 0.5)))


@pytest.mark.parametrize("rows", [200, 70_000])
def test_ranks_and_medians_neither_change_their_input_nor_follow_it_afterwards(rows):
    random = np.random.default_rng(0)
    y, (a, b, w) = random.random(rows) < 0.4, random.random((3, rows))
    by = random.integers(3, size=rows, dtype=np.int32)
    given, metrics = (y, a, b, w, by), ["roc_auc", "median_absolute_error", "spearman"]
    copies = [x.copy() for x in given]

    def compared(y, a, b, w, by):
        return ls.compare(y, {"a": a, "b": b}, metrics, sample_weight=w, by=by)

    found, running = compared(*given), ls.Accumulator(metrics)
    running.update(y, a)
    values = [ls.get(name)(y, a) for name in metrics]
    assert all(map(np.array_equal, given, copies))
    for x in given:
        x[:] = 0
    assert found.to_json() == compared(*copies).to_json()
    assert [running.result()[name] for name in metrics] == pytest.approx(values)
