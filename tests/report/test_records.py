import csv
import io
import pickle

import numpy as np
import pytest

import lossmith as ls

RNG = np.random.default_rng(0)
Y = RNG.normal(size=200)
MODELS = {"old": Y + RNG.normal(size=200), "new": Y + RNG.normal(size=200)}
SHOPS = np.arange(200) ** 2 // 900
BY = [None, SHOPS, SHOPS.astype(str), [SHOPS % 3, SHOPS // 20], [*SHOPS[1:].tolist(), "x"]]


@pytest.mark.parametrize("by", BY, ids=["none", "integers", "text", "two", "mixed"])
@pytest.mark.parametrize("function", [ls.evaluate, ls.compare])
def test_every_export_says_what_the_rows_do(function, by):
    report = function(Y, MODELS, ["mae", "max_error"], by=by)
    frame, table, text = report.to_polars(), report.to_pandas(), report.to_csv()
    report["new", "mae"]
    assert "rows" not in vars(report.records)
    rows = [dict(row) for row in report.rows]
    assert frame.to_dicts() == [
        row | {"group": list(row["group"])} if isinstance(row["group"], tuple) else row
        for row in rows
    ]
    assert table.astype(object).where(table.notna(), None).to_dict("records") == rows
    lows = [line["low"] for line in csv.DictReader(io.StringIO(text))]
    assert lows == ["" if row["low"] is None else repr(row["low"]) for row in rows]
    again = pickle.loads(pickle.dumps(report))
    assert again == report
    assert str(again) == str(report)


def test_a_frame_does_not_share_its_numbers_with_the_report():
    report = ls.evaluate([1, 2], [2, 4], "mae", by=[0, 1])
    table = report.to_pandas()
    table.loc[0, "value"] = 9
    assert [row.value for row in report.rows] == [1.5, 1, 2]
