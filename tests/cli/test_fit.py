"""``lossmith fit``, against scikit-learn and statsmodels."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import ElasticNet, LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

from support import SHARED

DIAMONDS = SHARED / "data" / "diamonds.csv"

rng = np.random.default_rng(0)
HOMES = pd.DataFrame({"area": rng.uniform(30, 90, 60), "town": list("aaabbc") * 10})
HOMES["price"] = 2 * HOMES.area + 9 * (HOMES.town == "b") + rng.normal(0, 5, 60)


@pytest.fixture(autouse=True)
def homes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    HOMES.to_csv("homes.csv", index=False)


@pytest.fixture
def fit(run):
    def fit(options, file="homes.csv"):
        result = run("fit", file, *options.split(), "--format", "json")
        assert result.status == 0, result.err
        assert "Fitting all rows" in result.err
        found = json.loads(result.out)
        held_out = {row["metric"]: row["value"] for row in found["rows"] if row["group"] is None}
        return held_out, {c["feature"]: c["value"] for c in found["coefficients"]}, found["notes"]

    return fit


@pytest.mark.parametrize("file", ["homes.csv", "homes.parquet"])
def test_coefficients_and_held_out_scores(fit, file):
    HOMES.to_parquet("homes.parquet")
    scores, coefficients, _ = fit("--target price", file)
    intercept, b, c, area = smf.ols("price ~ town + area", HOMES).fit().params
    expected = {"(intercept)": intercept, "area": area, "town=b": b, "town=c": c}
    assert coefficients == pytest.approx(expected)
    X, folds = pd.get_dummies(HOMES[["area", "town"]]), KFold(5, shuffle=True, random_state=0)
    predictions = cross_val_predict(LinearRegression(), X, HOMES.price, cv=folds)
    assert scores["r2"] == pytest.approx(r2_score(HOMES.price, predictions))


def test_the_table_sets_training_against_held_out(run):
    lines = run("fit", "homes.csv", "--target", "PRICE", "-m", "r2", "--cv", "loo").out.splitlines()
    model = smf.ols("price ~ town + area", HOMES).fit()
    predicted = 1 - model.get_influence().ess_press / model.centered_tss
    assert lines[2].split() == ["area", f"{model.params['area']:#.6g}"]
    assert lines[6].split() == ["metric", "training", "held-out"]
    assert lines[7].split() == ["r2", f"{model.rsquared:#.6g}", f"{predicted:#.6g}"]


def test_penalties_and_an_objective_from_a_file(fit):
    Path("own.py").write_text("import lossmith\nhalf = lossmith.objective(lambda y, p: (y-p)**2/2)")
    _, found, _ = fit("--target price --features area --objective own.py:half --l1 10 --l2 30")
    peer = ElasticNet(alpha=40, l1_ratio=0.25).fit(HOMES[["area"]], HOMES.price)
    assert found == pytest.approx({"(intercept)": peer.intercept_, "area": peer.coef_[0]})


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_predictions_score_as_reported(fit, score, out):
    scores, coefficients, _ = fit(f"--target price --group town --cv 3 -m mae --predictions {out}")
    assert score(out, "--truth price --pred prediction -m mae") == pytest.approx(scores)
    saved = (pd.read_csv if out.endswith("csv") else pd.read_parquet)(out)
    assert saved.groupby("town").fold.nunique().eq(1).all()
    assert saved.row.tolist() == list(range(1, 61))
    assert list(coefficients) == ["(intercept)", "area"]


def test_a_text_target_is_classified(fit, score):
    scores, *_ = fit("--target town --features area -m log_loss --predictions out.csv")
    options = "--truth town --pred p_a,p_b,p_c --labels a,b,c -m log_loss"
    assert score("out.csv", options) == pytest.approx(scores)


def test_users_text_stays_text(run):
    towns = HOMES.town.map({"a": "=1+1", "b": "@b\x1b[2J", "c": "-1"})
    HOMES.assign(town=towns).rename(columns={"town": "+t"}).to_csv("homes.csv", index=False)
    result = run("fit", "homes.csv", "--target", "+t", "--predictions", "out.csv")
    assert "\x1b" not in result.out + result.err
    saved = pd.read_csv("out.csv", dtype=str)
    assert set(saved["'+t"]) == {"'=1+1", "'@b\x1b[2J", "-1"}


@pytest.mark.parametrize("alias", ["homes.csv", "./homes.csv", "hard.csv"])
def test_the_input_is_never_overwritten(run, alias):
    before = Path("homes.csv").read_bytes()
    Path("hard.csv").hardlink_to("homes.csv")
    result = run("fit", "homes.csv", "--target", "price", "--predictions", alias)
    assert (result.status, result.out) == (2, "")
    assert "is an input" in result.err
    assert Path("homes.csv").read_bytes() == before


def test_leaks_names_and_gaps_are_noted(fit, run):
    data = HOMES.assign(tax=HOMES.price / 10, name=[f"n{k}" for k in range(60)])
    data.assign(area=data.area.mask(data.index == 4)).to_csv("homes.csv")
    error = run("fit", "homes.csv", "--target", "price").err
    assert "1 row with a missing value; the first is line 6" in error
    assert "--nan-policy omit" in error
    notes = " ".join(fit("--target price --nan-policy omit")[2])
    for part in ("'tax' is a monotone", "Omitted 1 row", "'name' is left out", "without a name"):
        assert part in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target prize", "Did you mean 'price'?"),
        ("--target price --features area,Price", "is the target"),
        ("--target price --cv 1", "--cv takes"),
        ("--target price --group town", "5 folds from 3 groups"),
        ("--target price --objective r2", "use mse"),
        ("--target price --objective hinge", "2 to 100 classes"),
        ("--target town --objective mae", "holds text"),
        ("--target price --l1 nan", "l1"),
        ("--target price --predictions no/out.csv", "no folder"),
    ],
)
def test_bad_input_gives_one_message_and_keeps_an_earlier_result(run, options, message):
    Path("out.csv").write_text("earlier")
    result = run("fit", "homes.csv", "--predictions", "out.csv", *options.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("town", "message"),
    [
        (HOMES.town.mask(HOMES.index == 6, "A"), "'A' on line 8"),
        (HOMES.town.mask(HOMES.index == 6, "a."), "'a.' on line 8"),
        (HOMES.area.map("${:.2f}".format), "numbers with a unit"),
    ],
)
def test_text_that_would_make_the_wrong_categories_is_refused(run, town, message):
    HOMES.assign(town=town).to_csv("homes.csv", index=False)
    assert message in run("fit", "homes.csv", "--target", "price").err


def test_an_accent_is_one_level_however_it_is_composed(fit):
    towns = ["\u00e9", "e\u0301", "\u00e9", "b", "b", "c"] * 10
    HOMES.assign(town=towns).to_csv("accents.csv", index=False)
    assert fit("--target price", "accents.csv")[:2] == fit("--target price")[:2]


def test_a_target_outside_the_domain_is_found_by_its_line(run):
    HOMES.assign(price=HOMES.price.mask(HOMES.index == 40, -5)).to_csv("homes.csv", index=False)
    error = run("fit", "homes.csv", "--target", "price", "--objective", "msle").err
    assert "Column 'price' has 1 row" in error
    assert "line 42 of homes.csv" in error


@pytest.mark.skipif(not DIAMONDS.exists(), reason="needs the reference data")
def test_diamonds(fit):
    data = pd.read_csv(DIAMONDS)
    X, y = pd.get_dummies(data.drop(columns="price"), drop_first=True), data.price
    found = {
        name: fit(f"--target price --cv 0.2 -m mse -m mae --objective {name}", DIAMONDS)
        for name in ("mse", "mae", "msle")
    }
    for name, target in (("mse", y), ("msle", np.log1p(y))):
        assert found[name][1]["carat"] == pytest.approx(LinearRegression().fit(X, target).coef_[0])
    assert found["mae"][0]["mae"] < found["mse"][0]["mae"]
    assert found["mse"][0]["mse"] < found["mae"][0]["mse"]


@pytest.mark.parametrize("option", ["--exposure years", "--offset log_years"])
def test_an_exposure_or_an_offset_and_numbers_as_categories(fit, option):
    claims = HOMES.assign(years=rng.uniform(1, 3, 60), town=[7, 7, 7, 1, 1, 12] * 10)
    claims = claims.assign(claims=rng.poisson(claims.years * 2), log_years=np.log(claims.years))
    claims[["area", "town", "claims", option.split()[1]]].to_csv("claims.csv", index=False)
    options = f"--target claims --objective poisson_deviance --categorical town {option}"
    _, coefficients, notes = fit(options, "claims.csv")
    peer = smf.poisson("claims ~ C(town, levels=[7, 1, 12]) + area", claims, exposure=claims.years)
    terms = ["(intercept)", "town=1", "town=12", "area"]
    expected = dict(zip(terms, peer.fit(disp=0).params, strict=True))
    assert coefficients == pytest.approx(expected, abs=1e-6)
    assert notes == ["The coefficients of 'town' are relative to '7'."]


@pytest.mark.parametrize(("column", "option"), [("cost", ""), ("rate", "--column cost=rate")])
def test_a_column_goes_to_the_loss_and_is_no_feature(fit, column, option):
    Path("own.py").write_text(
        "import lossmith as ls\n"
        "dear = ls.objective(lambda y, p, cost: cost * (y - p) ** 2, columns=['cost'])\n"
    )
    homes = HOMES[["area", "price"]].assign(**{column: rng.uniform(1, 9, 60)})
    homes.to_csv("homes.csv", index=False)
    _, coefficients, _ = fit(f"--target price --objective own.py:dear {option}")
    expected = smf.wls("price ~ area", homes, weights=homes[column]).fit().params
    assert list(coefficients.values()) == pytest.approx(list(expected))


def test_each_output_has_coefficients_and_predictions(run):
    options = "--target price --objective normal_nll --predictions out.csv --format json"
    found = json.loads(run("fit", "homes.csv", *options.split()).out)
    assert [c["class"] for c in found["coefficients"]] == ["mean"] * 4 + ["sd"] * 4
    out = pd.read_csv("out.csv")
    expected = -stats.norm.logpdf(out["price"], out["mean"], out["sd"]).mean()
    assert found["rows"][0]["value"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--exposure area", "needs a log link"),
        ("--objective gamma_deviance --exposure gap", "0 or less; the first is line 5"),
        ("--offset town", "'town'"),
        ("--features area --categorical gap", "'gap', which is not a feature"),
        ("--objective tobit_nll", "'censored'"),
        ("--objective tobit_nll --column censored=area", "Column 'area' .* line 2"),
        ("--column cost=area", "takes a column 'cost'"),
    ],
)
def test_what_is_wrong_with_another_column_is_named(run, options, message):
    HOMES.assign(gap=np.arange(60) != 3).astype({"gap": int}).to_csv("homes.csv", index=False)
    result = run("fit", "homes.csv", "--target", "price", *options.split())
    assert result.status == 2
    assert re.search(message, " ".join(result.err.split()))
