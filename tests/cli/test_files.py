import gzip
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import lossmith as ls
from lossmith.sources import opening, read_chunks, workbook

FRAME = pl.DataFrame(
    {
        "id": ["007", "7", "NA", "b", "c", "d"],
        "y": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        "p": [1.5, 2.0, 2.0, 4.25, 5.0, 6.000000000001],
        "q": [2.0, 3.5, 4.0, 6.0, 6.0, 7.0],
    }
)
MAE = pytest.approx((0.5 + 1 + 0.25 + 1e-12) / 6, rel=1e-14, abs=0)
ASK = "--truth y --pred p -m mae"


def written(method, frame=FRAME, **options):
    buffer = io.BytesIO()
    getattr(frame, method)(buffer, **options)
    return buffer.getvalue()


def book(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as file:
        for name, rows in sheets.items():
            sheet = file.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return buffer.getvalue()


ROWS = [FRAME.columns, *FRAME.rows()]
CSV = written("write_csv")
FORMS = {
    "a.tsv": written("write_csv", separator="\t"),
    "a.parquet": written("write_parquet"),
    "a.arrow": written("write_ipc"),
    "a.arrows": written("write_ipc_stream"),
    "a.jsonl": written("write_ndjson"),
    "a.xlsx": book(notes=[["Read me"]], data=[[], ["Title"], [], *ROWS[:3], [], *ROWS[3:]]),
    "a.csv.gz": gzip.compress(CSV[:20]) + gzip.compress(CSV[20:]),
    "a.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "a.jsonl.gz": gzip.compress(written("write_ndjson")),
    "a.parquet.gz": gzip.compress(written("write_parquet")),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pipe(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def save(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


def refusal(data):
    with pytest.raises(ls.InputError) as caught:
        ls.evaluate("y", "p", "mae", data=data)
    return str(caught.value)


@pytest.mark.parametrize("name", FORMS)
def test_each_format_from_a_file_and_a_pipe(name, score, run, pipe):
    assert score(save(name, FORMS[name]), ASK) == {"mae": MAE}
    (chunk,) = read_chunks(name, {"id": "label"})
    assert chunk.columns["id"].to_pylist() == FRAME["id"].to_list()
    pipe(FORMS[name])
    assert score("-", ASK) == {"mae": MAE}
    fit = ["--target", "y", "--cv", "2", "-m", "mae", "--format", "json"]
    pipe(FORMS[name])
    piped, clean = run("fit", "-", *fit), run("fit", save("clean.csv", CSV), *fit)
    assert (piped.status, piped.out) == (0, clean.out)


@pytest.mark.parametrize("name", FORMS)
def test_a_truncated_file_is_refused(name):
    assert name in refusal(save(name, FORMS[name][: -8 if name != "a.tsv" else -20]))


@pytest.mark.parametrize("data", ["out", "out/*", "out/**", "out/**/part*"])
def test_folders_and_globs_skip_only_markers(data, score):
    save("out/part.10.csv", written("write_csv", FRAME[4:]))
    save("out/part.2.csv", written("write_csv", FRAME[2:4]))
    save("out/_more/part.parquet", written("write_parquet", FRAME[:2]))
    for marker in ("_SUCCESS", "_metadata", ".part.crc", "~$a.xlsx"):
        save(f"out/{marker}", "\0")
    assert score(data, ASK) == {"mae": MAE}
    assert [c.columns["y"][0].as_py() for c in read_chunks(data, {"y": "number"})] == [1, 3, 5]


def test_a_folder_with_anything_else_is_refused():
    assert "no data files" in refusal("out/*.csv")
    save("out/a.csv", CSV)
    save("out/notes.txt", "some,words\n1,2\n")
    assert "notes.txt" in refusal("out")
    save("out/_delta_log/0.json", "{}")
    assert "Delta table" in refusal("out")


@pytest.mark.parametrize("paths", [["in/a.csv", "in/../in/a.csv"], ["in", "in/*.csv"]])
def test_no_file_counts_twice(paths):
    save("in/a.csv", CSV)
    assert "twice" in refusal(paths)


def test_partition_folders_give_their_columns(run):
    regions = ["007", "a/b c", None] * 2
    FRAME.to_pandas().assign(region=regions).to_parquet("y=9", partition_cols=["region"])
    report = ls.evaluate("y", "q", "mae", data="y=9", by="Region")
    assert {str(row.group): row.value for row in report.rows[1:]} == {
        "007": 1.5,
        "a/b c": 1.25,
        "(missing)": 1,
    }
    fit = "--target y --features q --group region --cv 2 --nan-policy omit"
    assert run("fit", "y=9", *fit.split()).status == 0


@pytest.mark.parametrize("start", ['\ufeff{"', '\n{ "'])
def test_json_lines_are_known_after_a_bom_or_spaces(start, score, pipe):
    pipe(f'{start}y": 1, "p": 3}}\n'.encode())
    assert score("-", ASK) == {"mae": 2}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("007,7\n7,7\n07,07\n7,7\n", 0.75),
        ("001,001\n002,V01\nV01,V01\n003,003\n", 0.75),
        ("007,120\n120,120\n", 0.5),
        ("12345678901234567891,12345678901234567892\n2,2\n", 0.5),
    ],
)
def test_class_codes_keep_their_digits(rows, expected):
    path = save("a.csv", "y,p\n" + rows)
    assert ls.evaluate("y", "p", "accuracy", data=path)["accuracy"] == expected


def test_amounts_may_have_zeros_in_front():
    assert ls.evaluate("y", "p", "mae", data=save("a.csv", "y,p\n007,008\n010,013\n"))["mae"] == 2


def test_options_override_detection(score, run):
    save("a.csv", "y;p\n200.961;200.461\n100.111;100.611\n")
    assert "--decimal" in run("score", "a.csv", *ASK.split()).err
    assert score("a.csv", f"{ASK} --decimal .") == {"mae": pytest.approx(0.5)}
    assert score("a.csv", f"{ASK} --decimal ,") == {"mae": 500}
    save("b.csv", "цена:p\n1:2\n2:4\n".encode("cp1251"))
    assert score("b.csv", "--truth цена --pred p -m mae --separator : --encoding cp1251") == {
        "mae": 1.5
    }
    save("c.xlsx", book(old=[["y", "p"], [0, 9]], new=ROWS))
    assert "--sheet old" in run("score", "c.xlsx", *ASK.split()).err
    assert score("c.xlsx", f"{ASK} --sheet new") == {"mae": MAE}
    for bad in ("--sheet x", "--separator ab", "--decimal x", "--encoding hex", "--on id"):
        assert run("score", "c.xlsx", *ASK.split(), *bad.split()).status == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (book(s=[[], ["y", "p"], [1, 2], [], [2, "oops"]]), "'oops' on row 5 of sheet 's'"),
        (book(s=[["y", "p"], [1, 2.5], [2, "1,234"]]), "stored as text"),
        (book(s=[["y", "p"], ["1,5", 1.234], ["2,5", 2.345]]), "two readings"),
        (book(s=[["", "y", "p"], ["a", 1, 2], ["b", 2, 4], ["Total", 3, 6]]), "total of the rows"),
        (book(s=[]), "no column 'y'"),
        ('{"y":1,"p":2}\n\n{"y":1,"p":"oops"}\n', "'oops' on line 3"),
        ('{"y":1,"p":2}\n{"y":1}\n', "line 2"),
        ('{"y":1,"p":2,"p":3}\n', "repeated"),
        ('{"y":1,"p":[2]}\n', "a list"),
        ('{"y":1,"p":2}\n[1]\n', "not an object"),
        ('[\n  {\n    "y": 1, "p": 2\n  }\n]', "one object on each line"),
        (book(s=[["y", "p"], [1, 2], ["y", "p"]]), "row 3 of sheet 's' of a repeats the header"),
    ],
    ids=range(12),
)
def test_bad_cells_are_located(data, message):
    assert message in refusal(save("a", data))


