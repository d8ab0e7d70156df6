"""Files that are scored as they are read."""

import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import polars as pl

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, fresh_process, race, section

METRICS = ["mae", "mse", "rmse", "max_error", "r2"]
PIECE_ROWS = 1_000_000
PARQUET = {
    "Parquet, zstd": {},  # Polars' defaults
    "Parquet, Snappy": {"compression": "snappy", "row_group_size": 1 << 20},  # those of pandas
}

# VmHWM starts anew with the program, whereas getrusage would count the parent's peak too.
PEAK = """
import lossmith, pathlib
lossmith.evaluate("y", "p", "regression", data={path!r})
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


@contextmanager
def predictions_file(rows, form, **options):
    """An id, a truth, a prediction and a group, as Polars writes them. CSV gets six decimals."""
    rng, size = np.random.default_rng(0), min(rows, PIECE_ROWS)
    y = rng.gamma(2, 50, size)
    p = y * rng.lognormal(0, 0.2, size)
    piece = pl.LazyFrame({"y": y, "p": p, "group": rng.integers(0, 10, size)})
    pieces = [piece.with_columns(pl.col("y", "p") + n / 7) for n in range(-(-rows // size))]
    query = pl.concat(pieces).head(rows).with_row_index("id")
    with TemporaryDirectory() as folder:
        path = str(Path(folder, f"predictions.{form.lower()}"))
        if form == "CSV":
            query.sink_csv(path, float_precision=6)
        else:
            query.sink_parquet(path, **options)
        yield path


def peak_megabytes(rows, form):
    with predictions_file(rows, form) as path:
        ours(path)  # so that the new process finds its kernels compiled
        return int(fresh_process(PEAK.format(path=path))) * 1024 / 1e6


def ours(path):
    report = ls.evaluate("y", "p", METRICS, data=path)
    return [report[name] for name in METRICS]


def by_polars(path, engine):
    error = pl.col("y") - pl.col("p")
    query = pl.scan_parquet(path).select(
        mae=error.abs().mean(),
        mse=(error * error).mean(),
        worst=error.abs().max(),
        spread=pl.col("y").var(0),
    )
    return five_values(*query.collect(engine=engine).row(0))


def by_duckdb(path):
    sums = "avg(abs(y - p)), avg((y - p) * (y - p)), max(abs(y - p)), var_pop(y)"
    return five_values(*duckdb.read_parquet(path).aggregate(sums).fetchall()[0])


def only_reading(path):
    return sum(map(len, pl.scan_parquet(path).select("y", "p").collect_batches()))


def five_values(mae, mse, worst, spread):
    return [mae, mse, mse**0.5, worst, 1 - mse / spread]


@section
def streaming(settings):
    """Five metrics with intervals, from a file. Polars and DuckDB compute the values alone."""
    rows, reading = 2 * settings.rows, "Polars, only reading"
    for work, options in PARQUET.items():
        with predictions_file(rows, "Parquet", **options) as path:
            peers = {
                "Polars, streaming": partial(by_polars, path, "streaming"),
                "Polars, in memory": partial(by_polars, path, "in-memory"),
                "DuckDB": partial(by_duckdb, path),
            }
            calls = {OURS: partial(ours, path), **peers, reading: partial(only_reading, path)}
            seconds = race(calls, settings.rounds, unlike=[reading])
        yield Timing(f"{work}, {rows:,} rows", seconds, faster={min(peers, key=seconds.get): 1.5})

    with predictions_file(rows, "CSV") as path:
        calls = {
            OURS: lambda: ours(path),
            reading: lambda: pl.read_csv(path, columns=["y", "p"]).height,
        }
        seconds = race(calls, settings.rounds, unlike=[reading])
    yield Timing(f"CSV, {rows:,} rows", seconds, within={reading: 1.3})


@section
def streaming_memory(settings):
    """Peak memory of a new process that scores a file with the regression preset (Linux only)."""
    few, many = settings.rows // 2, 5 * settings.rows
    for form in ("Parquet", "CSV") if sys.platform == "linux" else ():
        small, large = peak_megabytes(few, form), peak_megabytes(many, form)
        yield Check(f"{form}, {many:,} rows", f"{large:.0f} MB", "under 600 MB", large < 600)
        yield Check(
            f"{form}, against {few:,} rows",
            f"{large / small:.2f}× of {small:.0f} MB",
            "at most 1.5×",
            large <= 1.5 * small,
        )
