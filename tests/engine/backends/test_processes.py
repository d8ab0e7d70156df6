"""Races for the kernel cache, formulas that change between runs, threads, forks and workers."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lossmith as ls
from support import close, run_python

ROWS = 100_000

RACER = f"""
import sys, numpy as np, lossmith as ls, llvmlite.binding
print("ready", flush=True)
sys.stdin.read()
print(ls.mse(np.zeros({ROWS}), np.full({ROWS}, 3.0)))
"""


def test_eight_processes_start_at_once_on_an_empty_cache(tmp_path):
    command = [sys.executable, "-W", "error", "-c", RACER]
    environment = {**os.environ, "LOSSMITH_CACHE_DIR": str(tmp_path)}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    racers = [subprocess.Popen(command, env=environment, text=True, **pipes) for _ in range(8)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 8
    with ThreadPoolExecutor(8) as pool:
        printed = list(pool.map(lambda racer: racer.communicate(timeout=200), racers))
    assert printed == [("9.0\n", "")] * 8
    (kernel,) = tmp_path.iterdir()
    assert kernel.name.startswith("kernel_")


def test_a_changed_formula_or_constant_never_meets_an_old_kernel(tmp_path):
    script = """
import numpy as np, lossmith as ls
def make(scale):
    def loss(y, p):
        return {formula}
    return ls.objective(loss)
print(make({scale})(np.zeros({rows}), np.full({rows}, 3.0)))
"""
    runs = [("abs(p * scale - y)", 2), ("abs(p * scale - y)", 5), ("abs(p + scale - y)", 5)]
    scripts = [script.format(formula=formula, scale=scale, rows=ROWS) for formula, scale in runs]
    values = [run_python(code, LOSSMITH_CACHE_DIR=str(tmp_path)) for code in scripts]
    assert values == ["6.0", "15.0", "8.0"]
    assert list(tmp_path.glob("kernel_*"))


def test_many_threads_make_the_first_call_of_one_objective(tmp_path, monkeypatch):
    monkeypatch.setenv("LOSSMITH_CACHE_DIR", str(tmp_path))
    cubed = ls.objective(lambda y, p: abs(y - p) ** 3 + 0.125)
    start = threading.Barrier(16)

    def score(error):
        y = np.zeros(ROWS if error % 2 else 10)
        start.wait()
        return [cubed(y, y + error), ls.evaluate(y, y + error, "mae", ci=None)["mae"]]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(score, range(16))) == [close([e**3 + 0.125, e]) for e in range(16)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_compiles(tmp_path):
    code = """
import multiprocessing, threading, time
import numpy as np, lossmith as ls
from lossmith.engine.backends import compiler
y = np.zeros(1_000_000)
def score():
    return ls.mse(y, y + 3)
original, compiling = compiler.object_code, threading.Event()
def slowly(*arguments):
    compiling.set()
    time.sleep(0.2)
    return original(*arguments)
compiler.object_code = slowly
threading.Thread(target=score).start()
assert compiling.wait(60)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(score).get(60))
"""
    assert run_python(code, LOSSMITH_CACHE_DIR=str(tmp_path)) == "9.0"


def test_joblib_workers_score_and_return_accumulators():
    code = f"""
import joblib, numpy as np, lossmith as ls
doubled = ls.objective(lambda y, p: 2 * abs(y - p), name="doubled")
y = np.zeros({2 * ROWS})  # so large that the workers get a read-only memory map
def part(y, error):
    running = ls.Accumulator([doubled], ci=None)
    running.update(y, y + error)
    return running
first, second = joblib.Parallel(2)(joblib.delayed(part)(y, error) for error in (1, 4))
print(first.merge(second).result()["doubled"])
"""
    assert run_python(code) == "5.0"
