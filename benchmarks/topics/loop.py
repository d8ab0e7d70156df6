"""Scoring in a training loop, against TorchMetrics."""

from functools import partial

import torch
from torchmetrics import MetricCollection, classification

import lossmith as ls
from benchmarks.harness import OURS, TORCHMETRICS, Timing, race, section

PEERS = {
    "accuracy": partial(classification.MulticlassAccuracy, average="micro"),
    "f1": classification.MulticlassF1Score,
    "roc_auc": classification.MulticlassAUROC,
}


def our_epoch(running, batches, finish):
    running.reset()
    for labels, scores in batches:
        running.update(labels, scores)
    return list(running.result().to_flat().values()) if finish else 0


def their_epoch(collection, batches, finish):
    collection.reset()
    for labels, scores in batches:
        collection.update(scores, labels)
    if scores.is_cuda:
        torch.cuda.synchronize()
    found = collection.compute() if finish else {}
    return [found[name].item() for name in PEERS if name in found] or 0


@section
def loop(settings):
    """Batches of 256 rows, on a GPU if there is one. Only the peer's checks of input are off."""
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for classes, count, steps, target in ((10, 2, 500, 3), (1000, 3, 48, 2)):
        names, labels = list(PEERS)[:count], torch.arange(steps * 256).view(steps, -1) % classes
        batches = [(y.to(device), torch.randn(256, classes).softmax(-1).to(device)) for y in labels]
        running = ls.Accumulator(names)
        peer = MetricCollection({x: PEERS[x](classes, validate_args=False) for x in names})
        peer.to(device)
        for finish in (False, True):
            calls = {
                OURS: partial(our_epoch, running, batches, finish),
                TORCHMETRICS: partial(their_epoch, peer, batches, finish),
            }
            seconds = race(calls, settings.rounds)
            work = f"{', '.join(f'`{x}`' for x in names)} of {classes:,} classes"
            if finish:
                yield Timing(f"{work}, {steps} updates and the result", seconds)
            else:
                each = {name: x / steps for name, x in seconds.items()}
                yield Timing(f"{work}, one update", each, faster={TORCHMETRICS: target})
