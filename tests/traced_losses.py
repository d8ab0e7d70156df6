"""What `to_torch` and `to_jax` must both do. Each framework's tests extend `Contract`."""

import numpy as np
import pytest
from mpmath import mp
from scipy.special import softmax

import lossmith as ls
import references
from support import close, is_objective, refuses, subjects, takes_classes, takes_whole_rows


@ls.objective
def shortage(y, p, *, under=3.0):
    return np.where(y > p, under, 1.0) * (y - p) ** 2


class Contract:
    """A subclass has `value(objective, y, raw, weight=None, **options)`, and `derivatives`, which
    gives the loss with its gradient and full Hessian. Both take and return NumPy's float64."""

    def check(self, subject, y, raw, w):
        loss, shares = subject.loss_of_raw(), w / w.sum()
        rows = zip(references.exact(y), references.exact(raw), strict=True)
        cost = float(mp.fdot([loss(*row) for row in rows], shares.tolist()))
        slopes, bends = references.derivatives(loss, y, raw)
        value, gradient, hessian = self.derivatives(subject.metric, y, raw, w)
        assert value == close(cost**0.5 if subject.name in references.TRAINS_AS else cost, 1e-10)
        assert close(slopes.T * shares, 1e-9, 1e-15) == gradient.T
        diagonal = hessian.reshape(raw.size, -1).diagonal().reshape(raw.shape)
        assert close(bends.T * shares, 1e-9, 1e-15) == diagonal.T

    @subjects(
        lambda metric: (
            is_objective(metric)
            and not (metric.definition.columns or metric.outputs or takes_whole_rows(metric))
        )
    )
    def test_every_objective(self, subject):
        self.check(subject, *subject.raw_sample(5))

    @subjects(takes_classes)
    def test_a_column_for_each_class(self, subject):
        y, raw, w = subject.class_sample(5, 3)
        self.check(subject, y, raw, w)
        by_index = self.value(subject.metric, y.argmax(1), raw, w)
        assert by_index == close(self.value(subject.metric, y, raw, w))

    def test_the_hessian_of_classes_is_full(self):
        raw = np.array([[0.5, -1.0, 2.0]])
        p = softmax(raw[0])
        hessian = self.derivatives("log_loss", [1], raw)[2]
        assert hessian.reshape(3, 3) == close(np.diag(p) - np.outer(p, p))

    @pytest.mark.parametrize(
        ("objective", "y", "raw", "expected"),
        [
            ("mae", 2, 2, (0, 0, 0)),
            ("pinball(alpha=0.9)", 2, 2, (0, -0.4, 0)),
            ("hinge", 1, 1, (0, -0.5, 0)),
            ("hinge", 0, 1, (2, 1, 0)),
            ("huber", 0, -1, (0.5, -1, 1)),
            ("rmse", 2, 2, (0, 0, 2)),
            (shortage, 2, 2, (0, 0, 2)),
            ("log_loss", 1, 0, (np.log(2), -0.5, 0.25)),
            ("log_loss", -1, 0, (np.log(2), 0.5, 0.25)),
            ("log_loss", 0.25, 0, (np.log(2), 0.25, 0.25)),
            ("log_loss", 1, 40, (np.exp(-40), -np.exp(-40), np.exp(-40))),
            ("log_loss", 1, -1000, (1000, -1, 0)),
            ("log_loss", 1, np.inf, (0, 0, 0)),
            ("log_cosh", 0, 1000, (1000 - np.log(2), 1, 0)),
            ("poisson_deviance", 0, -1000, (0, 0, 0)),
        ],
        ids=str,
    )
    def test_kinks_and_tails(self, objective, y, raw, expected):
        found = self.derivatives(objective, [float(y)], [float(raw)])
        assert [x.item() for x in found] == close(expected)

    def test_reductions(self):
        y, raw, w = [10.0, 10.0], [8.0, 12.0], [1.0, 3.0]
        assert self.value(shortage, y, raw) == 8
        assert self.value(shortage, y, raw, w) == 6
        assert self.value(shortage, y, raw, w, reduction="sum") == 24
        assert self.value(shortage, y, raw, reduction="none").tolist() == [12, 4]
        with refuses("reduction"):
            self.value(shortage, y, raw, reduction="median")

    def test_a_column_is_not_broadcast_against_a_row(self):
        assert self.value("mse", [1.0, 2.0], [[1.0], [4.0]]) == 2
        assert self.value("mse", [[1.0], [2.0]], [1.0, 4.0]) == 2

    @pytest.mark.parametrize("shapes", [(3, 4), (1, 3), (3, (3, 2)), ((1, 3), (3, 1)), ((), 3)])
    def test_unequal_shapes_are_refused(self, shapes):
        with refuses("shape"):
            self.value("mse", *map(np.ones, shapes))

    def test_weights_of_another_shape_are_refused(self):
        with refuses("weights", "shape"):
            self.value("mse", np.ones(3), np.ones(3), np.ones(1))

    @pytest.mark.parametrize(
        "call",
        [
            ("poisson_deviance", [-1.0, 1.0], [0.0, 0.0]),
            ("log_loss", [2, 1], [0.0, 0.0]),
            ("log_loss", [3], [[0.0, 0.0, 0.0]]),
            ("log_loss", [-100], [[0.0, 0.0, 0.0]]),
            ("mse", [1.0, 1.0], [0.0, 0.0], [-1.0, 2.0]),
            ("mae", [np.nan, 1.0], [0.0, 0.0]),
        ],
        ids=str,
    )
    def test_an_invalid_row_makes_the_loss_nan(self, call):
        assert np.isnan(self.value(*call))

    @pytest.mark.parametrize("masked", [1e9, np.nan])
    def test_a_row_of_weight_zero_does_not_count(self, masked):
        value, gradient, _ = self.derivatives("mse", [masked, 1.0], [0.0, 3.0], [0.0, 2.0])
        assert (value, *gradient) == (4, 0, 4)

    def test_a_metric_is_refused(self):
        with refuses("mse", error=ls.NotAnObjectiveError):
            self.value("r2", [1.0], [1.0])
