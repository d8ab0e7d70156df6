"""A loss and its gradient in PyTorch and JAX, against each framework's own, in float32."""

import re
from functools import partial

import numpy as np

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, fresh_process, race, section

LOGITS = (256, 1_000), (4_096, 1_000), (256, 50_257)
MILLION = 1_000_000


@ls.objective
def shortage(y, p, *, under=3.0):
    return np.where(y > p, under, 1.0) * (y - p) ** 2


def sample(shape, truth):
    """Scores, and "classes", "padded" ones, "flags" or "numbers" to go with them."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal(shape, "f4")
    if truth in ("classes", "padded"):
        labels = rng.integers(shape[1], size=(shape[0], *shape[2:]))
        labels[: len(labels) // 4 * (truth == "padded")] = -100
        return scores, labels
    return scores, rng.standard_normal(shape, "f4") if truth == "numbers" else np.float32(
        rng.random(shape) < 0.3
    )


def steps(work, losses, shape, truth, least, settings):
    """Forward and backward in torch. The last of the `losses` is the peer."""
    import torch

    scores, target = map(torch.from_numpy, sample(shape, truth))
    scores.requires_grad_()

    def step(loss):
        scores.grad = None
        loss(scores, target).backward()
        return scores.grad

    calls = {name: partial(step, loss) for name, loss in losses.items()}
    return judged(work, shape, calls, least, settings)


def judged(work, shape, calls, least, settings):
    ours, theirs = (np.asarray(call()) for call in calls.values())
    np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5 * abs(theirs).max())
    seconds = race(calls, settings.rounds, unlike=calls)
    size = " × ".join(f"{n:,}" for n in shape)
    return Timing(f"{work}, {size}", seconds, faster={[*calls][-1]: least})


@section
def torch_losses(settings):
    """Forward and backward on CPU tensors, against torch's own losses."""
    from torch.nn import functional as F

    classes = {OURS: ls.to_torch("log_loss"), "`F.cross_entropy`": F.cross_entropy}
    for shape in LOGITS:
        yield steps("Cross-entropy", classes, shape, "classes", 1.5, settings)
    yield steps("Cross-entropy", classes, (8, 21, 128, 128), "classes", None, settings)
    yield steps("Cross-entropy", classes, (256, 10), "classes", 0.6, settings)
    smooth = {
        OURS: ls.to_torch("log_loss", label_smoothing=0.1),
        "`F.cross_entropy`": partial(F.cross_entropy, label_smoothing=0.1),
    }
    yield steps(
        "Cross-entropy, smoothed and padded", smooth, (1_024, 2_000), "padded", None, settings
    )
    squared = {OURS: ls.to_torch("mse"), "`F.mse_loss`": F.mse_loss}
    binary = {OURS: ls.to_torch("log_loss"), "torch's own": F.binary_cross_entropy_with_logits}
    for rows, least in ((MILLION, 1), (256, 0.6)):
        yield steps("`mse`", squared, (rows,), "numbers", least, settings)
        yield steps("Binary log loss", binary, (rows,), "flags", least, settings)


@section
def torch_formulas(settings):
    """Forward and backward on CPU tensors, against the same loss written in eager torch."""
    import torch
    from torch.nn import functional as F

    def binary_focal(z, y):
        surprise = F.binary_cross_entropy_with_logits(z, y, reduction="none")
        return ((1 - torch.exp(-surprise)) ** 2 * surprise).mean()

    def focal(z, y):
        surprise = F.cross_entropy(z, y, reduction="none")
        return ((1 - torch.exp(-surprise)) ** 2 * surprise).mean()

    def distil(z, teacher):
        logs = [F.log_softmax(x / 2, -1) for x in (z, teacher)]
        return F.kl_div(*logs, reduction="batchmean", log_target=True)

    def own(p, y):
        return (torch.where(y > p, 3.0, 1.0) * (y - p) ** 2).mean()

    for work, objective, peer, shape, truth in (
        ("Binary focal", "focal", binary_focal, (MILLION,), "flags"),
        ("Focal", "focal", focal, (1_000, 1_000), "classes"),
        ("Focal", "focal", focal, (4_096, 1_000), "classes"),
        ("Distillation", "kl_divergence(temperature=2)", distil, (1_000, 1_000), "numbers"),
        ("Distillation", "kl_divergence(temperature=2)", distil, (256, 50_257), "numbers"),
        ("A user's own", shortage, own, (MILLION,), "numbers"),
    ):
        losses = {OURS: ls.to_torch(objective), "eager torch": peer}
        yield steps(work, losses, shape, truth, 3, settings)


