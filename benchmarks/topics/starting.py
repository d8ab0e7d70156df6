"""New processes: imports, first calls and compilation."""

import compileall
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import lossmith
from benchmarks.harness import OURS, Check, Timing, fresh_process, quick_race, section

SKLEARN, SKLEARN_IMPORT = "scikit-learn", "importing `sklearn.metrics`"

TIMED = """
import time
start = time.perf_counter()
import numpy as np
{work}
print(time.perf_counter() - start)
"""
ROWS = "import lossmith as ls; y, *p = np.random.default_rng(0).random({}); "
FIRST_CALL = ROWS.format((2, 70_000)) + "ls.mse(y, *p)"
COLD = {
    "a new formula": ROWS.format((2, 70_000))
    + "ls.objective(lambda y, p: np.where(y > p, 3.0, 1.0) * (y - p) ** 2)(y, *p)",
    "`evaluate` of forty models, 70,000 rows": ROWS.format((41, 70_000))
    + "ls.evaluate(y, dict(enumerate(p)))",
    "`compare` of forty models": ROWS.format((41, 70_000)) + "ls.compare(y, dict(enumerate(p)))",
    "`r2` of 5,000 columns": ROWS.format((2, 200, 5000)) + "ls.r2(y, *p)",
    "derivatives of `quantile_loss` at 99 levels": ROWS.format((100, 1000))
    + "ls.quantile_loss.gradient_hessian(y, np.transpose(p), levels=np.arange(1, 100) / 100)",
}


def seconds(work, **variables):
    """The imports count, and the interpreter's own start does not."""
    return float(fresh_process(TIMED.format(work=work), **variables))


def with_empty_cache(work):
    with TemporaryDirectory() as cache:
        return seconds(work, LOSSMITH_CACHE_DIR=cache)


def the_import(rounds):
    """It also gives lossmith its bytecode, as an installer does."""
    compileall.compile_dir(Path(lossmith.__file__).parent, quiet=2)
    return {SKLEARN_IMPORT: min(seconds("import sklearn.metrics") for _ in range(rounds))}


@section
def startup(settings):
    """A new process, with its imports."""
    cold, warm, reused, peer = [], [], True, the_import(settings.rounds)
    for _ in range(settings.rounds):
        with TemporaryDirectory() as cache:
            cold.append(seconds(FIRST_CALL, LOSSMITH_CACHE_DIR=cache))
            written = _files(cache)
            warm.append(seconds(FIRST_CALL, LOSSMITH_CACHE_DIR=cache))
            reused &= bool(written) and _files(cache) == written
    for cache, times, limit in (("a warm", warm, 0.35), ("an empty", cold, 0.6)):
        work = f"`mse` of 70,000 rows, {cache} cache"
        yield Timing(work, {OURS: min(times), **peer}, within={SKLEARN_IMPORT: limit})

    programs = {
        OURS: "from lossmith import mse",
        SKLEARN: "from sklearn.metrics import mean_squared_error as mse",
    }
    calls = {k: partial(fresh_process, f"{x}; mse([1, 2], [2, 4])") for k, x in programs.items()}
    yield Timing("`mse` of 2 rows", _whole(calls, settings.rounds), faster={SKLEARN: 4})

    with TemporaryDirectory() as folder:
        path = Path(folder, "small.csv")
        path.write_text("y,p\n" + "".join(f"{k},{k + k % 7}.5\n" for k in range(100)))
        command = [sys.executable, "-m", "lossmith", "score", path, "--truth=y", "--pred=p"]
        calls = {
            OURS: partial(subprocess.check_output, command),
            SKLEARN_IMPORT: partial(fresh_process, "import sklearn.metrics"),
        }
        times = _whole(calls, settings.rounds)
    yield Timing("`lossmith score` of 100 rows", times, within={SKLEARN_IMPORT: 0.75})
    yield Check("a later process loads from the cache", "yes" if reused else "no", "yes", reused)


@section
def compiling(settings):
    """The imports and a first call, in a new process with an empty cache."""
    peer = the_import(settings.rounds)
    for work, code in COLD.items():
        ours = min(with_empty_cache(code) for _ in range(settings.rounds))
        yield Timing(work, {OURS: ours, **peer}, within={SKLEARN_IMPORT: 2})


def _whole(calls, rounds):
    """Whole processes, after one of ours that fills the cache."""
    calls[OURS]()
    turns = [quick_race(calls, 1) for _ in range(rounds)]
    return {name: min(turn[name] for turn in turns) for name in calls}


def _files(folder):
    """A process that compiled again would add or rewrite some of these."""
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}
