"""The lowered loss in torch: its own operations, and our pieces as autograd functions."""

import math
from collections.abc import Mapping, Sequence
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
        return piece(torch, numbers_like(tensors[0]), tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.piece = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, outer: Tensor | None) -> Any:
        tensors, gradients = ctx.saved_tensors, []
        for j, (x, is_needed) in enumerate(zip(tensors, ctx.needs_input_grad[1:], strict=True)):
            slope = ctx.piece.slope(j) if is_needed and outer is not None else None
            gradients.append(slope and _summed(outer * _apply(slope, *tensors), x))
        return None, *gradients

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], piece: Piece, *tensors: Tensor) -> Any:
        pairs = zip(tensors, axes[1:], strict=True)
        return _apply(piece, *(x[None] if at is None else x.movedim(at, 0) for x, at in pairs)), 0


def _apply(piece: Piece, *tensors: Tensor) -> Any:
    try:
        return _Differentiable.apply(piece, *tensors)  # type: ignore[no-untyped-call]
    except NotImplementedError:
        # Forward mode. Given a rule for it, torch would take the rule's own derivative for 0.
        finite = [torch.where(x.isfinite(), x, 0) for x in tensors]
        return _expansion(piece, [x.detach() for x in tensors], [x - x.detach() for x in finite])


def _expansion(piece: Piece, at: Sequence[Tensor], steps: Sequence[Tensor], term: int = 1) -> Any:
    """Taylor's series up to the second derivatives. Each step is 0, but has its tensor's slope."""
    total = piece(torch, numbers_like(at[0]), at)
    total = total if term == 1 else total.nan_to_num()
    for j, step in enumerate(steps if piece.order < 2 else ()):
        if slope := piece.slope(j):
            total = total + step * _expansion(slope, at, steps, term + 1) / term
    return total


def _summed(gradient: Tensor, x: Tensor) -> Tensor:
    return gradient if gradient.shape == x.shape else gradient.sum_to_size(x.shape)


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
    real=lambda x, like: x.to(like),
    differentiable=_apply,
    pick=lambda x, index, axis: x.gather(axis, index),
    log_softmax=torch.log_softmax,
    is_eager=True,
)
_COMPILED = _EAGER._replace(
    pick=_by_nll_loss,
    log_softmax=None,
    is_eager=False,
    anywhere=lambda mask: torch.where(mask, 1.0, 0.0).sum() > 0,  # `any` is slow in compiled loops
)
