"""What the shared tests have in common: the enrolled metrics and inputs that suit each."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from mpmath import mpf

import lossmith as ls
import references
from lossmith.engine.backends import kernels
from lossmith.inputs.domains import REAL, Whole

SHARED = Path(__file__).resolve().parents[2] / "shared"  # reference data, beside the checkout

BACK_ENDS = ("arrays", "kernels")

# One metric of each build. Every kernel costs a compile, so rules that do not depend on the
# formula run on kernels for these alone.
TYPICAL = {"mse", "r2", "msle", "max_error", "hinge", "log_loss", "f1", "kl_divergence"}


@contextmanager
def running_on(back_end):
    """Send all the work to one back end."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "enabled", back_end == "kernels")
        yield


def as_arrays(*values):
    """Arrays may take the shortcut to a kernel, which lists never do."""
    return [np.asarray(x) for x in values]


def refuses(*patterns, error=ls.InputError):
    """Expect an error whose message holds all these patterns, in any order."""
    return pytest.raises(error, match="(?s)" + "".join(f"(?=.*{p})" for p in patterns))


def run_python(code, **variables):
    """What the code prints in a fresh process."""
    limits = ("LOSSMITH_NUM_THREADS", "OMP_NUM_THREADS")
    environment = {key: value for key, value in os.environ.items() if key not in limits}
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def close(expected, rel=1e-12, abs=0.0):
    """`pytest.approx` without its hidden absolute tolerance."""
    return pytest.approx(expected, rel=rel, abs=abs, nan_ok=True)


@dataclass(frozen=True)
class Subject:
    """A metric of the catalogue, with one set of parameters."""

    name: str
    params: dict

    def __str__(self):
        return "-".join([self.name, *(f"{key}={value}" for key, value in self.params.items())])

    @cached_property
    def metric(self):
        return ls.get(self.name).with_params(**self.params)

    def __call__(self, y, p, **options):
        arrays = (y,) if self.metric.definition.arity == 1 else (y, p)
        return ls.get(self.name)(*arrays, **self.params, **self.columns(y), **options)

    def reference(self, y, p, w=None):
        return references.value(self.name, y, p, w, self.columns(y), **self.params)

    def columns(self, y):
        """Values for its declared columns. They are made from the truth, and so follow its rows."""
        named, found = self.metric.domain.named, {}
        for j, name in enumerate(self.metric.definition.columns):
            truth = np.nan_to_num(np.asarray(y, float), posinf=0, neginf=0)
            u = 0.001 + 0.998 * (731.7 * (truth[:, 0] if truth.ndim > 1 else truth) + j / 7) % 0.998
            found[name] = _spread_over(named.get(name, REAL), u)
        return found

    def sample(self, n=60, seed=0):
        """Ordinary truths, predictions and weights, inside the declared domain."""
        rng = np.random.default_rng(seed)
        y, p = self._place(rng.uniform(0.001, 0.999, self._shape(n)))
        return y, p, rng.uniform(0.1, 3, n)

    def raw_sample(self, n=20):
        """The same with raw scores, a column of them for each output."""
        y, p, w = self.sample(n)
        y = np.log(y) if self.metric.task.name == "distribution" else y
        return y, np.random.default_rng(1).uniform(-3, 3, p.shape), w

    def loss_of_raw(self):
        """One row's loss in 50 digits, from its truth and its raw score."""
        name = references.TRAINS_AS.get(self.name, self.name)
        link, task = self.metric.link, self.metric.task.name

        def loss(y, z):
            columns = {k: mpf(x[0]) for k, x in self.columns([y]).items()}
            y = references.inverse_link(link, y) if task == "distribution" else y
            if task == "masks":
                p = [references.inverse_link(link, cell) for cell in z]
            else:
                p = references.inverse_link(link, z)
            return references.row_loss(name, y, p, **columns, **self.params)

        return loss

    def class_sample(self, n=20, k=4, seed=0):
        """One-hot truths, raw scores with a column for each class, and weights."""
        rng = np.random.default_rng(seed)
        return np.eye(k)[rng.integers(0, k, n)], rng.normal(0, 2, (n, k)), rng.uniform(0.1, 3, n)

    def samples(self):
        """Twenty of the same, with ties, perfect rows and whole weights from 0 to 4."""
        rng = np.random.default_rng(0)
        steps = [1], [1, 500, 999], np.arange(100, 1000, 100), np.arange(1, 1000)
        for n, allowed in product((1, 2, 5, 11, 37), steps):
            w = rng.integers(0, 5, n).astype(float)
            w[rng.integers(n)] = rng.integers(1, 5)
            yield *self._place(rng.choice(allowed, self._shape(n)) / 1000), w

    def _shape(self, n):
        """The truth's numbers, and then those of each output."""
        if takes_whole_rows(self.metric):
            return 2, n, 3
        if self.metric.task.name == "retrieval":
            return 2, n, 4
        members = 5 if self.metric.task.name == "ensemble" else 1
        return 1 + (len(self.metric.outputs) or members), n

    def _place(self, numbers):
        """Turn numbers between 0 and 1 into truths and predictions."""
        metric, (u, v, *others) = self.metric, numbers
        task, domain = metric.task.name, metric.domain
        if task == "distribution":
            return u / u.sum(axis=1, keepdims=True), v / v.sum(axis=1, keepdims=True)
        if task == "masks":
            return np.where(u > 0.5, 1.0, 0.0), v
        if task == "retrieval":  # with ties, and queries that have nothing to find
            return np.minimum((4 * u - 1.5).round().clip(0), domain.truth.high), (5 * v).round()
        if metric.outputs:
            allowed = [domain.named.get(k, x.predictions) for k, x in metric.link.each.items()]
            p = np.column_stack(list(map(_spread_over, allowed, numbers[1:])))
            p = np.sort(p) if task in ("quantiles", "bounds") else p
        else:
            p = _spread_over(domain.prediction, numbers[1:].T if others else v)
        if task == "margin":
            return np.where(u > 0.5, 1.0, -1.0), p
        if metric.task.has_classes:
            return np.where(u > 0.5, 1.0, 0.0), p
        return _spread_over(domain.truth, u), p


