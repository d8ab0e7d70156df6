"""`to_torch`, and metrics of tensors."""

import pickle
import sys

import numpy as np
import pytest

import lossmith as ls
from support import close, refuses, running_on, subjects
from traced_losses import Contract, newsvendor, shortage, takes_no_columns

torch = pytest.importorskip("torch")


def tensors(*arrays):
    return [None if x is None else torch.tensor(np.array(x)) for x in arrays]


class TestContract(Contract):
    def eager(self, objective, y, raw, weight=None, columns=None, fused=True, **options):
        criterion = ls.to_torch(objective, **options)
        criterion.fused = fused
        return criterion(*tensors(raw, y, weight), **columns or {}).numpy()

    def lowered(self, *args, **options):
        return self.eager(*args, fused=False, **options)

    def value(self, *args, **options):
        found = self.eager(*args, **options)
        assert self.lowered(*args, **options) == close(found)
        return found

    def derivatives(self, objective, y, raw, weight=None):
        criterion, (raw, *rest) = ls.to_torch(objective), tensors(raw, y, weight)
        value = criterion(raw.requires_grad_(), *rest)
        value.backward()
        assert "Fused" in value.grad_fn.name()
        hessian = torch.autograd.functional.hessian(
            lambda z: criterion(z, *rest), raw, vectorize=True
        )
        criterion.fused = False
        lowered = criterion(raw, *rest)
        found = lowered, *torch.autograd.grad(lowered, raw)
        torch.testing.assert_close(found, (value, raw.grad), rtol=1e-10, atol=1e-15)
        return value.detach().numpy(), raw.grad.numpy(), hessian.numpy()

    @subjects(takes_no_columns)
    def test_every_objective(self, subject):
        self.check(subject, *subject.raw_sample(5))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_it_compiles_as_one_graph_for_any_number_of_rows():
    weights = torch.tensor([1.0, 2.0, 3.0])
    classes, own = ls.to_torch("log_loss", class_weight=weights), ls.to_torch(newsvendor)

    def ours(z, y):
        return classes(z, y) + own(z[:, 0], z[:, 1].detach(), price=4.0)

    def peer(z, y):
        gap = z[:, 1].detach() - z[:, 0]
        return (
            torch.nn.functional.cross_entropy(z, y, weights) + torch.maximum(3 * gap, -gap).mean()
        )

    # This back end traces both passes as the default does, but spends no time on C++.
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager", dynamic=True)
    for count, stance in ((2, "default"), (3, "fail_on_recompile")):
        raw = torch.tensor([[0.0, 0.5, 2.0], [1.0, -30.0, 0.25]] * count, requires_grad=True)
        with torch.compiler.set_stance(stance):
            found, expected = (f(raw, torch.tensor([2, -100] * count)) for f in (compiled, peer))
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(x, raw) for x in (found, expected)))


def test_vmap_gives_each_rows_gradient():
    slopes = torch.vmap(torch.func.grad(ls.to_torch(shortage)))
    assert slopes(*tensors([8.0, 10.0, 12.0], [10.0] * 3)).tolist() == [-12, 0, 4]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize(
    "transform",
    [
        torch.func.hessian,
        lambda f: torch.func.jacfwd(torch.func.jacfwd(f)),
        lambda f: lambda z: torch.autograd.functional.jacobian(f, z, vectorize=True),
        lambda f: lambda z: torch.autograd.functional.hvp(f, z, z)[1],
        lambda f: lambda z: torch.vmap(lambda k: k * f(z))(torch.ones(2)),
        lambda f: lambda z: along(f, z),
    ],
    ids=["hessian", "forward twice", "batched", "hvp", "vmap around it", "dual numbers"],
)
def test_transforms_that_the_kernels_leave_to_torch(transform):
    raw, y = tensors([[0.5, -1.0, 2.0], [0.0, 0.0, 1.0]], [2, 0])
    criterion = ls.to_torch("focal", reduction="sum")

    def peer(z):
        chosen = z.softmax(-1)[[0, 1], y]
        return -((1 - chosen) ** 2 * chosen.log()).sum()

    torch.testing.assert_close(transform(lambda z: criterion(z, y))(raw), transform(peer)(raw))


