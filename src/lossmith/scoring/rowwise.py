"""Results that have a value for every row, with the same checks as a score."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from lossmith.engine.graph import Node, row_sum
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.scoring.driver import Driver, drive, is_finite
from lossmith.scoring.passes import Pass, Results
from lossmith.scoring.plan import Plan
from lossmith.scoring.scheme import Request, Target
from lossmith.scoring.state import Noted, check_has_rows

# Gives the graphs to evaluate. It is a key of a cache, so pass a named function.
RowGraphs = Callable[[Target], Sequence[Node]]


class Mapped(NamedTuple):
    arrays: list[Array]
    omitted: int
    infinite: int
    noted: Noted


def map_rows(
    request: Request,
    graphs: RowGraphs,
    batch: Batch,
    nan_policy: str = "raise",
    out: Sequence[Array] | None = None,
) -> Mapped:
    """Each graph's value in each row, times the row's weight."""
    return drive(request, batch, nan_policy, partial(_map_rows, graphs, out))


def _map_rows(graphs: RowGraphs, out: Sequence[Array] | None, driver: Driver) -> Mapped:
    plan, values, rows = driver.plan, driver.values, driver.rows
    take, nodes = _pass(plan, graphs)
    arrays = list(out or (np.empty((rows, x.width) if x.width else rows) for x in nodes))
    for name, x in values.items() if out else ():  # a buffer may be an input too
        if isinstance(x, np.ndarray) and any(np.may_share_memory(x, buffer) for buffer in arrays):
            values[name] = driver.columns[name].values = x.copy()
    found = take(values, rows, arrays)
    omitted, infinite = driver.checked(found), 0
    check_has_rows(rows, omitted, found.others[0])
    if not is_finite(*found.sums):
        name = str(plan.scheme.targets[0].metric)
        infinite = max(driver.infinite_rows(name, plan.inputs.concrete(x)) for x in nodes)
    if omitted:
        kept = ~driver.where(plan.inputs.omitted)
        if len(driver.batch.shape) > 1:  # a cell cannot be dropped from a grid
            arrays = [np.where(kept, array.T, np.nan).T for array in arrays]
        else:
            arrays = [array[kept] for array in arrays]
    return Mapped(arrays, omitted, infinite, driver.noted(found))


def row_graphs(plan: Plan, graphs: RowGraphs) -> tuple[Results, list[Node], Sequence[Node]]:
    """What to add up, what to store, and the graphs as the formula gave them."""
    target, inputs = plan.scheme.targets[0], plan.inputs
    # Known to be 0 or 1, a label can choose a branch before derivatives are taken.
    nodes = graphs(target._replace(truth=inputs.concrete(target.truth)))
    stores = [inputs.weighted(node) for node in nodes]
    # One sum of all the results shows whether any is NaN or infinite.
    probe = [reduce(add, (row_sum(x) if x.width else x for x in stores))]
    tallies = inputs.doubts(probe), [inputs.omitted], list(inputs.notes.values())
    return Results((), probe, [inputs.counts], *tallies), stores, nodes


@lru_cache(maxsize=256)
def _pass(plan: Plan, graphs: RowGraphs) -> tuple[Pass, Sequence[Node]]:
    wanted, stores, nodes = row_graphs(plan, graphs)
    return Pass(wanted, stores), nodes
