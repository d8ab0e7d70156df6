"""Results that have a value for every row, with the same checks as a score."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.graph import Node, row_sum
from lossmith.engine.program import Program
from lossmith.formula.readers import Reading
from lossmith.inputs import rules as checks
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.scoring.plan import Plan, with_plan
from lossmith.scoring.scheme import Request, Target
from lossmith.scoring.state import check_has_rows

# Gives the graphs to evaluate. It is a key of a cache, so pass a named function.
RowGraphs = Callable[[Target], Sequence[Node]]


class Rows(NamedTuple):
    arrays: list[Array]
    omitted: int
    infinite: int


def map_rows(
    request: Request,
    graphs: RowGraphs,
    batch: Batch,
    nan_policy: str = "raise",
    out: Sequence[Array] | None = None,
) -> Rows:
    """Each graph's value in each row, times the row's weight."""
    return with_plan(request, batch, nan_policy, partial(_map_rows, graphs, out))


def _map_rows(
    graphs: RowGraphs,
    out: Sequence[Array] | None,
    plan: Plan,
    batch: Batch,
    readings: list[Reading],
) -> Rows:
    program, nodes, widths = _program(plan, graphs)
    shapes = [(len(batch), width) if width else (len(batch),) for width in widths]
    arrays = [np.empty(shape) for shape in shapes] if out is None else list(out)
    columns = plan.inputs.columns(batch, readings)
    values: dict[str, Any] = {name: column.values for name, column in columns.items()}
    if out is not None:  # a buffer may be an input too, and the rows must outlive the pass
        for name, x in values.items():
            if isinstance(x, np.ndarray) and any(np.may_share_memory(x, buffer) for buffer in out):
                values[name] = columns[name].values = x.copy()
    values["scale"] = 1.0
    count, probe, *tallies = program(values, len(batch), arrays)
    if tallies[0] or not np.isfinite(probe):
        plan.inputs.explain(batch, columns)
    omitted = int(tallies[1])
    check_has_rows(len(batch), omitted, count)
    infinite = 0
    if not np.isfinite(probe):
        name = str(plan.scheme.targets[0].metric)
        infinite = max(plan.infinite_rows(name, node, batch, values) for node in nodes)
    if omitted:
        kept = ~checks.rows_where(plan.inputs.omitted, values, len(batch))
        arrays = [array[kept] for array in arrays]
    return Rows(arrays, omitted, infinite)


@lru_cache(maxsize=256)
def _program(plan: Plan, graphs: RowGraphs) -> tuple[Program, list[Node], list[int]]:
    target = plan.scheme.targets[0]
    # Known to be 0 or 1, a label can choose a branch before derivatives are taken.
    abstract = graphs(target._replace(truth=plan.inputs.concrete(target.truth)))
    nodes = [plan.inputs.concrete(node) for node in abstract]
    stores = [plan.inputs.weighted(node) for node in abstract]
    # One sum of all the results shows whether any is NaN or infinite.
    probe = reduce(add, (row_sum(x) if x.width else x for x in stores))
    program = Program([plan.inputs.counts, probe, *plan.inputs.tallies([probe])], stores=stores)
    return program, nodes, [node.width for node in abstract]
