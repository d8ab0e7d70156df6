"""How unlikely a model's losses are, if they came from the same source as the baseline's.

A paired test measures a difference against its own spread, so three ruinous rows hide behind the
spread that they cause, and a group of four has no test at all. Here the yardstick is the baseline
on all the rows, which the model cannot stretch. Where errors differ too much in scale for that,
the rows are counted in which the model misses by many times as much as the baseline: its routs.
The chances are approximate, and err upwards.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.graph import Node
from lossmith.formula.definition import shortfall
from lossmith.inputs.columns import Array
from lossmith.scoring import influence
from lossmith.summaries.moments import Term
from lossmith.uncertainty.estimates import Estimates
from lossmith.uncertainty.unpaired import Reported

_LUCK = 0.6  # taken off a tail's index, since the baseline's worst row may have been a mild one
# The highest index that misses are trusted to have, since the baseline may have escaped outliers:
_LIGHTEST = 1.65, 1.35  # in a tiny segment, which one row can ruin, and in all the rows
_PLAINLY = 3  # times the baseline's misses, before routs count
_LEAST_SPREAD = 0.01  # of the mean, or beside equal losses any excess would be far
_PRIOR_ROWS = 20  # what the rate of mistakes on all the rows is worth, as evidence about one group


class _Losses(NamedTuple):
    """One model's, in each segment. A unit is a row or a cluster, and units are effective ones."""

    mean: Any
    units: Any
    error: Any  # the standard error of the mean
    largest: Any  # roughly the most that one unit adds to the mean
    power: float = 1  # of the miss, as which large losses grow


def chances(whole: Estimates, parts: Estimates, target: int, baseline: int) -> Array:
    """For each segment of `parts`, the chance of doing this badly. NaN where nothing is known."""
    metric = parts.scheme.targets[target].metric
    best = metric.definition.best
    if best == "nominal":
        return np.full(len(parts.keys), np.nan)
    mine, theirs = (shortfall(parts.values[t], best) for t in (target, baseline))
    is_worse = mine > theirs
    if parts.scheme.smooth[target]:
        each = [np.atleast_2d(x) for x in _of_means(whole, parts, target, baseline)]
        rows = np.vstack([*each, np.full(len(mine), np.nan)])
        found = np.fmin.reduce(rows) * (len(rows) - 1)
        is_worse |= np.isnan(mine)  # as r2 is in a single row, whose squared error still counts
    elif not is_worse.any():
        found = np.nan
    elif _is_share(parts, target):
        found = _of_shares(whole, parts, target, baseline)
    else:
        found = _of_values(whole, parts, baseline, mine, theirs)
        if (graph := parts.scheme.targets[target].graph) in parts.scheme.routs:
            is_plain = mine > _PLAINLY * theirs
            found = np.where(is_plain, _with_routs(found, whole, parts, graph), found)
    found = np.where(is_worse, found, np.nan)
    is_lost = np.isnan(mine) & np.isfinite(theirs)
    if is_lost.any() and not parts.scheme.smooth[target]:
        # As precision is with no positive calls. By luck, all of them would be the baseline's.
        trials = _trials(parts, baseline) if _is_share(parts, baseline) else _units(parts)
        found = np.where(is_lost, 0.5**trials, found)
    return found


def _of_means(whole: Estimates, parts: Estimates, target: int, baseline: int) -> Iterator[Any]:
    """For each mean of row losses that the metric is made of, such as the squared error in r2."""
    mine, theirs = parts.scheme.smooth[target], parts.scheme.smooth[baseline]
    assert mine and theirs
    best = parts.scheme.targets[target].metric.definition.best
    slopes = theirs.evaluate(whole.statistics)[1]
    units = _whole_units(whole, parts)
    for a, b in zip(mine.varying, theirs.varying, strict=True):
        if a is b:  # of the truth alone
            continue
        growth = parts.scheme.targets[target].growth(a)
        new, old = _losses(parts, a), _losses(parts, b)
        usual = _losses(whole, b)._replace(power=max(growth.far, 1))
        sign = np.sign(slopes[b]) * (-1 if best == "higher" else 1)
        if best != "zero" and np.all(whole.are_binary(a, b)):
            own, other, rate = (np.where(sign > 0, x.mean, 1 - x.mean) for x in (new, old, usual))
            yield _of_mistakes(own, other, rate, old.units, usual.units)
            continue
        if best == "zero":
            worse, better = np.abs(new.mean), np.abs(old.mean)
            chance, has_sizes = _of_signed(worse - better, old, units, usual), True
        else:
            old, usual = (x._replace(mean=sign * x.mean) for x in (old, usual))
            worse, better = sign * new.mean, old.mean
            has_sizes = (usual.mean >= 0) & (old.mean >= 0)
            signed = _of_signed(worse - better, old, units, usual)
            chance = np.where(has_sizes, _of_total(worse, better, units, usual), signed)
        if a in parts.scheme.routs:
            is_plain = has_sizes & (worse > _PLAINLY**growth.near * better)
            chance = np.where(is_plain, _with_routs(chance, whole, parts, a), chance)
        yield chance