def _spread_over(interval, u):
    low, high = max(interval.low, -10), min(interval.high, 10)
    x = low + u * (high - low)
    return x.round() if isinstance(interval, Whole) else x


def build_of(metric):
    """What decides how its input is read and checked, and how its rows are combined."""
    declared = metric.definition
    return type(metric), metric.task, bool(declared.columns), declared.arity == 1


def subjects(keep=lambda metric: True, *, all_params=False, compiled=None, each_build=False):
    """Run a test on each metric of the catalogue that has a truth, and that `keep` accepts.

    With `compiled`, it runs on NumPy for all of them, and on kernels for the names given. With
    `each_build`, for a rule that no formula bears on, it runs on one metric of each build.
    """
    kept = [metric for metric in ls.metrics() if metric.task.has_truth and keep(metric)]
    if each_build:
        firsts = {build_of(metric): metric for metric in reversed(kept)}.values()
        kept = [metric for metric in kept if metric in firsts or metric.name in TYPICAL]
    chosen = [
        Subject(metric.name, params)
        for metric in kept
        for params in references.PARAMETERS.get(metric.name, [{}])[: None if all_params else 1]
    ]
    assert chosen, "the filter leaves nothing to test"
    if compiled is None:
        return pytest.mark.parametrize("subject", chosen, ids=str)
    runs = [(subject, "arrays") for subject in chosen]
    runs += [(subject, "kernels") for subject in chosen if subject.name in compiled]
    return pytest.mark.parametrize(("subject", "back_end"), runs, indirect=["back_end"], ids=str)


def is_objective(metric):
    return isinstance(metric, ls.Objective)


def takes_classes(metric):
    return metric.name in references.CLASS_LOSSES


def is_regression(metric):
    return metric.task.name == "regression"


def is_flat(metric):
    """Whether it takes one number a row, as the truth and as the prediction."""
    is_wide = takes_whole_rows(metric) or metric.task.name in ("quantiles", "ensemble", "retrieval")
    return not (metric.outputs or is_wide)


def takes_whole_rows(metric):
    """Whether both sides have columns, which make one loss together."""
    return metric.task.name in ("distribution", "masks")


def is_row_mean(metric):
    return metric.name in references.ROW_LOSSES


def is_its_own_case(metric):
    """Means of a row loss all combine their rows alike, so one of a build stands for the rest."""
    alike = [m for m in ls.metrics() if is_row_mean(m) and build_of(m) == build_of(metric)]
    return metric not in alike[1:] or metric.name in TYPICAL


def only_row(report):
    (row,) = report.rows
    return row
