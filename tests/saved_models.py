"""A fitted model of each kind that can be saved.

Run it to write the samples of a new version of the format. Never write an older version's again.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import lossmith as ls

STORED = Path(__file__).parent / "models" / "stored"
_ROW = np.arange(120)
X = pd.DataFrame(
    {"size": np.sin(_ROW * 1.7), "zone": pd.Categorical(np.array(["n", "é", "s"])[_ROW % 7 % 3])}
)
SIGNAL = X["size"].to_numpy() + (X["zone"] == "s").to_numpy() + np.cos(_ROW**2 * 0.3)
AMOUNT, PRICE = np.exp(2 + SIGNAL / 2), 2.0 + _ROW % 5
TWO, THREE = np.where(SIGNAL > 0.5, "yes", "no"), np.digitize(SIGNAL, [0, 1]) * 10


@ls.objective(columns=["price", "cost"], link="log", domain={"y": "(0, inf)", "price": "(0, 9]"})
def stock(y, p, *, price, cost=1.0, power=2):
    return np.where(y > p, price - cost, cost) * np.abs(np.log(y / p)) ** power


@ls.objective(outputs={"mean": "identity", "sd": "log"})
def gaussian(y, sd, mean):
    return np.log(sd) + ((y - mean) / sd) ** 2 / 2


@ls.objective(link="logit", multiclass=True)
def squares(y, p, *, gain=1.0):
    return gain * np.sum((y - p) ** 2, axis=-1)


@ls.objective
def shortage(y, p, *, under=3.0):
    return np.where(y > p, under, 1.0) * (y - p) ** 2


def _jobs():
    from boosters import CATBOOST, LIGHTGBM, XGBOOST, classifier, regressor

    levels = ls.quantile_loss.with_params(levels=[0.1, 0.9], positive=True)
    held = {"X_val": X[80:], "y_val": TWO[80:]}
    stopped = {"metrics": ["roc_auc", ls.brier], "early_stopping": True}
    named = {"enable_categorical": True}
    return {
        "linear": (ls.LinearRegressor(), AMOUNT, {}),
        "exposure": (ls.LinearRegressor("poisson_deviance"), AMOUNT, {"offset": np.log(PRICE)}),
        "columns": (ls.LinearRegressor(stock), AMOUNT, {"price": PRICE}),
        "outputs": (ls.LinearRegressor(gaussian), AMOUNT, {}),
        "one_output": (ls.LinearRegressor("quantile_loss(levels=[0.3])"), AMOUNT, {}),
        "sum": (ls.LinearRegressor(ls.mse + 2 * shortage.with_params(under=5), l2=0.1), AMOUNT, {}),
        "two_classes": (ls.LinearClassifier(**stopped), TWO, held),
        "three_classes": (ls.LinearClassifier(squares, l2=0.01), THREE, {}),
        "margin": (ls.LinearClassifier("hinge", l2=0.01), SIGNAL > 0, {}),
        "lightgbm": (ls.BoostedRegressor(regressor(LIGHTGBM, 3), levels), AMOUNT, {}),
        "lightgbm_classes": (ls.BoostedClassifier(classifier(LIGHTGBM, 3), **stopped), TWO, held),
        "xgboost": (
            ls.BoostedRegressor(regressor(XGBOOST, 3, **named), stock),
            AMOUNT,
            {"price": PRICE},
        ),
        "xgboost_classes": (ls.BoostedClassifier(classifier(XGBOOST, 2, **named)), THREE, {}),
        "catboost": (
            ls.BoostedRegressor(regressor(CATBOOST, 3, depth=2, cat_features=[1]), shortage),
            AMOUNT,
            {},
        ),
        "catboost_classes": (
            ls.BoostedClassifier(classifier(CATBOOST, 3, depth=2, cat_features=["zone"])),
            TWO,
            {},
        ),
    }


JOBS = _jobs()


@cache
def fitted(name):
    model, y, options = JOBS[name]
    return model.fit(X, y, **options)


def answers(model, name):
    """Its raw scores for some rows, and its own loss on all of them."""
    _, y, options = JOBS[name]
    offset, price = options.get("offset"), {k: x for k, x in options.items() if k == "price"}
    if hasattr(model, "classes_"):
        found = model.decision_function(X)
        loss = model.objective_(model.classes_.searchsorted(y), found, raw=True)
    else:
        found = model.predict(X, offset=offset)
        loss = model.objective_(y, found, **price)
    return [*found[:7].ravel().tolist(), loss, model.score(X, y, offset=offset, **price)]


if __name__ == "__main__":
    from lossmith.models.saving.archive import VERSION

    (folder := STORED / f"format_{VERSION}").mkdir()
    for job in JOBS:
        fitted(job).save(folder / f"{job}.lossmith")
    found = {job: answers(fitted(job), job) for job in JOBS}
    (folder / "answers.json").write_text(json.dumps(found) + "\n", encoding="utf-8")
