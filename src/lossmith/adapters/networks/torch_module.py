"""The module that `to_torch` gives. Plain tensors on the CPU take our kernels."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from lossmith.adapters.networks.arrangement import SCORES, TRUTH, WEIGHT
from lossmith.adapters.networks.fused import Forward, Fused, NoKernelError
from lossmith.adapters.networks.torch_operations import lowered, working_type
from lossmith.adapters.networks.training import Training, training_for
from lossmith.engine.backends.memory import BFLOAT16
from lossmith.engine.backends.openmp import Team, borrowed
from lossmith.errors import SuspectRowsWarning
from lossmith.inputs.columns import Array, viewed
from lossmith.measures.objective import Objective

T = TypeVar("T")

TEAM = Team(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so", torch.get_num_threads)
_SHAPE, _NEEDS_GRADIENT = attrgetter("shape"), attrgetter("requires_grad")
_PLAIN = (Tensor, torch.nn.Parameter)
_ONE_THREAD = 1 << 15  # cells, below which no kernel starts a thread
_by_key: WeakValueDictionary[str, Training] = WeakValueDictionary()


class Loss(torch.nn.Module):
    fused = True  # set it to False, and the CPU takes the path of other devices

    def __init__(self, training: Training, held: Mapping[str, Any]) -> None:
        super().__init__()
        self.objective = training.objective
        self._doubts_target = self.objective.task.has_outcomes  # until it has seen one
        self.numbers, self.registered = {}, {}
        for name, x in held.items():
            if isinstance(x, Tensor):
                self.registered[name] = own = name.rpartition(" ")[2]
                is_parameter = isinstance(x, torch.nn.Parameter)
                (self.register_parameter if is_parameter else self.register_buffer)(own, x)  # type: ignore[arg-type]
            else:
                self.numbers[name] = torch.tensor(np.array(x, float))
        self._take(training)

    def _take(self, training: Training) -> None:
        # torch.compile passes on only plain values, and reuses code where they are the same.
        self.setup, token = training, self.objective.definition.token
        self.key = f"{self.objective!r} {token} {training.reduction} {id(training)}"
        _by_key[self.key] = training

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._take(self.setup)

    @property
    def reduction(self) -> str:
        """It can be changed, as training libraries do to torch's own losses."""
        return self.setup.reduction

    @reduction.setter
    def reduction(self, reduction: str) -> None:
        self._take(training_for(self.objective, reduction))

    def extra_repr(self) -> str:
        return f"{self.objective}, reduction={self.reduction!r}"

    def forward(self, input: Tensor, target: Tensor, weight: Any = None, **columns: Any) -> Any:
        tensors = {SCORES: input, TRUTH: target}
        if weight is not None:
            tensors[WEIGHT] = _as_tensor(weight)
        if columns or self.setup.defaults:
            tensors |= {k: _as_tensor(x) for k, x in self.setup.columns(columns).items()}
        if self.numbers or self.registered:
            held = self.numbers | {k: getattr(self, own) for k, own in self.registered.items()}
            tensors |= {name: x for name, x in held.items() if name not in tensors}
        if torch.compiler.is_compiling():
            return _compiled(self.key, tuple(tensors), *tensors.values())
        if self._doubts_target:
            self._doubts_target = False
            _warn_of_probabilities(self.objective, target)
        is_plain = input.is_cpu and type(input) in _PLAIN
        if self.fused and is_plain and not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            try:
                return _eager(self.setup, tensors)
            except RuntimeError:
                # Under vmap and the like, a tensor has no memory of its own, and torch says so.
                pass
        return lowered(self.setup, tensors)


def _warn_of_probabilities(objective: Objective, target: Tensor) -> None:
    """torch's own losses take them, and as logits they would pass for a teacher with no opinion."""
    axis = objective.reader.class_axis
    with suppress(RuntimeError, IndexError):  # under vmap, or in a shape that will be refused
        sums = target.detach().sum(-1 if axis is None else axis, dtype=torch.float32)
        if target.min() >= 0 and (sums - 1).abs().max() < 0.01:
            warnings.warn(
                f"{objective.name} reads its target as logits, but these look like probabilities. "
                "Give their logarithm, or use log_loss.",
                SuspectRowsWarning,
                stacklevel=5,
            )


