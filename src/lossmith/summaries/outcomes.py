"""How a value follows from a summary, and what its interval needs to know."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from lossmith.engine.graph import Node
from lossmith.inputs.columns import Array
from lossmith.summaries.rows import Rows


class Influence(NamedTuple):
    """How each cell's value depends on each row of its summary."""

    slopes: Array  # its derivative by the row's scaled weight
    rests_on: Any  # a mask of the rows whose number limits what is known, such as the positives


class Terms(NamedTuple):
    """The classes' values of which a value is the mean, with a place for each class in a cell."""

    cells: Array
    shares: Array  # of the mean
    values: Array
    variances: Array
    rows: Array  # the effective number that the class's value rests on
    biases: Array  # how far above its limit such a value tends to be, on so many rows
    members: Callable[[], tuple[Array, Array]]  # pairs of a place here and a row of that class
    reach: Any = 1  # the share of the way to 0 or to 1 that an unseen row's value may go
    # How far below and above each value its limit may lie, at so many standard errors in each
    # cell, if a variance cannot tell.
    arms: Callable[[Array], Array] | None = None
    roughness: Any = 0  # a further variance, which no slope shows and no pairing cancels


class Basis(Protocol):
    """Of a value that is a smooth function of the weights. Nothing is computed until asked for."""

    def influence(self) -> Influence: ...

    def spread(self) -> tuple[Array, Array]:
        """In each cell: the variance for independent rows, and the effective rows it rests on."""

    def terms(self) -> Terms | None: ...


@dataclass(frozen=True)
class FromInfluence:
    """A basis whose spread is simply that of its rows' influence."""

    rows: Rows
    find_influence: Callable[[], Influence]
    find_terms: Callable[[], Terms | None] = lambda: None

    def influence(self) -> Influence:
        return self._influence

    @cached_property
    def _influence(self) -> Influence:
        return self.find_influence()

    def spread(self) -> tuple[Array, Array]:
        return spread_of(self.rows, self._influence)

    def terms(self) -> Terms | None:
        return self.find_terms()


class Outcome(NamedTuple):
    values: Array  # with a last axis for the cells
    undefined: Sequence[tuple[Array, str]] = ()  # masks of cells that are NaN, and why
    basis: Basis | None = None
    bounds: tuple[float, float] = 0, 1  # of a value that has a basis
    stakes: Array | None = None  # each cell's weight among the units of per=, if they differ


@dataclass(frozen=True)
class Recipe:
    """The `value` of a summary's node: ``finish(summary, *options)`` gives its outcome."""

    kind: type[Rows]
    finish: Callable[..., Outcome]
    options: tuple[Any, ...] = ()
    of_two_classes: Node | None = None  # the value as a graph over the four counts, if it is one

    def __str__(self) -> str:
        return str([getattr(x, "__qualname__", x) for x in (self.finish, *self.options)])


def spread_of(rows: Rows, influence: Influence) -> tuple[Array, Array]:
    squares = np.square(influence.slopes)
    if rows.whole.weights is not None:
        squares = squares * rows.squares
    return rows.sum(squares), rows.effective(influence.rests_on)
