"""Files as programs and people really save them give the right result, or say what is wrong."""

import io
import json
import multiprocessing
import os
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import lossmith as ls
from lossmith.inputs.columns import as_column
from lossmith.sources import delimited, read_chunks

SAVED = Path(__file__).parent / "saved"
YP = "--truth y --pred p"
ROWS = [(n * 37 % 101 + 0.25, n * 53 % 97 + 0.5) for n in range(1, 61)]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(content, name="a.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def refusal(data, metrics="mae", **options):
    with pytest.raises(ls.InputError) as caught:
        ls.evaluate("y", "p", metrics, data=data, **options)
    return str(caught.value)


def cells(path, name, role):
    return [x for chunk in read_chunks(path, {name: role}) for x in chunk.columns[name].to_pylist()]


@pytest.mark.parametrize(
    ("name", "command", "parts"),
    [
        ("units.csv", "fit --target y", ["'64 kg' on line 2", "with a unit"]),
        ("subtotals.csv", "score --truth price --pred old -m r2", ["line 10 ", "total of"]),
        ("total_on_top.csv", "score --truth price --pred old -m r2", ["line 2 ", "total of"]),
        ("fit_with_total.csv", "fit --target price", ["line 26 ", "total of"]),
        ("dollars.csv", f"score {YP}", ["'$12.50' on line 2", "not a number"]),
        ("dots_for_thousands.txt", f"score {YP} -m mae", ["'1.234' on line 2", "--decimal"]),
        ("cp1251.csv", f"score {YP} --by g", ["line 2", "--encoding"]),
        ("one_label_two_spellings.csv", f"score {YP} -m accuracy", ["'1.0' on line 2", "'1'"]),
        ("unsaved_formulas.xlsx", f"score {YP}", ["no saved values", "row 2"]),
    ],
)
def test_saved_files_that_are_refused(run, name, command, parts):
    result = run(*command.split(), SAVED / name)
    assert result.status == 2
    assert [part for part in parts if part not in result.err] == []


@pytest.mark.parametrize(
    ("name", "options", "value", "rows"),
    [
        ("r_missing.csv", f"{YP} -m accuracy --nan-policy omit", 1, 3),
        ("r_row_names.tsv", f"{YP} -m mae", 10, 2),
        ("list_column.parquet", "--truth c --pred l -m log_loss", -np.log(0.1) / 3, 3),
        ("dots_for_thousands.txt", f"{YP} -m mae --decimal ,", (134 + 70 + 1520) / 3, 3),
        ("cp1251.csv", f"{YP} -m mae", 0.5, 6),
    ],
)
def test_saved_files_that_are_read(run, name, options, value, rows):
    (row,) = json.loads(run("score", SAVED / name, *options.split(), "--format=json").out)["rows"]
    assert (row["value"], row["n"]) == (pytest.approx(value), rows)


def fitted(run, path, options):
    result = run("fit", path, *options.split(), "--format=json")
    assert result.status == 0, result.err
    found = json.loads(result.out)
    scores = {row["metric"]: row["value"] for row in found["rows"] if row["group"] is None}
    return scores, [each["feature"] for each in found["coefficients"][1:]], " ".join(found["notes"])


@pytest.mark.parametrize(
    ("name", "options", "metric", "column"),
    [
        ("pandas_index.parquet", "--target label -m accuracy", "accuracy", "__index_level_0__"),
        ("sorted_with_id.csv", "--target y", "roc_auc", "id"),
    ],
)
def test_noise_is_not_predicted_from_row_numbers(run, name, options, metric, column):
    scores, features, notes = fitted(run, SAVED / name, f"{options} --l2 0.01")
    assert (features, 0.35 < scores[metric] < 0.65) == (["x"], True)
    assert f"{column!r} is left out" in notes


def test_which_columns_only_number_the_rows(run):
    rng = np.random.default_rng(0)
    counters = {
        "Unnamed: 0": rng.integers(0, 9, 40),
        "shuffled": rng.permutation(40),
        "filtered": np.sort(rng.choice(60, 40, replace=False)),
        "CustomerId": rng.choice(10**6, 40, replace=False),
    }
    real = {"year": np.arange(1980, 2020), "hour": np.arange(40) % 24}
    real["area"] = rng.choice(900, 40, replace=False)
    frame = pd.DataFrame({**counters, **real, "key": rng.random(40), "y": rng.integers(0, 2, 40)})
    frame.set_index("key").to_parquet("a.parquet")
    scores, features, _ = fitted(run, "a.parquet", "--target y --l2 1 --cv 2")
    assert features == list(real)
    assert "log_loss" in scores and "mse" not in scores
    options = "--target y --cv 2 --features shuffled --objective mse"
    assert fitted(run, "a.parquet", options)[1] == ["shuffled"]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-le", "koi8-r"])
def test_other_encodings_are_named(encoding):
    path = save("y,p,город\n1,2,Москва\n".encode(encoding))
    assert "encoding=" in refusal(path, by="город")
    assert cells(ls.Files(path, encoding=encoding), "город", "label") == ["Москва"]


def grouped(caption, summary, *, on_top=False):
    lines = ["name,y,p"]
    for at, town in enumerate(["Rome", "Paris", "Oslo"]):
        rows = ROWS[20 * at : 20 * at + 20]
        total = ["{},{:.2f},{:.2f}".format(caption.format(town), *summary(rows, axis=0))]
        items = [f"item,{y},{p}" for y, p in rows]
        lines += total + items if on_top else items + total
    return "\n".join(lines)


@pytest.mark.parametrize("caption", ["{} Total", "Subtotal", "Summe {}", "{} Average", "Итого"])
@pytest.mark.parametrize("summary", [np.sum, np.mean])
@pytest.mark.parametrize("on_top", [False, True])
def test_subtotals_are_refused(caption, summary, on_top):
    assert f"line {2 if on_top else 22} " in refusal(save(grouped(caption, summary, on_top=on_top)))


def test_a_subtotal_is_found_in_a_later_block(monkeypatch):
    monkeypatch.setattr(delimited, "FIRST_BLOCK_BYTES", 100)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    items = "".join(f"item,{y},{p}\n" for y, p in ROWS) * 10
    total = "Rome Total,{},{}\n".format(*np.sum(ROWS, axis=0) * 10)
    assert "line 602 " in refusal(save(f"name,y,p\n{items}{total}{items}"))


@pytest.mark.parametrize("seed", range(5))
def test_captions_among_small_numbers_are_data(seed):
    rng = np.random.default_rng(seed)
    names = rng.choice(["Average", "Good", "Total Recall {}", "the sum {}", "All"], 300)
    rows = [
        f"{n.format(at)},{rng.integers(1, 6)},{rng.integers(1, 6)}\n" for at, n in enumerate(names)
    ]
    assert ls.evaluate("y", "p", "mae", data=save("t,y,p\n" + "".join(rows))).rows[0].n == 300


@pytest.mark.parametrize("form", ["{} €", "£{}", "{}%", "{}kg", "USD {}", "{} widgets", "(${})"])
def test_amounts_are_not_classes(form):
    rows = "".join(f"{form.format(n)},{form.format(n + 1)}\n" for n in range(10, 20))
    assert "with a unit" in refusal(save("y,p\n" + rows), None)
    assert ls.evaluate("y", "p", "accuracy", data="a.csv")["accuracy"] == 0


@pytest.mark.parametrize("labels", ["3G 4G 5G", "1st 2nd 3rd", "1.1 1.10 a b c", "$1-$5 $6-$9"])
def test_labels_may_hold_digits(labels):
    rows = "".join(f"{label},{label}\n" for label in labels.split())
    assert ls.evaluate("y", "p", data=save("y,p\n" + rows), ci=None)["accuracy"] == 1


@pytest.mark.parametrize("pair", ["true,TRUE", "2.5,2.50", "7.0,7"])
def test_two_spellings_of_a_label(pair):
    assert "one class or two" in refusal(save(f"y,p\n{pair}\na,a\nb,b\n"), "accuracy")


@pytest.mark.parametrize("odd_row", ["", "\n,,,\n"])
def test_a_bare_na_is_missing_only_where_text_is_quoted(odd_row):
    quoted = f'"y","p"\n"NA",1\nNA,NA\n{odd_row}"EU",2\n'
    assert cells(save(quoted), "y", "label") == ["NA", None, "EU"]
    assert cells(save(quoted), "p", "number") == [1, None, 2]
    assert cells(save(f'"y","p"\nNA,1\n{odd_row}EU,2\n'), "y", "label") == ["NA", "EU"]


def test_row_names_without_a_header_cell():
    for text in ('"y","p"\n"Fiat",5,7\n"Audi",6,9\n', "y\tp\n1\t5\t7\n2\t6\t9\n"):
        assert cells(save(text), "y", "number") == [5, 6]
    assert "lack a name" in refusal(save("id\ty\tp\n1\t5\t7\tx\n2\t6\t9\tx\n"))


def test_three_decimals_are_thousands_only_beside_whole_numbers():
    assert cells(save("y\tp\n1.234\t1\n2.500\t2\n"), "y", "number") == [1.234, 2.5]
    assert cells(save("y,p\n1.234,1\n950,2\n"), "y", "number") == [1.234, 950]
    assert "thousands" in refusal(save("y,p\n2.500,1\n950,2\n"))
    assert "thousands" in refusal(save("y|p\n1.234|1\n950|2\n"))


def test_formulas_that_a_library_saved_as_zero():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet("notes")
        sheet = book.add_worksheet()
        for at, row in enumerate([["y", "p", "q"], [1, "=C3*2", 3], [2, "=C4*2", 5]]):
            sheet.write_row(at + 1, 2, row)
    assert "'p' have no saved values; the first is on row 3" in refusal("a.xlsx")
    assert ls.evaluate("y", "q", "mae", data="a.xlsx")["mae"] == 2.5


def test_lists_are_class_probabilities():
    rows = [{"y": 0, "p": [0.2, 0.7, 0.1]}, {"y": 2, "p": [0.25, 0.25, 0.5]}, {"y": 1, "p": None}]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    for path in ("a.parquet", save("\n".join(map(json.dumps, rows)), "a.jsonl")):
        report = ls.evaluate("y", "p", "log_loss", data=path, nan_policy="omit")
        assert report["log_loss"] == pytest.approx(-np.log(0.1) / 2)
    pq.write_table(pa.Table.from_pylist([*rows, {"y": 0, "p": [0.5, 0.5]}]), "a.parquet")
    assert "2 values on row 3" in refusal("a.parquet", "log_loss")


@pytest.mark.parametrize(
    ("marker", "cause"),
    [
        ("_delta_log/0.json", "Delta"),
        ("_temporary/a", "not finished"),
        ("_spark_metadata/0", "stream"),
    ],
)
def test_a_table_is_refused_however_it_is_reached(marker, cause, monkeypatch):
    save("y,p\n1,2\n", "table/day=1/a.csv")
    save("", f"table/{marker}")
    Path("link.csv").symlink_to("table/day=1/a.csv")
    for data in (".", "table", "table/*/*.csv", "table/day=1", "table/day=1/a.csv", "link.csv"):
        assert cause in refusal(data)
    monkeypatch.chdir("table/day=1")
    assert cause in refusal("a.csv")


def test_a_url_is_not_supported():
    assert "URL (http://...) is not supported" in refusal("http://127.0.0.1/a.csv?part=1")


def test_a_partition_may_hold_the_truth():
    frame = pd.DataFrame({"y": [0, 10, 10], "p": [1.0, 8.0, 13.0]})
    frame.to_parquet("table", partition_cols=["y"])
    assert ls.evaluate("y", "p", data="table")["mae"] == 2


def test_a_page_that_fails_its_checksum():
    file = io.BytesIO()
    table = pa.table({"y": [1.5, 2.5, 3.5], "p": [1.0, 2.0, 3.0]})
    pq.write_table(table, file, compression=None, write_page_checksum=True, write_statistics=False)
    changed = file.getvalue().replace(np.float64(2.5).tobytes(), np.float64(9).tobytes())
    assert "checksum" in refusal(save(changed, "a.parquet"))


def test_wide_decimals_old_dates_and_ordered_categories():
    sizes = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    table = pa.table(
        {
            "y": pa.array([Decimal("0.1"), Decimal("2.5")], pa.decimal256(50, 2)),
            "p": [0.1, 2.5],
            "day": [datetime(1500, 1, 2), datetime(9999, 12, 31)],
            "size": pa.array(sizes),
        }
    )
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True)
    for data in ("a.parquet", table, table.to_batches()[0]):
        assert ls.evaluate("y", "p", "mae", data=data)["mae"] == 0
    assert [day[:10] for day in cells("a.parquet", "day", "label")] == ["1500-01-02", "9999-12-31"]
    table.to_pandas(timestamp_as_object=True)[["p", "size"]].to_feather("a.arrow")
    enum = pl.from_arrow(table.select(["p", "size"])).cast({"size": pl.Enum(sizes.categories)})
    for data in ("a.parquet", "a.arrow", table, enum, enum.lazy()):
        (chunk,) = read_chunks(data, {"size": "label"})
        column = as_column(chunk.columns["size"], "size")
        assert column.labels == ("low", "high")
        assert column.order.index("low") < column.order.index("high")


def by_group(path):
    return [row.value for row in ls.evaluate("y", "p", "mae", data=path, by="g").rows]


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("form", ["csv", "parquet", "ipc", "ndjson"])
def test_a_forked_child_reads_after_its_parent(form):
    frame = pl.DataFrame({"y": [1.0, 2.0], "p": [2.0, 5.0], "g": ["a", "b"]})
    getattr(frame, f"write_{form}")("a")
    assert by_group("a") == [2, 1, 3]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(by_group("a") != [2, 1, 3]), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_large_file_in_a_locale_that_is_not_utf8():
    save("y,p,g\n" + "1.5,2.5,Москва\n" * 500_000)
    code = (
        "import sys, lossmith as ls;"
        "row = ls.evaluate('y', 'p', 'mae', data='a.csv', by='g').rows[1];"
        "print(row.value, len(row.group), {'pandas', 'polars'} & {*sys.modules})"
    )
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=plain).strip() == b"1.0 6 set()"
    )
