"""Distillation from logits, and the overlap of masks."""

import numpy as np
import pytest
from mpmath import mp
from scipy import optimize, special

import lossmith as ls
import references
from support import Subject, close, refuses

DIVERGENCES = ["kl_divergence", "cross_entropy", "js_divergence"]


@pytest.mark.parametrize("temperature", [1, 3])
def test_distillation_matches_torch(temperature):
    torch = pytest.importorskip("torch")
    teacher, student = np.random.default_rng(0).normal(0, 3, (2, 6, 40))
    t, s = torch.tensor(teacher), torch.tensor(student, requires_grad=True)
    expected = torch.nn.functional.kl_div(
        (s / temperature).log_softmax(-1), (t / temperature).softmax(-1), reduction="batchmean"
    )
    expected.backward()
    loss = ls.kl_divergence.with_params(temperature=temperature)
    assert loss(t, s, raw=True) == close(expected.item())
    assert loss(t.softmax(-1), s.softmax(-1)) == close(expected.item())
    assert loss.gradient_hessian(teacher, student)[0] / 6 == close(s.grad.numpy(), abs=1e-16)
    scaled = temperature**2 * loss
    assert scaled(t, s, raw=True) == close(temperature**2 * expected.item())
    by_axis_1 = (x.reshape(2, 3, 40).swapaxes(1, 2) for x in (teacher, student))
    assert loss(*by_axis_1, raw=True, class_axis=1) == close(expected.item())


@pytest.mark.parametrize("name", DIVERGENCES)
def test_far_out_logits_are_exact(name, back_end):
    subject, far = Subject(name, {"temperature": 2}), [-100, 0.25, 100]
    teacher = np.array([[a, 0.5, -0.25] for a in far for _ in far])
    student = np.array([[b, -1.0, 0.125] for _ in far for b in far])
    loss, rows = subject.loss_of_raw(), map(references.exact, (teacher, student))
    with mp.workdps(80):
        expected = [float(loss(*row)) for row in zip(*rows, strict=True)]
    assert subject(teacher, student, raw=True, reduction="none") == close(expected, 1e-11)
    exact = references.derivatives(loss, teacher, student, 80)
    for ours, theirs in zip(subject.metric.gradient_hessian(teacher, student), exact, strict=True):
        assert ours == close(theirs, 1e-10)


def test_logits_whose_probabilities_underflow(back_end):
    teacher, student = [[0, -5000]], [[-3000, 0]]
    for loss, value, slope in [(ls.kl_divergence, 3000, 1), (ls.js_divergence, np.log(2), 0)]:
        assert loss(teacher, student, raw=True) == close(value)
        assert np.ravel(loss.gradient_hessian(teacher, student)).tolist() == [-slope, slope, 0, 0]


@pytest.mark.parametrize("name", DIVERGENCES)
def test_a_logit_of_minus_infinity_is_a_probability_of_zero(name, back_end):
    subject, gone = Subject(name, {"temperature": 2}), -np.inf
    teacher, student = [[gone, 1, 2], [gone, 1, 2]], [[gone, 0, 3], [0.5, 0, 3]]
    if name == "js_divergence":
        teacher, student = [*teacher, student[1]], [*student, teacher[1]]
    p, q = special.softmax(teacher, axis=1), special.softmax(student, axis=1)
    assert subject(teacher, student, raw=True) == close(subject.reference(p, q))
    nearly = (np.maximum(x, -400) for x in (teacher, student))
    exact = references.derivatives(subject.loss_of_raw(), *nearly)
    for ours, theirs in zip(subject.metric.gradient_hessian(teacher, student), exact, strict=True):
        assert ours == close(theirs, abs=1e-40)


def test_a_student_that_rules_out_the_truth_costs_infinity():
    with pytest.warns(ls.InfiniteLossWarning):
        assert ls.kl_divergence([0, 0], [0, -np.inf], raw=True) == np.inf
    with refuses("all -inf"):
        ls.kl_divergence([-np.inf, -np.inf], [0, 0], raw=True)
    with refuses("raw=True"):
        ls.kl_divergence([2, -1], [0, 0])


def test_close_logits_do_not_cancel():
    teacher, student = [0, 1, 2], [0, 1, 2 + 2.0**-20]
    expected = Subject("kl_divergence", {}).loss_of_raw()(*references.exact([teacher, student]))
    assert ls.kl_divergence(teacher, student, raw=True) == close(float(expected), 1e-8)


