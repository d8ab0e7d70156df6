"""`Pile`: states that wait to be merged many at once, which costs little more than two do."""

from __future__ import annotations

from typing import Any, NamedTuple

from lossmith.inputs import labels
from lossmith.inputs.groups import MOST_SEGMENTS
from lossmith.scoring.state import State

_FAN_IN = 16
_LARGE = 1e290  # a few sums of this size may overflow together


class Pile(NamedTuple):
    """Merged as a counter carries, so that batches that bring new groups take n log n time.

    Whatever would stop a merge is raised when a state joins the pile.
    """

    states: tuple[State, ...]
    heights: tuple[int, ...] = (0,)  # how many rounds of merging are behind each

    def plus(self, state: State) -> Pile:
        states, heights = (*self.states, state.after(self.states[-1])), (*self.heights, 0)
        has_many_keys = (
            state.cells.keys.columns and sum(len(s.cells.keys) for s in states) > MOST_SEGMENTS
        )
        has_many_classes = (
            sum(len(x.labels) for s in states for x in s.summaries) > labels.MOST_CLASSES
        )
        is_large = has_many_keys or has_many_classes
        if is_large or state.scale != 1 or not state.totals.are_below(_LARGE):
            return Pile((State.merge(*states),), (heights[0],))
        while len(heights) >= _FAN_IN and heights[-_FAN_IN] == heights[-1]:
            states = *states[:-_FAN_IN], State.merge(*states[-_FAN_IN:])
            heights = *heights[:-_FAN_IN], heights[-1] + 1
        return Pile(states, heights)

    def whole(self) -> State:
        return State.merge(*self.states) if self.states[1:] else self.states[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Pile, ((self.whole(),),)
