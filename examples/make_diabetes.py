"""Write diabetes.csv: two models' out-of-fold predictions for scikit-learn's diabetes data.

Needs scikit-learn. README.md, beside this file, credits the data.
"""

from pathlib import Path

import polars as pl
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

MODELS = {
    "linear": LinearRegression(),
    "forest": RandomForestRegressor(n_estimators=300, min_samples_leaf=5, random_state=0),
}


def predictions(models):
    features, progression = load_diabetes(return_X_y=True, scaled=False)
    folds = KFold(n_splits=10, shuffle=True, random_state=0)
    columns = {
        "age": features[:, 0].astype(int),
        "sex": features[:, 1].astype(int),
        "progression": progression.astype(int),
    }
    for name, model in models.items():
        columns[name] = cross_val_predict(model, features, progression, cv=folds)
    return pl.DataFrame(columns)


if __name__ == "__main__":
    predictions(MODELS).write_csv(Path(__file__).with_name("diabetes.csv"), float_precision=3)
