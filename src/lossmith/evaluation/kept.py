"""One call's rows as a metric keeps them, for results that are more than a number."""

import warnings
from collections.abc import Sequence

from lossmith.errors import InputError, OmittedRowsWarning
from lossmith.inputs.batch import Batch
from lossmith.measures.metric import Metric, omitted_note
from lossmith.scoring.folding import fold
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import State, infinite_loss
from lossmith.summaries.ordered import Paired


def kept_rows(metrics: Sequence[Metric], batch: Batch, nan_policy: str) -> tuple[State, Paired]:
    """Checked as for any score. The caller silences NumPy."""
    state = fold(Request(tuple(metrics)), batch, nan_policy)
    state.check_has_rows()
    (rows,) = state.summaries
    assert isinstance(rows, Paired)
    if len(rows.outputs) > 1:
        raise InputError(f"{batch.truth.name} must have one value a row. Take each output alone.")
    if state.omitted:
        warnings.warn(omitted_note(state.omitted), OmittedRowsWarning, stacklevel=4)
    if state.infinite:
        warnings.warn(infinite_loss(str(metrics[0]), state.infinite[0]), stacklevel=4)
    return state, rows.outputs[0]
