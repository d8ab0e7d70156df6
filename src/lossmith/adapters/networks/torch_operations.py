"""The lowered loss in torch: its own operations, and our pieces as autograd functions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from lossmith.adapters.networks.arrangement import SCORES, TRUTH
from lossmith.adapters.networks.lowered import Framework
from lossmith.adapters.networks.training import Training
from lossmith.engine.backends.tensors import numbers_like
from lossmith.engine.pieces import Piece


def lowered(training: Training, tensors: Mapping[str, Tensor], *, compiled: bool = False) -> Tensor:
    dtype, device = working_type(tensors), tensors[SCORES].device
    cast = {name: x.to(device, dtype) for name, x in tensors.items()}
    result: Tensor = training.lowered(_COMPILED if compiled else _EAGER, cast)
    return result


def working_type(tensors: Mapping[str, Tensor]) -> torch.dtype:
    is_double = torch.float64 in (tensors[SCORES].dtype, tensors[TRUTH].dtype)
    return torch.float64 if is_double else torch.float32


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(piece: Piece, *tensors: Tensor) -> Any:
        return piece(torch, numbers_like(tensors[0]), tensors)[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.piece = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, outer: Tensor | None) -> Any:
        return None, *_gradients(ctx, outer, ctx.saved_tensors, {})

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], piece: Piece, *tensors: Tensor) -> Any:
        pairs = zip(tensors, axes[1:], strict=True)
        return _apply(piece, *(x[None] if at is None else x.movedim(at, 0) for x, at in pairs)), 0


class _Ahead(torch.autograd.Function):
    """It finds the slopes along with the value. torch calls it faster, but not under vmap."""

    @staticmethod
    def forward(ctx: Any, piece: Piece, *tensors: Tensor) -> Any:
        needed = [j for j, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed]
        slopes = {j: slope for j in needed if (slope := piece.slope(j))}
        value, *found = piece(torch, numbers_like(tensors[0]), tensors, *slopes.values())
        ctx.piece, ctx.positions = piece, [*slopes]
        ctx.save_for_backward(*tensors, *found)
        return value.clone() if any(value is x for x in found) else value

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Any:
        count, saved = len(ctx.piece.inputs), ctx.saved_tensors
        # Slopes that are to be differentiated again must be found anew.
        ahead = zip(ctx.positions, () if torch.is_grad_enabled() else saved[count:], strict=False)
        return None, *_gradients(ctx, outer, saved[:count], dict(ahead))


def _gradients(
    ctx: Any, outer: Tensor | None, tensors: Sequence[Tensor], ahead: Mapping[int, Tensor]
) -> Iterator[Tensor | None]:
    for j, (x, is_needed) in enumerate(zip(tensors, ctx.needs_input_grad[1:], strict=True)):
        if is_needed and outer is not None and (slope := ctx.piece.slope(j)):
            gradient = outer * (ahead[j] if j in ahead else _apply(slope, *tensors))
            yield gradient if gradient.shape == x.shape else gradient.sum_to_size(x.shape)
        else:
            yield None


def _apply_ahead(piece: Piece, *tensors: Tensor) -> Any:
    if torch.is_grad_enabled():
        with suppress(RuntimeError):  # by which torch refuses it under a transform
            return _Ahead.apply(piece, *tensors)  # type: ignore[no-untyped-call]
    return _apply(piece, *tensors)


def _apply(piece: Piece, *tensors: Tensor) -> Any:
    try:
        return _Differentiable.apply(piece, *tensors)  # type: ignore[no-untyped-call]
    except NotImplementedError:
        # Forward mode. Given a rule for it, torch would take the rule's own derivative for 0.
        finite = [torch.where(x.isfinite(), x, 0) for x in tensors]
        return _expansion(piece, [x.detach() for x in tensors], [x - x.detach() for x in finite])


def _expansion(piece: Piece, at: Sequence[Tensor], steps: Sequence[Tensor], term: int = 1) -> Any:
    """Taylor's series up to the second derivatives. Each step is 0, but has its tensor's slope."""
    total = piece(torch, numbers_like(at[0]), at)[0]
    total = total if term == 1 else total.nan_to_num()
    for j, step in enumerate(steps if piece.order < 2 else ()):
        if slope := piece.slope(j):
            total = total + step * _expansion(slope, at, steps, term + 1) / term
    return total


def _by_nll_loss(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """The gather whose gradient torch's compiler writes without a full array of zeros."""
    rows, classes, *cells = math.prod(x.shape[:axis]), *x.shape[axis:]
    x, labels = x.contiguous().view(rows, classes, *cells), index.reshape(rows, *cells)
    return -torch.nn.functional.nll_loss(x, labels, reduction="none").view(index.shape)


_EAGER = Framework(
    torch,
    numbers_like,
    stop_gradient=lambda x: x.detach(),
    nearest=lambda x, count: x.long().clamp(0, count - 1),
    real=lambda x, like: x,  # which is only compared, and torch does that across types
    differentiable=_apply_ahead,
    pick=lambda x, index, axis: x.gather(axis, index),
    log_softmax=torch.log_softmax,
    is_eager=True,
)
_COMPILED = _EAGER._replace(
    differentiable=_apply,
    pick=_by_nll_loss,
    log_softmax=None,
    is_eager=False,
    anywhere=lambda mask: torch.where(mask, 1.0, 0.0).sum() > 0,  # `any` is slow in compiled loops
)
