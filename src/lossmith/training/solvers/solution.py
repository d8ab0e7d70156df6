"""What every solver takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lossmith.core.columns import Array

Watch = Callable[[Array], bool | None]  # sees theta after each iteration; True stops the solver


@dataclass(frozen=True)
class Solution:
    theta: Array
    iterations: int
    failure: str | None = None  # why it is not known to be the minimum
    dropped: dict[int, list[int]] = field(default_factory=dict)  # collinear columns, held at 0
    stopped: bool = False  # by the watcher