def test_a_row_of_errors_in_a_sheet_is_not_blank():
    with xlsxwriter.Workbook("a.xlsx") as file:
        sheet = file.add_worksheet()
        sheet.write_column("B3", ["y", 1])
        sheet.write_column("C3", ["p", 2])
        sheet.write_formula("B6", "=NA()", None, "#N/A")
    assert "the first is row 6 of" in refusal("a.xlsx")


def test_text_cells_and_accents():
    save("a.xlsx", book(s=[["y", "g"], ["2092,4", "\u00e9"], ["0,125", "e\u0301"]]))
    (chunk,) = read_chunks("a.xlsx", {"y": "number", "g": "label"})
    assert pl.DataFrame(chunk.columns).rows() == [(2092.4, "\u00e9"), (0.125, "\u00e9")]


def test_limits(monkeypatch):
    far = [["y", "p", *[None] * 16_000, "x"], *[[]] * 5000, [1, 2]]
    assert "spans over" in refusal(save("far.xlsx", book(s=far)))
    monkeypatch.setattr(workbook, "LARGEST_UNPACKED", 1 << 20)
    wordy = [[str(at) * 9000] for at in range(100)]
    assert "more than 1 MB" in refusal(save("a.xlsx", book(s=ROWS, t=wordy)))
    monkeypatch.setattr(opening, "LONGEST_LINE", 1 << 20)
    assert "line of more than 1 MB" in refusal(save("a.gz", gzip.compress(b"y" * (3 << 20))))


