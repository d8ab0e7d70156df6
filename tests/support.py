"""What the shared tests have in common: the enrolled metrics and inputs that suit each."""

import math
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

import lossmith as ls
import references
from lossmith.engine.backends import kernels

SHARED = Path(__file__).resolve().parents[2] / "shared"  # reference data, beside the checkout

BACK_ENDS = ("arrays", "kernels")
VECTOR = 16  # rows

# One metric of each build. Every kernel costs a compile, so rules that do not depend on the
# formula run on kernels for these alone.
TYPICAL = {"mse", "r2", "msle", "max_error", "hinge", "log_loss", "f1", "kl_divergence"}


@contextmanager
def running_on(back_end):
    """Send all the work to one back end."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "enabled", back_end == "kernels")
        yield


def vectors(*arrays):
    """Each row repeated to fill a vector, so that a kernel sees them all and no mean changes."""
    return [np.repeat(np.asarray(array), VECTOR, axis=0) for array in arrays]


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

    @property
    def metric(self):
        return ls.get(self.name).with_params(**self.params)

    def __call__(self, y, p, **options):
        arrays = (y,) if self.name == "entropy" else (y, p)
        return ls.get(self.name)(*arrays, **self.params, **options)

    def reference(self, y, p, w=None):
        return references.value(self.name, y, p, w, **self.params)

    def sample(self, n=60, seed=0):
        """Ordinary truths, predictions and weights, inside the declared domain."""
        rng = np.random.default_rng(seed)
        y, p = self._place(*rng.uniform(0.001, 0.999, (2, *self._shape(n))))
        return y, p, rng.uniform(0.1, 3, n)

    def class_sample(self, n=20, k=4, seed=0):
        """One-hot truths, raw scores with a column for each class, and weights."""
        rng = np.random.default_rng(seed)
        return np.eye(k)[rng.integers(0, k, n)], rng.normal(0, 2, (n, k)), rng.uniform(0.1, 3, n)

    def samples(self):
        """A strategy for the same, with ties, perfect rows and whole weights from 0 to 4."""

        @st.composite
        def draw_sample(draw):
            n = draw(st.integers(1, 40))
            shape = (2, *self._shape(n))
            size = math.prod(shape)
            steps = draw(st.lists(st.integers(1, 999), min_size=size, max_size=size))
            w = draw(st.lists(st.integers(0, 4), min_size=n, max_size=n).filter(any))
            return *self._place(*np.reshape(steps, shape) / 1000), np.array(w, dtype=float)

        return draw_sample()

    def _shape(self, n):
        return (n, 3) if self.metric.task.name == "distribution" else (n,)

    def _place(self, u, v):
        """Turn numbers between 0 and 1 into truths and predictions."""
        task, domain = self.metric.task.name, self.metric.domain
        if task == "distribution":
            return u / u.sum(axis=1, keepdims=True), v / v.sum(axis=1, keepdims=True)
        p = _spread_over(domain.prediction, v)
        if task in ("classification", "decision", "ranking"):
            return np.where(u > 0.5, 1.0, 0.0), p
        if task == "margin":
            return np.where(u > 0.5, 1.0, -1.0), p
        return _spread_over(domain.truth, u), p


def _spread_over(interval, u):
    low, high = max(interval.low, -10), min(interval.high, 10)
    return low + u * (high - low)


def subjects(keep=lambda metric: True, *, all_params=False, compiled=None):
    """Run a test on each metric of the catalogue that `keep` accepts.

    With `compiled`, it runs on NumPy for all of them, and on kernels for the names given.
    """
    chosen = [
        Subject(metric.name, params)
        for metric in ls.metrics()
        if keep(metric)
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


def is_row_mean(metric):
    return metric.name in references.ROW_LOSSES


def only_row(report):
    (row,) = report.rows
    return row
