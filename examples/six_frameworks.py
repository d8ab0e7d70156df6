"""Take one asymmetric loss through six frameworks, and compare it with mse in each."""

from functools import partial

import jax_network
import torch_network
from catboost import CatBoostRegressor
from demand import compare
from lightgbm import LGBMRegressor
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from xgboost import XGBRegressor

import lossmith as ls

TREES = {"n_estimators": 80, "learning_rate": 0.1, "max_depth": 3}
BOOSTERS = {
    "LightGBM": LGBMRegressor(**TREES, verbose=-1),
    "XGBoost": XGBRegressor(**TREES),
    "CatBoost": CatBoostRegressor(**TREES, verbose=0, allow_writing_files=False),
}


def boost(booster, objective, X, y, X_new):
    return ls.BoostedRegressor(booster, objective=objective).fit(X, y).predict(X_new)


def search(objective, X, y, X_new):
    """scikit-learn's models take no custom loss, but a search can choose among them by one."""
    model = GradientBoostingRegressor(loss="quantile", n_estimators=30, learning_rate=0.3)
    best = GridSearchCV(model, {"alpha": [0.5, 0.8]}, scoring=ls.to_scorer(objective), cv=2)
    return best.fit(X, y).predict(X_new)


if __name__ == "__main__":
    for name, booster in BOOSTERS.items():
        compare(name, partial(boost, booster))
    compare("scikit-learn", search)
    compare("PyTorch", torch_network.forecast)
    compare("JAX", jax_network.forecast)
