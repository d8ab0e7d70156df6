"""One value from a value for each class."""

from collections.abc import Callable

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.kinds import Outcome, Share


def averaged(
    values: Array, weights: Array | None, why: Callable[[int], str], share: Share
) -> Outcome:
    """Their weighted mean, or all of them. A class that counts and has no value spoils the mean."""
    counts = np.ones(len(values), bool) if weights is None else weights > 0
    undefined = np.flatnonzero(np.isnan(values) & counts)
    value = values if weights is None else (values * weights)[counts].sum() / weights[counts].sum()
    return Outcome(
        value, why(undefined[0]) if len(undefined) else "", None if weights is None else share
    )
