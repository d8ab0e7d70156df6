"""What is stored of a fitted model. Each part is written and read side by side."""

import os
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lossmith.engine.graph import source
from lossmith.errors import InputError
from lossmith.measures.metric import Metric
from lossmith.models.boosting.settings import library_of
from lossmith.models.linear.diagnosis import Diagnosis
from lossmith.models.linear.inference import Inference
from lossmith.models.samples import feature_names
from lossmith.models.saving import archive, boosters
from lossmith.models.saving.archive import Parts, expect
from lossmith.models.saving.losses import Record, loss_from_json, loss_to_json
from lossmith.models.saving.values import (
    Unstorable,
    from_json,
    labels_from_json,
    labels_to_json,
    to_json,
)


def save(model: Any, path: str | os.PathLike[str], command: Record | None = None) -> None:
    """`command` is what ``lossmith fit`` tells ``lossmith predict`` of the file's columns."""
    check_is_fitted(model)
    if not type(model).__module__.startswith("lossmith."):
        raise InputError(f"{type(model).__name__} is a class of your own, so it can only pickle.")
    parts, is_linear, classes = Parts({}), model._family == "Linear", len(model._labels)
    settings = {k: x for k, x in model.get_params(deep=False).items() if k != "estimator"}
    try:
        document = {
            "family": "linear" if is_linear else "boosted",
            "kind": model._kind.lower(),
            "settings": _settings_to_json(settings, classes),
            "objective": loss_to_json(model.objective_, classes),
            "features": model.n_features_in_,
            "feature_names": to_json(getattr(model, "feature_names_in_", None)),
            "categories": {k: to_json(list(x)) for k, x in levels_of(model).items()},
            "classes": labels_to_json(model.classes_) if classes else None,
            "has_offset": model.has_offset_,
            "history": {name: parts.put_array(x) for name, x in model.history_.items()},
            "best_iteration": to_json(model.best_iteration_),
            "fit": (_linear_to_json if is_linear else _boosted_to_json)(model, parts),
            "command": command or {},
        }
    except Unstorable as error:
        raise InputError(f"A class or category is {error}. Use text, numbers or dates.") from None
    archive.write(path, document, parts)


def restore(make: Any, document: Record, parts: Parts) -> Any:
    """`make` is the class of the document's family and kind."""
    settings, fit = _settings_from_json(document["settings"]), document["fit"]
    if is_boosted := document["family"] == "boosted":
        own = _settings_from_json(fit["settings"])
        new = partial(boosters.new_estimator, fit["library"], make._kind, own)
        settings["estimator"] = new()
    model = make(**settings)
    model.objective_ = objective = loss_from_json(document["objective"]).as_objective()
    expect(objective.task.has_classes == (make._kind == "Classifier"), "its loss does not suit it")
    if objective.task.has_classes:
        model.classes_ = labels_from_json(document["classes"])
    classes = len(model._labels)
    width = objective.width or (classes if classes > 2 else 0)
    objective.trace_formula(source("y", width if classes else 0), source("p", width))
    model.n_features_in_, names = int(document["features"]), document["feature_names"]
    if names is not None:
        expect(
            len({x for x in names if isinstance(x, str)}) == model.n_features_in_,
            "its features and their names do not match",
        )
        model.feature_names_in_ = np.array(names, object).reshape(model.n_features_in_)
    levels = {name: list(from_json(x)) for name, x in document["categories"].items()}
    model.has_offset_ = bool(document["has_offset"])
    model.history_ = {name: parts.take_array(x) for name, x in document["history"].items()}
    model.best_iteration_ = None if (at := document["best_iteration"]) is None else int(at)
    if is_boosted:
        model._levels, model.estimator_ = levels, new()
        model.start_ = np.zeros(width) if width else 0.0
        trees = parts.take(fit["trees"])
        taken = boosters.give_trees(model.estimator_, trees, objective, classes, bool(names))
        expect(taken == model.n_features_in_, "its trees are for other features")
    else:
        model.categories_ = levels
        _restore_linear(model, fit, parts, width or 1)
    return model


def levels_of(model: Any) -> Any:
    """Of each categorical feature."""
    return model.categories_ if model._family == "Linear" else model._levels


def _settings_to_json(settings: Record, classes: int) -> Record:
    def other(value: Any) -> Any:
        return (
            {"loss": loss_to_json(value, classes)} if isinstance(value, Metric) else to_json(value)
        )

    found = {}
    for name, value in settings.items():
        try:
            if boosters.reaches_outside(name, value):
                raise Unstorable("code, a file or a machine")
            found[name] = to_json(value, other)
        except Unstorable as error:
            warnings.warn(
                f"The setting {name} is not saved, as it is {error}. The loaded model predicts "
                "the same, but a new fit does without it.",
                stacklevel=2,
            )
    return found


def _settings_from_json(record: Record) -> Record:
    return {name: from_json(x, loss=loss_from_json) for name, x in record.items()}


def _boosted_to_json(model: Any, parts: Parts) -> Record:
    if library_of(model.estimator, model._kind) != library_of(model.estimator_):
        raise InputError("The model's estimator has changed since it was fitted. Fit it again.")
    return {
        "library": library_of(model.estimator_),
        "settings": _settings_to_json(model.estimator.get_params(deep=False), 0),
        "trees": parts.put(boosters.trees_of(model.estimator_)),
    }


def _linear_to_json(model: Any, parts: Parts) -> Record:
    diagnosis, inference = model._diagnosis, model._inference
    return {
        "coefficients": parts.put_array(model.coef_),
        "intercept": parts.put_array(model.intercept_),
        "iterations": model.n_iter_,
        "rows": model._rows,
        "loss": to_json(model._loss),
        "log_likelihood": to_json(model._log_likelihood),
        "collinear": to_json(diagnosis.collinear),
        "doubt": diagnosis.doubt,
        "notes": diagnosis.notes,
        "errors": None if inference.errors is None else parts.put_array(inference.errors),
        "freedom": parts.put_array(inference.freedom),
        "statistics": to_json(inference.statistics),
        "error_notes": inference.notes,
    }


def _restore_linear(model: Any, fit: Record, parts: Parts, scores: int) -> None:
    model.coef_ = parts.take_array(fit["coefficients"])
    model.intercept_ = parts.take_array(fit["intercept"])
    rows = (scores,) if scores > 1 or model._labels else ()
    expect(
        model.n_features_in_ <= model.coef_.size + len(model.categories_),
        "it has too few coefficients",
    )
    shapes = (*rows, len(feature_names(model))), rows
    expect((model.coef_.shape, model.intercept_.shape) == shapes, "its coefficients do not fit")
    model.intercept_ = model.intercept_ if rows else float(model.intercept_)
    model.n_iter_, model._rows = int(fit["iterations"]), int(fit["rows"])
    model._loss = float(from_json(fit["loss"]))
    likelihood = from_json(fit["log_likelihood"])
    model._log_likelihood = None if likelihood is None else float(likelihood)
    collinear, notes = dict(from_json(fit["collinear"])), list(map(str, fit["notes"]))
    model._diagnosis = Diagnosis(collinear, fit["doubt"], notes)
    model._inference = Inference(
        None if fit["errors"] is None else parts.take_array(fit["errors"]),
        parts.take_array(fit["freedom"]),
        dict(from_json(fit["statistics"])),
        list(map(str, fit["error_notes"])),
    )
