"""`lossmith predict`, against reading the file and against the script that it replaces."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, fresh_process, race, section
from lossmith.cli import main

ROWS = 500_000
PEAK = """
import contextlib, pathlib, lossmith.cli
with contextlib.suppress(SystemExit):
    lossmith.cli.main({words!r})
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def policies(folder, copies=1):
    """Five numbers, a category of ten levels and an id, with a model of them."""
    rng, path, model = np.random.default_rng(0), Path(folder, "rows.csv"), Path(folder, "model")
    rows = pl.DataFrame({f"x{j}": rng.normal(size=ROWS).round(4) for j in range(5)})
    rows = rows.with_columns(
        zone=pl.Series(np.array(list("abcdefghij"))[rng.integers(0, 10, ROWS)])
    )
    ls.LinearRegressor("poisson_deviance").fit(rows[:5000], rng.poisson(2, 5000)).save(model)
    pl.concat([rows.lazy()] * copies).with_row_index("id").sink_csv(path)
    return str(model), str(path)


@section
def predicting(settings):
    """Predictions for 500,000 rows of CSV, without the imports."""
    with TemporaryDirectory() as folder:
        model, path = policies(folder)
        out = str(Path(folder, "out.csv"))

        def ours():
            with suppress(SystemExit):
                main(["predict", model, path, "--keep", "id", "--output", out])

        def by_pandas():
            rows = pd.read_csv(path, engine="pyarrow")
            found = ls.load(model).predict(rows.drop(columns="id"))
            rows[["id"]].assign(prediction=found).to_csv(out, index=False)

        def reading():
            return sum(len(batch) for batch in pyarrow.csv.open_csv(path))

        answers = [call() or pd.read_csv(out) for call in (ours, by_pandas)]
        np.testing.assert_allclose(*answers)
        contenders = {OURS: ours, "pandas, in memory": by_pandas, "pyarrow, reading alone": reading}
        yield Timing("CSV to CSV", race(contenders, settings.rounds, unlike=contenders))


@section
def predicting_memory(settings):
    """Memory of `lossmith predict`."""
    peaks = []
    for copies in (4, 16):
        with TemporaryDirectory() as folder:
            words = ["predict", *policies(folder, copies), "-o", str(Path(folder, "out.parquet"))]
            peaks.append(int(fresh_process(PEAK.format(words=words))) * 1024 / 1e6)
    measured = f"{peaks[0]:.0f} MB, then {peaks[1]:.0f} MB"
    yield Check("2M rows, then 8M", measured, "under 25% more", peaks[1] < 1.25 * peaks[0])
