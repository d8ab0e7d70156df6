"""`evaluate` and `Accumulator`."""

import json
import math

import numpy as np
import pytest
from sklearn import metrics as sk

import lossmith as ls
import references
from support import Subject, as_arrays, close, only_row, refuses

PRESET = ["mae", "mse", "rmse", "max_error", "r2"]
FIELDS = ["model", "group", "metric", "value", "low", "high", "n"]


def test_fused_metrics_match_their_references(back_end):
    y, p, w = Subject("msle", {}).sample()
    names = [*PRESET, "msle"]
    report = ls.evaluate(y, p, names, sample_weight=w, ci=None)
    assert [row.metric for row in report.rows] == names
    for name in names:
        assert report[name] == close(references.value(name, y, p, w))


def test_one_metric_with_two_sets_of_parameters(back_end):
    y, p, _ = Subject("msle", {"offset": 0}).sample()
    first, second = ls.evaluate(y, p, ["msle", "msle(offset=0)"], ci=None).rows
    assert first.metric != second.metric
    assert first.value == close(references.value("msle", y, p))
    assert second.value == close(references.value("msle", y, p, offset=0))


def test_fused_metrics_keep_the_strictest_domain(back_end):
    with pytest.raises(ls.InputError, match="y_pred"):
        ls.evaluate(*as_arrays([1, 2], [1, -5]), ["mse", "msle"], ci=None)


def test_fused_metrics_each_read_the_labels_their_own_way(back_end):
    y, z = as_arrays(["ham", "spam", "spam"], [-0.3, 2.0, -1.0])
    report = ls.evaluate(y, z, ["hinge", "log_loss"], pos_label="spam", raw=True, ci=None)
    assert report["hinge"] == close(0.9)
    assert report["log_loss"] == close(sk.log_loss(y == "spam", 1 / (1 + np.exp(-z))))


def test_the_truth_chooses_the_preset():
    assert [row.metric for row in ls.evaluate([0, 1, 2], [0.2, 0.9, 0.6]).rows] == PRESET
    truths = [[False, True], [0, 1], [0.0, 1.0], [-1, 1]]
    for y, options in [*((y, {}) for y in truths), (["ham", "spam"], {"pos_label": "spam"})]:
        report = ls.evaluate(y, [0.5, 0.5], **options)
        assert [row.metric for row in report.rows] == ["log_loss", "brier", "roc_auc", "accuracy"]
        assert [row.value for row in report.rows] == close([math.log(2), 0.25, 0.5, 0.5])


@pytest.mark.parametrize("order", [1, -1])
def test_counts_that_start_with_0_and_1_get_one_preset_however_they_are_cut(order):
    batches = [([0, 1], [0.5, 1.5]), ([1, 0], [0.5, 0.5]), ([4, 0], [2, 1])][::order]
    running, merged = ls.Accumulator(), ls.Accumulator()
    for y, p in batches:
        running.update(y, p)
        (part := ls.Accumulator()).update(y, p)
        merged.merge(part)
    assert running.result()["mae"] == merged.result()["mae"] == close(5 / 6)


@pytest.mark.parametrize("guess", [0.5, -0.5])
def test_a_truth_of_minus_1_0_and_1_is_numbers_however_it_is_cut(guess):
    running, restored = ls.Accumulator(), ls.Accumulator()
    running.update([1, 1], [guess] * 2)
    running.update([-1, 1], [guess] * 2)
    restored.load_state_dict(running.state_dict())
    restored.update([0, 1], [guess] * 2)
    assert restored.result()["mae"] == close(np.abs(np.array([1, 1, -1, 1, 0, 1]) - guess).mean())


@pytest.mark.parametrize("kind", [list, np.array])
def test_percentages_are_no_labels_for_classes_1_and_2(kind):
    with refuses("look like scores"):
        ls.accuracy(kind([1, 2, 2, 1]), kind([10, 90, 80, 20]))
    assert ls.accuracy(kind([1, 2, 2, 1]), kind([1, 2, 3, 4])) == 0.5


def test_a_model_that_always_says_0_does_not_win_by_default():
    rng = np.random.default_rng(0)
    p = rng.uniform(0, 0.3, 2000)
    found = ls.compare((rng.random(2000) < p) * 1, {"calibrated": p, "zeros": 0 * p})
    verdicts = {row.metric: found.verdict(row) for row in found.rows}
    assert (verdicts["brier"], verdicts["roc_auc"]) == ("worse", "worse")
    assert "better" not in verdicts.values()
    with refuses("outside", "two classes", "regression"):
        ls.evaluate([0, 1], [-0.2, 1.3])


@pytest.mark.parametrize("metric", [ls.accuracy, ls.f1, ls.recall])
def test_whole_number_scores_are_not_predicted_labels(metric):
    y, percentages = [0, 1, 1, 0], [10, 90, 80, 20]
    assert metric(y, percentages, threshold=50) == 1
    assert metric(y, percentages, threshold=85) < 1
    with refuses("look like scores", "threshold="):
        metric(y, percentages)
    with refuses("outside"):
        metric(y, percentages, threshold=0.7)


