"""Values and gradients equal torch's own, from our kernels and by the path for other devices."""

import itertools
import math

import numpy as np
import pytest

import lossmith as ls

torch = pytest.importorskip("torch")
F = torch.nn.functional

REDUCTIONS = "mean", "sum", "none"
CELLS = [
    (),
    (7,),
    (7, 1),
    (4, 3),
    (2, 3, 5),
    (2, 1, 3, 4),
    (2, 3, 2, 2, 3),
    (0,),
    (0, 3),
    (2, 0, 3),
]
CLASSES = [
    (5,),
    (1, 5),
    (7, 5),
    (2, 5, 3),
    (3, 5, 5),
    (2, 5, 1, 4),
    (2, 5, 2, 3, 2),
    (0, 5),
    (2, 5, 0),
]
WEIGHTS = torch.tensor([0.5, 2.0, 0.0, 1.0, 3.0], dtype=torch.float64)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(shape):
    return 3 * torch.randn(shape, dtype=torch.float64)


def labels(shape):
    """For classes on axis 1. Some are padding."""
    axis = min(1, len(shape) - 1)
    y = torch.randint(shape[axis], shape[:axis] + shape[axis + 1 :])
    return torch.where(torch.rand(y.shape) < 0.2, -100, y)


def assert_agree(criterion, peer, raw, *rest, tolerance=1e-11):
    """The peer works in float64."""
    wide = [x.double() if x.is_floating_point() else x for x in (raw, *rest)]
    expected = peer(wide[0].requires_grad_(), *wide[1:])
    outer = torch.randn_like(expected)
    (slopes,) = torch.autograd.grad(expected, wide[0], outer)
    for criterion.fused in (True, False):
        z = raw.detach().requires_grad_()
        found = criterion(z, *rest)
        assert ("Fused" in found.grad_fn.name()) == (criterion.fused and raw.numel() > 0)
        assert found.dtype == torch.promote_types(raw.dtype, torch.float32)
        found.backward(outer.to(found.dtype))
        for ours, theirs in ((found, expected), (z.grad, slopes)):
            size = theirs.nan_to_num(posinf=0).abs().max().item() if theirs.numel() else 0
            torch.testing.assert_close(
                ours.double(), theirs, rtol=tolerance, atol=tolerance * size, equal_nan=True
            )


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    ("objective", "peer"),
    [
        ("mse", torch.nn.MSELoss),
        ("mae", torch.nn.L1Loss),
        ("huber", torch.nn.HuberLoss),
        ("binary_crossentropy", torch.nn.BCEWithLogitsLoss),
    ],
)
def test_cells(objective, peer, reduction):
    criterion = ls.to_torch(objective, reduction=reduction)
    for shape in CELLS:
        y = torch.rand(shape, dtype=torch.float64)
        assert_agree(criterion, peer(reduction=reduction), normal(shape), y)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_weight_for_each_cell(reduction):
    def peer(z, y, w):
        return F.mse_loss(z, y, reduction=reduction, weight=w)

    raw, y, w = (normal((2, 3, 4)) for _ in range(3))
    assert_agree(ls.to_torch("mse", reduction=reduction), peer, raw, y, w.clip(0))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_pos_weight(reduction):
    raw, y = normal((3, 5, 5)), torch.rand(3, 5, 5, dtype=torch.float64)
    for given, axis, theirs in (
        (2.5, None, torch.tensor(2.5)),
        (WEIGHTS, None, WEIGHTS),
        (WEIGHTS[:, None], None, WEIGHTS[:, None]),
        (WEIGHTS.tolist(), 1, WEIGHTS[:, None]),
    ):
        options = {"multilabel": True, "pos_weight": given, "class_axis": axis}
        peer = torch.nn.BCEWithLogitsLoss(pos_weight=theirs.double(), reduction=reduction)
        assert_agree(ls.to_torch("log_loss", reduction=reduction, **options), peer, raw, y)


@pytest.mark.parametrize(
    ("reduction", "weights", "smoothing"),
    list(itertools.product(REDUCTIONS, [None, WEIGHTS], [0.0, 0.1])),
    ids=lambda x: "weighted" if x is WEIGHTS else str(x),
)
def test_classes(reduction, weights, smoothing):
    options = {"reduction": reduction, "label_smoothing": smoothing}
    peer = torch.nn.CrossEntropyLoss(weights, **options)
    for shape in CLASSES:
        axis = min(1, len(shape) - 1)
        criterion = ls.to_torch("log_loss", class_weight=weights, class_axis=axis, **options)
        y = labels(shape)
        if y.numel() == 1:
            y.fill_(1)
        assert_agree(criterion, peer, normal(shape), y)
        if math.prod(shape) and len(shape) > 1:
            assert_agree(criterion, peer, normal(shape), normal(shape).softmax(axis))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("rows", [3, 7000])  # many are counted before their gradient is written
def test_a_batch_of_nothing_but_padding(reduction, rows):
    criterion = ls.to_torch("log_loss", reduction=reduction, ignore_index=2)
    peer = torch.nn.CrossEntropyLoss(reduction=reduction, ignore_index=2)
    assert_agree(criterion, peer, normal((rows, 5)), torch.full((rows,), 2))


def test_masked_and_tied_logits():
    raw = torch.tensor([[0, -math.inf, 1, 1, -900], [2, 2, 2, 2, 2]], dtype=torch.float64)
    assert_agree(ls.to_torch("log_loss"), F.cross_entropy, raw, torch.tensor([3, 0]))


