"""The same rows in other sizes and forms, to show that none falls off a cliff."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import lossmith as ls
from benchmarks.harness import OURS, race, section
from benchmarks.peers import SKLEARN, SKLEARN_HAS
from benchmarks.topics.scoring import binary_data, regression_data


@dataclass(frozen=True)
class Pace:
    work: str
    values: int
    seconds: dict

    HEADER = ("Input", "ns a value", f"Times faster than {SKLEARN}")

    def lines(self):
        ours = self.seconds[OURS]
        yield self.work, f"{ours / self.values * 1e9:.1f}", f"{self.seconds[SKLEARN] / ours:.1f}"


def pace(work, name, y, p, rounds, **options):
    calls = {
        OURS: partial(ls.get(name), y, p, **options),
        SKLEARN: partial(SKLEARN_HAS[name], y, p),
    }
    return Pace(f"`{name}`, {work}", np.size(p), race(calls, rounds))


@section
def sizes(settings):
    """From a mini-batch to the size at which threads start."""
    for name, data in (("mse", regression_data), ("log_loss", binary_data)):
        for rows in (100, 8_191, 65_535, 65_536, 524_288):
            yield pace(f"{rows:,} rows", name, *data(rows), settings.rounds)


@section
def forms(settings):
    """Strided, 2-D and text-labelled input, a million values."""
    (y, p), (labels, proba) = regression_data(1_000_000), binary_data(1_000_000)
    numbers = {
        "packed": lambda x: x,
        "reversed": lambda x: x[::-1],
        "a column of a 2-D array": lambda x: np.c_[x, x][:, 0],
        "4 outputs": lambda x: x.reshape(-1, 4),
        "4 outputs, by column": lambda x: x.reshape(4, -1).T,
        "100 outputs": lambda x: x.reshape(-1, 100),
        "10,000 outputs": lambda x: x.reshape(-1, 10_000),
    }
    for work, form in numbers.items():
        yield pace(work, "mse", form(y), form(p), settings.rounds)
    yield pace("labels 0 and 1", "log_loss", labels, proba, 1)
    text = np.where(labels, "spam", "ham")
    holders = {"NumPy": text, "Python": text.astype(object)}
    holders |= {"pandas": pd.Series(text), "Polars": pl.Series(text)}
    for library, y in holders.items():
        yield pace(f"{library} strings", "log_loss", y, proba, 1, pos_label="spam")