def test_predictions_join_by_id_even_under_the_name_of_the_truth(score):
    save("truth.csv", written("write_csv", FRAME.select("id", "y")))
    save("pred.parquet", written("write_parquet", FRAME.select("id", y="p").reverse()))
    assert score("truth.csv", "--truth y --pred y -m mae --pred-file pred.parquet --on id") == {
        "mae": MAE
    }
    data = ls.Files("truth.csv", predictions="pred.parquet", on="id")
    assert ls.evaluate("y", "y", "mae", data=data)["mae"] == MAE


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [
        ("abcd", "ab", "2 ids with no prediction, such as 'c'."),
        ("ab", "abc", "1 id only among the predictions, such as 'c'."),
        ("abab", "ab", "2 ids repeated in the truth, such as 'a'."),
        ("ab", "abb", "1 id repeated among the predictions, such as 'b'."),
    ],
)
def test_a_join_refuses_ids_that_do_not_match(truth, predicted, message):
    save("t.csv", "id,y\n" + "".join(f"{each},1\n" for each in truth))
    save("p.csv", "id,p\n" + "".join(f"{each},1\n" for each in predicted))
    assert refusal(ls.Files("t.csv", predictions="p.csv", on="id")).endswith(f"'id': {message}")


def test_no_output_replaces_an_input(run):
    save("in/a.csv", CSV)
    for files in (["in"], ["in/*.csv"], [save("t.csv", CSV), "--pred-file", "in", "--on", "id"]):
        assert "is an input" in run("score", *files, *ASK.split(), "--html", "in/a.csv").err
    assert "is an input" in run("fit", "in/*", "--target", "y", "--predictions", "in/a.csv").err
    command = [sys.executable, "-m", "lossmith", "score", "-", *ASK.split(), "--html", "t.csv"]
    with Path("t.csv").open() as redirected:
        assert subprocess.run(command, stdin=redirected, capture_output=True).returncode == 2
    assert Path("in/a.csv").read_bytes() == Path("t.csv").read_bytes() == CSV


def test_a_page_from_standard_input(run, pipe):
    pipe(CSV)
    result = run("compare", "-", *ASK.split(), "--pred", "q", "--html", "a.html", "--format=json")
    assert json.loads(result.out)["scores"][0]["value"] == MAE
    assert "<svg" in Path("a.html").read_text() or "<img" in Path("a.html").read_text()


def test_progress(run, monkeypatch):
    seen = []
    paths = [save(name, FORMS[name]) for name in ("a.tsv", "a.parquet", "a.xlsx")]
    ls.evaluate("y", "p", "mae", data=ls.Files(paths, progress=lambda *step: seen.append(step)))
    assert [rows for rows, _ in seen] == [6, 12, 18]
    assert 0 < seen[0][1] < seen[1][1] < seen[2][1] == 1
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    result = run("score", "a.tsv", *ASK.split())
    assert "Read 6 rows" in result.err
    assert "Read" not in result.out


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_while_a_pipe_is_silent():
    command = [sys.executable, "-m", "lossmith", "score", "-", *ASK.split(), "--html", "a.html"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(b"y,p\n" + b"1,2\n" * 100_000)  # returns once it is being read
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert process.stdout.read() + process.stderr.read() == b""
    assert not list(Path().iterdir())


def test_a_label_is_the_same_in_a_saved_report_and_a_saved_model(run):
    places = ["Zu\u0308rich", "La\u00a0Paz"] * 3
    frame = FRAME.with_columns(place=pl.Series(places))
    path = save("a.csv", written("write_csv", frame))
    saved = ls.evaluate("y", "p", "mae", data=frame, by="place")
    change = ls.compare_reports(saved, ls.evaluate("y", "p", "mae", data=path, by="place"))
    assert [row.difference for row in change.rows] == [0, 0, 0]
    ls.LinearRegressor().fit(frame.select("place"), frame["y"]).save("model")
    predicted = run("predict", "model", path).out.split()[1:]
    assert list(map(float, predicted)) == pytest.approx([3, 4] * 3)
