"""Time contenders side by side, and print how lossmith stands against its targets."""

import os
import platform
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

OURS, TORCHMETRICS = "lossmith", "TorchMetrics"
SECTIONS = {}


def section(function):
    """Register a generator of results. Its name selects it, and its docstring is its heading."""
    assert SECTIONS.setdefault(function.__name__, function) is function, "the name is taken"
    return function


@dataclass(frozen=True)
class Settings:
    rows: int
    rounds: int
    seed: int = 0


@dataclass(frozen=True)
class Timing:
    """Seconds a call for each contender, and the ratios that lossmith must reach."""

    work: str
    seconds: dict
    within: dict = field(default_factory=dict)  # Our time ÷ theirs is at most this.
    faster: dict = field(default_factory=dict)  # Their time ÷ ours is at least this.

    HEADER = ("Work", OURS, "Against", "Its time", "Ratio", "Target", "Result")

    def lines(self):
        ours = self.seconds[OURS]
        for peer in dict.fromkeys([*self.within, *self.faster, *self.seconds]):
            if peer != OURS:
                theirs = self.seconds[peer]
                ratio = self._judge(peer, theirs / ours)
                yield self.work, duration(ours), peer, duration(theirs), *ratio

    def _judge(self, peer, speedup):
        if limit := self.within.get(peer):
            met = 1 / speedup <= limit
            return f"{1 / speedup:.2f}× its time", f"at most {limit}×", _verdict(met)
        ratio = f"{speedup:.1f}× faster" if speedup >= 1 else f"{1 / speedup:.2f}× slower"
        if least := self.faster.get(peer):
            return ratio, f"at least {least}×", _verdict(speedup >= least)
        return ratio, "", ""


@dataclass(frozen=True)
class Check:
    """A figure or a fact that has a target but no contender."""

    work: str
    measured: str
    target: str
    met: bool

    HEADER = ("Work", "Measured", "Target", "Result")

    def lines(self):
        yield self.work, self.measured, self.target, _verdict(self.met)


def race(contenders, rounds, *, unlike=()):
    """Each contender's best seconds a call, over interleaved rounds.

    An untimed first call compiles, and shows that all give the same answer, save those named in
    `unlike`.
    """
    answers = {name: call() for name, call in contenders.items()}
    for name in answers.keys() - set(unlike):
        np.testing.assert_allclose(answers[name], answers[OURS], rtol=1e-6, err_msg=name)

    best = dict.fromkeys(contenders, np.inf)
    for _ in range(rounds):
        for name, call in contenders.items():
            let_threads_sleep()
            best[name] = min(best[name], *_turn(call))
    return best


def quick_race(contenders, rounds=3):
    """The same with short turns and no check, for many cases. A slow call gets one turn."""
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(rounds):
        for name, call in contenders.items():
            if not 0.1 < best[name] < np.inf:
                best[name] = min(best[name], *_turn(call, 0.002))
    return best


def _turn(call, seconds=0.1):
    """Time calls back to back, so that each contender also runs with its own threads awake."""
    while seconds > 0:
        start = time.perf_counter()
        call()
        yield (spent := time.perf_counter() - start)
        seconds -= spent


def let_threads_sleep(step=0.02, patience=1.0):
    """BLAS and OpenMP threads spin after a call, which would slow whoever runs next."""
    for _ in range(round(patience / step)):
        used = time.process_time()
        time.sleep(step)
        if time.process_time() - used < step / 10:
            return


def fresh_process(code, **variables):
    """Run code in a new interpreter, with any extra environment, and give what it prints."""
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, text=True, env=os.environ | variables).strip()


def machine(packages):
    """A paragraph on the hardware and software, to stand with the figures."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.processor()
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    blas = {
        f"{pool['internal_api']} with {pool.get('architecture', 'default')} kernels"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    text = (
        f"{processor}, {cpus} CPUs, {platform.system()} {platform.machine()}. "
        f"Python {platform.python_version()}, {versions}. BLAS: {', '.join(sorted(blas))}."
    )
    overrides = sorted(
        f"{name}={value}"
        for name, value in os.environ.items()
        if name.startswith("OPENBLAS_") or name.endswith("_NUM_THREADS")
    )
    text += "" if not info.exists() or "avx512f" in info.read_text() else " No AVX-512."
    return text + (f" Set, and may slow a contender: {' '.join(overrides)}." if overrides else "")


def print_section(function, settings):
    """Print a section as Markdown while it runs, and give the number of missed targets."""
    print(f"\n### {function.__doc__.format(rows=f'{settings.rows:,}').rstrip('.')}")
    header, missed = None, 0
    for result in function(settings):
        if header != result.HEADER:
            header = result.HEADER
            print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for line in result.lines():
            print(f"| {' | '.join(line)} |", flush=True)
            missed += line[-1] == _verdict(False)
    return missed


def _verdict(met):
    return "met" if met else "**missed**"


def duration(seconds):
    unit, size = (
        ("s", 1) if seconds >= 0.9995 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    )
    return f"{seconds / size:.3g} {unit}"
