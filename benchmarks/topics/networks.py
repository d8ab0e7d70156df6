"""A loss and its gradient in PyTorch and JAX, against each framework's own, in float32."""

import re
from functools import partial

import numpy as np

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, fresh_process, race, section

LOGITS = (256, 1_000), (4_096, 1_000), (256, 50_257)
MILLION = 1_000_000
OWN, BY_HAND = "torch's own", "by hand"


@ls.objective
def shortage(y, p, *, under=3.0):
    return np.where(y > p, under, 1.0) * (y - p) ** 2


def sample(shape, truth):
    """Scores, and "classes", "padded" ones, "flags", "counts" and so on to go with them."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal(shape, "f4")
    if truth in ("classes", "padded"):
        labels = rng.integers(shape[1], size=(shape[0], *shape[2:]))
        labels[: len(labels) // 4 * (truth == "padded")] = -100
        return scores, labels
    draws = {
        "numbers": lambda: rng.standard_normal(shape, "f4"),
        "one number": lambda: rng.standard_normal(shape[0], "f4"),
        "flags": lambda: rng.random(shape) < 0.3,
        "counts": lambda: rng.poisson(1.5, shape),
    }
    return scores, np.float32(draws[truth]())


def steps(work, losses, shape, truth, least, settings, *, any_device=False):
    """Forward and backward in torch. The last of the `losses` is the peer for the target."""
    import torch

    device = "cuda" if any_device and torch.cuda.is_available() else "cpu"
    scores, target = (torch.from_numpy(x).to(device) for x in sample(shape, truth))
    scores.requires_grad_()

    def step(loss):
        scores.grad = None
        loss(scores, target).backward()
        if device == "cuda":
            torch.cuda.synchronize()
        return scores.grad

    calls = {name: partial(step, loss) for name, loss in losses.items()}
    return judged(work, shape, calls, least, settings, to_host=lambda x: x.cpu().numpy())


def judged(work, shape, calls, least, settings, to_host=np.asarray):
    ours, *others = (to_host(call()) for call in calls.values())
    for theirs in others:
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5 * abs(theirs).max())
    seconds = race(calls, settings.rounds, unlike=calls)
    size = " × ".join(f"{n:,}" for n in shape)
    return Timing(f"{work}, {size}", seconds, faster={[*calls][-1]: least})


def cell_losses(xp, sigmoid, log_sigmoid, xlogy, cells):
    """Each loss's objective, shape and truth, and how one would write it by hand in `xp`."""

    def huber(z, y):
        size = abs(z - y)
        return xp.where(size <= 1, 0.5 * size**2, size - 0.5)

    def binary(z, y):
        return -(y * log_sigmoid(z) + (1 - y) * log_sigmoid(-z))

    def focal(z, y):
        surprise = binary(z, y)
        return (1 - xp.exp(-surprise)) ** 2 * surprise

    def poisson(z, y):
        return 2 * (xlogy(y, y) - y * z - y + xp.exp(z))

    def pinball(z, y):
        gap = y - z
        return xp.maximum(0.9 * gap, -0.1 * gap)

    def normal(z, y):
        return z[:, 1] + 0.5 * ((y - z[:, 0]) * xp.exp(-z[:, 1])) ** 2 + np.log(2 * np.pi) / 2

    def dice(z, y):
        p = sigmoid(z)
        return 1 - 2 * (p * y).sum(1) / (p + y).sum(1)

    def own(z, y):
        return xp.where(y > z, 3.0, 1.0) * (y - z) ** 2

    for work, objective, shape, truth, each in (
        ("`mse`", "mse", (cells,), "numbers", lambda z, y: (z - y) ** 2),
        ("`mae`", "mae", (cells,), "numbers", lambda z, y: abs(z - y)),
        ("`huber`", "huber", (cells,), "numbers", huber),
        ("Binary log loss", "log_loss", (cells,), "flags", binary),
        ("Binary focal", "focal", (cells,), "flags", focal),
        ("Poisson", "poisson_deviance", (cells,), "counts", poisson),
        ("`pinball`", "pinball(alpha=0.9)", (cells,), "numbers", pinball),
        ("`normal_nll`", "normal_nll", (cells, 2), "one number", normal),
        ("`dice`", "dice", (16, cells // 16), "flags", dice),
        ("A user's own", shortage, (cells,), "numbers", own),
    ):
        yield work, objective, shape, truth, lambda z, y, each=each: each(z, y).mean()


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


def torch_cases(settings):
    """Each one's losses, with torch's own last if it has one. A tenth of the rows are cells."""
    import torch
    from torch.nn import functional as F

    for shape in LOGITS:
        losses = {OURS: ls.to_torch("log_loss"), OWN: F.cross_entropy}
        yield "Cross-entropy", losses, shape, "classes"
    own = {
        "mse": F.mse_loss,
        "mae": F.l1_loss,
        "huber": F.huber_loss,
        "log_loss": F.binary_cross_entropy_with_logits,
    }
    cases = cell_losses(torch, torch.sigmoid, F.logsigmoid, torch.xlogy, settings.rows // 10)
    for work, objective, shape, truth, by_hand in cases:
        peers = {BY_HAND: by_hand} | ({OWN: own[objective]} if objective in own else {})
        yield work, {OURS: ls.to_torch(objective), **peers}, shape, truth


@section
def torch_lowered(settings):
    """The path for other devices, on a GPU if there is one."""
    for work, losses, shape, truth in torch_cases(settings):
        losses[OURS].fused = False
        least = 1 if BY_HAND in losses else 0.8
        ordered = dict(sorted(losses.items(), key=lambda item: item[0] == BY_HAND))
        yield steps(work, ordered, shape, truth, least, settings, any_device=True)


@section
def torch_compiled(settings):
    """Under `torch.compile`, on a GPU if there is one. The peers are compiled too."""
    import torch

    compiled = partial(torch.compile, fullgraph=True, dynamic=False)
    for work, losses, shape, truth in torch_cases(settings):
        torch.compiler.reset()
        pair = {name: compiled(losses[name]) for name in (OURS, [*losses][-1])}
        yield steps(work, pair, shape, truth, 0.8, settings, any_device=True)


@section
def jax_losses(settings):
    """The loss and its gradient under `jax.jit`, against optax where it has the loss."""
    import jax
    import optax

    def timed(work, objective, shape, truth, name, peer, least):
        z, y = map(jax.numpy.asarray, sample(shape, truth))
        ours = ls.to_jax(objective)
        losses = {OURS: lambda z, y: ours(y, z), name: lambda z, y: peer(z, y).mean()}
        calls = {k: partial(step, jax.jit(jax.value_and_grad(f)), z, y) for k, f in losses.items()}
        return judged(work, shape, calls, least, settings)

    def step(function, *arrays):
        return jax.block_until_ready(function(*arrays))[1]

    for shape in LOGITS:
        peer = optax.softmax_cross_entropy_with_integer_labels
        yield timed("Cross-entropy", "log_loss", shape, "classes", "optax", peer, 0.9)
    own = {
        "mse": optax.squared_error,
        "huber": optax.huber_loss,
        "log_loss": optax.sigmoid_binary_cross_entropy,
        "focal": optax.sigmoid_focal_loss,
    }
    functions = jax.nn.sigmoid, jax.nn.log_sigmoid, jax.scipy.special.xlogy
    for work, objective, *data, by_hand in cell_losses(jax.numpy, *functions, settings.rows // 10):
        peer = ("optax", own[objective]) if objective in own else (BY_HAND, by_hand)
        yield timed(work, objective, *data, *peer, 0.8)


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
