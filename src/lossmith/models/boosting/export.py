"""A fitted booster made whole: with the starting score in it and, for export, with the link."""

import json
import re
import warnings
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.formula.links import Link, OutputLinks
from lossmith.frameworks import require
from lossmith.inputs.columns import Array
from lossmith.models.boosting.callbacks import START_KEY
from lossmith.models.boosting.settings import library_of

# Each library's own objective that has a link.
_OBJECTIVES = {
    "identity": ("regression", "reg:squarederror", "RMSE"),
    "log": ("poisson", "count:poisson", "Poisson"),
    "logit": ("binary sigmoid:1", "binary:logistic", "Logloss"),
    "softmax": ("multiclass num_class:{}", "multi:softprob", "MultiClass"),
}
_LOGITS = -13, 10  # beyond these, XGBoost's float32 probability no longer gives the logit back


def fold_start(estimator: Any, start: Any) -> None:
    """Make the booster's raw scores the whole ones."""
    _FORMS[library_of(estimator)].fold(estimator, np.atleast_1d(np.asarray(start, float)))


def exported(estimator: Any, link: Link, labels: list[Any], rounds: int | None) -> Any:
    """The library's own model, which needs nothing of lossmith."""
    library = library_of(estimator)
    name = "softmax" if link == "logit" and len(labels) > 2 else str(link)
    if type(link) is OutputLinks and len(shared := set(map(str, link.each.values()))) == 1:
        # Of several outputs, LightGBM would invert the link on only the first.
        name = shared.pop() if library == "xgboost" or shared == {"identity"} else name
    if name not in _OBJECTIVES or (library, name, labels) == ("catboost", "logit", []):
        warnings.warn(
            f"{library} lacks this model's link, so the exported booster predicts raw scores. "
            f"Invert the link on them: {link}.",
            stacklevel=3,
        )
        name = "identity"
    return _FORMS[library].export(estimator, name, labels, rounds)


class _LightGBM:
    @staticmethod
    def fold(estimator: Any, start: Array) -> None:
        """It has no intercept, so as in its own models, the start is in the first round's trees."""
        head, *trees = estimator.booster_.model_to_string().split("\nTree=", len(start) + 1)
        for j, shift in enumerate(start):
            lines = [line.partition("=") for line in trees[j].split("\n")]
            trees[j] = "\n".join(
                key + mark + " ".join(str(float(x) + shift) for x in values.split())
                if key in ("leaf_value", "leaf_const", "internal_value")
                else key + mark + values
                for key, mark, values in lines
            )
        head = re.sub(r"(?m)^(tree_sizes|objective)=.*\n", "", head)
        estimator.booster_.model_from_string("\nTree=".join([head, *trees]))
        estimator.objective.__self__.offset = 0.0  # for a fit that goes on from this one

    @staticmethod
    def export(estimator: Any, link: str, labels: list[Any], rounds: int | None) -> Any:
        text = estimator.booster_.model_to_string(rounds)
        if link != "identity" or estimator.booster_.num_model_per_iteration() == 1:
            objective = _OBJECTIVES[link][0].format(len(labels))
            text = text.replace("\nfeature_names=", f"\nobjective={objective}\nfeature_names=", 1)
            text = re.sub(r"(?m)^\[objective: .*", f"[objective: {objective.split()[0]}]", text)
        return require("lightgbm").Booster(model_str=text)


class _XGBoost:
    @staticmethod
    def fold(estimator: Any, start: Array) -> None:
        """Its intercept is a float32, so an attribute has every digit."""
        booster = estimator.get_booster()
        learner = json.loads(booster.save_config())["learner"]
        if learner["gradient_booster"]["name"] == "gblinear" and len(start) > 1:
            model = json.loads(booster.save_raw("json"))  # it reads just one base_score
            weights = model["learner"]["gradient_booster"]["model"]["weights"]
            weights[-len(start) :] = (start + weights[-len(start) :]).tolist()
            booster.load_model(bytearray(json.dumps(model), "utf-8"))
            start = 0 * start
        is_logistic = learner["objective"]["name"] == "binary:logistic"
        base = Link("logit").inverse(start.clip(*_LOGITS)) if is_logistic else start
        estimator.base_score = base.tolist()
        booster.set_param({"base_score": estimator.base_score})
        booster.set_attr(**{START_KEY: json.dumps(start.tolist())})
        booster.save_config()  # which makes it take up the new parameter

    @staticmethod
    def export(estimator: Any, link: str, labels: list[Any], rounds: int | None) -> Any:
        own = estimator.get_booster()
        start = np.array(json.loads(own.attr(START_KEY)))
        if link == "logit" and (start.clip(*_LOGITS) != start).any():
            raise InputError(
                f"XGBoost cannot hold a start of {max(start, key=abs):.3g} logits. Centre the "
                "offset, or use LightGBM."
            )
        base = start if link == "softmax" else Link(link).inverse(start)  # type: ignore[arg-type]
        booster = own[:rounds] if rounds else own.copy()
        booster.set_param({"objective": _OBJECTIVES[link][1], "base_score": base.tolist()})
        booster.set_attr(**dict.fromkeys([START_KEY, "best_iteration", "best_score"]))
        return require("xgboost").Booster(model_file=booster.save_raw())


class _CatBoost:
    @staticmethod
    def fold(estimator: Any, start: Array) -> None:
        scale, bias = estimator.get_scale_and_bias()
        estimator.set_scale_and_bias(scale, (start + bias).tolist())

    @staticmethod
    def export(estimator: Any, link: str, labels: list[Any], rounds: int | None) -> Any:
        """A margin's classifier gets a loss for classes too, or it could not predict them."""
        link = link if not labels else "softmax" if len(labels) > 2 else "logit"
        catboost, loss = require("catboost"), _OBJECTIVES[link][2]
        make = catboost.CatBoostClassifier if labels else catboost.CatBoostRegressor
        model = make().load_model(blob=estimator._serialize_model())
        metadata = model.get_metadata()
        params = json.loads(metadata["params"])
        params["flat_params"].update(loss_function=loss, eval_metric=loss)
        params["loss_function"] = named = {"type": loss, "params": {}}
        params["metrics"].update(objective_metric=named, eval_metric=named)
        kinds = {int: "Integer", float: "Float", str: "String", bool: "Boolean"}
        if kind := labels and kinds.get(type(labels[0])):
            classes = {"class_names": labels, "class_to_label": list(range(len(labels)))}
            classes |= {"classes_count": 0, "class_label_type": kind}  # type: ignore[dict-item]
            metadata["class_params"] = json.dumps(classes)
            params["flat_params"].pop("class_names", None)
            params["data_processing_options"]["class_names"] = labels
        metadata["params"] = json.dumps(params)
        return make().load_model(blob=model._serialize_model())


_FORMS: dict[str, Any] = {"lightgbm": _LightGBM, "xgboost": _XGBoost, "catboost": _CatBoost}
