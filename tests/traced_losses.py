"""What `to_torch` and `to_jax` must both do. Each framework's tests extend `Contract`."""

import numpy as np
import pytest
from mpmath import mp
from scipy.special import softmax

import lossmith as ls
import references
from support import close, is_objective, refuses, subjects, takes_classes


@ls.objective
def shortage(y, p, *, under=3.0):
    return np.where(y > p, under, 1.0) * (y - p) ** 2


@ls.objective(columns=["price"])
def newsvendor(y, p, *, price, cost=1.0):
    return np.where(y > p, (price - cost) * (y - p), cost * (p - y))


def takes_no_columns(metric):
    return is_objective(metric) and not metric.definition.columns


class Contract:
    """A subclass has `value(objective, y, raw, weight=None, columns=None, **options)`; `eager` and
    `lowered`, which are the same outside and inside compiled code; and `derivatives`, which gives
    the loss with its gradient and full Hessian. All take and return NumPy's float64."""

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
            ("log_loss", 0, -np.inf, (0, 0, 0)),
            ("log_loss", 0.25, np.inf, (np.inf, 0.75, 0)),
            ("focal", 1, np.inf, (0, 0, 0)),
            ("pinball(alpha=1e-9)", 2, 1, (1e-9, -1e-9, 0)),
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
        with refuses("weight", "shape"):
            self.value("mse", np.ones(3), np.ones(3), np.ones(1))

    @pytest.mark.parametrize(
        ("call", "words"),
        [
            (("poisson_deviance", [-1.0, 1.0], [0.0, 0.0]), "domain of poisson_deviance"),
            (("log_loss", [2.0, 1.0], [0.0, 0.0]), "label other than 0, 1 or -1"),
            (("log_loss", [-1.0, 0.0, 1.0], [0.0, 0.0, 0.0]), "labels -1.0, 0.0"),
            (("log_loss", [[0, 3]], np.zeros((1, 2, 3))), "0 to 2; the first is at .0, 1."),
            (("log_loss", [1], [[np.nan, 0.0, 0.0]]), "missing value"),
            (("log_loss", [[1.0, 1.0]], [[0.0, 0.0]]), "multilabel=True"),
            (("mse", [1.0, 1.0], [0.0, 0.0], [-1.0, 2.0]), "negative"),
            (("mae", [np.nan, 1.0], [0.0, 0.0]), "missing value"),
            (("focal", [-0.5, 1.0], [0.0, 0.0]), "label other than 0, 1 or -1"),
            (("focal", [1.0, 1.0], [np.nan, 0.0]), "missing value"),
            (("huber", [0.0, 1.0], [0.0, -np.inf]), "infinite value"),
        ],
        ids=lambda x: x if isinstance(x, str) else x[0],
    )
    def test_a_bad_value_is_refused_or_in_compiled_code_is_nan(self, call, words):
        with refuses(words):
            self.eager(*call)
        assert np.isnan(self.lowered(*call))

    def test_a_shape_with_two_readings_is_refused(self):
        labels, logits = np.array([[0, 0]]), np.array([[[3.0, 3.0], [0.0, 0.0]]])
        with refuses("class_axis=1"):
            self.value("log_loss", labels, logits)
        assert self.value("log_loss", labels, logits, class_axis=1) == close(np.log1p(np.exp(-3)))
        assert self.value("log_loss", labels, logits, class_axis=-1) == close(np.log(2))

    def test_a_binary_name_never_selects_the_softmax(self):
        found = self.value("binary_crossentropy", [[1.0, 0.0, 0.0]], np.zeros((1, 3)))
        assert found == close(np.log(2))
        with refuses("shape"):
            self.value("binary_crossentropy", [0], np.zeros((1, 3)))

    def test_a_root_is_of_all_the_cells(self):
        image = np.array([[1.0, 7.0], [1.0, 7.0]])
        assert self.value("rmse", image, 0 * image) == self.value("rmse", image.T, 0 * image) == 5

    def test_a_weight_is_for_a_cell_or_a_leading_index(self):
        y, raw = np.array([[1.0, 2.0], [3.0, 4.0]]), np.zeros((2, 2))
        assert self.value("mae", y, raw, [3.0, 1.0]) == 2
        assert self.value("mae", y, raw, [[0.0, 1.0], [0.0, 3.0]]) == 3.5

    def test_columns(self):
        y, raw = np.array([[10.0, 10.0], [10.0, 10.0]]), np.array([[8.0, 11.0], [9.0, 10.0]])
        found = self.value(newsvendor, y, raw, columns={"price": [3.0, 6.0]}, reduction="none")
        assert found.tolist() == [[4, 1], [5, 0]]
        with refuses("needs the column 'price'"):
            self.value(newsvendor, y, raw)
        with refuses("'prise'", "price"):
            self.value(newsvendor, y, raw, columns={"prise": [3.0, 6.0]})

    @pytest.mark.parametrize(
        ("objective", "shape", "options", "words"),
        [
            ("mse", (2,), {"pos_weight": 2}, "is for classes"),
            ("log_loss", (2,), {"class_weight": [1, 2]}, "give pos_weight"),
            ("log_loss", (2, 3), {"class_weight": [1, 2]}, "3 numbers"),
            ("log_loss", (2, 3), {"class_weight": [1, 2, -1]}, "0 or more"),
            ("log_loss", (2, 3), {"pos_weight": 2}, "multilabel=True"),
            ("log_loss", (2,), {"pos_weight": [1, 2, 3]}, "one for each tag"),
            ("log_loss", (2,), {"pos_label": 0}, "leave out pos_label"),
            ("log_loss", (2,), {"smoothing": 0.1}, "label_smoothing"),
            ("normal_nll", (2, 3), {}, "mean, sd"),
        ],
        ids=str,
    )
    def test_options_that_do_not_suit_are_refused(self, objective, shape, options, words):
        with refuses(words):
            self.value(objective, np.zeros(2), np.zeros(shape), **options)

    def test_class_weights_of_a_loss_that_mixes_the_classes_go_by_the_true_one(self):
        y, raw, w = np.array([0, 2]), np.array([[0.5, 0, 1], [0, 0.25, 1]]), np.array([1.0, 5, 3])
        assert self.value("hinge", y, raw, class_weight=w) == close((1.5 + 3 * 0.25) / 4)

    @pytest.mark.parametrize("masked", [1e9, np.nan])
    def test_a_row_of_weight_zero_does_not_count(self, masked):
        value, gradient, _ = self.derivatives("mse", [masked, 1.0], [0.0, 3.0], [0.0, 2.0])
        assert (value, *gradient) == (4, 0, 4)

    def test_a_loss_of_straight_lines(self):
        lines = ls.objective(lambda y, p: np.where(y > p, 3 * (y - p), p - y))
        value, gradient, _ = self.derivatives(lines, [1.0, 1.0], [0.0, 2.0])
        assert (value, *gradient) == (2, -1.5, 0.5)

    def test_padding_among_binary_labels_does_not_count(self):
        value, gradient, _ = self.derivatives("log_loss", [-100.0, -1.0], [np.nan, 0.0])
        assert [value, *gradient] == close([np.log(2), 0, 0.5])

    def test_a_metric_is_refused(self):
        with refuses("mse", error=ls.NotAnObjectiveError):
            self.value("r2", [1.0], [1.0])
