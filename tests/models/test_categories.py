"""A frame's text and categories, against statsmodels' formulas."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lossmith as ls
from support import refuses

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "town": RNG.choice(["Ely", "bath", "York"], 90, p=[0.2, 0.2, 0.6]),
        "age": RNG.normal(size=90),
        "band": pd.Categorical(RNG.choice([2, 10, 30], 90, p=[0.2, 0.6, 0.2]), [30, 10, 2, 99]),
    }
)
Y = FRAME["age"].to_numpy() + (FRAME["town"] == "Ely").to_numpy() + RNG.normal(size=90)
FORMULA = "y ~ C(town, levels=['York', 'bath', 'Ely']) + age + C(band, levels=[10, 2, 30])"


def as_polars(frame):
    return pl.DataFrame(frame.astype({"band": str}).to_dict("list")).cast({"band": pl.Categorical})


@pytest.mark.parametrize("hold", [pd.DataFrame, as_polars, pa.Table.from_pandas])
def test_each_level_but_the_commonest_has_a_named_coefficient(hold):
    peer = smf.ols(FORMULA, FRAME.astype({"band": int}).assign(y=Y)).fit()
    model = ls.LinearRegressor(metrics=["adjusted_r2"]).fit(hold(FRAME), Y)
    summary = model.summary()
    terms = ["(intercept)", "town=bath", "town=Ely", "age", "band=2", "band=30"]
    assert [row.term for row in summary.rows] == terms
    assert_allclose([row.estimate for row in summary.rows], peer.params.iloc[[0, 1, 2, 5, 3, 4]])
    assert "The coefficients of 'town' are relative to 'York'." in summary.notes
    assert_allclose(model.history_["adjusted_r2"], peer.rsquared_adj)
    few = FRAME.astype({"band": int})[:2]  # which lack some levels, and the type
    assert_allclose(model.predict(few), peer.fittedvalues[:2])


def test_a_fold_may_lack_a_level():
    frame = FRAME.assign(town=["Hull", *FRAME["town"][1:]])
    dummies = pd.get_dummies(frame).drop(columns=["town_York", "band_10", "band_99"])
    with pytest.warns(ls.CollinearityWarning, match="'town=Hull' is constant"):
        report = ls.cross_validate(None, frame, Y)
    with pytest.warns(ls.CollinearityWarning):
        assert_allclose(report.predictions, ls.cross_validate(None, dummies, Y).predictions)
    assert report.model.categories_["town"] == ["York", "bath", "Ely", "Hull"]


def test_text_that_spells_numbers_is_numbers():
    model = ls.LinearRegressor().fit(FRAME.astype({"age": str}), Y)
    assert_allclose(model.coef_, ls.LinearRegressor().fit(FRAME, Y).coef_)


def test_what_is_wrong_with_one_is_named():
    model = ls.LinearRegressor().fit(FRAME, Y)
    with refuses("town", "has not seen", "row 0", "'Hull'"):
        model.predict(FRAME.assign(town="Hull"))
    with refuses("town"):
        model.predict(FRAME.drop(columns="town"))
    with refuses("town", "missing", "row 1"):
        model.fit(FRAME.assign(town=["Ely", None] * 45), Y)
    with refuses("age", "text among numbers", "'n/a'"):
        model.fit(FRAME.assign(age=["n/a", *FRAME["age"][1:]]), Y)
    with refuses("Two features would be called 'town=Ely'"):
        model.fit(FRAME.assign(**{"town=Ely": 1}), Y)


def test_a_feature_may_be_called_what_arrow_calls_its_names():
    X = FRAME[["age"]].rename(columns={"age": "column_names"})
    assert ls.predicted_r2(X, Y) == pytest.approx(ls.predicted_r2(X.to_numpy(), Y))
