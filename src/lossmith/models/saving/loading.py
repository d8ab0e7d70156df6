"""`load`: a saved model, without running anything that its file says."""

import os
from typing import Any

from lossmith.models.boosting.estimators import BoostedClassifier, BoostedRegressor
from lossmith.models.linear.estimators import LinearClassifier, LinearRegressor
from lossmith.models.saving.archive import reading
from lossmith.models.saving.state import restore

_MODELS = {
    "linear regressor": LinearRegressor,
    "linear classifier": LinearClassifier,
    "boosted regressor": BoostedRegressor,
    "boosted classifier": BoostedClassifier,
}


def load(path: str | os.PathLike[str]) -> Any:
    """The model that ``save`` or ``lossmith fit --save`` wrote, with this or an earlier release.

    No code in the file is run. A damaged file, or one in a newer format, raises `InputError`.
    """
    return load_with_columns(path)[0]


def load_with_columns(path: str | os.PathLike[str]) -> tuple[Any, dict[str, str]]:
    """Also the file's column that ``lossmith fit`` had for each use, such as "exposure"."""
    with reading(path) as (document, parts):
        model = restore(_MODELS[f"{document['family']} {document['kind']}"], document, parts)
        return model, {use: str(name) for use, name in document["command"].items()}
