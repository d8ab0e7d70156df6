"""Fold a batch into a state: every metric and every check in one pass over the rows."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from lossmith.engine.graph import walk
from lossmith.engine.program import to_host
from lossmith.errors import InputError
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.inputs.groups import WHOLE, cells_of
from lossmith.scoring.driver import Driver, drive, is_finite
from lossmith.scoring.passes import Results
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import State
from lossmith.scoring.totals import Totals

MOST_RETRIES = 3
FAR, _FAR_IN_A_CELL = 2.0, 10.0  # standard deviations between a mean and its guessed centre
LIGHTEST, HEAVIEST = 1e-30, 1e30  # total weights whose powers are safely in range
_SAMPLE = 32  # rows behind that guess


def fold(request: Request, batch: Batch, nan_policy: str, *, summarise: bool = True) -> State:
    """The state of a batch that has rows. The caller silences NumPy's floating-point warnings."""
    return drive(request, batch, nan_policy, lambda driver: _fold(driver, summarise))


def _fold(driver: Driver, summarise: bool) -> State:
    batch, plan, values, readings = driver.batch, driver.plan, driver.values, driver.readings
    scheme = plan.scheme
    cells, places = cells_of(batch) if batch.by or batch.cluster or batch.per else (WHOLE, None)
    summarise = summarise and bool(scheme.summaries)
    by_sums = places is None and summarise and plan.collect.needs_only_sums(readings)
    stored = [] if by_sums else plan.collect.buffers(driver.rows)
    for _ in range(2):
        if places is None:
            found, centres = _of_all(driver, by_sums, stored)
        else:
            found, centres = _of_cells(driver, places, len(cells.segment))
        omitted = driver.checked(found)
        totals = Totals(found.moments, found.sums, found.maxima, centres)
        if not (plan.layout.weighted and _rescale(driver, totals)):
            break

    state = State(scheme, totals, driver.rows, omitted, values["scale"])
    state.noted = driver.noted(found)
    state.seen = tuple([reading.seen for reading in readings])
    state.orders = tuple([column.order for column in batch.by])
    for reading in readings:
        if reading.shape.width and not reading.shape.classes:
            state.headers = next((c.headers for c in reading.columns if c.headers), None)
    if not is_finite(*totals.sums):
        state.infinite = _count_infinite(driver, totals)
    if scheme.contrasted:
        state.contrasts = plan.contrasts(values, driver.rows)
    if by_sums:
        state.summaries = plan.collect.from_sums(found.others, values["scale"], readings)
    elif summarise:
        if places is not None:
            plan.only_stores(values, driver.rows, stored)
        size = len(cells.segment)
        state.summaries = plan.collect(batch, values, stored, readings, places, size)
    if places is not None:
        state.cells, has_rows = cells, found.others[0] > 0
        if not has_rows.all():
            state.cells, state.totals = cells.take(has_rows), totals.take(has_rows)
            moved = np.cumsum(has_rows) - 1
            state.summaries = [x.pooled(moved, moved[-1] + 1) for x in state.summaries]
    return state


def _of_all(driver: Driver, by_sums: bool, stored: list[Array]) -> tuple[Results, list[Any]]:
    """The totals, and the centres of their moments."""
    plan, values, moments = driver.plan, driver.values, driver.plan.scheme.moments

    def take(values: dict[str, Any], rows: int) -> Results:
        if by_sums:
            return plan.with_confusions(values, rows)
        out = stored if rows == driver.rows else [x[:rows] for x in stored]
        found = plan.unmasked and plan.unmasked(values, rows, out)
        return found if found and is_finite(*chain(*found)) else plan.whole(values, rows, out)

    if plan.has_exact_moments:
        centres = [0.5] * len(moments.centres)
        return take(values | _named(driver, centres), driver.rows), centres
    centres = _guess_centres(driver, take)
    found = take(values, driver.rows)
    for _ in range(MOST_RETRIES if centres else 0):
        if not moments.are_far(found.moments, FAR).any():
            break
        centres = moments.means(centres, found.moments)
        found = take(values | _named(driver, centres), driver.rows)
    return found, centres