def test_the_best_constant_student():
    teacher = np.random.default_rng(0).normal(0, 2, (9, 3))
    mean = special.softmax(teacher, axis=1).mean(axis=0)
    assert ls.kl_divergence.with_params(raw=True).best_constant(teacher) == close(mean, 1e-7)
    assert ls.kl_divergence.best_constant(special.softmax(teacher, axis=1)) == close(mean, 1e-7)
    certain = ls.cross_entropy.best_constant([[1, 0, 0], [0, 0.5, 0.5]], sample_weight=[3, 1])
    assert certain == close([0.75, 0.125, 0.125], 1e-7)
    with refuses("raw=True"):
        ls.kl_divergence.best_constant(teacher)
    loss = ls.js_divergence.with_params(raw=True, temperature=2)
    best = optimize.minimize(lambda z: loss(teacher, np.tile(z, (9, 1))), np.zeros(3), tol=1e-9)
    assert loss.best_constant(teacher) == close(special.softmax(best.x), 1e-4)


@pytest.mark.parametrize("name", ["kl_divergence", "dice"])
@pytest.mark.parametrize("kind", ["LinearRegressor", "LinearClassifier"])
def test_estimators_of_one_target_refuse_them(name, kind):
    with refuses("log_loss"):
        getattr(ls, kind)(name).fit([[0], [1]], [0, 1])


class TestDice:
    rng = np.random.default_rng(0)
    masks, logits = rng.random((4, 2, 5, 6)) < 0.3, rng.normal(0, 2, (4, 2, 5, 6))
    p = special.expit(logits)
    each = (2 * (masks * p).sum((1, 2, 3)) + 1) / ((masks + p).sum((1, 2, 3)) + 1)

    def test_a_hard_score_matches_torchmetrics(self):
        torch = pytest.importorskip("torch")
        peer = pytest.importorskip("torchmetrics.functional.segmentation")
        y, p = self.masks[:, :1], self.p[:, :1]
        expected = peer.dice_score(torch.tensor(p > 0.5), torch.tensor(y), 1, average="none")
        assert ls.dice(y, p, threshold=0.5, reduction="none") == close(expected[:, 0].numpy(), 1e-6)
        assert ls.dice(y[:, 0], p > 0.5) == close(expected.mean().item(), 1e-6)

    def test_each_image_is_a_row(self):
        dice, w = ls.dice.with_params(smooth=1), [1, 0, 2, 3]
        assert dice(self.masks, self.logits, raw=True, reduction="none") == close(self.each)
        assert dice(self.masks, self.p, sample_weight=w) == close(np.average(self.each, weights=w))
        assert dice(self.masks[0].ravel(), self.p[0].ravel()) == close(self.each[0])
        (row,) = ls.evaluate(self.masks, self.p, [dice]).rows
        assert (row.value, row.n) == (close(self.each.mean()), 4)

    def test_batches_may_hold_images_of_different_sizes(self):
        running = ls.Accumulator(["dice(smooth=1)"])
        running.update(self.masks, self.p)
        running.update([[1, 0]], [[0.5, 0.5]])
        assert running.result().rows[0].value == close(np.mean([*self.each, 2 / 3]))

    def test_it_trains_as_its_complement(self):
        dice = ls.dice.with_params(smooth=1)
        assert dice.as_objective()(self.masks, self.p) == close(1 - self.each.mean())
        y, z = self.masks[..., 0, :2], self.logits[..., 0, :2]
        loss = Subject("dice_loss", {"smooth": 1}).loss_of_raw()
        exact = references.derivatives(loss, y.reshape(4, -1), z.reshape(4, -1))
        for ours, theirs in zip(dice.gradient_hessian(y, z), exact, strict=True):
            assert ours == close(theirs.reshape(y.shape), 1e-10)
        for use in (lambda: 2 * dice, dice.with_params(threshold=0.5).as_objective):
            with refuses("dice", error=ls.NotAnObjectiveError):
                use()

    def test_empty_and_certain_images(self):
        assert ls.dice([[0, 0], [0, 0]], [[0, 0], [0, 1]], reduction="none").tolist() == [1, 0]
        assert ls.dice_loss([1, 0], [50, -50], raw=True) == close(np.exp(-50))
        slopes = ls.dice_loss.gradient_hessian([[0, 0], [1, 0]], [[-np.inf] * 2, [np.inf, -np.inf]])
        assert not np.any(slopes)

    def test_what_is_no_mask_is_refused(self):
        with refuses("shape", "each cell"):
            ls.dice(self.masks, self.p.swapaxes(2, 3))
        with refuses("labels =="):
            ls.dice(255 * self.masks, self.p)
        with refuses("raw=True"):
            ls.dice(self.masks, self.logits)
        for metrics in (["dice", "rmse"], ["rmse", "dice"]):
            with refuses("separate calls"):
                ls.evaluate(1.0 * self.masks, self.p, metrics)
        pandas = pytest.importorskip("pandas")
        with refuses("per="):
            ls.evaluate("y", "p", ["dice"], data=pandas.DataFrame({"y": [0, 1], "p": [0, 1]}))
