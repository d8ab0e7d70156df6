"""What every solver takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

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
