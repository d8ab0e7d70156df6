"""Draw cases from the whole grid, time each against its fastest peer, and print the worst.

A case that no peer has is set against the time to read its data.
"""

import argparse
import io
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch

import lossmith as ls
from benchmarks import grid
from benchmarks.harness import OURS, duration, quick_race
from benchmarks.peers import grouped_in_polars, peers
from lossmith.cli import main as command

READING = "reading"
BATCHES = 10  # for an accumulator
FEW = 100_000  # values. With fewer, reading is so quick that a ratio shows only the cost of a call.
HOLD = {
    "NumPy": np.asarray,
    "list": np.ndarray.tolist,
    "pandas": lambda x: pd.Series(x) if x.ndim == 1 else pd.DataFrame(x),
    "Polars": lambda x: pl.Series(x) if x.ndim == 1 else pl.DataFrame(x, orient="row"),
    "Arrow": lambda x: pa.array(x) if x.ndim == 1 else pa.table(pl.DataFrame(x, orient="row")),
    "torch": torch.from_numpy,
}


class Result(NamedTuple):
    ratio: float  # our time ÷ the other's
    case: grid.Case
    ours: float
    against: str


def held(case, arrays):
    """Frames have no third axis."""
    is_frame = case.holder in ("pandas", "Polars", "Arrow")
    return {k: x if is_frame and x.ndim > 2 else HOLD[case.holder](x) for k, x in arrays.items()}


def in_python(case, arrays):
    """The call. It gives the overall score, where there is one."""
    metric, level = case.metric, 0.95 if case.intervals else None

    def arguments(arrays):
        given = held(case, arrays)
        y, p = given.pop("y"), given.pop("p")
        if columns := {name: given.pop(name) for name in metric.definition.columns}:
            given["columns"] = columns
        return y if metric.task.has_truth else None, p, given

    y, p, given = arguments(arrays)
    if case.interface == "call":
        sides = (y, p)[-metric.definition.arity :]
        return partial(metric, *sides, reduction=case.reduction, **given, **case.options)
    if case.interface == "gradient_hessian":
        return partial(metric.gradient_hessian, y, p, **given, **case.options)
    if case.interface == "evaluate":
        return partial(ls.evaluate, y, p, [metric], ci=level, **given, **case.options)
    if case.interface == "compare":
        models = {"a": p, "b": arguments(arrays | {"p": arrays["p"][::-1].copy()})[1]}
        return partial(ls.compare, y, models, [metric], **given, **case.options)
    parts = np.array_split(np.arange(len(arrays["y"])), min(BATCHES, len(arrays["y"])))
    batches = [arguments({k: x[rows] for k, x in arrays.items()}) for rows in parts]

    def stream():
        running = ls.Accumulator([metric], ci=level, **case.options)
        for y, p, given in batches:
            running.update(y, p, **given)
        return running.result()

    return stream


def by_command(case, arrays, folder):
    """The command, without the start of its process, and Polars reading the same file."""
    columns = {
        name: {f"{name}{j}": each for j, each in enumerate(x.T)} if x.ndim > 1 else {name: x}
        for name, x in arrays.items()
    }
    frame = pl.DataFrame({k: x for each in columns.values() for k, x in each.items()})
    path, is_csv = Path(folder, f"rows.{case.holder.lower()}"), case.holder == "CSV"
    (frame.write_csv if is_csv else frame.write_parquet)(path)
    flags = {"y": "truth", "p": "pred", "sample_weight": "weight", case.role: case.role}
    if not case.metric.task.has_truth:
        del flags["y"]
    words = ["score", str(path), "-m", str(case.metric), *["--ci=none"] * (not case.intervals)]
    words += [f"--{flags[k]}={','.join(x)}" for k, x in columns.items() if k in flags]
    for name, value in case.options.items():
        words.append(f"--{name.replace('_', '-')}" + f"={value}" * (value is not True))

    def run():
        with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
            try:
                command(words)
            except SystemExit as stop:
                if stop.code:
                    raise ls.InputError(errors.getvalue()) from None

    return {OURS: run, READING: partial(pl.read_csv if is_csv else pl.read_parquet, path)}


def agreeing_peers(case, arrays, answer):
    """Those that give lossmith's answer. Each gets the arrays in its own form."""
    is_one_value = case.interface in ("call", "evaluate") and case.reduction == "mean"
    if not is_one_value or case.options or case.intervals or case.holder == "list":
        return {}
    y, p, w = arrays["y"], arrays["p"], arrays.get("sample_weight")
    if case.role:
        is_plain = w is None and p.ndim == 1 and case.role == "by"
        return grouped_in_polars(case.function, y, p, arrays["by"]) if is_plain else {}
    value = answer if case.interface == "call" else answer.rows[0].value
    y = y.astype(p.dtype) if y.shape == p.shape else y
    found = {}
    for name, call in peers(case.function, y, p, w).items():
        with suppress(Exception):  # a peer's way to say that it takes no such input
            if np.isclose(float(call()), value, rtol=1e-3):
                found[name] = call
    return found


def measure(case, folder):
    arrays = case.arrays()
    if case.interface == "command":
        calls = by_command(case, arrays, folder)
        calls[OURS]()
    else:
        ours, given = in_python(case, arrays), list(held(case, arrays).values())
        given += [arrays["p"]] * (case.interface == "compare")
        reading = {READING: lambda: [np.asarray(x).max() for x in given]}
        calls = {OURS: ours, **(agreeing_peers(case, arrays, ours()) or reading)}
    seconds = quick_race(calls)
    own = seconds.pop(OURS)
    fastest = min(seconds, key=seconds.get)
    return Result(own / seconds[fastest], case, own, fastest)


def print_worst(title, results, count):
    if results:
        middle = np.median([x.ratio for x in results])
        print(f"\n### {title}\n\n{len(results)} cases, with a median ratio of {middle:.2f}.\n")
        print("| Case | lossmith | Against | Our time ÷ its time |\n|---|---|---|---|")
        for ratio, case, ours, against in sorted(results, key=lambda x: -x.ratio)[:count]:
            print(f"| {case} | {duration(ours)} | {against} | {ratio:.2f} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drawn", description=__doc__)
    parser.add_argument("functions", nargs="*", help="default: the whole catalogue")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--sizes", type=int, nargs="+", default=grid.SIZES, help="in values")
    parser.add_argument("--interfaces", nargs="+", choices={*grid.INTERFACES})
    parser.add_argument("--worst", type=int, default=10, help="cases to print in each table")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    choices = options.functions or [metric.name for metric in ls.metrics()], options.sizes
    rng, results, start = np.random.default_rng(options.seed), [], time.perf_counter()
    with TemporaryDirectory() as folder:
        for _ in range(options.cases):
            case = grid.draw(rng, *choices, options.interfaces or grid.INTERFACES)
            with suppress(ls.InputError, ls.NotAnObjectiveError):
                results.append(measure(case, folder))
    print(
        f"Seed {options.seed}: {len(results)} cases in {time.perf_counter() - start:.0f} s. "
        f"{options.cases - len(results)} more had options that do not suit their function."
    )
    read = [x for x in results if x.against == READING]
    tables = {
        "Against the fastest peer": [x for x in results if x.against != READING],
        "Against reading the data": [x for x in read if x.case.values >= FEW],
        f"The same, under {FEW:,} values": [x for x in read if x.case.values < FEW],
    }
    for title, some in tables.items():
        print_worst(title, some, options.worst)


if __name__ == "__main__":
    main()
