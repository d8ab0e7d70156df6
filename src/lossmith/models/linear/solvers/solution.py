"""What every solver takes and gives."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from lossmith.inputs.columns import Array

UNFINISHED = "it was still improving after max_iter iterations"

# Sees theta after each iteration, and its raw scores if they are to hand. True stops the solver.
Watch = Callable[[Array, Array | None], bool | None]


@dataclass(frozen=True)
class Solution:
    theta: Array
    iterations: int
    failure: str | None = None  # why it is not known to be the minimum
    dropped: dict[int, list[int]] = field(default_factory=dict)  # collinear columns, held at 0
    stopped: bool = False  # by the watcher
    stranded: float = 0.0  # the share of the rows that are badly fitted, and yet have no slope


def fit_quietly(model: Any, *data: Any) -> None:
    """Run one of scikit-learn's solvers on checked data. The caller sees whether it converged."""
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        config_context(assume_finite=True, skip_parameter_validation=True),
        _scipys_threads().limit(limits=1),
    ):
        model.fit(*data)


@cache
def _scipys_threads() -> Any:
    """Its wheel has a pool apart from NumPy's. Used in turn, each spins on the other's cores."""
    pools = ThreadpoolController()
    return pools.select(
        filepath=[x["filepath"] for x in pools.info() if "scipy.libs" in x["filepath"]]
    )
