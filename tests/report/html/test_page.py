"""The page as a browser shows it, and the Matplotlib figures."""

import html
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import lossmith as ls

NAMES = ["<script>alert(1)</script>", '"><img src=x>', "[bold]$x$|", "=1+1", "\x1b[31m", "w" * 99]
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)
PROBE = """<script>onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
    all("details").forEach(part => part.open = true);
    return {
      text: page.body.textContent,
      foreign: all("script, img, link, [src], [href]").length,
      overflow: page.documentElement.scrollWidth - frame.clientWidth,
      cut: all(".scroll").filter(box => box.scrollWidth > box.clientWidth + 1).length,
      broken: all("td").flatMap(td => [...td.childNodes]).filter(node => {
        const range = page.createRange();
        range.selectNode(node);
        return /^[a-z_]+$/.test(node.data ?? "") && range.getClientRects().length > 1;
      }).map(node => node.data),
      plots: all("figure svg").map(svg => svg.getBoundingClientRect().width),
    };
  }));
}</script>"""


def titles(page):
    return re.findall("<h4>(.*?)</h4>", page)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_names_stay_text_and_the_page_fits(tmp_path):
    rng = np.random.default_rng(0)
    names = [*NAMES[:2], "gradient_boosted_frequency_of_claims"]
    models = {name: rng.dirichlet(np.ones(6), 120) for name in names}
    y, by = rng.choice(NAMES, (2, 120))
    options = {"labels": NAMES, "by": by, "sample_weight": 1e6 * rng.random(120)}
    page = html.escape(ls.compare(y, models, ["log_loss"], **options).to_html(title=NAMES[0]))
    frames = "".join(f'<iframe width={width} srcdoc="{page}"></iframe>' for width in (360, 1200))
    probe = tmp_path / "probe.html"
    probe.write_text(f"<meta charset=utf-8>{frames}{PROBE}", encoding="utf-8")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.check_output([*command, probe.as_uri()], encoding="utf-8", timeout=120)
    phone, desktop = json.loads(html.unescape(re.search("<body>(.*)</body>", shown)[1]))
    assert desktop["cut"] == 0
    for seen in (phone, desktop):
        assert seen["foreign"] == 0
        assert seen["overflow"] <= 0
        assert len(seen["plots"]) == 6
        assert seen["broken"] == []
        assert all(280 < width < 560 for width in seen["plots"])
        assert all(name.replace("\x1b", r"\x1b") in seen["text"] for name in NAMES)


