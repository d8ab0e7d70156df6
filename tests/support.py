"""What the shared tests have in common: the enrolled metrics and inputs that suit each."""

import math
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import strategies as st

import lossmith as ls
import references
from lossmith.engine import program

BACK_ENDS = {"arrays": 2**62, "kernels": 0}


@contextmanager
def running_on(back_end):
    """Send input of every size to one back end."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "KERNEL_CELLS", BACK_ENDS[back_end])
        yield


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
        return (n, 3) if self.metric.task == "distribution" else (n,)

    def _place(self, u, v):
        """Turn numbers between 0 and 1 into truths and predictions."""
        task, domain = self.metric.task, self.metric.domain
        if task == "distribution":
            return u / u.sum(axis=1, keepdims=True), v / v.sum(axis=1, keepdims=True)
        p = _spread_over(domain.prediction, v)
        if task == "classification":
            return np.where(u > 0.5, 1.0, 0.0), p
        if task == "margin":
            return np.where(u > 0.5, 1.0, -1.0), p
        return _spread_over(domain.truth, u), p


def _spread_over(interval, u):
    low, high = max(interval.low, -10), min(interval.high, 10)
    return low + u * (high - low)


def subjects(keep=lambda metric: True, *, all_params=False):
    """Run a test on each metric of the catalogue that `keep` accepts."""
    chosen = [
        Subject(metric.name, params)
        for metric in ls.metrics()
        if keep(metric)
        for params in references.PARAMETERS.get(metric.name, [{}])[: None if all_params else 1]
    ]
    assert chosen, "the filter leaves nothing to test"
    return pytest.mark.parametrize("subject", chosen, ids=str)


def is_regression(metric):
    return metric.task == "regression"


def is_row_mean(metric):
    return metric.name in references.ROW_LOSSES


def only_row(report):
    (row,) = report.rows
    return row
