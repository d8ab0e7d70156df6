"""Every way to call every function, as a grid from which cases are drawn."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

import lossmith as ls
from lossmith.measures.objective import RowMean

INTERFACES = ["call"] * 4 + ["evaluate", "evaluate", "compare", "Accumulator", "gradient_hessian"]
INTERFACES += ["command"]
HOLDERS = ["NumPy"] * 4 + ["list", "pandas", "Polars", "Arrow", "torch"]
SIZES = (100, 1000, 10_000, 100_000, 1_000_000)
LABELS = ("classification", "margin", "decision", "ranking")
_LONGEST_LIST = 100_000  # Longer ones take seconds to make.
_ONLY_TABLES = ("retrieval", "distribution", "masks", "ensemble", "quantiles")
PARAMETERS = {"n_features": 3, "precision": 0.7, "level": 0.8}  # for those that need one


@dataclass(frozen=True)
class Case:
    function: str
    values: int  # about so many predicted numbers
    interface: str = "call"
    holder: str = "NumPy"
    dtype: str = "float64"
    width: int = 0  # outputs, classes, items, members or levels
    three_axes: bool = False
    predicts_labels: bool = False
    role: str = ""  # by, per or cluster
    groups: int = 0
    weighted: bool = False
    raw: bool = False
    omits: bool = False
    ignores: bool = False
    reduction: str = "mean"
    intervals: bool = False

    def __str__(self):
        changed = [(x.name, getattr(self, x.name), x.default) for x in fields(self)[2:]]
        words = [k if v is True else f"{k}={v}" for k, v, usual in changed if v != usual]
        return ", ".join([f"`{self.function}` of {self.rows:,} rows", *words])

    @property
    def rows(self):
        return max(self.values // (self.width or 1) // 20, 2) * 20

    @cached_property
    def metric(self):
        metric = ls.get(self.function)
        known = PARAMETERS | {"levels": np.linspace(0, 1, self.width + 2)[1:-1].round(6).tolist()}
        if self.function.endswith("_at_k"):
            known["k"] = 3
        elif self.function == "top_k_accuracy" and not self.width:
            known["k"] = 1
        return metric.with_params(**{k: known[k] for k in metric.params if k in known})

    @property
    def options(self):
        chosen = {"raw": self.raw, "nan_policy": self.omits and "omit"}
        chosen["ignore_index"] = self.ignores and -100
        return {name: value for name, value in chosen.items() if value}

    def arrays(self):
        """The truth, the predictions, and whatever else has a value for each row, by name."""
        rng, rows = np.random.default_rng(0), self.rows
        y, p = _truth_and_prediction(self, rng)
        y, p = (x.astype(self.dtype) if x.dtype.kind == "f" else x for x in (y, p))
        if self.ignores:
            y[::17] = -100
        if self.omits and p.dtype.kind == "f":
            p[::19] = np.nan
        found = {"y": y, "p": p}
        for name in self.metric.definition.columns:
            found[name] = rng.random(rows) < 0.3 if name == "censored" else rng.uniform(1, 2, rows)
        if self.weighted:
            found["sample_weight"] = rng.uniform(0.5, 2, rows).astype(self.dtype)
        if self.role:
            found[self.role] = rng.integers(self.groups, size=rows)
        if self.three_axes:
            found = {name: x.reshape(-1, 4, 5, *x.shape[1:]) for name, x in found.items()}
        return found


def draw(rng, functions, sizes, interfaces=INTERFACES):
    """One case. lossmith may refuse it, since not every option suits every function."""

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def chance(share):
        return bool(rng.random() < share)

    metric, interface, values = ls.get(pick(functions)), pick(interfaces), pick(sizes)
    if interface == "gradient_hessian" and not isinstance(metric, ls.Objective):
        interface = "call"
    task, has_labels = metric.task.name, metric.task.name in LABELS
    widths = [x for x in (3, 11, 101, 1001) if x * 40 <= max(values, 120)]
    width = pick(widths) if task in _ONLY_TABLES or chance(0.35) else 0
    reports = interface not in ("call", "gradient_hessian")
    roles = ["by", "per", "cluster"] if reports else ["per"] * (interface == "call")
    role = pick(roles) if roles and chance(0.45 if reports else 0.15) else ""
    counts = [x for x in (4, 100, 10_000) if x * 10 <= max(values // (width or 1), 40)]
    of_labels, reduces = task == "decision" and chance(0.4), isinstance(metric, RowMean)
    holders = [x for x in HOLDERS if x != "list" or values <= _LONGEST_LIST]
    return Case(
        metric.name,
        values,
        interface,
        pick(["Parquet", "CSV"] if interface == "command" else holders),
        pick(["float64", "float64", "float32"]),
        0 if task in ("parametric", "bounds", "ready-made") else width,
        three_axes=interface != "command" and chance(0.08),
        predicts_labels=of_labels,
        role=role,
        groups=pick(counts) if role else 0,
        weighted=chance(0.3),
        raw=has_labels and not of_labels and interface != "gradient_hessian" and chance(0.25),
        omits=interface != "gradient_hessian" and chance(0.12),
        ignores=has_labels and chance(0.12),
        reduction=pick(["sum", "none"])
        if interface == "call" and reduces and chance(0.2)
        else "mean",
        intervals=interface == "compare" or (reports and chance(0.6)),
    )


def _truth_and_prediction(case, rng):
    task, rows = case.metric.task.name, case.rows
    shape = (rows, case.width) if case.width else rows
    if task in LABELS:
        z = rng.normal(0, 1.5, shape)
        if case.width:
            y, p = (z + rng.gumbel(size=shape)).argmax(axis=1), softmax(z, axis=1)
            y[: case.width] = np.arange(case.width)[:rows]
        else:
            y, p = (z + rng.logistic(size=shape) > 0) * 1, expit(z)
        if case.predicts_labels:
            return y, z.argmax(axis=1) if case.width else (z > 0) * 1
        return y, z if case.raw or task == "margin" else p
    if task == "distribution":
        return softmax(rng.normal(size=(2, *shape)), axis=-1)
    if task in ("retrieval", "masks"):
        z = rng.normal(size=shape)
        return (z + rng.normal(size=shape) > 1) * 1, z if task == "retrieval" else expit(z)
    if task in ("regression", "ready-made"):
        y = rng.gamma(4, 10, shape)
        return y, y * rng.lognormal(0, 0.2, shape)
    y = 1.0 + rng.poisson(4, rows)
    p = rng.gamma(4, 1, (rows, case.width or 2))
    return y, p if task in ("parametric", "ensemble") else np.sort(p, axis=1)
