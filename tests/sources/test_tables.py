"""Frames, Parquet, and several files as one table."""

import subprocess
import sys
from datetime import time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lossmith as ls
from lossmith.errors import InputError
from lossmith.sources import read_chunks

TABLE = {"price": np.array([1.0, 2.0, 3.0]), "other": np.array([4, 5, 6])}
EAGER = {"mapping": dict, "pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
EAGER["batch"] = pa.record_batch
FRAMES = EAGER | {"lazy": pl.LazyFrame}


def column(data, name, role):
    return [
        cell
        for chunk in read_chunks(data, {name: role})
        for cell in chunk.columns[name].to_pylist()
    ]


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_gives_the_columns_asked_for(frame):
    data = FRAMES[frame](TABLE)
    (chunk,) = read_chunks(data, {"price": "number"})
    assert list(chunk.columns) == ["price"]
    assert np.asarray(chunk.columns["price"]).tolist() == [1, 2, 3]
    assert chunk.locate(2) == "row 2"
    with pytest.raises(InputError, match="Did you mean 'price'"):
        column(data, "prize", "number")


@pytest.mark.parametrize("frame", EAGER)
def test_frames_are_not_copied(frame):
    data = FRAMES[frame](TABLE)
    (chunk,) = read_chunks(data, {"price": "number"})
    assert np.shares_memory(np.asarray(chunk.columns["price"]), np.asarray(data["price"]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), "'y' is repeated"),
        (np.zeros(3), "not ndarray"),
        ([], "list of files is empty"),
        ("~no-such-file.csv", "Cannot read ~no-such-file.csv: No such file"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        column(data, "y", "number")


def test_parquet_comes_in_batches_that_know_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("lossmith.sources.chunk.BATCH_CELLS", 100)
    path = tmp_path / "part[1].parquet"
    pl.DataFrame({"y": range(1000)}).write_parquet(path)
    chunks = list(read_chunks(path, {"y": "number"}))
    assert max(len(chunk.columns["y"]) for chunk in chunks) <= 100
    assert column(path, "y", "number") == list(range(1000))
    assert chunks[3].locate(5) == f"row {chunks[3].columns['y'][5]} of {path}"


def test_parquet_types(tmp_path):
    path = tmp_path / "types.parquet"
    pl.DataFrame(
        {
            "money": [Decimal("0.10"), None],
            "code": pl.Series(["007", "NA"], dtype=pl.Categorical),
            "text": ["1.5", "oops"],
            "hour": [time(9), None],
            "horizon": [timedelta(days=2), None],
            "nested": [[1], [2]],
        }
    ).write_parquet(path)
    assert column(path, "money", "number") == [0.1, None]
    assert column(path, "code", "either") == ["007", "NA"]
    assert column(path, "hour", "label") == ["09:00:00", None]
    assert column(path, "horizon", "label") == ["2 days, 0:00:00", None]
    with pytest.raises(InputError, match="'oops' on row 1 of"):
        column(path, "text", "number")
    with pytest.raises(InputError, match="holds large_list"):
        column(path, "nested", "label")


def test_truncated_parquet_is_refused(tmp_path):
    path = tmp_path / "cut.parquet"
    pl.DataFrame(TABLE).write_parquet(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"cut\.parquet is truncated"):
        column(path, "price", "number")


def test_files_may_differ_in_format_and_column_order(tmp_path):
    paths = [tmp_path / name for name in ("a.csv", "b.parquet", "c.csv", "d.csv")]
    paths[0].write_text("y,p\n1.5,0\n")
    pl.DataFrame({"y": [2]}).write_parquet(paths[1])
    paths[2].write_text("y,p\n")
    paths[3].write_text("p;y\n0;3,5\n")
    assert column(paths, "y", "either") == [1.5, 2, 3.5]


def test_files_whose_columns_disagree_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("y,p\n1,0\n")
    pl.DataFrame({"y": ["cat"]}).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"'y' holds text on row 0 of .*b\.parquet, but numbers"):
        column([tmp_path / "a.csv", tmp_path / "b.parquet"], "y", "either")


def test_importing_loads_no_reader():
    code = "import sys, lossmith.sources; print({'polars', 'pyarrow'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("classes", [["1", "2", "4+"], ["3", "5", "7"]])
def test_a_file_with_no_label_agrees_on_the_classes(tmp_path, classes):
    chances = dict(zip(classes, [0.5, 0.3, 0.2], strict=True))
    for name, label in (("a", None), ("b", classes[1])):
        frame = pl.DataFrame({"y": [label], **chances}, schema_overrides={"y": pl.String})
        frame.write_parquet(tmp_path / f"{name}.parquet")
    report = ls.evaluate("y", classes, "log_loss", data=tmp_path, nan_policy="omit")
    assert report["log_loss"] == pytest.approx(-np.log(0.3))


@pytest.mark.parametrize("group_rows", [7, 130, 1000])
def test_row_groups_of_any_size_keep_their_rows_in_order(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr("lossmith.sources.chunk.BATCH_CELLS", 300)
    monkeypatch.setattr("lossmith.sources.arrow._ROWS_FOR_CODES", 100)
    shops = [None if k % 11 == 0 else f"shop {k * k % 5 + k // 400}" for k in range(1000)]
    table = pa.table({"y": range(1000), "shop": shops, "p": ["0.5", "2.25"] * 500})
    pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=group_rows)
    chunks = list(read_chunks(path, {"y": "number", "shop": "label", "p": "number"}))
    assert max(map(len, chunks)) <= 100
    found = {k: [x for c in chunks for x in c.columns[k].to_pylist()] for k in table.column_names}
    assert found == {"y": list(range(1000)), "shop": shops, "p": [0.5, 2.25] * 500}
