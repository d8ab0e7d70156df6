"""Any text is read as a metric or a requirement, or refused. None of it is ever run."""

import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import lossmith as ls
from lossmith.engine.backends import compiler
from lossmith.report.requirements import Requirement
from support import close, refuses

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

PIECES = [*"()[]{}=,<>'\"\\*-+.#:\n\0 e1j", "huber", "delta", "mse", "not worse", "None", "\ud800"]
PIECES += [" by ", "%", "999"]
NOISE = st.text() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
FINITE = st.floats(allow_nan=False, allow_infinity=False)
ODD = ["0", "-1", "2", "0.5", "1e999", "1e308", "5e-324", "9" * 400, "1j", "nan", "True", "None"]
ODD += ["...", "''", "b'a'", "macro", "[]", "{}", "{1}", "[1, 2]", "[[1], [2]]", "[None]", "['a']"]
ODD += [f"[{'9' * 400}]", "0x" + "f" * 5000, "{1: []}", "([],)"]
# Classes, positive numbers and distributions, so that each metric has rows that it accepts.
SAMPLES = [([0, 1, 1], [0.25, 0.5, 0.75]), ([1, 2, 3], [2, 2, 1]), ([[0.5, 0.5]], [[0.25, 0.75]])]
SAMPLES += [([1], [[1, 2]])]  # and two outputs
OPTIONS = [
    (metric.name, option)
    for metric in ls.metrics()
    for option in (*metric.definition.defaults, *metric.definition.options)
]


@seeded
@given(NOISE | NOISE.map("huber({})".format) | NOISE.map("huber(delta={})".format))
@example("huber(delta=" + "-" * 9000 + "1)")
@example("huber(delta=" + "9" * 400 + "+1j)")
def test_any_text_is_a_metric_or_is_refused(text):
    with suppress(ls.InputError):
        metric = ls.get(text)
        assert ls.get(repr(metric)) == metric


NESTED = st.recursive(
    st.sampled_from(["mae", "huber(delta=2)", "f1", "pinball", *ODD[:7], *ODD[8:23]]) | NOISE,
    lambda inner: st.builds(
        str.format, st.sampled_from(["d2(loss={})", "d2(loss={!r})", "huber(delta={})"]), inner
    ),
    max_leaves=4,
)


@seeded
@given(NESTED.map("d2(loss={})".format))
@example("d2(loss=" * 150 + "mae" + ")" * 150)
@example("d2(loss=" * 1000 + "mae" + ")" * 1000)
@example("d2(loss=f(" + "-" * 900 + "1))")
@example("d2(loss=mae" + "()" * 900 + ")")
def test_any_nested_name_is_a_metric_or_is_refused(text):
    with suppress(ls.InputError):
        metric = ls.get(text)
        assert ls.get(repr(metric)) == metric


@pytest.mark.filterwarnings("ignore::lossmith.UndefinedMetricWarning")
@pytest.mark.filterwarnings("ignore::lossmith.InfiniteLossWarning")
@pytest.mark.parametrize("value", ODD, ids=lambda text: text[:12])
@pytest.mark.parametrize("back_end", ["arrays"], indirect=True)
def test_any_value_of_any_parameter_scores_or_is_refused(value, back_end):
    for name, option in OPTIONS:
        with suppress(ls.InputError):
            metric = ls.get(f"{name}({option}={value})")
            for y, p in SAMPLES:
                with suppress(ls.InputError):
                    assert np.asarray(metric(y, p)).dtype == float, (name, option)


@seeded
@given(st.floats(1e-100, 1e100), st.sampled_from(["", " "]))
def test_a_parameter_keeps_every_digit(delta, gap):
    assert ls.get(f"{gap}huber({gap}delta{gap}={gap}{delta!r}){gap}").params["delta"] == delta


@seeded
@given(NOISE | st.builds("{}<{}".format, NOISE, NOISE | st.floats()), st.booleans())
def test_any_text_is_a_requirement_or_is_refused(text, comparing):
    with suppress(ls.InputError):
        gate = Requirement.parse(text, comparing=comparing)
        assert math.isfinite(gate.limit) if gate.sign else comparing and "worse" in text


@seeded
@given(
    st.sampled_from(["mae", "huber(delta=2)", "losses.py:own"]),
    st.sampled_from(["<", "<=", ">", ">="]),
    FINITE,
    st.text(" \t", max_size=2),
)
def test_a_requirement_is_read_as_written(metric, sign, limit, gap):
    gate = Requirement.parse(gap.join(["", metric, sign, repr(limit), ""]), comparing=False)
    assert (gate.metric, gate.sign, gate.limit) == (metric, sign, limit)


@seeded
@given(
    st.sampled_from(["", "mae ", "huber(delta=2) ", "by.py:by\t"]),
    st.floats(0, allow_infinity=False),
    st.sampled_from(["", "%", " %"]),
    st.just("") | NOISE,
)
def test_a_margin_is_read_as_written_or_refused(metric, margin, unit, tail):
    text = f"{metric}not worse by {margin!r}{unit}"
    rule = Requirement.parse(text, comparing=True)
    assert rule[1:] == (metric.strip() or None, "", margin, bool(unit), False)
    with refuses("Cannot read"):
        Requirement.parse(text.replace("by ", "by -"), comparing=True)
    with suppress(ls.InputError):
        rule = Requirement.parse(text + tail, comparing=True)
        assert rule.limit is None or math.isfinite(rule.limit)


def test_code_in_a_metric_name_is_not_run(tmp_path):
    with refuses("Cannot read"):
        ls.get(f"huber(delta=open({str(tmp_path / 'ran')!r}, 'w').write('a'))")
    assert not list(tmp_path.iterdir())


def test_no_name_or_label_of_a_file_reaches_generated_source(tmp_path, monkeypatch, back_end):
    sources = []

    def spy(real):
        return lambda source, *args: (sources.append(str(source)), real(source, *args))[1]

    monkeypatch.setattr("lossmith.engine.backends.arrays.exec", spy(exec), raising=False)
    monkeypatch.setattr(compiler, "load", spy(compiler.load))
    y, p, by, yes, no = (f"MARK{k}'] + 1 / 0 #" for k in range(5))
    path = tmp_path / "data.csv"
    path.write_text(f"{y},{p},{by}\n" + f"{yes},0.75,{yes}\n{no},0.25,{no}\n" * 16)
    fresh = ls.objective(lambda y, p: abs(y - p) + len(back_end), link="logit", name="MARK")
    report = ls.evaluate(y, p, fresh, data=path, by=by, pos_label=yes, ci=None)
    assert [row.value for row in report.rows] == close([0.25 + len(back_end)] * 3)
    assert sources
    assert not [source for source in sources if "MARK" in source]
