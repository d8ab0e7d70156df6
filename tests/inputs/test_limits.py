"""Input within the limits is scored, and input past them is refused within a small budget."""

import gzip
import pickle
import sys
import zipfile

import numpy as np
import pytest
import xlsxwriter

import lossmith as ls
from lossmith.inputs import labels
from support import close, refuses, run_python

# The system ends a process that passes a cap, which fails the test.
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
import contextlib, sys, numpy as np, lossmith as ls
from lossmith.report.requirements import Requirement

def command(*arguments):
    from lossmith.cli import main
    with contextlib.redirect_stderr(sys.stdout), contextlib.suppress(SystemExit):
        main(arguments)

def endless(y, p):
    while True:
        p += y

def wide(y, p):
    return sum(sum(abs(y - p * (100 * i + j)) for j in range(100)) for i in range(100))

ids, many = np.arange(1_000_001), np.arange(10_000_000)
try:
    print({call})
except ls.InputError as error:
    print(error)
"""

capped = pytest.mark.skipif(sys.platform != "linux", reason="needs rlimits")


def under_caps(call):
    threads = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "2")  # each has a stack
    return run_python(CAPPED.format(call=call), **threads)


@capped
@pytest.mark.parametrize(
    ("call", "answer"),
    [
        ("ls.objective(endless)", "up to 500 operations deep"),
        ("ls.objective(wide)", "up to 2,000 operations"),
        ("ls.accuracy(ids, ids)", "1,000,001 classes, and the limit is 1,000,000"),
        ("ls.log_loss([0], [ids * 0.0])", "1,000,001 classes"),
        ("ls.evaluate(ids, ids, 'mae', by=ids)", "more than 1,000,000 groups"),
        ("ls.evaluate(many, many, 'mae', by=many)", "more than 1,000,000 groups"),
        ("ls.accuracy(many, many)", "10,000,000 classes"),
        ("len(ls.evaluate(ids[1:], ids[1:], 'mae', by=ids[1:], ci=None).rows)", "1000001"),
        ("ls.compare([1], dict.fromkeys(range(50_000), [1]), 'mae')", "up to 1,000 models"),
        (
            "ls.quantile_loss([0], [ids[1:]], levels=ids[1:] / 2e6)",
            "levels, and the limit is 1,000",
        ),
        ("ls.get('huber(delta=' + '(' * 10**7)", "Cannot read"),
        ("Requirement.parse('a' + ' ' * 10**6 + 'b', comparing=True)", "Cannot read"),
        ("Requirement.parse('a<' + '1' * 10**6 + 'b', comparing=True)", "Cannot read"),
        ("ls.f1(ids[:100_000], ids[:100_000], average='macro')", "1.0"),
    ],
)
def test_sizes(call, answer):
    assert answer in under_caps(call)


@capped
@pytest.mark.parametrize("start", [b"y,p\n1,2\n", b'{"y": 1, "p": 2}\n{"y": '], ids=["csv", "json"])
def test_a_line_of_four_gigabytes(tmp_path, start):
    path = tmp_path / "long.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(b"1" * (4 << 20)) * 1024)
    assert "line of more than 64 MB" in under_caps(f"ls.evaluate('y', 'p', data={str(path)!r})")


@capped
def test_a_workbook_that_unpacks_past_the_limit(tmp_path):
    path = tmp_path / "large.xlsx"
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/workbook.xml", "w") as part,
    ):
        for _ in range(513):
            part.write(b" " * (1 << 20))
    assert "more than 512 MB" in under_caps(f"ls.evaluate('y', 'p', data={str(path)!r})")


@capped
@pytest.mark.parametrize("tag", [b'<c r="XFD1048576">', b"<c t='n' r='XFD1048576'>"])
def test_a_sheet_that_spans_too_many_cells(tmp_path, tag):
    written, path = tmp_path / "written.xlsx", tmp_path / "far.xlsx"
    with xlsxwriter.Workbook(written) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["y", "p"])
        sheet.write("XFD1048576", 1)
    with zipfile.ZipFile(written) as parts, zipfile.ZipFile(path, "w") as book:
        for name in parts.namelist():
            book.writestr(name, parts.read(name).replace(b'<c r="XFD1048576">', tag))
    assert "33,554,432 cells" in under_caps(f"ls.evaluate('y', 'p', data={str(path)!r})")


@capped
@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ("--target=kind --features=x", "2 to 100 classes"),
        ("--target=x --features=town", "100,000 different texts"),
    ],
)
def test_fit_refuses_too_many_classes_or_texts(tmp_path, options, answer):
    path = tmp_path / "data.csv"
    path.write_text(
        "x,kind,town\n" + "".join(f"{k},k{k % 101},t{k // 2}\n" for k in range(200_000))
    )
    assert answer in under_caps(f"command('fit', {str(path)!r}, *{options.split()})")


def test_a_name_as_long_as_the_limit():
    name = "huber(delta=2)".replace("=", "=".ljust(10_000 - 13))
    assert (len(name), ls.get(name).params["delta"]) == (10_000, 2)
    with refuses("Cannot read"):
        ls.get(name.replace("=", "= "))


def test_a_formula_as_deep_as_the_limit_scores_differentiates_and_travels():
    def loss(y, p):
        x = y - p
        for _ in range(249):
            x = x * 1.001 + y
        return x**2

    deep, slope = ls.objective(loss), 1.001**249
    y, p = np.zeros(2), np.array([1.0, 2.0])
    gradient, hessian = deep.gradient_hessian(y, p)
    assert [*gradient, *hessian] == close(2 * slope**2 * np.array([1, 2, 1, 1]))
    running = ls.Accumulator([deep])
    running.update(y, p)
    assert pickle.loads(pickle.dumps(running)).result()["loss"] == close(2.5 * slope**2)


def test_classes_count_across_batches(monkeypatch):
    monkeypatch.setattr(labels, "MOST_CLASSES", 4)
    running = ls.Accumulator(["f1(average=macro)"])
    running.update(list("abcd"), list("abcd"))
    with refuses("5 classes"):
        running.update(["e"], ["a"])
    assert running.result().rows[0].value == 1


def test_too_many_models_or_features_are_refused():
    many = dict.fromkeys(range(10_001), np.ones(2))
    with refuses("10,001 models"):
        ls.evaluate([1, 2], many, "mae")
    with refuses("10,000 features"):
        ls.find_segments([1, 2], [1, 3], "mae", features=many)