def test_a_confident_right_prediction_keeps_its_digits():
    raw = torch.tensor([[40.0, 0, 0, 0, 0]], dtype=torch.float64, requires_grad=True)
    loss = ls.to_torch("log_loss")(raw, torch.tensor([0]))
    loss.backward()
    found = [loss.item(), *raw.grad[0, :2].tolist()]
    assert found == pytest.approx([k * math.exp(-40) for k in (4, -4, 1)], rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float32, 2e-6), (torch.float16, 2e-3), (torch.bfloat16, 1e-2)],
    ids=str,
)
def test_dtypes(dtype, tolerance):
    raw, y = normal((300, 1001)).to(dtype), labels((300, 1001))
    assert_agree(ls.to_torch("log_loss"), F.cross_entropy, raw, y, tolerance=tolerance)
    criterion = ls.to_torch("binary_crossentropy", reduction="sum")

    def peer(z, flags):
        return F.binary_cross_entropy_with_logits(z, flags.double(), reduction="sum")

    assert_agree(criterion, peer, raw[:9], raw[9:18] > 0, tolerance=tolerance)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_tensors_that_are_not_contiguous(reduction):
    criterion = ls.to_torch("log_loss", reduction=reduction, class_weight=WEIGHTS)
    peer = torch.nn.CrossEntropyLoss(WEIGHTS, reduction=reduction)
    for raw in (
        normal((5, 9)).T,
        normal((3, 5, 4, 2)).transpose(0, 2),
        normal((4, 5, 50, 40)),  # large enough to be read in place, an image at a time
        normal((2, 5, 50, 40)).to(memory_format=torch.channels_last),
        normal((2, 2001, 5))[:, :-1].transpose(1, 2),  # as a language model shifts its logits
    ):
        assert_agree(criterion, peer, raw, labels(raw.shape))
    raw, y = normal((4, 6, 3)).permute(2, 0, 1)[..., ::2], normal(3).expand(3, 4, 3)
    assert_agree(
        ls.to_torch("mse", reduction=reduction), torch.nn.MSELoss(reduction=reduction), raw, y
    )


def test_labels_may_have_an_axis_of_one_anywhere():
    criterion, raw = ls.to_torch("log_loss", class_axis=1), normal((2, 5, 3, 4))

    def peer(z, y):
        return F.cross_entropy(z, y.squeeze())

    for axis in range(4):
        assert_agree(criterion, peer, raw, labels(raw.shape).unsqueeze(axis))


def test_the_gradient_lies_in_memory_as_the_scores_do():
    raw = normal((2, 3, 4, 5)).to(memory_format=torch.channels_last).requires_grad_()
    (found,) = torch.autograd.grad(ls.to_torch("mse")(raw, torch.zeros(raw.shape)), raw)
    assert found.stride() == raw.stride()
    torch.testing.assert_close(found, 2 * raw / raw.numel())


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_compiled_with_classes_on_a_middle_axis():
    raw = normal((2, 5, 3, 4)).to(memory_format=torch.channels_last).requires_grad_()
    y = labels(raw.shape)
    criterion = ls.to_torch("log_loss", label_smoothing=0.1)
    found = torch.compile(criterion, fullgraph=True, backend="aot_eager")(raw, y)
    expected = F.cross_entropy(raw, y, label_smoothing=0.1)
    torch.testing.assert_close(*([x, *torch.autograd.grad(x, raw)] for x in (found, expected)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu():
    raw, y = normal((2, 5, 3, 4)).cuda().requires_grad_(), labels((2, 5, 3, 4)).cuda()
    found = ls.to_torch("log_loss", class_weight=WEIGHTS.tolist())(raw, y)
    expected = F.cross_entropy(raw, y, WEIGHTS.cuda())
    torch.testing.assert_close(*([x, *torch.autograd.grad(x, raw)] for x in (found, expected)))


def test_distillation():
    def peer(student, teacher):
        logs = [(x / 2).log_softmax(-1).flatten(0, 1) for x in (student, teacher)]
        return F.kl_div(*logs, reduction="batchmean", log_target=True)

    criterion = ls.to_torch("kl_divergence", temperature=2)
    assert_agree(criterion, peer, normal((2, 3, 20)), normal((2, 3, 20)))


@pytest.mark.parametrize("shape", [(3, 20), (3, 1, 4, 5)])
def test_dice_is_over_each_images_cells(shape):
    def peer(z, y):
        p, y = z.sigmoid().flatten(1), y.flatten(1)
        return 1 - (2 * (p * y).sum(1) + 1) / ((p + y).sum(1) + 1)

    criterion = ls.to_torch("dice", smooth=1, reduction="none")
    assert_agree(criterion, peer, normal(shape), (normal(shape) > 0).double())


def test_outputs():
    def peer(z, y):
        return F.gaussian_nll_loss(z[..., 0], y, (2 * z[..., 1]).exp(), full=True, eps=0)

    assert_agree(ls.to_torch("normal_nll"), peer, normal((2, 3, 2)), normal((2, 3)))


def test_a_loss_of_ones_own_over_classes_is_found_to_have_a_softmax():
    @ls.objective(link="logit", multiclass=True)
    def poly(y, p):
        return (y * (1 - p - np.log(p))).sum(axis=-1)

    def peer(z, y):
        surprise = F.cross_entropy(z, y, reduction="none")
        return (surprise + 1 - torch.exp(-surprise)).mean()

    raw, y = normal((4, 40)), torch.randint(40, (4,))
    assert_agree(ls.to_torch(poly), peer, raw, y)
    criterion = ls.to_torch(poly)
    criterion.fused = False
    with torch.profiler.profile(record_shapes=True) as profile:
        criterion(raw, y)
    outermost = [event for event in profile.events() if event.cpu_parent is None]
    on_logits = {event.name for event in outermost if [4, 40] in event.input_shapes}
    assert on_logits <= {"aten::to", "aten::log_softmax", "aten::gather"}