@section
def torch_lowered(settings):
    """The path for other devices, run on the CPU."""
    from torch.nn import functional as F

    losses = {OURS: ls.to_torch("log_loss"), "`F.cross_entropy`": F.cross_entropy}
    losses[OURS].fused = False
    for shape in LOGITS:
        yield steps("Cross-entropy", losses, shape, "classes", 0.8, settings)
    binary = {OURS: losses[OURS], "torch's own": F.binary_cross_entropy_with_logits}
    yield steps("Binary log loss", binary, (MILLION,), "flags", None, settings)


@section
def torch_compiled(settings):
    """Under `torch.compile`, against torch's own losses, compiled too."""
    import torch
    from torch.nn import functional as F

    compiled = partial(torch.compile, fullgraph=True, dynamic=False)
    for work, peer, shape, truth, least in (
        ("Cross-entropy", F.cross_entropy, (4_096, 1_000), "classes", 0.8),
        ("Binary log loss", F.binary_cross_entropy_with_logits, (MILLION,), "flags", None),
    ):
        losses = {OURS: compiled(ls.to_torch("log_loss")), "torch's own": compiled(peer)}
        yield steps(work, losses, shape, truth, least, settings)


@section
def jax_losses(settings):
    """The loss and its gradient under `jax.jit`, against optax."""
    import jax
    import optax

    def peer(y, z):
        return optax.softmax_cross_entropy_with_integer_labels(z, y).mean()

    def step(function, *arrays):
        return jax.block_until_ready(function(*arrays))[1]

    for shape in LOGITS:
        z, y = map(jax.numpy.asarray, sample(shape, "classes"))
        losses = {OURS: ls.to_jax("log_loss"), "optax": peer}
        calls = {
            k: partial(step, jax.jit(jax.value_and_grad(f, 1)), y, z) for k, f in losses.items()
        }
        yield judged("Cross-entropy", shape, calls, 0.9, settings)


PEAK = """
import torch, lossmith as ls
run = {run}
z = torch.empty(512, 50_257, dtype=torch.{dtype}).normal_().requires_grad_()
y = torch.randint(50_257, (512,))
run(z[:20].detach().requires_grad_(), y[:20])
open("/proc/self/clear_refs", "w").write("5")
print(open("/proc/self/status").read())
run(z, y)
print(open("/proc/self/status").read())
"""


def extra_megabytes(run, dtype="float32"):
    """By how much one call raises the peak of a fresh process, on Linux."""
    status = fresh_process(PEAK.format(run=run, dtype=dtype))
    before, after = map(int, re.findall(r"VmHWM:\s*(\d+)", status))
    return (after - before) * 1024 / 1e6


@section
def torch_memory(settings):
    """Extra memory for 512 × 50,257 logits."""
    ours, theirs = (
        extra_megabytes(f"lambda z, y: {loss}(z, y).backward()")
        for loss in ("ls.to_torch('log_loss')", "torch.nn.functional.cross_entropy")
    )
    measured = f"{ours:.0f} MB; torch {theirs:.0f} MB"
    yield Check("Cross-entropy, forward and backward", measured, "half", ours <= theirs / 2)
    scoring = extra_megabytes("lambda z, y: ls.log_loss(y, z, raw=True)", "bfloat16")
    yield Check("Scoring 51 MB of bfloat16", f"{scoring:.0f} MB", "no copy", scoring < 10)
