"""Scoring float32 tensors that are on a GPU, against torch and TorchMetrics."""

from functools import partial

import torch
from torch.nn import functional as nn
from torchmetrics import functional as tm

import lossmith as ls
from benchmarks.harness import OURS, TORCHMETRICS, Timing, race, section

TORCH, COMPILED = "torch", "`torch.compile`"


def of_numbers(rows, device):
    y, p = torch.randn(2, rows, device=device)
    labels, scores = (y + p > 0).long(), p.sigmoid()
    yield (
        f"`mse`, {rows:,}",
        ls.mse,
        y,
        p,
        {TORCH: nn.mse_loss, TORCHMETRICS: tm.mean_squared_error},
    )
    yield f"`r2`, {rows:,}", ls.r2, y + p, p, {TORCHMETRICS: tm.r2_score}
    binary = {TORCH: nn.binary_cross_entropy_with_logits}
    yield f"`log_loss`, {rows:,}", partial(ls.log_loss, raw=True), labels.float(), p, binary
    auroc = {TORCHMETRICS: partial(tm.classification.binary_auroc, validate_args=False)}
    yield f"`roc_auc`, {rows:,}", ls.roc_auc, labels, scores, auroc


def of_logits(rows, classes, device):
    y, z = torch.randint(classes, (rows,), device=device), torch.randn(rows, classes, device=device)
    work, ours = f"`log_loss`, {rows:,} × {classes:,}", partial(ls.log_loss, raw=True)
    yield work, ours, y, z, {TORCH: nn.cross_entropy}


def cases(rows, device):
    for count in (256, 100_000, rows):
        yield from of_numbers(count, device)
    for shape in ((256, 10), (4096, 1000), (256, 50_257)):
        yield from of_logits(*shape, device)


def as_float(function, *tensors):
    return float(function(*tensors))


@section
def gpu_scores(settings):
    """A score as a Python float, on a GPU if there is one. The peers stay in float32."""
    torch.manual_seed(0)
    for work, ours, y, p, peers in (
        cases(settings.rows, "cuda") if torch.cuda.is_available() else ()
    ):
        if TORCH in peers:
            torch.compiler.reset()
            peers[COMPILED] = torch.compile(peers[TORCH], dynamic=False)
        calls = {name: partial(as_float, peer, p, y) for name, peer in peers.items()}
        for call in calls.values():
            torch.testing.assert_close(call(), ours(y, p), rtol=1e-3, atol=0)
        yield Timing(
            work, race({OURS: partial(ours, y, p), **calls}, settings.rounds, unlike=calls)
        )
