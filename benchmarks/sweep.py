"""Every catalogue function against the fastest library that has it. Prints Markdown."""

import argparse
import itertools
import sys
import time
from functools import cache, partial

import numpy as np

import lossmith as ls
from benchmarks.harness import OURS, let_threads_sleep
from benchmarks.peers import PARAMETERS, SKLEARN, peers
from benchmarks.topics.scoring import DOT, binary_data, regression_data
from lossmith.formula.readers import Outputs

SIZES = (100, 10_000, 1_000_000, 10_000_000)
FORMS = list(itertools.product(("float64", "float32"), (False, True)))
ROUNDS = 4
OUTCOMES = 4  # of a distribution, whose rows are fewer by this factor
ITEMS = 10  # of a query, in the same way


@cache
def data(task, rows, dtype):
    rng = np.random.default_rng(2)
    if task == "distribution":
        y, p = rng.dirichlet([2] * OUTCOMES, (2, rows // OUTCOMES))
    elif task == "retrieval":
        p = rng.normal(size=(rows // ITEMS, ITEMS))
        y = p + rng.normal(size=p.shape) > 1
    else:
        y, p = (regression_data if task == "regression" else binary_data)(rows)
    return tuple(x.astype(dtype) for x in (y, p, rng.uniform(0.5, 2, len(y))))


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_times(calls, rows):
    """As `harness.race`, with shorter turns. A call of over two seconds gets only one."""
    best, is_large = dict.fromkeys(calls, np.inf), rows >= 1_000_000
    for _ in range(ROUNDS):
        for name, call in calls.items():
            if not 2 < best[name] < np.inf:
                if is_large:
                    let_threads_sleep(step=0.005, patience=0.2)
                end = time.perf_counter() + (0.025 if is_large else 0.003)
                best[name] = min(best[name], timed(call))
                while time.perf_counter() < end:
                    best[name] = min(best[name], timed(call))
    return best


def measure(metric, dtype, weighted, sizes):
    """For each size, our time, each peer's, and for plain regression input that of `np.dot`."""
    task = "classes" if metric.task.has_classes else metric.task.name
    function = metric.with_params(**{k: x for k, x in PARAMETERS.items() if k in metric.params})
    function = function.with_params(k=1) if metric == ls.top_k_accuracy else function
    for rows in sizes:
        y, p, w = data(task, rows, dtype)
        w = w if weighted else None
        calls = {OURS: partial(function, *(y, p)[: metric.definition.arity], sample_weight=w)}
        value = calls[OURS]()
        for peer, call in peers(metric.name, y, p, w).items():
            if np.isclose(answer := float(call()), value, rtol=0.05):
                calls[peer] = call
            else:
                print(f"Left out: {peer}'s {metric} is {answer}, not {value}.", file=sys.stderr)
        if task == "regression" and (dtype, weighted) == FORMS[0]:
            calls[DOT] = partial(np.dot, y, p)
        theirs = best_times(calls, rows)
        own, dot = theirs.pop(OURS), theirs.pop(DOT, None)
        yield own, theirs, dot


def row(metric, sizes):
    """The table's cells, and the speed-up of each form at the largest size."""
    runs = [list(measure(metric, *form, sizes)) for form in FORMS]
    speedups = np.array(
        [[min(theirs.values(), default=np.nan) / own for own, theirs, _ in run] for run in runs]
    )
    against = [times[SKLEARN] / own for run in runs for own, times, _ in run if SKLEARN in times]
    own, theirs, dot = runs[0][-1]
    cells = [f"`{metric.name}`"]
    cells += [f"{_marked(np.fmin(*x[:2]))} / {_marked(np.fmin(*x[2:]))}" for x in speedups.T]
    cells += [min(theirs, key=theirs.get, default="none"), _marked(min(against)) if against else ""]
    return [*cells, f"{own / dot:.2f}" if dot else ""], speedups[:, -1]


def _marked(speedup):
    if np.isnan(speedup):  # no peer has the function in that form
        return "–"
    return f"{speedup:.1f}" if speedup >= 1 else f"**{speedup:.2f}**"


def chart(speedups, rows, path):
    from matplotlib.figure import Figure

    names = [name for name in speedups if not np.isnan(speedups[name][0])]
    names.sort(key=lambda name: np.nanmin(speedups[name]))
    figure = Figure((7, 0.2 * len(names) + 1.2), layout="constrained")
    axes = figure.subplots()
    for k, (dtype, weighted) in enumerate(FORMS):
        label, marker = dtype + ", weighted" * weighted, "ox"[weighted]
        axes.plot(
            [speedups[name][k] for name in names], names, marker, c=f"C{k // 2}", label=label, ms=4
        )
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.set_xlabel(f"Times faster than the fastest peer, {rows:,} rows")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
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
    plain = [m for m in ls.metrics() if not (m.definition.columns or isinstance(m.reader, Outputs))]
    for metric in map(ls.get, options.names or plain):
        cells, speedups[metric.name] = row(metric, options.sizes)
        print(f"| {' | '.join(cells)} |", flush=True)
    if options.chart:
        chart(speedups, options.sizes[-1], options.chart)


if __name__ == "__main__":
    main()