NUMBERS = ["Predicted against actual", "Residuals", "Worst rows"]
SCORES = ["Reliability curve", "ROC curve", "Decomposition of the Brier score"]
SCORES += ["Confusion matrix", "Worst rows"]
AMOUNTS = ["Actual against expected", "Lorenz curve", "Worst rows"]
COVERAGE = ["Coverage", "Worst rows"]
TAGS = [[1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("y", "p", "metric", "expected"),
    [
        ([3], [3], "mae", NUMBERS),
        ([0, 0], [0, 0], "mae", NUMBERS),
        ([1e12, 1e12 + 1], [1e12, 1e12], "mae", NUMBERS),
        ([1e-30, 3e-30], [2e-30, 0], "mae", NUMBERS),
        ([1e200, 0], [1, 2], "mae", NUMBERS),
        ([[1, 2], [3, 4]], [[1, 5], [2, 4]], "mae", NUMBERS),
        ([1, 1], [0.0, 0.5], "log_loss", SCORES),
        ([0.3, 1], [0.2, 1.0], "log_loss", SCORES[::2]),
        ([0, 1], [[0.6, 0.4], [0.1, 0.9]], "log_loss", SCORES),
        ([-1, 1], [-3.5, 0.2], "hinge", ["ROC curve", *SCORES[3:]]),
        ([0, 1], [-3.5, 7.2], "roc_auc", ["ROC curve"]),
        ([0, 1], [0.3, 0.4], "roc_auc", ["ROC curve"]),
        (list("abcdefghijkl"), list("abcdefghijka"), "accuracy", SCORES[3:]),
        ([0, 7], np.eye(2, 500), "log_loss(raw=True)", [SCORES[0], "Worst rows"]),
        (TAGS, [[0.9, 0.2, 0.4]] * 2, "brier(multilabel=True)", [*SCORES[:2], "Worst rows"]),
        (TAGS, [[1, 1, 0]] * 2, "f1(multilabel=True)", ["Worst rows"]),
        ([0, 2], [0.5, 1], "poisson_deviance", AMOUNTS),
        ([0, 0], [0.5, 1], "poisson_deviance", AMOUNTS[::2]),
        ([0, 0, 0, 900] * 20, np.arange(-5, 75), "mae", AMOUNTS),
        (np.arange(80), np.arange(-5, 75), "mae", NUMBERS),
        ([0, 2], [-50, 70], "gini", ["Lorenz curve"]),
        ([-1, 2], [-50, 70], "pearson", []),
        ([1, 2], [3, 4], "pinball(alpha=0.9)", COVERAGE),
        ([1, 2], [[0, 3], [3, 4]], "interval_score(level=0.9)", COVERAGE),
        ([1, 2], [[0, np.inf], [3, 4]], "coverage", ["Worst rows"]),
        ([0, 2], [[1, 3], [3, 4]], "negative_binomial_nll", COVERAGE),
        (TAGS, [[0.9, 0.2, 0.4]] * 2, "ndcg", []),
        ([[[1, 0], [0, 1]]], [[[0.9, 0], [0.2, 1]]], "dice", []),
        (None, [0.2, 0.9], "mean_score", []),
        ([[0.5, 0.5]], [[0.4, 0.6]], "kl_divergence", []),
    ],
)
def test_each_kind_of_input_gets_its_plots(y, p, metric, expected):
    page = ls.evaluate(y, p, [metric]).to_html()
    assert titles(page) == expected
    assert not re.search(r'="[^"]*\b(nan|inf)', page)


@pytest.mark.parametrize(
    ("p", "metric", "options", "expected"),
    [
        ([9, 5, 1], "concordance(risk=True)", {"columns": {"censored": [0, 1, 0]}}, []),
        ([[2, 1]] * 3, "weibull_nll", {"columns": {"censored": [0, 1, 0]}}, ["Worst rows"]),
        ([9, 5, 1], "mae", {"per": [0, 0, 1]}, []),
    ],
)
def test_no_plot_pools_units_or_takes_a_censored_time_as_the_truth(p, metric, options, expected):
    assert titles(ls.evaluate([1, 2, 3], p, [metric], **options).to_html()) == expected


def test_the_page_opens_with_the_answer_then_the_ranking_and_the_weak_segments():
    rng = np.random.default_rng(0)
    shop = rng.choice(NAMES[:3], 3000)
    y, a, b = rng.normal(size=(3, 3000))
    models = {"old": y + a, "new": y + b * np.where(shop == NAMES[0], 1.5, 0.2)}
    comparison = ls.compare(y, models, ["mae"], search={"<b>": shop})
    page = comparison.to_html(title="</title><b>Q3")
    assert not re.search("<(script|b)>", page)
    text = html.unescape(re.sub("<.*?>", "", page.partition("</style>")[2]))
    parts = ["</title><b>Q3", *comparison.answer, "Ranking by mae", "Weak segments", "Residuals"]
    assert sorted(parts, key=text.index) == parts
    assert text.count(comparison.segments.rows[0].conditions) == 2


def test_many_rows_and_segments_make_a_small_page():
    y, a, b = np.random.default_rng(0).normal(size=(3, 300_000))
    by = np.arange(len(y)) % 1000
    b[by == 777] += 9
    page = ls.compare(y, {"a": a, "b": b}, ["mae"], by=by).to_html()
    assert len(page.encode()) < 300_000
    assert "40 of 1,000 groups" in page
    assert ">777</th>" in page


@pytest.mark.parametrize("details", [False, True])
@pytest.mark.parametrize("call", [ls.evaluate, ls.compare])
def test_a_page_never_overwrites_a_file_that_was_scored(tmp_path, monkeypatch, call, details):
    monkeypatch.chdir(tmp_path)
    texts = {"parts/y.csv": "id,y\n1,2\n2,3\n", "p.csv": "id,a,b\n1,2,4\n2,5,3\n"}
    (tmp_path / "parts").mkdir()
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.html").symlink_to("p.csv")
    data = ls.Files("parts", predictions="p.csv", on="id")
    result = call("y", {"a": "a", "b": "b"}, "mae", data=data, details=details)
    result.to_html("page.html")
    assert set(titles((tmp_path / "page.html").read_text("utf-8"))) == set(NUMBERS)
    monkeypatch.chdir("parts")
    for copy in (result, pickle.loads(pickle.dumps(result))):
        for name in ("y.csv", "../p.csv", "../link.html"):
            with pytest.raises(ls.InputError, match="is an input"):
                copy.to_html(name)
    assert {name: (tmp_path / name).read_text() for name in texts} == texts


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_page_does_not_wait_on_a_pipe_that_has_been_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["y,p\n1,2\n"], daemon=True).start()
    with pytest.raises(ls.InputError, match="details=True"):
        ls.evaluate("y", "p", "mae", data=pipe).to_html()


