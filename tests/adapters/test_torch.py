"""`to_torch`, and metrics of tensors."""

import pickle

import numpy as np
import pytest

import lossmith as ls
from support import close
from traced_losses import Contract, shortage

torch = pytest.importorskip("torch")


def tensors(*arrays):
    return [None if x is None else torch.tensor(np.array(x)) for x in arrays]


class TestContract(Contract):
    def value(self, objective, y, raw, weight=None, **options):
        return ls.to_torch(objective, **options)(*tensors(raw, y, weight)).numpy()

    def derivatives(self, objective, y, raw, weight=None):
        criterion, (raw, *rest) = ls.to_torch(objective), tensors(raw, y, weight)
        value = criterion(raw.requires_grad_(), *rest)
        value.backward()
        hessian = torch.autograd.functional.hessian(lambda z: criterion(z, *rest), raw)
        return value.detach().numpy(), raw.grad.numpy(), hessian.numpy()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize(
    ("objective", "peer", "target"),
    [
        (shortage, lambda z, y: (torch.where(y > z, 3, 1) * (y - z) ** 2).mean(), [[0.5] * 3] * 2),
        ("log_loss", torch.nn.functional.cross_entropy, [2, 0]),
    ],
    ids=["custom", "classes"],
)
def test_it_compiles_as_one_graph(objective, peer, target):
    # This back end traces both passes as the default does, but spends no time on C++.
    compiled = torch.compile(ls.to_torch(objective), fullgraph=True, backend="aot_eager")
    raw = torch.tensor([[0.0, 0.5, 2.0], [-30.0, 1.0, 0.25]], requires_grad=True)
    found, expected = (loss(raw, torch.tensor(target)) for loss in (compiled, peer))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, raw), torch.autograd.grad(expected, raw))


def test_vmap_gives_each_rows_gradient():
    slopes = torch.vmap(torch.func.grad(ls.to_torch(shortage)))
    assert slopes(*tensors([8.0, 10.0, 12.0], [10.0] * 3)).tolist() == [-12, 0, 4]


def test_the_target_has_a_gradient():
    raw, y = tensors([8.0, 12.0], [10.0, 10.0])
    ls.to_torch(shortage)(raw, y.requires_grad_()).backward()
    assert y.grad.tolist() == [6, -2]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_accumulates_in_float32(dtype):
    raw = torch.full((4096,), 300, dtype=dtype, requires_grad=True)
    loss = ls.to_torch("mse", reduction="sum")(raw, torch.zeros_like(raw))
    loss.backward()
    assert (loss.dtype, loss.item()) == (torch.float32, close(4096 * 300**2, 1e-6))
    assert (raw.grad.dtype, raw.grad.unique().item()) == (dtype, 600)


@pytest.mark.parametrize(("objective", "shape"), [(shortage, (5,)), ("log_loss", (5, 3))], ids=str)
def test_nothing_leaves_the_device(objective, shape):
    # A meta tensor has no data, so any copy to the host raises.
    raw, y = torch.ones(shape, device="meta", requires_grad=True), torch.ones(5, device="meta")
    loss = ls.to_torch(objective)(raw, y, y)
    loss.backward()
    assert loss.is_meta and raw.grad.is_meta


def test_the_module_pickles():
    criterion = pickle.loads(pickle.dumps(ls.to_torch(shortage)))
    assert isinstance(criterion, torch.nn.Module)
    assert criterion(*tensors([8.0, 12.0], [10, 10])) == 8


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_metrics_take_tensors_that_need_gradients(dtype):
    y, p = (torch.tensor(x, dtype=dtype, requires_grad=True) for x in ([0, 4], [300, 2]))
    assert ls.mse(y, p) == 45002
    running = ls.Accumulator(["mae"])
    running.update(y, p)
    running.update(y, y * 1)
    assert running.result()["mae"] == 75.5
