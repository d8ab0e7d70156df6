"""Scorers of models that predict several tags."""

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier

import lossmith as ls
from support import close


@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(), OneVsRestClassifier(LogisticRegression())]
)
def test_each_tag_is_scored_by_its_own_probability(model):
    X, noise = np.random.default_rng(0).normal(size=(2, 80, 3))
    Y = (X + noise > 0).astype(int)
    P = model.fit(X, Y).predict_proba(X)
    P = np.column_stack([each[:, 1] for each in P]) if isinstance(P, list) else P
    for name, expected in {
        "roc_auc(multilabel=True)": sk.roc_auc_score(Y, P),
        "brier(multilabel=True)": -np.mean((Y - P) ** 2),
        "f1(multilabel=True, threshold=0.3)": sk.f1_score(Y, P > 0.3, average="macro"),
    }.items():
        assert ls.to_scorer(name)(model, X, Y) == close(expected)
