"""A user's formula, taken as people write them: with conversions, masks and a closing mean."""

import inspect
from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from functools import update_wrapper
from typing import Any

from lossmith.engine.aggregates import ONE_ROW, Aggregate
from lossmith.engine.graph import Node, apply
from lossmith.engine.operands import SOME_ROWS, as_column
from lossmith.engine.tracing import Tracer, check_size, number
from lossmith.errors import FormulaError
from lossmith.formula import sigmoids
from lossmith.formula.freezing import frozen
from lossmith.formula.stand_ins import stand_in


class Written:
    """Called with tracers, it gives the loss of one row, or an error that shows the right form."""

    def __init__(self, function: Callable[..., Any], link: object) -> None:
        self.function, self.takes_probability = frozen(function), link == "logit"
        update_wrapper(self, self.function, ("__module__", "__qualname__", "__doc__"), ())

    def __call__(self, *inputs: Tracer, **params: Any) -> Tracer:
        try:
            loss = _row_loss(self._result(inputs, params))
        except (TypeError, ValueError, IndexError) as error:
            names = self._arrays(params)
            if names and (not isinstance(error, FormulaError) or "columns=" in str(error)):
                raise FormulaError(f"{names[0]} is an array. {as_column(names[0])}") from error
            raise
        check_size(loss)
        if self.takes_probability and sigmoids.applies_sigmoid(loss, *(x.node for x in inputs)):
            raise FormulaError(
                "This formula applies a sigmoid or softmax to p, and so does its link: a model "
                f"would be trained through both. {sigmoids.RIGHT_FORM}"
            )
        return Tracer(apply("in_range", loss))

    def _result(self, inputs: tuple[Tracer, ...], params: Mapping[str, Any]) -> Any:
        def call(function: Callable[..., Any]) -> Any:  # on copies, which it may assign to
            named = {k: v.copy() if isinstance(v, Tracer) else v for k, v in params.items()}
            return function(*(x.copy() for x in inputs), **named)

        # Stand-ins differ from the real things in small ways, so only a function in need gets them.
        with suppress(TypeError, ValueError):
            return call(self.function)
        return call(frozen(self.function, stand_in))

    def _arrays(self, params: Mapping[str, Any]) -> list[str]:
        """The parameters and outside variables that hold arrays, the longest first."""
        seen = dict(params)
        if inspect.isfunction(self.function):
            outside = inspect.getclosurevars(self.function)
            seen = {**outside.globals, **outside.nonlocals, **seen}
        others = (str, bytes, Mapping, type, Tracer)
        arrays = {
            k: v for k, v in seen.items() if isinstance(v, Sized) and not isinstance(v, others)
        }
        sizes = {k: len(v) for k, v in arrays.items() if getattr(v, "ndim", 1)}
        return sorted(sizes, key=lambda name: -sizes[name])


def _row_loss(result: Any) -> Node:
    if isinstance(result, tuple | list) and len(result) == 2:
        raise FormulaError(
            "A formula returns the loss itself, not a gradient and a Hessian: lossmith derives "
            "those. Write `return (y - p) ** 2 / 2` for `return p - y, np.ones_like(p)`."
        )
    if isinstance(result, Tracer) and result.among is not None:
        raise FormulaError(SOME_ROWS)
    if not isinstance(result, Aggregate):
        return number(result)
    if result.degree:
        raise FormulaError(f'This formula adds up the rows, which is reduction="sum". {ONE_ROW}')
    return result.row