def _of_cells(driver: Driver, places: Array, size: int) -> tuple[Results, list[Any]]:
    plan, values, moments = driver.plan, driver.values, driver.plan.scheme.moments
    values |= {name: to_host(values[name]) for name in plan.inputs.names}

    def as_one(values: dict[str, Any], rows: int) -> Results:
        found = plan.by_cell.by_group(values, np.zeros(rows, places.dtype), 1)
        return found._replace(moments=[x if x.ndim > 1 else x[0] for x in found.moments])

    centres = [centre + np.zeros(size) for centre in _guess_centres(driver, as_one)]
    found = plan.by_cell.by_group(values, places, size)
    for _ in range(MOST_RETRIES if centres else 0):
        is_far = moments.are_far(found.moments, _FAR_IN_A_CELL)
        if not is_far.any():
            break
        # Only the rows of those cells are taken again, each about its own cell's mean.
        means, rows = moments.means(centres, found.moments), np.flatnonzero(is_far[places])
        centres = [np.where(is_far, new, old) for new, old in zip(means, centres, strict=True)]
        some = values | {name: values[name][rows] for name in plan.inputs.names}
        some |= _named(driver, [centre.T[places[rows]] for centre in centres])
        again = plan.about_own_centres.by_group(some, places[rows], size)
        pairs = zip(again.moments, found.moments, strict=True)
        found = found._replace(moments=[np.where(is_far, new, old) for new, old in pairs])
    return found, centres


def _guess_centres(driver: Driver, take: Callable[[dict[str, Any], int], Results]) -> list[Any]:
    """The means of a few rows, which are also set among the driver's values."""
    moments, values = driver.plan.scheme.moments, driver.values
    if not moments.variables:
        return []
    step = max(driver.rows // _SAMPLE, 4)
    zeros = [np.zeros((x.width, 1)) if x.width else 0.0 for x in moments.variables]
    sample = {name: values[name][::step] for name in driver.plan.inputs.names}
    # Copies lie as the whole arrays do, and so need no kernel of their own. Tensors stay put.
    sample |= {name: x.copy("K") for name, x in sample.items() if isinstance(x, np.ndarray)}
    found = take(values | sample | _named(driver, zeros), -(-driver.rows // step))
    centres = moments.means(zeros, found.moments)
    values |= _named(driver, centres)
    return centres


def _named(driver: Driver, centres: Sequence[Any]) -> dict[str, Any]:
    return {c.value: x for c, x in zip(driver.plan.scheme.moments.centres, centres, strict=True)}


def _rescale(driver: Driver, totals: Totals) -> bool:
    """Bring very large or very small weights into range. True if the pass must be repeated."""
    values = driver.values
    if (
        values["scale"] != 1
        or LIGHTEST < totals.weight.sum() < HEAVIEST
        or not totals.counted.any()
    ):
        return False
    heaviest = np.max(
        to_host(values["w"]), where=driver.where(driver.plan.inputs.counts), initial=0
    )
    values["scale"] = 2.0 ** min(1000, -math.frexp(heaviest)[1])
    return True


def _count_infinite(driver: Driver, totals: Totals) -> Counter[int]:
    """Account for sums that are not finite although the input is valid."""
    scheme = driver.plan.scheme
    sums = dict(zip(scheme.addends, totals.sums, strict=True))
    infinite: Counter[int] = Counter()
    for position, target in enumerate(scheme.targets):
        for node in walk([target.graph]):
            if node.op in ("mean", "total") and not is_finite(total := sums[node.args[0]]):
                name, loss = str(target.metric), driver.plan.inputs.concrete(node.args[0])
                infinite[position] = driver.infinite_rows(name, loss)
                if not infinite[position] or np.isnan(total).any():
                    raise InputError(
                        f"{name} cannot be computed: its sum over the rows overflows float64. "
                        "Change the units of the values."
                    )
    return infinite
