"""Input of any shape, against the same values laid out by hand and scored by other libraries."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics as sk

import lossmith as ls
from support import close, refuses

RNG = np.random.default_rng(0)
IMAGES, GUESSES, CELL_WEIGHTS = RNG.uniform(1, 2, (3, 6, 3, 4))
LOGITS, TOKENS = RNG.normal(size=(4, 5, 7)), RNG.integers(0, 7, (4, 5))
PADDED = np.where(np.arange(5) < np.array([[5], [3], [1], [4]]), TOKENS, -100)
TOKEN_LOSSES = -np.take_along_axis(special.log_softmax(LOGITS, -1), TOKENS[..., None], -1)[..., 0]
TAGS, TAG_LOGITS = RNG.integers(0, 2, (40, 3)), RNG.normal(size=(40, 3))
TAG_LOSSES = np.logaddexp(0, TAG_LOGITS) - TAGS * TAG_LOGITS


class TestCells:
    @pytest.mark.parametrize(
        ("name", "peer"),
        [
            ("rmse", sk.root_mean_squared_error),
            ("r2", sk.r2_score),
            ("median_absolute_error", sk.median_absolute_error),
        ],
    )
    def test_with_three_axes_every_cell_is_a_row(self, name, peer):
        expected = close(peer(IMAGES.ravel(), GUESSES.ravel()))
        assert ls.get(name)(IMAGES, GUESSES) == expected
        assert ls.get(name)(IMAGES.T, GUESSES.T) == expected
        assert ls.evaluate(IMAGES, GUESSES, [name])[name] == expected

    @pytest.mark.parametrize("shape", [(72,), (6, 12), (6, 3, 4), (6, 1, 3, 4)])
    def test_a_sum_adds_every_cell_and_none_has_the_truths_shape(self, shape):
        y, p = IMAGES.reshape(shape), GUESSES.reshape(shape)
        assert ls.mse(y, p, reduction="sum") == close(((y - p) ** 2).sum())
        assert ls.mse(y, p, reduction="none") == close((y - p) ** 2)
        gradient, hessian = ls.mse.gradient_hessian(y, p, out=np.empty((2, *shape)))
        assert gradient == close(2 * (p - y))
        assert hessian.shape == shape

    @pytest.mark.parametrize("leading", [1, 2, 3])
    def test_weights_may_be_for_any_leading_axes(self, leading):
        w = CELL_WEIGHTS[(..., *[0] * (3 - leading))]
        whole = np.broadcast_to(w.reshape(w.shape + (1,) * (3 - leading)), IMAGES.shape)
        expected = np.average(abs(IMAGES - GUESSES), weights=whole)
        assert ls.mae(IMAGES, GUESSES, sample_weight=w) == close(expected)

    def test_a_table_with_a_weight_for_each_cell(self):
        y, p, w = IMAGES[0], GUESSES[0], CELL_WEIGHTS[0]
        assert ls.mae(y, p, sample_weight=w) == close(np.average(abs(y - p), weights=w))
        with refuses('multioutput="cells"'):
            ls.r2(y, p, sample_weight=w)
        expected = sk.r2_score(y.ravel(), p.ravel(), sample_weight=w.ravel())
        assert ls.r2(y, p, sample_weight=w, multioutput="cells") == close(expected)

    def test_a_cluster_for_each_image_is_one_for_each_of_its_cells(self):
        by_image = ls.evaluate(IMAGES, GUESSES, "mae", cluster=np.arange(6))
        flat = ls.evaluate(IMAGES.ravel(), GUESSES.ravel(), "mae", cluster=np.arange(72) // 12)
        assert by_image.rows == flat.rows

    def test_shapes_that_do_not_fit_and_bad_cells_are_named(self):
        with refuses(r"\(6, 3, 4\)", r"\(6, 4, 3\)"):
            ls.mse(IMAGES, GUESSES.swapaxes(1, 2))
        with refuses("sample_weight", r"not shape \(4,\)"):
            ls.mse(IMAGES, GUESSES, sample_weight=np.ones(4))
        with refuses("y_pred", r"\(2, 1, 3\)"):
            ls.mse(IMAGES, np.where(GUESSES[2, 1, 3] == GUESSES, np.nan, GUESSES))


class TestClassAxis:
    @pytest.mark.parametrize("axis", [0, 1, 2])
    def test_classes_may_be_on_any_axis(self, axis):
        logits, options = np.moveaxis(LOGITS, -1, axis), {"raw": True, "class_axis": axis}
        assert ls.log_loss(TOKENS, logits, reduction="none", **options) == close(TOKEN_LOSSES)
        assert ls.accuracy(TOKENS, logits, **options) == np.mean(LOGITS.argmax(-1) == TOKENS)
        gradient, _ = ls.log_loss.gradient_hessian(TOKENS, logits, class_axis=axis)
        expected = special.softmax(LOGITS, -1) - np.eye(7)[TOKENS]
        assert gradient == close(np.moveaxis(expected, -1, axis))
        one_hot = np.moveaxis(np.eye(7)[TOKENS], -1, axis)
        assert ls.log_loss(one_hot, logits, **options) == close(TOKEN_LOSSES.mean())

    def test_a_shape_with_two_readings_is_refused(self):
        with refuses("class_axis=1", "class_axis=-1"):
            ls.log_loss(TOKENS % 5, LOGITS[..., :5], raw=True)

    def test_a_sequence_of_one_token(self):
        assert ls.log_loss(TOKENS[:, :1], LOGITS[:, :1], raw=True) == close(
            TOKEN_LOSSES[:, 0].mean()
        )

    def test_predicted_labels_in_a_table(self):
        picked = LOGITS.argmax(-1)
        assert ls.accuracy(TOKENS, picked) == np.mean(picked == TOKENS)


class TestIgnoreIndex:
    KEPT = PADDED != -100

    def test_padding_is_neither_scored_nor_checked(self):
        logits = np.where(self.KEPT[..., None], LOGITS, np.nan)
        options = {"raw": True, "ignore_index": -100}
        assert ls.log_loss(PADDED, logits, **options) == close(TOKEN_LOSSES[self.KEPT].mean())
        losses = ls.log_loss(PADDED, logits, reduction="none", **options)
        assert losses == close(TOKEN_LOSSES * self.KEPT)
        report = ls.evaluate(PADDED, logits, ["perplexity", "accuracy"], **options)
        assert report["perplexity"] == close(np.exp(TOKEN_LOSSES[self.KEPT].mean()))
        assert (report.rows[0].n, report.notes[:0]) == (self.KEPT.sum(), [])

    def test_the_label_is_no_class(self):
        picked = LOGITS.argmax(-1)
        expected = sk.f1_score(PADDED[self.KEPT], picked[self.KEPT], average="macro")
        assert ls.f1(PADDED, picked, ignore_index=-100) == close(expected)
        assert ls.accuracy(["a", "pad", "b"], ["a", "b", "a"], ignore_index="pad") == 0.5

    def test_a_batch_of_only_padding(self):
        running = ls.Accumulator("mae", ignore_index=-1)
        running.update([-1, -1], [5, 5])
        running.update([-1, 2], [5, 5])
        assert running.result()["mae"] == 3
        with refuses("only ignore_index"):
            ls.mae([-1], [5], ignore_index=-1)

    def test_one_hot_rows_are_never_taken_for_cells(self):
        with refuses("multilabel=True"):
            ls.log_loss(np.eye(7)[TOKENS[0]], LOGITS[0], raw=True, ignore_index=-100)


class TestTags:
    OPTIONS = {"raw": True, "multilabel": True}  # noqa: RUF012

    def test_each_column_is_its_own_yes_or_no(self):
        assert ls.log_loss(TAGS, TAG_LOGITS, **self.OPTIONS) == close(TAG_LOSSES.mean())
        assert ls.log_loss(TAGS, TAG_LOGITS, reduction="none", **self.OPTIONS) == close(TAG_LOSSES)
        assert ls.log_loss(TAGS, TAG_LOGITS, reduction="sum", **self.OPTIONS) == close(
            TAG_LOSSES.sum()
        )
        p = special.expit(TAG_LOGITS)
        assert ls.brier(TAGS, p, multilabel=True) == close(np.mean((TAGS - p) ** 2))
        gradient, _ = ls.log_loss.gradient_hessian(TAGS, TAG_LOGITS, multilabel=True)
        assert gradient == close(p - TAGS)
        assert ls.log_loss.best_constant(TAGS, multilabel=True) == close(TAGS.mean(0))

    def test_accuracy_needs_every_tag_right(self):
        assert ls.accuracy(TAGS, TAG_LOGITS, **self.OPTIONS) == sk.accuracy_score(
            TAGS, TAG_LOGITS > 0
        )

    def test_without_the_option_the_error_names_it(self):
        with refuses("multilabel=True"):
            ls.log_loss(TAGS, TAG_LOGITS, raw=True)


def test_evaluate_reads_a_flat_distribution_as_a_call_does():
    expected = special.rel_entr([0.5, 0.5], [0.25, 0.75]).sum()
    assert ls.evaluate([0.5, 0.5], [0.25, 0.75], "kl_divergence")["kl_divergence"] == close(
        expected
    )


def test_frames_that_are_read_by_cell_must_have_their_columns_in_one_order():
    y = pd.DataFrame(IMAGES[0], columns=list("abcd"))
    with refuses("another order"):
        ls.mae(y, y[list("dcba")], sample_weight=CELL_WEIGHTS[0])


class TestXarray:
    @pytest.fixture
    def grid(self):
        xarray = pytest.importorskip("xarray")
        places = {"lat": [1, 2, 3], "lon": [4, 5, 6]}
        return xarray.DataArray(IMAGES[0, :, :3], places, ("lat", "lon"))

    def test_aligned_arrays_are_scored(self, grid):
        assert ls.mae(grid, grid + 2) == close(2)

    def test_any_other_pairing_is_refused(self, grid):
        for other in (grid.T, grid[::-1], grid.assign_coords(lon=[5, 6, 7])):
            with refuses("xarray"):
                ls.mae(grid, other)
        with refuses("xarray"):
            ls.mae(grid, grid, sample_weight=grid.lon)
