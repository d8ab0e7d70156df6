"""Kernels against NumPy, over sizes, dtypes, strides, widths and groups."""

import math

import numpy as np
import pytest
from scipy.special import log_softmax

from lossmith.engine.backends import compiler, entry, kernels
from lossmith.engine.backends.entry import Entry
from lossmith.engine.backends.ir import Module
from lossmith.engine.backends.job import Job
from lossmith.engine.backends.memory import BFLOAT16, Layout
from lossmith.engine.graph import (
    ONE,
    apply,
    constant,
    is_column,
    parameter,
    per_column,
    row_max,
    row_sum,
    source,
    where,
)
from lossmith.engine.program import Program
from lossmith.formula.links import top_column
from support import close, run_python, running_on

X, Y = source("x"), source("y")
rng = np.random.default_rng(0)


def test_every_length_gives_the_totals_and_writes_no_further():
    run = Program([X * Y, X > 0, ONE], [-abs(X)], [X - Y]).bind([X, Y])
    for rows in [*range(1, 70), 16_383, 16_384, 16_385, 400_003]:
        x, y = rng.integers(-99, 99, (2, rows)).astype(float)
        out = np.full(rows + 40, 7.5)
        assert run(x, y, out[:rows]) == [x @ y, (x > 0).sum(), rows, -abs(x).min()]
        assert np.array_equal(out, np.r_[x - y, [7.5] * 40])


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefd", ">f8", ">i2"])
def test_every_dtype_is_read(dtype):
    x = rng.uniform(0 if np.dtype(dtype).kind == "u" else -120, 120, 37).astype(dtype)
    x[0], out = 0, np.empty(37)
    assert Program(stores=[X]).bind([X])(x, out) == []
    assert np.array_equal(out, x.astype(float))


@pytest.mark.parametrize("step", [2, 3, -1])
def test_strided_inputs_and_outputs(step):
    x, out = rng.normal(size=222).astype("f4")[::step], np.zeros(222)
    assert Program([X], stores=[2 * X]).bind([X])(x, out[::step]) == close([x.sum(dtype=float)])
    assert np.array_equal(out[::step], 2 * x)
    assert np.count_nonzero(out) == len(x)


def test_bfloat16_is_read_and_written_as_torch_does(back_end):
    torch = pytest.importorskip("torch")
    x = torch.tensor(
        [*rng.normal(size=40), math.inf, 1 + 2**-8, 1 + 3 * 2**-8], dtype=torch.float32
    )
    expected = x.bfloat16()
    bits, back = np.empty(len(x), BFLOAT16), np.empty(len(x))
    Program(stores=[X])({"x": x.numpy()}, len(x), [bits])
    Program(stores=[X])({"x": bits}, len(x), [back])
    assert np.array_equal(bits.view("u2"), expected.view(torch.uint16).numpy())
    assert np.array_equal(back, expected.double().numpy())


def test_float16_is_written():
    x, out = rng.normal(size=21).astype("f4"), np.empty(21, "f2")
    Program(stores=[X])({"x": x}, 21, [out])
    assert np.array_equal(out, x.astype("f2"))


def softmax_program(width, **options):
    z = source("z", width)
    shifted = z * parameter("t", width) - row_max(z)
    logs = shifted - apply("log", row_sum(apply("exp", shifted)))
    loss = -row_sum(where(is_column(Y, width), logs * per_column(np.arange(width) % 3 + 1), 0))
    return Program([loss, z], [loss, z], [apply("exp", shifted) + logs], **options)


def softmax_case(rows, width, order="C"):
    z, t = np.asarray(rng.normal(size=(rows, width)), order=order), rng.uniform(1, 2, (width, 1))
    y = rng.integers(-1, width + 1, rows)
    shifted = z * t.T - z.max(1, keepdims=True)
    logs = log_softmax(shifted, 1)
    loss = -(logs * (y[:, None] == np.arange(width)) * (np.arange(width) % 3 + 1)).sum(1)
    return {"z": z, "y": y, "t": t}, loss, np.exp(shifted) + logs