def test_a_first_batch_of_two_classes_may_have_any_predicted_labels():
    running = ls.Accumulator("accuracy")
    running.update([0, 1], [0, 90])
    running.update([2, 90], [2, 90])
    assert running.result()["accuracy"] == 0.75


def test_predicted_labels_get_accuracy_and_macro_f1():
    y, p = list("aabbcc"), list("abbbca")
    expected = [sk.accuracy_score(y, p), sk.f1_score(y, p, average="macro")]
    assert [row.value for row in ls.evaluate(y, p).rows] == close(expected)


@pytest.mark.parametrize(
    "tasks", [["regression"], ["classification", "decision", "ranking"]], ids=str
)
def test_a_whole_family_in_one_pass(tasks):
    family = [Subject(m.name, references.PARAMETERS.get(m.name, [{}])[0]) for m in ls.metrics()]
    family = [subject for subject in family if subject.metric.task.name in tasks]
    family = [subject for subject in family if not subject.metric.definition.columns]
    y, p, w = Subject("gamma_deviance" if "regression" in tasks else "log_loss", {}).sample()
    report = ls.evaluate(y, p, [subject.metric for subject in family], sample_weight=w, ci=None)
    assert [row.value for row in report.rows] == close([s.reference(y, p, w) for s in family])


def test_rows_and_json_hold_the_same_fields():
    report = ls.evaluate([1, 2], {"old": [2, 4], "new": [1, 3]}, ["mae"], ci=None)
    expected = [["old", None, "mae", 1.5, None, None, 2], ["new", None, "mae", 0.5, None, None, 2]]
    assert [[row[field] for field in FIELDS] for row in report.rows] == expected
    assert [[getattr(row, field) for field in FIELDS] for row in report.rows] == expected
    rows = [dict(zip(FIELDS, row, strict=True)) for row in expected]
    about = {"version": 1, "level": None, "counts": "row", "omitted": 0}
    assert json.loads(report.to_json()) == {"rows": rows, "notes": [], **about}


def test_json_spells_out_numbers_that_are_not_finite():
    report = ls.evaluate([1, 1], [0, 0.5], ["log_loss", "r2"], ci=None)
    assert [row["value"] for row in json.loads(report.to_json())["rows"]] == ["inf", "nan"]
    assert len(report.notes) == 2


def test_a_confidence_level_is_checked():
    assert ls.evaluate([1, 2], [2, 4], ["mae"], ci=0.9)["mae"] == 1.5
    with pytest.raises(ls.InputError, match="ci"):
        ls.evaluate([1, 2], [2, 4], ["mae"], ci=95)


def test_an_error_names_the_model():
    with pytest.raises(ls.InputError, match="new"):
        ls.evaluate([1, 2], {"old": [1, 2], "new": [1, math.nan]}, ["mae"])


class TestAccumulator:
    def fed(self, y, p, metrics=("mae",), **options):
        running = ls.Accumulator(list(metrics), **options)
        running.update(y, p)
        return running

    def test_no_rows_is_an_error(self):
        with pytest.raises(ls.InputError):
            ls.Accumulator(["mae"]).result()

    def test_a_refused_batch_leaves_no_trace(self):
        running = self.fed([1, 2], [2, 4])
        with pytest.raises(ls.InputError):
            running.update([100, math.nan], [0, 0])
        row = only_row(running.result())
        assert (row.value, row.n) == (1.5, 2)

    def test_merging_leaves_the_other_alone_and_results_can_be_read_midway(self):
        running, other = ls.Accumulator(["mae"]), self.fed([0], [4])
        running.merge(other)
        running.merge(ls.Accumulator(["mae"]))
        assert running.result()["mae"] == 4
        running.update([0], [2])
        assert (running.result()["mae"], other.result()["mae"]) == (3, 4)

    def test_a_batch_may_be_all_missing(self):
        running = self.fed([math.nan, math.nan], [1, 1], nan_policy="omit")
        running.update([1, math.nan], [3, 3])
        report = running.result()
        assert report["mae"] == 2
        assert any("3 rows" in note for note in report.notes)

    def test_unlike_accumulators_do_not_merge(self):
        with pytest.raises(ls.InputError):
            self.fed([1], [2], ["msle"]).merge(self.fed([1], [2], ["msle(offset=0)"]))

    def test_batches_must_have_the_same_number_of_outputs(self):
        with pytest.raises(ls.InputError):
            self.fed([[1, 2]], [[1, 2]]).update([1, 2], [1, 2])

    def test_batches_that_each_hold_one_class(self):
        running = self.fed(["ham"], [0.25], ["log_loss"], pos_label="spam")
        running.update(["spam"], [0.75])
        assert running.result()["log_loss"] == close(-math.log(0.75))

    @pytest.mark.parametrize(
        ("y", "pos_label"), [(["ham", "spam", "eggs"], "spam"), ([0, 1, -1], None)]
    )
    def test_a_third_class_is_refused_however_the_rows_are_split(self, y, pos_label):
        running = self.fed(y[:2], [0.5, 0.5], ["log_loss"], pos_label=pos_label)
        with pytest.raises(ls.InputError):
            running.update(y[2:], [0.5])
            running.result()