def _as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else torch.tensor(x, dtype=torch.float64)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _compiled(key: str, names: Sequence[str], *tensors: Tensor) -> Tensor:
    """torch.compile records the operations that this runs, and does not read its code."""
    return lowered(_by_key[key], dict(zip(names, tensors, strict=True)), compiled=True)


def _eager(training: Training, tensors: dict[str, Tensor]) -> Any:
    scores, *others = values = tensors.values()
    fused = _fused(training, working_type(tensors), *tensors, *map(_SHAPE, values))
    if not fused.count:
        raise NoKernelError
    is_recorded = torch.is_grad_enabled()
    if is_recorded and any(map(_NEEDS_GRADIENT, others)):
        # The kernels differentiate only the scores, but they still check the values.
        _checked(training, fused, [x.detach() for x in values], is_ahead=False)
        raise NoKernelError
    is_ahead = is_recorded and scores.requires_grad and not fused.kernels.by_row
    return _Fused.apply((training, fused, is_ahead), *values)  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1024)
def _fused(training: Training, dtype: torch.dtype, *names_and_shapes: Any) -> Fused:
    count = len(names_and_shapes) // 2
    shapes = dict(zip(names_and_shapes[:count], map(tuple, names_and_shapes[count:]), strict=True))
    arrangement, graphs = training.arranged(shapes)
    kernels = training.kernels(graphs, "float64" if dtype is torch.float64 else "float32")
    return Fused(kernels, arrangement, shapes)


def _checked(
    training: Training, fused: Fused, tensors: Sequence[Tensor], is_ahead: bool
) -> Forward:
    arrays = list(map(viewed, tensors))
    try:
        found = _run(fused.forward, arrays, is_ahead)
    except NoKernelError:
        training.explain(dict(zip(fused.names, arrays, strict=True)), {WEIGHT: "weight"})
        raise
    if found.is_bad:
        training.explain(dict(zip(fused.names, arrays, strict=True)), {WEIGHT: "weight"})
    return found


class _Fused(torch.autograd.Function):
    """It has no rule for vmap or for forward mode, so torch refuses it there.

    The gradient of a mean or a sum is written ahead, with the loss. The backward pass hands it
    over, and touches it only if the loss has been scaled since.
    """

    @staticmethod
    def forward(ctx: Any, call: tuple[Training, Fused, bool], *tensors: Tensor) -> Tensor:
        training, fused, ctx.is_ahead = call
        loss, _, gradient, scale, correction = _checked(training, fused, tensors, ctx.is_ahead)
        ctx.save_for_backward(None if gradient is None else _tensor(gradient), *tensors)
        ctx.state = training, fused, scale, correction
        return torch.from_numpy(loss)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Any:
        (training, fused, scale, factor), (ahead, *tensors) = ctx.state, ctx.saved_tensors
        rest, is_kept = [None] * (len(tensors) - 1), torch.is_grad_enabled()
        if not is_kept:
            try:
                if fused.kernels.by_row:
                    scale = outer.numpy()
                else:
                    factor *= outer.item()
                if ctx.is_ahead:  # it is given away, so a graph that is retained cannot reuse it
                    gradient, ctx.is_ahead = ahead.data, False
                else:
                    gradient = _tensor(_run(fused.gradient, list(map(viewed, tensors)), scale)[1])
                return None, gradient if factor == 1 else gradient.mul_(factor), *rest
            except RuntimeError:  # there is a batch of outer gradients, or no kernel
                pass
        # A gradient that is to be differentiated again must be made of torch's operations.
        with torch.enable_grad():
            scores = tensors[0].view_as(tensors[0])  # or its hooks would run twice
            loss = lowered(training, dict(zip(fused.names, [scores, *tensors[1:]], strict=True)))
        return None, *torch.autograd.grad(loss, scores, outer, create_graph=is_kept), *rest


def _run(work: Callable[..., T], arrays: list[Array], *more: Any) -> T:
    if arrays[0].size < _ONE_THREAD:
        return work(arrays, *more)
    token = borrowed.set(TEAM)
    try:
        return work(arrays, *more)
    finally:
        borrowed.reset(token)


def _tensor(x: Array) -> Tensor:
    if x.dtype is BFLOAT16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)