def along(function, x):
    dual = torch.autograd.forward_ad
    with dual.dual_level():
        return dual.unpack_dual(function(dual.make_dual(x, x))).tangent


def test_without_kernels_the_values_are_still_checked():
    with running_on("arrays"):
        assert ls.to_torch("mse")(*tensors([1.0, 2.0], [1.0, 4.0])) == 2
        with refuses("target", "missing"):
            ls.to_torch("mse")(*tensors([1.0, 2.0], [1.0, np.nan]))


def test_a_change_to_the_scores_before_backward_is_noticed():
    raw = torch.ones(3, requires_grad=True) * 2
    loss = ls.to_torch("mse")(raw, torch.zeros(3))
    raw += 1
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_retained_graph_gives_each_backward_pass_its_own_gradient():
    raw, y = tensors([8.0, 12.0], [10.0, 10.0])
    loss = ls.to_torch(shortage)(raw.requires_grad_(), y)
    found = [torch.autograd.grad(k * loss, raw, retain_graph=True)[0] for k in (2, 1, 3)]
    assert [x.tolist() for x in found] == [[-12, 4], [-6, 2], [-18, 6]]


def test_a_scaled_loss_keeps_the_small_gradients_of_float16():
    raw = torch.full((4096,), 2**-15, dtype=torch.float16, requires_grad=True)
    (2**16 * ls.to_torch("mse")(raw, torch.zeros_like(raw))).backward()
    assert raw.grad.unique().item() == 2**-10


@pytest.mark.parametrize(
    "loss",
    [
        lambda delta, *x: ls.to_torch("huber", delta=delta)(*x),
        lambda delta, *x: ls.to_torch(ls.huber.with_params(delta=delta))(*x),
        lambda delta, *x: ls.to_torch("huber")(*x, delta=delta),
    ],
    ids=["adapter", "with_params", "call"],
)
def test_a_parameter_gets_its_gradient(loss):
    delta = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    raw, y = tensors([0.5, 5.0], [0.0, 0.0])
    loss(delta, raw.requires_grad_(), y).backward()
    assert (delta.grad, raw.grad.tolist()) == ((5 - 1) / 2, [0.25, 0.5])


def test_a_temperature_can_be_learnt():
    (student, teacher), functional = tensors([[0.0, 1, 3]], [[2.0, 0, 1]]), torch.nn.functional
    t = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    found = ls.to_torch("cross_entropy", temperature=t)(student, teacher)
    expected = functional.cross_entropy(student / t, (teacher / t).softmax(-1))
    torch.testing.assert_close(*(torch.autograd.grad(x, t) for x in (found, expected)))


def test_a_parameter_is_the_modules_own_and_follows_its_updates():
    criterion = ls.to_torch("huber", delta=torch.nn.Parameter(torch.tensor(1.0)))
    (delta,) = criterion.parameters()
    delta.data += 1
    assert criterion(*tensors([5.0], [0.0])) == 2 * (5 - 1)
    delta.data -= 3
    with refuses("delta", "outside"):
        criterion(*tensors([5.0], [0.0]))


def test_a_parameter_that_cannot_get_a_gradient_is_refused():
    x = torch.tensor(0.25, requires_grad=True)
    with refuses("eps", "plain number"):
        ls.to_torch("log_loss", eps=x)(*tensors([0.0], [1.0]))
    with refuses("delta", "gradient"):
        ls.mse + ls.huber.with_params(delta=x)


def test_the_target_has_a_gradient():
    raw, y = tensors([8.0, 12.0], [10.0, 10.0])
    ls.to_torch(shortage)(raw, y.requires_grad_()).backward()
    assert y.grad.tolist() == [6, -2]


def test_a_soft_label_has_its_whole_gradient_at_either_end():
    raw, y = tensors([2.0, -3.0, 5.0], [0.0, 0.5, 1.0])
    ls.to_torch("log_loss", reduction="sum")(raw, y.requires_grad_()).backward()
    assert y.grad.tolist() == close([-2, 3, -5])


