"""Input of any shape, against the same values laid out by hand and scored by other libraries."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics as sk

import lossmith as ls
from support import close, only_row, refuses

RNG = np.random.default_rng(0)
IMAGES, GUESSES, CELL_WEIGHTS = RNG.uniform(1, 2, (3, 6, 3, 4))
LOGITS, TOKENS = RNG.normal(size=(4, 5, 7)), RNG.integers(0, 7, (4, 5))
PADDED = np.where(np.arange(5) < np.array([[5], [3], [1], [4]]), TOKENS, -100)
TOKEN_LOSSES = -np.take_along_axis(special.log_softmax(LOGITS, -1), TOKENS[..., None], -1)[..., 0]
TAGS, TAG_LOGITS = RNG.integers(0, 2, (40, 3)), RNG.normal(size=(40, 3))
# Rows that each have some tags, true and predicted, and lack others.
MIXED_TAGS = RNG.permuted(np.c_[RNG.integers(0, 2, (80, 2)), [[0, 1]] * 80], axis=1)
MIXED_LOGITS = MIXED_TAGS + RNG.normal(size=(80, 4)).round(1)
MIXED_LOGITS[MIXED_LOGITS.max(axis=1) <= 0, 0] = 0.5
TAG_WEIGHTS = RNG.uniform(0.5, 2, 80)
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

    @pytest.mark.parametrize("name", ["precision", "recall", "f1", "roc_auc", "average_precision"])
    @pytest.mark.parametrize("average", ["micro", "macro", "weighted", "samples", None])
    @pytest.mark.parametrize("w", [None, TAG_WEIGHTS], ids=["plain", "weighted"])
    def test_scikit_learns_averages(self, name, average, w):
        y, z = MIXED_TAGS, MIXED_LOGITS
        metric = ls.get(name).with_params(average=average, **self.OPTIONS)

        def peer(rows, w=w):
            given = z[rows] > 0 if metric.task.name == "decision" else z[rows]
            weights = None if w is None else w[rows]
            return getattr(sk, f"{name}_score")(
                y[rows], given, average=average, sample_weight=weights
            )

        everything, halves = slice(None), np.arange(len(y)) % 2
        each = [peer(halves == half) for half in (0, 1)]
        assert metric(y, z, sample_weight=w) == close(peer(everything))
        assert metric(y, z, sample_weight=w, per=halves) == close(np.mean(each, axis=0))
        running = ls.Accumulator([metric])
        for rows in (slice(7), slice(7, None)):
            part = ls.Accumulator([metric])
            part.update(
                y[rows], z[rows], by=halves[rows], sample_weight=w if w is None else w[rows]
            )
            running.merge(pickle.loads(pickle.dumps(part)))
        rows = running.result().rows
        assert [row.value for row in rows] == close(np.ravel([peer(everything), *each]))
        assert all(row.low <= row.value <= row.high for row in rows)

    @pytest.mark.parametrize("name", ["f1", "roc_auc"])
    @pytest.mark.parametrize("average", ["micro", "macro"])
    def test_copies_of_a_tag_do_not_narrow_the_interval(self, name, average):
        rng = np.random.default_rng(0)
        y = rng.integers(0, 2, (500, 1))
        z = y - 0.5 + rng.normal(size=y.shape)
        metric = ls.get(name).with_params(average=average, **self.OPTIONS)
        one, many = (only_row(ls.evaluate(y.repeat(k, 1), z.repeat(k, 1), metric)) for k in (1, 5))
        assert (many.low, many.high) == close((one.low, one.high), abs=0.002)

    def test_one_tag_is_its_own_average(self):
        y, z = TAGS[:, 0], TAG_LOGITS[:, 0]
        for average in ("micro", "macro", "weighted", None):
            assert ls.f1(y, z, average=average, **self.OPTIONS) == close(sk.f1_score(y, z > 0))

    def test_labels_pick_tags(self):
        expected = sk.f1_score(TAGS, TAG_LOGITS > 0, average=None, labels=[2, 0])
        assert ls.f1(TAGS, TAG_LOGITS, average=None, labels=[2, 0], **self.OPTIONS) == close(
            expected
        )

    def test_a_long_stream_of_few_tags_stays_small(self):
        running, y = ls.Accumulator(["f1"], **self.OPTIONS), np.tile(TAGS, (500, 1))
        for _ in range(4):
            running.update(y, np.tile(TAG_LOGITS, (500, 1)))
        assert len(pickle.dumps(running)) < 20_000
        assert running.result()["f1"] == close(sk.f1_score(TAGS, TAG_LOGITS > 0, average="macro"))

    def test_a_file(self, tmp_path):
        frame = pd.DataFrame(np.hstack([TAGS, special.expit(TAG_LOGITS)]), columns=list("abcxyz"))
        frame.to_csv(path := tmp_path / "tags.csv", index=False)
        metrics = ["f1(average=None)", "roc_auc"]
        report = ls.evaluate(list("abc"), list("xyz"), metrics, data=path, multilabel=True)
        assert report["f1[b]"] == close(sk.f1_score(TAGS[:, 1], TAG_LOGITS[:, 1] > 0))
        assert report["roc_auc"] == close(sk.roc_auc_score(TAGS, TAG_LOGITS))
        assert "roc_auc" in report.to_html()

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


class TestLabelsThatCross:
    def test_an_array_of_groups_in_the_shape_of_the_tokens_labels_each(self):
        by = TOKENS % 2
        rows = ls.evaluate(TOKENS, LOGITS, "log_loss", raw=True, by=by).rows[1:]
        assert {row.group: row.value for row in rows} == close(
            {k: TOKEN_LOSSES[by == k].mean() for k in (0, 1)}
        )

    def test_a_report_takes_the_cells_of_a_table_as_rows(self):
        y, p, w = IMAGES[0], GUESSES[0], CELL_WEIGHTS[0]
        report = ls.evaluate(y, p, "r2", sample_weight=w, multioutput="cells")
        assert report["r2"] == close(sk.r2_score(y.ravel(), p.ravel(), sample_weight=w.ravel()))

    @pytest.mark.parametrize("role", ["cluster", "time", "per"])
    @pytest.mark.parametrize("by", [[0, 2], [5, 6], pd.Categorical(["a", "c"], list("abc"))])
    def test_groups_may_skip_a_label(self, by, role):
        at, errors = np.arange(80) % 2, np.arange(80) % 2 + 1.0
        labels = by[at] if hasattr(by, "codes") else np.array(by)[at]
        rows = ls.evaluate(0 * errors, errors, "mae", by=labels, **{role: np.arange(80) // 2}).rows
        assert [(row.group, row.value) for row in rows] == [(None, 1.5), (by[0], 1), (by[1], 2)]

    def test_calibration_error_takes_one_tag(self):
        with refuses("one tag at a time"):
            ls.calibration_error(TAGS, special.expit(TAG_LOGITS), multilabel=True)


def test_a_series_and_an_xarray_in_another_order_are_refused():
    xarray = pytest.importorskip("xarray")
    series = pd.Series([1.0, 2, 3], index=[7, 8, 9])
    assert ls.mae(series, xarray.DataArray(series + 1)) == 1
    with refuses("another order"):
        ls.mae(series, xarray.DataArray(series[::-1]))


def test_omitted_cells_keep_their_places_and_omitted_rows_are_dropped():
    y, p = np.random.default_rng(0).random((2, 2, 3, 4))
    p[1, 2, 0] = np.nan
    options = {"reduction": "none", "nan_policy": "omit"}
    with pytest.warns(ls.OmittedRowsWarning):
        cells, rows = ls.mse(y, p, **options), ls.mse(y[1], p[1], **options)
        tags = ls.brier(y[1], p[1], multilabel=True, class_axis=0, **options)
    np.testing.assert_allclose(cells, (y - p) ** 2, strict=True)
    np.testing.assert_allclose(rows, (y - p)[1, :2] ** 2, strict=True)
    np.testing.assert_allclose(tags, (y - p)[1, :, 1:] ** 2, strict=True)


def test_a_unit_of_one_row_is_not_scored_a_cell_at_a_time():
    y, p = np.random.default_rng(0).random((2, 4, 3))
    series, scale = np.arange(4), np.arange(1.0, 5)
    with refuses('multioutput="cells"'):
        ls.rmse(y, p, per=series)
    with refuses('multioutput="cells"'):
        ls.evaluate(y, p, ["mae", "wape"], per=series)
    each = np.sqrt(np.mean((y - p) ** 2, axis=1))
    assert ls.rmse(y, p, per=series, multioutput="cells") == close(each.mean())
    assert ls.mase(y, p, scale=scale, per=series) == close(np.mean(abs(y - p).T / scale))


def test_unknown_tags_are_passed_over_in_each_tags_own_score():
    random = np.random.default_rng(0)
    y, p = random.integers(-1, 2, (40, 3)), random.random((40, 3))
    options = {"multilabel": True, "ignore_index": -1, "average": "micro"}
    each = [sk.roc_auc_score(a[a >= 0], b[a >= 0]) for a, b in zip(y.T, p.T, strict=True)]
    assert ls.roc_auc(y, p, per=np.indices(y.shape)[1], **options) == close(np.mean(each))


def test_the_best_constant_and_quantiles_take_more_axes():
    tokens = [[0, 2, 2], [1, -100, -100]]
    assert ls.log_loss.best_constant(tokens, ignore_index=-100) == close([0.25, 0.25, 0.5])
    outputs = np.random.default_rng(0).random((2, 3, 2))
    assert ls.normal_nll.quantiles(outputs, 0.5) == close(outputs[..., 0])
    assert ls.normal_nll.quantiles(outputs, [0.1, 0.5])[..., 1] == close(outputs[..., 0])


def test_masks_are_not_taken_for_tags_along_their_last_axis():
    random = np.random.default_rng(0)
    masks, p = random.integers(2, size=(4, 3, 5)), random.random((4, 3, 5))
    with refuses("multilabel=True", "micro"):
        ls.roc_auc(masks, p)
    found = ls.roc_auc(masks, p, multilabel=True, average="micro")
    assert found == close(sk.roc_auc_score(masks.ravel(), p.ravel()))
