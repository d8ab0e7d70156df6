"""A file that comes in many batches gives what the same rows give in memory."""

import csv
import io
import random
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import lossmith as ls
from lossmith.errors import InputError
from lossmith.sources import delimited, read_chunks

NUMBERS = {"y": "number", "p": "number"}


@pytest.fixture(autouse=True)
def scans(monkeypatch):
    """Treats small files as large ones, and lists whether Arrow parsed each block's numbers."""
    monkeypatch.setattr(delimited, "FIRST_BLOCK_BYTES", 200)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
    monkeypatch.setattr("lossmith.sources.chunk.BATCH_CELLS", 300)
    taken, scan = [], delimited.parse_grid

    def watched(*arguments):
        grid = scan(*arguments)
        taken.append(grid is not None and any(c.type == "double" for c in grid[0].values()))
        return grid

    monkeypatch.setattr(delimited, "parse_grid", watched)
    return taken


@pytest.fixture
def read(tmp_path):
    def read(text, columns=NUMBERS):
        path = tmp_path / "test.csv"
        path.write_bytes(text.encode())
        chunks = list(read_chunks(path, columns))
        return {
            name: [cell for c in chunks for cell in c.columns[name].to_pylist()] for name in columns
        }

    return read


@pytest.mark.parametrize("form", ["{!r}", "{:.18e}", "{:+.6E}", "{:.9g}"])
@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_numbers_round_as_python_does(read, scans, form, separator, mark):
    rng = np.random.default_rng(0)
    values = rng.normal(size=5000) * 10.0 ** rng.integers(-200, 200, 5000)
    cells = [form.format(value) for value in [*values.tolist(), *rng.random(5000).tolist()]]
    rows = "".join(f"{cell}{separator}0\n" for cell in cells).replace(".", mark)
    assert read(f"y{separator}p\n{rows}")["y"] == list(map(float, cells))
    assert np.mean(scans) > 0.9


@pytest.mark.parametrize(
    "cell",
    [
        *("9007199254740993", "9007199254740995", "4503599627370497.5", "1e23", "8.5e-323"),
        *("9999999999999999999", "18446744073709551617", "0." + "0" * 30 + "1", "1" * 40),
        *("1.7976931348623157e308", "0e99999", ".5", "5.", "-0.0", "007", " 2.5 ", "inf"),
    ],
)
def test_ties_and_extremes(read, cell):
    assert read("y,p\n" + "1.5,2\n" * 500 + f"{cell},2\n")["y"][-1] == float(cell)


@pytest.mark.parametrize(
    "row",
    [
        *("1.5,a", "1.5,a,2,3", "1.5,a\n2,3,4,5", '1.5,"a,2', '1.5,"a"b,2', "1.5,a\rb,2"),
        *("1.5x,a,2", "1e,a,2", "0x1F,a,2", "-,a,2", "1.2.3,a,2", '1.5,a,"1,5"'),
    ],
)
def test_a_bad_row_is_refused_with_its_line(read, scans, row):
    good = '1.5,"a, ""b""",2.5\n' * 1000
    with pytest.raises(InputError, match="line 1002 of"):
        read(f"y,note,p\n{good}{row}\n" + "1.5,a,2\n" * 1000)
    assert any(scans)


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_run_over_blocks_are_read_once(read, scans, seed):
    rng = random.Random(seed)
    # The long note looks like rows, and fills blocks of its own.
    notes = ["plain", "007", 'a "b", c', "two\nlines", "x\n" + "9.5,a,9\n" * 600 + "x"]
    rows = [(n / 4, rng.choices(notes, [500, 50, 50, 1, 1])[0], -n) for n in range(4000)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("y", "note", "p"), *rows])
    found = read(text.getvalue(), {"y": "number", "note": "label", "p": "number"})
    assert list(zip(*found.values(), strict=True)) == rows
    assert any(scans)
    line = text.getvalue().count("\n") + 1
    with pytest.raises(InputError, match=f"line {line} of"):
        read(text.getvalue() + "1,a\n")


def test_a_plain_file_loads_no_frame_library(tmp_path):
    (path := tmp_path / "small.csv").write_text("y,p\n" + "1.5,2\n" * 200_000)
    code = (
        "import sys; from lossmith.sources import read_chunks;"
        "list(read_chunks(sys.argv[1], {'y': 'either', 'p': 'label'}));"
        "print({'pandas', 'polars'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path]).strip() == b"set()"


@pytest.fixture(params=["csv", "parquet"])
def table(request, tmp_path):
    rng, n = np.random.default_rng(0), 600
    y = rng.gamma(2, 50, n)
    frame = pl.DataFrame(
        {
            "y": y,
            "old": y + rng.normal(0, 12, n),
            "new": y + rng.normal(0, 10, n),
            "event": (y > 90).astype(int),
            "chance": 1 / (1 + np.exp(rng.normal(90 - y, 40) / 40)),
            "weight": rng.random(n),
            "region": np.sort(rng.choice(["east", "north", "west"], n)),  # some appear late
            "shop": [f"s{shop}" for shop in rng.integers(0, 60, n)],
        }
    )
    path = tmp_path / f"rows.{request.param}"
    getattr(frame, f"write_{request.param}")(path)
    assert len(list(read_chunks(path, {"y": "number", "old": "number"}))) > 3
    return path, frame


MODELS = {"old": "old", "new": "new"}


@pytest.mark.parametrize(
    ("function", "arguments", "options"),
    [
        (ls.evaluate, ("y", MODELS), {"by": "region", "sample_weight": "weight"}),
        (ls.evaluate, ("y", "new"), {"cluster": "shop"}),
        (ls.evaluate, ("event", "chance", ["roc_auc", "log_loss", "f1"]), {"by": "region"}),
        (ls.compare, ("y", MODELS, ["mae", "r2"]), {"by": "region", "cluster": "shop"}),
        (ls.compare, ("y", MODELS, ["mse"]), {"time_ordered": True}),
    ],
)
def test_a_stream_gives_the_results_of_memory(table, function, arguments, options):
    streamed, whole = (function(*arguments, data=data, **options).to_polars() for data in table)
    assert streamed.height and streamed["low"].is_finite().any()
    for column in whole:
        if column.dtype.is_float():
            np.testing.assert_allclose(streamed[column.name], column, rtol=1e-10)
        else:
            assert streamed[column.name].to_list() == column.to_list()


@pytest.mark.parametrize("details", [False, True])
def test_a_stream_gives_the_page_of_memory(table, tmp_path, details):
    pytest.importorskip("matplotlib")
    pages = []
    for data in table:
        comparison = ls.compare("y", MODELS, ["mae"], data=data, by="region", details=details)
        comparison.to_html(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        # A file's worst rows are named by their place in it.
        page = re.sub(r"line (\d+)[^<]*", lambda found: f"row {int(found[1]) - 2}", page)
        pages.append(re.sub(r"(row \d+) of [^<]*", r"\1", page))
    streamed, whole = (re.findall(r"<t[dh]\b.*?</t[dh]>", page, re.DOTALL) for page in pages)
    assert len(whole) > 50
    assert streamed == whole
    assert pages[0].count("<svg") == pages[1].count("<svg")


def test_cells_of_several_lines_do_not_slow_their_blocks(read, scans):
    note = "some\nlines, of a\nprompt"
    found = read("y,note\n" + f'1.5,"{note}"\n' * 2000, {"y": "number", "note": "label"})
    assert found == {"y": [1.5] * 2000, "note": [note] * 2000}
    assert sum(scans) >= len(note) * 2000 / delimited.BLOCK_BYTES