@pytest.mark.parametrize(
    ("width", "order"), [(1, "C"), (2, "C"), (5, "C"), (19, "C"), (19, "F"), (64, "C"), (5003, "C")]
)
def test_rows_of_any_width(width, order):
    program = softmax_program(width)
    for rows in (2, 37, 100_000 // width):
        values, loss, stored = softmax_case(rows, width, order)
        z, out = values["z"], np.empty_like(stored, order=order)
        found = program(values, rows, [out])
        for x, y in zip(found, [loss.sum(), z.sum(0), loss.max(), z.max(0)], strict=True):
            np.testing.assert_allclose(x.ravel(), y, rtol=1e-12, atol=1e-11)
        np.testing.assert_allclose(out, stored, rtol=1e-12, atol=1e-13)
    assert "_arrays" not in vars(program)


@pytest.mark.parametrize("width", [3, 70])
def test_float32_arithmetic(width):
    values, loss, stored = softmax_case(50, width)
    out = np.empty(stored.shape, "f4")
    found = softmax_program(width, precision="float32")(values, 50, [out])[0]
    assert found == close(loss.sum(), rel=1e-6) and found != close(loss.sum())
    np.testing.assert_allclose(out, stored, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i2"])
@pytest.mark.parametrize("width", [10, 17, 301])
def test_the_first_top_column_and_fixed_columns(width, dtype):
    z, node, out = (
        rng.integers(-9, 9, (45, width)).astype(dtype),
        source("z", width),
        np.empty((4, 45)),
    )
    fixed = [row_sum(where(is_column(constant(j), width), node, 0)) for j in (2, width)]
    stores = [top_column(node), row_sum(where(node > 0, 1, 0)), *fixed]
    assert Program(stores=stores).bind([node])(z, *out) == []
    np.testing.assert_array_equal(out, [z.argmax(1), (z > 0).sum(1), z[:, 2], np.zeros(45)])


@pytest.mark.parametrize(("width", "dtype"), [(3, "f8"), (40, "f8"), (40, "f4")])
def test_a_nan_reaches_the_maximum_of_its_row_alone(width, dtype):
    z, out = rng.normal(size=(20, width)).astype(dtype), np.empty(20)
    z[3, 1], z[5], z[7, -1] = math.nan, -math.inf, math.nan
    Program(stores=[row_max(source("z", width))])({"z": z}, 20, [out])
    np.testing.assert_array_equal(out, z.max(1))


@pytest.mark.parametrize(("sums", "width"), [(1, 0), (3, 3), (10, 21)])
def test_totals_by_group(back_end, sums, width):
    rows, z = 70_001, source("z", width)
    values = {"x": rng.normal(size=rows), "z": rng.normal(size=(rows, width) if width else rows)}
    groups = rng.integers(0, 6, rows).astype("i1")
    program = Program([*(X + j for j in range(sums)), ONE, z], [X, z])
    *shifted, count, summed, top, tops = program.by_group(values, groups, 7)
    for group in range(7):
        x, wide = (values[name][groups == group] for name in "xz")
        assert [each[group] for each in shifted] == close(
            [(x + j).sum() for j in range(sums)], 1e-9
        )
        assert (count[group], top[group]) == (len(x), x.max(initial=-math.inf))
        np.testing.assert_allclose(summed[..., group], wide.sum(0), atol=1e-10)
        np.testing.assert_array_equal(tops[..., group], wide.max(0, initial=-math.inf))


def test_a_bound_program_finishes_its_totals():
    c, scale = parameter("c"), parameter("scale")
    run = Program([scale * (X - c) ** 2, ONE]).bind(
        [X, c], lambda totals, rows: [apply("sqrt", totals[0] / totals[1]), rows + c], {"scale": 4}
    )
    assert run(np.array([4, -2, 4]), 1.0) == [6.0, 4.0]


def test_a_bound_program_declines_what_does_not_suit():
    run, x = Program([X * Y], stores=[X]).bind([X, Y]), np.ones(4)
    frozen = np.broadcast_to(np.empty(4), 4)
    assert run(x, x, np.empty(4)) == [4.0]
    unsuitable = [
        [1.0] * 4,
        x[:3],
        x[:, None],
        np.ma.array(x),
        x.astype(complex),
        x.astype("m8[s]"),
    ]
    for y in [*unsuitable, x.astype(object), np.array(1.0), 1.0, None]:
        assert run(x, y, np.empty(4)) is None
    assert run(x, x, frozen) is run(x, x) is run(x[:0], x[:0], np.empty(0)) is None
    with running_on("arrays"):
        assert run(x, x, np.empty(4)) is None


def test_a_row_gets_the_same_bits_wherever_it_stands():
    run = Program(stores=[apply("relative_entropy", X, Y) + apply("log1p_ratio", X, Y)]).bind(
        [X, Y]
    )
    x, y = rng.uniform(0.1, 9, (2, 61))
    among_usual, among_extreme = np.empty((2, 61))
    run(x, y, among_usual)
    x[::4] = 5e-324
    run(x[1:], y[1:], among_extreme[1:])
    assert np.array_equal(among_usual[x > 0.01], among_extreme[x > 0.01])


def test_floor_polynomials_and_the_c_library():
    nodes = [
        apply("floor", X),
        apply("polynomial", X, value=(1, -2, 3)),
        apply("libm", X, value="sin"),
    ]
    x, out = rng.normal(0, 3, 21), np.empty((3, 21))
    assert Program(stores=nodes).bind([X])(x, *out) == []
    np.testing.assert_allclose(out, [np.floor(x), 1 - 2 * x + 3 * x * x, np.sin(x)], rtol=1e-14)


def test_a_long_formula_shares_the_code_of_its_functions():
    node, x = X, rng.uniform(0, 1, 21)
    expected, out = x, np.empty(21)
    for j in range(30):
        node, expected = apply("log1p", node) + j, np.log1p(expected) + j
    assert Program(stores=[node]).bind([X])(x, out) == []
    np.testing.assert_allclose(out, expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("triple", "magic"),
    [
        ("aarch64-unknown-linux-gnu", b"\x7fELF"),
        ("arm64-apple-darwin", b"\xcf\xfa\xed\xfe"),
        ("x86_64-apple-darwin", b"\xcf\xfa\xed\xfe"),
        ("x86_64-pc-windows-msvc", b"\x64\x86"),
        ("x86_64-pc-windows-msvc-elf", b"\x7fELF"),
    ],
)
def test_kernels_compile_for_other_systems(triple, magic):
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    z = source("z", 20)
    loss = apply("log", row_sum(apply("exp", z))) - row_sum(where(is_column(Y, 20), z, 0))
    module = Module(has_avx512=False)
    layouts = [Layout.of(x) for x in (np.ones((2, 20), "f4"), np.ones(2, int), np.ones(4)[::2])]
    Entry(module, Job([loss], [], [loss], [z, Y]), layouts)
    assert compiler.object_code(str(module), compiler.Target(triple)).startswith(magic)


SCORE = """
import sys, numpy as np, lossmith as ls
z = np.sin(np.arange(4000)).reshape(100, 40)
print(ls.log_loss(np.arange(100) % 40, z, raw=True), sys.modules.get("llvmlite") is not None)
"""


@pytest.mark.parametrize(
    ("cpu", "setup", "is_compiled"),
    [
        ("avx2", "", True),
        ("baseline", "", True),
        ("none", "", False),
        ("native", "import sys; sys.modules['llvmlite'] = None", False),
    ],
)
def test_lesser_processors_and_no_compiler_give_the_answer(cpu, setup, is_compiled):
    logs = log_softmax(np.sin(np.arange(4000)).reshape(100, 40), 1)
    value, compiled = run_python(setup + SCORE, LOSSMITH_CPU=cpu).split()
    assert float(value) == close(-logs[range(100), np.arange(100) % 40].mean())
    assert compiled == str(is_compiled)


@pytest.mark.parametrize(
    "field", ["_TYPE", "_PAYLOAD", "_ITEMS", "_DATA", "_AXES", "_SHAPE", "_DTYPE", "_FLAGS"]
)
def test_no_kernel_is_entered_where_objects_are_laid_out_otherwise(field, monkeypatch):
    assert entry.can_read_objects()
    monkeypatch.setattr(entry, field, entry._STRIDES)
    monkeypatch.setattr(kernels, "can_read_objects", entry.can_read_objects.__wrapped__)
    program, x = Program([X * X]), np.arange(4.0)
    assert program.bind([X])(x) is None
    assert program({"x": x}, 4) == [14]