def lowered_gradient(objective, raw, y, outer=None, **options):
    criterion, (raw, y, outer) = ls.to_torch(objective, **options), tensors(raw, y, outer)
    criterion.fused = False
    criterion(raw.requires_grad_(), y).backward(outer)
    return raw.grad


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize(("objective", "bad"), [("mae", np.inf), ("log_loss", 2.0)])
def test_a_bad_value_spoils_the_lowered_gradient(objective, bad, reduction):
    assert lowered_gradient(objective, [0.0, 0.0], [bad, 1.0], reduction=reduction).isnan().all()


def test_no_outer_gradient_reaches_padding():
    assert lowered_gradient("log_loss", [1.0, 2.0], [-100.0, -100.0]).tolist() == [0, 0]
    each = lowered_gradient("log_loss", [1.0, 0.0], [-100.0, 1.0], [np.inf, 2.0], reduction="none")
    assert each.tolist() == [0, -1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize("objective", ["mae", "log_loss"])
def test_compiled_code_keeps_no_mask_for_the_backward_pass(objective):
    """Its loops write them one at a time, which has made a step 40 times slower."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.partitioners import min_cut_rematerialization_partition as partition

    kept = []
    backend = aot_autograd(fw_compiler=lambda graph, _: graph, partition_fn=partition)
    compiled = torch.compile(ls.to_torch(objective), backend=backend, fullgraph=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
        compiled(torch.ones(64, requires_grad=True), torch.zeros(64))
    assert {x.dtype for x in kept if x.ndim} == {torch.float32}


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


def test_the_reduction_can_be_changed():
    criterion = ls.to_torch(shortage)
    criterion.reduction = "none"
    assert criterion(*tensors([8.0, 12.0], [10, 10])).tolist() == [12, 4]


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


@pytest.mark.skipif(sys.platform != "linux", reason="only there is torch known to have GOMP")
def test_kernels_borrow_torchs_threads_and_give_the_same_bits():
    from lossmith.adapters.networks.torch_module import TEAM

    assert TEAM.has_threads
    raw, y = torch.randn(1000, 1001, requires_grad=True), torch.arange(1000)
    found, before = [], torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            loss = ls.to_torch("log_loss")(raw, y)
            found.append([loss, *torch.autograd.grad(loss, raw)])
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_large_logits_in_half_precision_are_scored_where_they_lie(dtype):
    z = torch.randn(2, 40, 1000, generator=torch.Generator().manual_seed(0)).to(dtype)
    y, teacher = torch.arange(80).reshape(2, 40), z.flip(0)
    rows = ls.log_loss.with_params(raw=True).batch(y, z, None).predictions[0].values
    assert rows.ctypes.data == z.data_ptr()
    logs = [x.double().log_softmax(-1).flatten(0, 1) for x in (z, teacher)]
    functional = torch.nn.functional
    assert ls.log_loss(y, z, raw=True) == close(functional.nll_loss(logs[0], y.ravel()).item())
    expected = functional.kl_div(*logs, reduction="batchmean", log_target=True).item()
    assert ls.kl_divergence(teacher, z, raw=True) == close(expected)
    assert ls.mse(teacher, z) == close(functional.mse_loss(z.double(), teacher.double()).item())
    z[1, 2, 3] = np.nan
    with refuses("missing", "at .1, 2.", "nan"):
        ls.log_loss(y, z, raw=True)


def test_the_habits_of_torchs_own_losses_are_pointed_the_right_way():
    logits, labels = torch.tensor([[2.0, 0, 1], [0, 3, 1]]), torch.tensor([0, -100])
    with refuses("use log_loss"):
        ls.to_torch("cross_entropy")(logits, labels)
    with pytest.warns(ls.SuspectRowsWarning, match="look like probabilities"):
        ls.to_torch("kl_divergence")(logits, logits.softmax(1))
    assert ls.to_torch("kl_divergence")(logits, logits.softmax(1).log()) == close(0, abs=1e-6)
    with refuses("class_weight="):
        ls.to_torch("log_loss", weight=[1, 2, 3])
    with refuses("third argument"):
        ls.to_torch("log_loss")(logits, labels, sample_weight=[1, 2])
    with refuses("ls.to_torch", "sample_weight="):
        ls.log_loss([0, 1], [0.2, 0.7], pos_weight=2)
    with refuses("ignore_index="):
        ls.perplexity(labels, logits, raw=True)
