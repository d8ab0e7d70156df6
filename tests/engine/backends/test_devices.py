"""Large CUDA tensors are reduced where they are. Here, any tensor counts as large.

Without a GPU, the same code runs on CPU tensors that report being on one and refuse to be read.
"""

import numpy as np
import pytest
from sklearn import metrics as sk

import lossmith as ls
from lossmith.inputs import columns

torch = pytest.importorskip("torch")

rng = np.random.default_rng(0)
Y, P, W = rng.uniform(0.05, 0.95, (3, 1000))
LABELS, CLASSES = (Y > 0.5) * 1, rng.integers(0, 3, 1000)
SHARES = rng.dirichlet([1, 1, 1], 1000)


@pytest.fixture(params=["simulated", "cuda"])
def device(request, monkeypatch):
    """A function that puts an array on the device. `copied` lists what came back, by size."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")

    monkeypatch.setattr(columns, "MOST_CELLS_FETCHED", 0)

    class Watched(torch.Tensor):
        is_cuda = True

        def cpu(self):
            put.copied.append(self.numel())
            return self.as_subclass(torch.Tensor).cpu()

        def __array__(self, *args, **kwargs):
            raise TypeError("a tensor on a device is not an array")

    def put(array):
        tensor = torch.tensor(array, device="cuda" if request.param == "cuda" else "cpu")
        return tensor.requires_grad_(tensor.is_floating_point()).as_subclass(Watched)

    put.copied = []
    return put


@pytest.mark.parametrize(
    ("name", "peer", "y", "p", "totals"),
    [
        ("r2", sk.r2_score, Y, P, 8),
        ("r2", sk.r2_score, SHARES, SHARES[::-1].copy(), 18),
        ("msle", sk.mean_squared_log_error, Y, P, 4),
        ("log_loss", sk.log_loss, LABELS, P, 4),
        ("log_loss", sk.log_loss, CLASSES, SHARES, 4),
        ("accuracy", lambda y, p, **w: sk.accuracy_score(y, p.argmax(1), **w), CLASSES, SHARES, 4),
    ],
)
def test_only_totals_come_back(device, name, peer, y, p, totals):
    found = ls.get(name)(device(y), device(p), sample_weight=device(W))
    assert found == pytest.approx(peer(y, p, sample_weight=W), rel=1e-12)
    assert 0 < max(device.copied) <= totals


def test_batches_on_and_off_the_device_merge(device):
    running = ls.Accumulator(["rmse", "max_error"])
    running.update(device(Y[:600]), device(P[:600]))
    running.update(Y[600:], device(P[600:]))
    assert running.result()["rmse"] == pytest.approx(sk.root_mean_squared_error(Y, P), rel=1e-12)
    assert running.result()["max_error"] == sk.max_error(Y, P)
    assert max(device.copied) == 7  # the totals of a pass, in one copy


@pytest.mark.parametrize(("most", "copied"), [(1000, 1000), (3000, 3000)])
def test_small_tensors_are_fetched(device, monkeypatch, most, copied):
    monkeypatch.setattr(columns, "MOST_CELLS_FETCHED", most)
    found = ls.evaluate(device(CLASSES), device(SHARES), ["log_loss"])["log_loss"]
    assert found == pytest.approx(sk.log_loss(CLASSES, SHARES), rel=1e-12)
    assert max(device.copied) == copied


def test_metrics_that_keep_rows(device):
    found = ls.roc_auc(device(LABELS), device(P), sample_weight=device(W))
    assert found == pytest.approx(sk.roc_auc_score(LABELS, P, sample_weight=W), rel=1e-12)
    assert ls.f1(device(LABELS), device(P)) == pytest.approx(sk.f1_score(LABELS, P > 0.5))


def test_an_error_names_the_row(device):
    with pytest.raises(ls.InputError, match=r"missing value.*row 1"):
        ls.mse(device([1.0, np.nan]), device([1.0, 2.0]))