def test_a_page_names_segments_as_a_table_does():
    by = [None, "(missing)", "New\xa0York", "می\u200cرود"]
    page = ls.evaluate([1, 2, 3, 4], [2, 2, 5, 9], "mae", by=by).to_html()
    shown = set(re.findall('<th scope="row">(.*?)</th>', page))
    assert {"(missing)", "'(missing)'", *by[2:]} <= shown


def test_a_notebook_shows_a_report_without_reading_its_input():
    p = np.array([1.0, 4.5])
    report = ls.evaluate([1, 2], p, ["mae"])
    p[:] = 0
    assert "<td>1.250</td>" in report._repr_html_()
    assert titles(ls.evaluate([1, 2], p, ["mae"], details=True)._repr_html_()) == NUMBERS


def test_a_cross_validation_page_has_its_folds_and_says_why_it_has_no_plots():
    X = np.random.default_rng(0).normal(size=(40, 2))
    page = ls.cross_validate(ls.LinearRegressor(), X, X[:, 0] ** 2, ["mae"], cv=3).to_html()
    assert ">fold 3</th>" in page
    assert "does not hold its rows" in page


@pytest.fixture
def pyplot():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


def test_plot_loss_draws_values_and_gradients(pyplot):
    losses, gradients = ls.plot_loss("mse", ls.log_loss, "poisson_deviance", "hinge").axes
    z = losses.lines[0].get_xdata()
    np.testing.assert_allclose(losses.lines[0].get_ydata(), (z - 1) ** 2)
    z = gradients.lines[1].get_xdata()
    np.testing.assert_allclose(gradients.lines[1].get_ydata(), -1 / (1 + np.exp(z)))
    with pytest.raises(ls.NotAnObjectiveError):
        ls.plot_loss("roc_auc")


def test_plot_history_pairs_training_with_validation(pyplot):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = X[:, 0] + X[:, 1] ** 2
    model = ls.LinearRegressor(objective="log_cosh", metrics=["mae"])
    with pytest.raises(ls.InputError, match="no history_"):
        ls.plot_history(model)
    figure = ls.plot_history(model.fit(X[:40], y[:40], X_val=X[40:], y_val=y[40:]))
    figure.canvas.draw()
    assert [axes.get_title() for axes in figure.axes] == ["objective", "mae"]
    held_out = figure.axes[1].lines[1].get_ydata()[-1]
    assert held_out == pytest.approx(abs(y[40:] - model.predict(X[40:])).mean())


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match='pip install "matplotlib>='):
        ls.plot_loss("mse")


def test_a_page_names_files_without_their_folders(tmp_path):
    secret = tmp_path / "home of ann"
    for part in ("monday", "tuesday"):
        (secret / part).mkdir(parents=True)
        (secret / part / "y.csv").write_text(f"id,y,a\n{part},1,3\n{part}2,2,7\n")
    (secret / "p.csv").write_text("id,b\nmonday,4\nmonday2,9\n")
    one = secret / "monday" / "y.csv"
    for data, model, shown in [
        (one, "a", "rows of y.csv"),
        (secret / "*" / "y.csv", "a", "line 3 of tuesday/y.csv"),
        (
            ls.Files(one, predictions=secret / "p.csv", on="id"),
            "b",
            "y.csv (joined to line 2 of p.csv)",
        ),
    ]:
        page = ls.evaluate("y", model, "mae", data=data).to_html()
        assert (shown in page, "of ann" in page, tmp_path.name in page) == (True, False, False)
