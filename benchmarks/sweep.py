"""Every catalogue function against the fastest library that has it. Prints Markdown."""

import argparse
import itertools
import sys
import time
from functools import cache, partial

import numpy as np

import lossmith as ls
from benchmarks.harness import let_threads_sleep
from benchmarks.peers import SKLEARN, peers
from benchmarks.topics.scoring import binary_data, regression_data

SIZES = (100, 10_000, 1_000_000, 10_000_000)
FORMS = list(itertools.product(("float64", "float32"), (False, True)))
OUTCOMES = 4  # of a distribution, whose rows are fewer by this factor
CONTENDER = 2.5  # a peer this many times slower than the best at a million rows is not run on more


@cache
def data(task, rows, dtype):
    rng = np.random.default_rng(2)
    if task == "distribution":
        y, p = rng.dirichlet([2] * OUTCOMES, (2, rows // OUTCOMES))
    else:
        y, p = (regression_data if task == "regression" else binary_data)(rows)
    return tuple(x.astype(dtype) for x in (y, p, rng.uniform(0.5, 2, len(y))))


def seconds(call, rows):
    """The answer of a first call, which also compiles, and the best time of those after it."""
    if rows >= 1_000_000:
        let_threads_sleep(step=0.005, patience=0.2)
    start = time.perf_counter()
    answer, times = float(call()), []
    if (first := time.perf_counter() - start) > 1:
        return answer, first
    while sum(times) < (0.025 if rows >= 1_000_000 else 0.005) or len(times) < 2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return answer, min(times)


def measure(metric, dtype, weighted, sizes):
    """For each size, our time and each peer's."""
    task = metric.task if metric.task in ("regression", "distribution") else "classes"
    function = metric.with_params(n_features=3) if "n_features" in metric.params else metric
    outrun = set()
    for rows in sizes:
        y, p, w = data(task, rows, dtype)
        w = w if weighted else None
        arrays = (y, p)[: metric.definition.arity]
        ours = partial(function, *arrays, sample_weight=w)
        ours()
        (value, own), theirs = seconds(ours, rows), {}
        for peer, call in peers(metric.name, y, p, w).items():
            if peer not in outrun:
                answer, taken = seconds(call, rows)
                if np.isclose(answer, value, rtol=0.05):
                    theirs[peer] = taken
                else:
                    print(
                        f"Left out: {peer} gives {answer} for {metric}, not {value}.",
                        file=sys.stderr,
                    )
        if rows >= 1_000_000:
            outrun |= {peer for peer, t in theirs.items() if t > CONTENDER * min(theirs.values())}
        yield own, theirs


def row(metric, sizes):
    """The table's cells, and the speed-up of each form at the largest size."""
    runs = [list(measure(metric, *form, sizes)) for form in FORMS]
    speedups = np.array([[min(theirs.values()) / own for own, theirs in run] for run in runs])
    against = [theirs[SKLEARN] / own for run in runs for own, theirs in run if SKLEARN in theirs]
    (own, theirs), (y, p, _) = runs[0][-1], data("regression", sizes[-1], "float64")
    cells = [f"`{metric.name}`", *(f"{_marked(x.min())}–{x.max():.1f}" for x in speedups.T)]
    cells += [min(theirs, key=theirs.get), _marked(min(against)) if against else ""]
    dot = seconds(partial(np.dot, y, p), sizes[-1])[1] if metric.task == "regression" else None
    return [*cells, f"{own / dot:.1f}" if dot else ""], speedups[:, -1]


def _marked(speedup):
    return f"{speedup:.1f}" if speedup >= 1 else f"**{speedup:.2f}**"


def chart(speedups, rows, path):
    from matplotlib.figure import Figure

    names = sorted(speedups, key=lambda name: min(speedups[name]))
    figure = Figure((7, 0.2 * len(names) + 1.2), layout="constrained")
    axes = figure.subplots()
    for k, (dtype, weighted) in enumerate(FORMS):
        label, marker = dtype + ", weighted" * weighted, "ox"[weighted]
        axes.plot(
            [speedups[name][k] for name in names], names, marker, c=f"C{k // 2}", label=label, ms=4
        )
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel=f"Times faster than the fastest peer, {rows:,} rows")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("names", nargs="*", help="functions (default: all)")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--chart", metavar="PNG")
    options = parser.parse_args()
    header = ["Function", *(f"{rows:,}" for rows in options.sizes)]
    header += ["Fastest peer", "Least against scikit-learn", "Time ÷ `np.dot`"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    speedups = {}
    for metric in map(ls.get, options.names or ls.metrics()):
        cells, speedups[metric.name] = row(metric, options.sizes)
        print(f"| {' | '.join(cells)} |", flush=True)
    if options.chart:
        chart(speedups, options.sizes[-1], options.chart)


if __name__ == "__main__":
    main()
