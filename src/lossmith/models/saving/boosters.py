"""A booster's settings as data, and its trees in its library's own format, which holds no code."""

import re
from typing import Any

import numpy as np

from lossmith.frameworks import require
from lossmith.measures.objective import Objective
from lossmith.models.boosting.lightgbm import LightGBMCallbacks
from lossmith.models.boosting.settings import library_of
from lossmith.models.saving.archive import expect

_PREFIXES = {"lightgbm": "LGBM", "xgboost": "XGB", "catboost": "CatBoost"}
# Settings by which a fit would read or write a file, or reach another machine.
_OUTSIDE = re.compile(
    r".*(file|filename|path|_dir|snapshot.*|machines?|_port|output_model|output_result)"
    r"|(input|output)_(model|borders)|(is_)?save_binary.*|(train|valid|test)(_data)?|data|fs"
    r"|model_(in|out).*|forced_?(splits|bins)|machine_list|mlist|workers|nodes|port|config"
    r"|node_type|allow_writing_files|callbacks?|.*_log|dictionaries|tokenizers|text_processing"
)


def reaches_outside(name: str, value: Any) -> bool:
    return bool(_OUTSIDE.fullmatch(name)) and value is not None and value is not False


def new_estimator(library: str, kind: str, settings: dict[str, Any]) -> Any:
    """An unfitted "Regressor" or "Classifier"."""
    name = _PREFIXES[library] + kind  # first, so that only these three are ever imported
    for key, value in settings.items():
        is_plain = re.fullmatch(r"[a-z]\w*", key) and not reaches_outside(key, value)
        expect(is_plain, f"it has the setting {key!r}, which is never saved")
    return getattr(require(library), name)(**settings)


def trees_of(estimator: Any) -> bytes:
    match library_of(estimator):
        case "lightgbm":
            return _only_trees(estimator.booster_.model_to_string()).encode()
        case "xgboost":
            return bytes(estimator.get_booster().save_raw("ubj"))
    return bytes(estimator._serialize_model())


def give_trees(
    estimator: Any, trees: bytes, objective: Objective, classes: int, has_names: bool
) -> int:
    """Make an estimator a fitted one. Gives the number of features that the trees take."""
    match library_of(estimator):
        case "lightgbm":  # whose estimators have no way to load
            booster = require("lightgbm").Booster(model_str=_only_trees(trees.decode()))
            estimator.set_params(objective=LightGBMCallbacks(objective).from_arrays)
            estimator._Booster, estimator.fitted_ = booster, True
            estimator._n_features = estimator._n_features_in = booster.num_feature()
            estimator._fitted_with_feature_names = has_names
            if classes:
                estimator._classes, estimator._n_classes = np.arange(classes), classes
        case "xgboost":
            estimator.load_model(bytearray(trees))
        case "catboost":
            estimator.load_model(blob=trees)
            if not estimator.get_embedding_feature_indices():
                estimator.get_feature_importance(type="PredictionValuesChange")  # which it caches
            return len(estimator.feature_names_)
    return int(estimator.n_features_in_)


def _only_trees(text: str) -> str:
    """Without LightGBM's record of its settings, and any parser that it would look up by name.

    Given the trees' sizes, it would parse them in threads, where an error ends the process.
    """
    trees, end, rest = text.partition("\nend of trees\n")
    categories = re.findall(r"(?m)^pandas_categorical:.*\n", rest)
    return re.sub(r"(?m)^tree_sizes=.*\n", "", trees, count=1) + end + "\n" + "".join(categories)
