"""What an entry in the table of operations says."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lossmith.engine.graph import Node, Operand, apply

Form = Callable[..., Node]

OPERATIONS: dict[str, "Operation"] = {}


@dataclass(frozen=True, eq=False)
class Operation:
    """Making one enters it in the table. Calling it builds its node."""

    name: str
    # Its slope in each argument, from its result and the arguments.
    slopes: Callable[..., tuple[Operand, ...]] | None = None
    # Its value, from simpler operations. It is never differentiated. A primitive has none.
    spelling: Form | None = None
    # The ufuncs that trace to it.
    numpy: str = ""
    scipy: str = ""
    # The function to use in place of the spelling, in "kernels", "numpy", "torch" or "jax.numpy".
    # It is given by name, or as a function of that library and the arguments.
    own: Mapping[str, str | Callable[..., Any]] = field(default_factory=dict)
    # In place of slopes, the textbook formula. With no spelling, the operation is short for it.
    plain: Form | None = None
    # With both: its value when an argument holds a link, which algebra can then cancel.
    linked: Form | None = None
    # If it grows or decays exponentially: its value as a factor and an exponent, both in range.
    factored: Callable[..., tuple[Node, Node]] | None = None
    # If it passes through 0: its slope there, by which it scales an argument that underflows.
    slope_at_zero: float = 0

    def __post_init__(self) -> None:
        OPERATIONS[self.name] = self

    def __call__(self, *args: Operand) -> Node:
        return self.plain(*args) if self.plain and not self.spelling else apply(self.name, *args)