def _losses(estimates: Estimates, statistic: Node) -> _Losses:
    moments, cells = estimates.scheme.moments, estimates.state.cells
    places, sums = cells.segment, estimates.central_sums
    weight = estimates.segments.totals.weight
    base = influence.polynomial({statistic: 1.0}, moments.variables, estimates.statistics)
    base = {powers: (c / weight)[..., places] for powers, c in base.items()}

    def total(power: int) -> Any:
        """Of the units' contributions to the error of the mean, to a power."""
        own = power if cells.cluster is None else 1
        terms = influence.raised(base, own).items()
        each = sum(c * sums[moments.slots[Term(own, powers)]] for powers, c in terms)
        rows = np.atleast_2d(each) ** (power // own)
        return np.array([np.bincount(places, row, len(weight)) for row in rows])

    squares, units = np.maximum(total(2), 0), _units(estimates)
    error, largest = np.sqrt(squares), np.cbrt(np.abs(total(3)))
    if estimates.time_ordered:  # neighbours that move together are as one unit
        together = np.fmax(estimates.error({statistic: 1.0}, skewed=False).size ** 2 / squares, 1)
        units, error = np.maximum(units / together, 1), error * np.sqrt(together)
        largest = largest * together ** (2 / 3)
    # Cubes of both signs may cancel, but the largest unit is no smaller than a typical one.
    largest = np.maximum(largest, error / np.sqrt(units))
    return _Losses(estimates.statistics[statistic], units, error, largest)


def _units(estimates: Estimates) -> Any:
    state, slots = estimates.state, estimates.scheme.moments.slots
    if state.cells.cluster is not None:
        squares = state.totals.weight**2
    elif Term(2) in slots:
        squares = np.atleast_1d(estimates.central_sums[slots[Term(2)]])
    else:
        return estimates.counts
    weight = estimates.segments.totals.weight
    return weight**2 / np.bincount(state.cells.segment, squares, len(weight))


def _whole_units(whole: Estimates, parts: Estimates) -> Any:
    """Each segment's size in the units of all the rows: it may hold only a piece of a cluster."""
    return np.minimum(_units(parts), _units(whole) * parts.counts / whole.counts)


def _tail(excess: Any, units: Any, usual: _Losses) -> Any:
    """The chance of so high a mean: from many units by a little, or from one by a lot.

    A unit's tail is the power law through the baseline's typical loss and its largest.
    """
    from scipy.special import ndtr

    spread = np.maximum(usual.error * np.sqrt(usual.units), _LEAST_SPREAD * usual.mean)
    many = ndtr(-excess * np.sqrt(units) / (2 * spread))
    top = usual.mean + usual.largest * usual.units
    index = np.maximum(np.log(usual.units) / np.log(top / usual.mean) - _LUCK, 1 - _LUCK)
    share = units / usual.units
    index = np.fmin(index, np.interp(share, [0, 1], _LIGHTEST) / usual.power)
    one = share * (top / (usual.mean + excess * units)) ** index
    return many + np.where(top > 0, one, 0)


def _of_total(new: Any, old: Any, units: Any, usual: _Losses) -> Any:
    """Where the baseline does worse than usual, all losses are taken to be that much larger."""
    scale = np.fmax(old / usual.mean, 1)
    return _tail((new - np.maximum(old, usual.mean)) / scale, units, usual)


def _of_signed(excess: Any, old: _Losses, units: Any, usual: _Losses) -> Any:
    """For values that cancel in a mean, whose size shows only in their squares."""
    sizes = np.sqrt(old.error**2 + (old.mean - usual.mean) ** 2 / old.units)
    largest = np.fmax.reduce(sizes * units / usual.units, axis=-1, keepdims=True)
    spread = sizes * np.sqrt(units)
    typical = np.nansum(spread * units, axis=-1, keepdims=True) / np.nansum(units)
    scale = np.fmax(spread / (usual.error * np.sqrt(usual.units)), 1)
    return _tail(excess / scale, units, usual._replace(mean=typical, largest=largest))


def _with_routs(chance: Any, whole: Estimates, parts: Estimates, statistic: Node) -> Any:
    """The chance of a total, or less if the model is routed in row after row.

    That needs no common scale, and the other rows show how often a rout happens by luck.
    """
    lost, won = (parts.statistics[x] for x in parts.scheme.routs[statistic])
    all_lost, all_won = (whole.statistics[x] for x in parts.scheme.routs[statistic])
    share = parts.segments.totals.weight / whole.segments.totals.weight
    elsewhere = np.where(share < 0.9, (all_lost - share * lost) / (1 - share), all_lost)
    usual, units, all_units = np.maximum(all_won, elsewhere), _units(parts), _units(whole)
    alone = _of_mistakes(lost, won, usual, units, all_units)
    # One rout may be what made the total. The others are separate evidence, by Fisher's
    # method or, if their number can take only a few values, by Bonferroni's.
    others = np.maximum(lost * units - 1, 0) / (units - 1)
    both = np.minimum(chance, 1) * _of_mistakes(others, won, usual, units - 1, all_units)
    return np.fmin(np.fmin(chance, alone), both * np.minimum(1 - np.log(both), units))


def _of_mistakes(new: Any, old: Any, usual: Any, trials: Any, all_trials: Any) -> Any:
    """A beta-binomial tail, for the rate that the baseline shows here and, less so, elsewhere."""
    from scipy.special import betaln

    usual = (usual * all_trials + 1) / (all_trials + 2)
    prior = np.minimum(_PRIOR_ROWS, all_trials - trials + 2)
    a, b = prior * usual + trials * old, prior * (1 - usual) + trials * (1 - old)
    wrong, right = trials * new, trials * (1 - new)
    ways = -np.log1p(trials) - betaln(wrong + 1, right + 1)
    exactly = np.exp(ways + betaln(a + wrong, b + right) - betaln(a, b))
    step = right * (a + wrong) / ((wrong + 1) * np.maximum(b + right - 1, 1e-9))
    # The further terms fall at least so fast.
    return np.where(exactly < 1 - step, exactly / (1 - step), 1 + 0 * exactly)


def _basis(estimates: Estimates, target: int) -> Any:
    outcome = estimates.scores[target].outcome
    return outcome and outcome.basis


def _is_share(estimates: Estimates, target: int) -> bool:
    allowed = estimates.scheme.targets[target].metric.range
    return bool(np.isfinite(allowed.high - allowed.low) and _basis(estimates, target))


def _trials(estimates: Estimates, target: int) -> Any:
    return np.minimum(_basis(estimates, target).spread()[1], _units(estimates))


def _of_shares(whole: Estimates, parts: Estimates, target: int, baseline: int) -> Any:
    """For AUC, F1 and the like, whose trials are the rows that they rest on."""
    metric = parts.scheme.targets[target].metric
    perfect = metric.range.high if metric.greater_is_better else metric.range.low

    def rate_and_trials(estimates: Estimates, t: int) -> tuple[Array, Array]:
        rate = np.abs(estimates.values[t] - perfect) / (metric.range.high - metric.range.low)
        return rate, _trials(estimates, t)

    (new, trials), (old, _) = rate_and_trials(parts, target), rate_and_trials(parts, baseline)
    usual, all_trials = rate_and_trials(whole, baseline)
    # Groups may all be harder than the whole, in which telling them apart earns credit.
    usual = np.fmax(usual, np.nansum(old) / np.isfinite(old).sum())
    return _of_mistakes(new, old, usual, trials, all_trials)


def _of_values(whole: Estimates, parts: Estimates, baseline: int, new: Array, old: Array) -> Any:
    """For a median or a user's function, of which only values and an interval are known."""
    value, units, own = whole.values[baseline], _units(whole), _whole_units(whole, parts)
    error = np.abs(np.array(whole.interval(baseline, 0.95)) - value).max(0) / 2
    if whole.scheme.targets[baseline].metric.greater_is_better:
        value = -value
    return _of_costs(new, old, own, value, units, error)


def of_reported(new: Reported, old: Reported, best: str, bounds: tuple[float, float]) -> Array:
    """`chances`, for scores of different rows. The first place is that of all the rows."""
    if best == "nominal":
        return np.nan * new.value
    mine, theirs = shortfall(new.value, best), shortfall(old.value, best)
    error = np.fmax(old.high - old.value, old.value - old.low)[:1] / 2
    if best != "zero" and np.isfinite(span := bounds[1] - bounds[0]):
        own, rate = ((x - shortfall(np.array(bounds), best).min()) / span for x in (mine, theirs))
        # Clusters, weights and rare classes leave fewer trials than rows.
        spread = np.fmax(rate[0] * (1 - rate[0]), error / span)
        worth = np.fmin(spread / (error / span) ** 2 / old.n[0], 1)
        found = _of_mistakes(own, rate, rate[0], worth * np.minimum(new.n, old.n), worth * old.n[0])
    else:
        found = _of_costs(mine, theirs, np.minimum(new.n, old.n[0]), theirs[:1], old.n[:1], error)
    return np.where(mine > theirs, found, np.nan)


def _of_costs(new: Array, old: Array, own: Any, value: Any, units: Any, error: Any) -> Any:
    """`own` has each segment's units. The last three are the baseline's, on all its rows."""
    largest = np.fmax.reduce([*error, *((old - value) * own / units)])
    usual = _Losses(value, units, error, largest)
    if value >= 0:
        return _of_total(new, old, own, usual)
    return _tail(new - old, own, usual._replace(mean=error * np.sqrt(units)))
