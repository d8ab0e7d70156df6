"""CSV as people save it gives the clean file's values, or an error that says where and why."""

import csv
import io
import random

import numpy as np
import pytest

import lossmith as ls
from lossmith.errors import InputError
from lossmith.sources import delimited, read_chunks

NUMBERS = {"y": "number", "p": "number"}
CLEAN = "y,p,city\n1.5,-2,Zürich\n1234.25,0.125,Köln\n3,4000,Besançon\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VALUES = {"y": [1.5, 1234.25, 3], "p": [-2, 0.125, 4000], "city": ["Zürich", "Köln", "Besançon"]}


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "test.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "FIRST_BLOCK_BYTES", 40)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 150)


def read(path, columns):
    chunks = list(read_chunks(path, columns))
    return {
        name: [cell for chunk in chunks for cell in chunk.columns[name].to_pylist()]
        for name in columns
    }


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title rows": "Results, final\nMarch\n\n" + CLEAN,
    "padded title row": "Results,,\n" + CLEAN,
    "title in quotes": '"Best" results\n' + CLEAN,
    "many titles": "a; b; c\n" * 150 + CLEAN,
    "titles with more commas than rows": "# a, b, c\n" * 5 + SEMICOLONS,
    "title that names the columns": "y and p, by city\n" + SEMICOLONS,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n", "\n\n"),
    "separator-only rows": CLEAN.replace("\n", "\n,,\n"),
    "trailing empty columns": CLEAN.replace("\n", ",,\n"),
    "trailing commas in the header": CLEAN.replace("city", "city,,"),
    "trailing commas in the rows": CLEAN.replace("\n", ",\n").replace("city,", "city"),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "a mark for each column": CLEAN.replace(",", ";").replace("0.125", "0,125"),
    "padded with NUL and hard spaces": CLEAN.replace("Köln", "\u00a0Köln \0\0"),
    "padded": CLEAN.replace(",", " , "),
    "header's case and spaces": CLEAN.replace("y,p,city", " Y,P ,City"),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"').replace("4000", '"4,000"'),
    "German thousands": SEMICOLONS.replace("1234", "1.234").replace("4000", "4.000"),
    "French thousands": SEMICOLONS.replace("1234", "1\u202f234").replace("4000", "4 000"),
    "signs and exponents": CLEAN.replace("-2", "\u22122").replace("4000", "+4E+03"),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_clean_values(save, form):
    assert read(save(FORMS[form]), NUMBERS | {"city": "label"}) == VALUES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y,p\n1,2\n\n3,oops\n", r"'p' has 'oops' on line 4 of .*test.csv, which is not a number"),
        ("y,p\n1,2\n3,12%\n", "'12%' on line 3"),
        ('y,p\n1,2\n"1,234",2\n', "'1,234' on line 3 .* decimals or a thousands separator"),
        ("y;p\n1.234;2\n", "'1.234' on line 2 .* decimals or a thousands separator"),
        ("y;p\n1,5;2,5\n3.5;4\n2,5;1\n", "'3.5' on line 3 .* decimal comma"),
        ("y,p,c\n1,2,a\n1,2,3,a\n1,2\n", "line 3 .* 4 cells, but the header has 3"),
        ("y,p,c\n1,2,\n1,234,5,\n", "line 3 .* 4 cells"),
        ("y,p\n1,2,3\n4,5,6\n", "line 2 .* 3 cells"),
        ("y,p,c\n1,2,a\n3,4", "line 3 .* before column 'c'"),
        ('y,p,c\n1,2,"a\n3,4,b\n', "line 2 .* quote that is not closed"),
        ("y,p,y\n1,2,3\n", "'y' is repeated .* columns 1 and 3"),
        ("Title\ny,pp\n1,2\n", "no column 'p' .* Did you mean 'pp'"),
        ("id,y,p\na,1,2\nb,3,4.5\nTotal,4,6.5\n,,\n", "line 4 .* total of the rows above"),
        ("id,y,p\na,1,2\nb,3,5\nAverage,2,3.5\n", "line 4 .* average of the rows above"),
        ("id,y,p\na,1,2\nb,3,5\nc,5,5\nSum,9,12\nMean,3,4\nMax,5,5\n", "line 5 .* total of"),
        ("id,y,p\na,1,2\nb,3,5\nc,6,6\nGrand Total,3.3,4.3\n", "line 5 .* average of"),
        ("id;y;p\na;1;2\nb;3;5\nSumme;4;7\n", "line 4 .* total of"),
        ("id,y,p\n" + "1,2,3\n" * 12 + ",24,36\n", "line 14 .* total of"),
        ("id,y,p\n" + "1,2,3\n" * 12 + "合計,24,36\n", "line 14 .* total of"),
        ('y\tp\tt\n1\t2\t"so\n3\t5\tok\n4\t9\tsize 5"\n', "line 2 .* look like rows"),
        ("y,p\n", "no rows"),
        ("", "is empty"),
        (bytes(range(256)) * 4, "neither CSV text nor Parquet"),
    ],
)
def test_broken_or_ambiguous_files_are_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content), NUMBERS)


@pytest.mark.parametrize(
    ("role", "cells", "expected"),
    [
        ("number", ["1", "NA", "N/A", "null", "", "-inf"], [1, None, None, None, None, -np.inf]),
        ("label", ["007", "NA", "", "1.0"], ["007", "NA", None, "1.0"]),
        ("label", ["La Paz", "La\u00a0Paz", "La\u202fPaz"], ["La Paz"] * 3),
        ("either", ["1", "NA", "2.5"], [1, None, 2.5]),
        ("either", ["TRUE", "false", "NA", "True"], [True, False, None, True]),
        ("either", ["EU", "NA", "", "7", "US"], ["EU", "NA", None, "7", "US"]),
        ("either", ["NA"] * 300 + ["1"], [None] * 300 + [1]),
        ("either", ["NA"] * 300 + ["EU"], ["NA"] * 300 + ["EU"]),
        ("either", ["a"] * 300 + ["1"] * 300, ["a"] * 300 + ["1"] * 300),
        ("number", ["1"] * 300 + ["3.4", "NA"], [1] * 300 + [3.4, None]),
    ],
)
@pytest.mark.usefixtures("small_blocks")
def test_roles(save, role, cells, expected):
    path = save("id,y\n" + "".join(f"0,{cell}\n" for cell in cells))
    assert read(path, {"y": role})["y"] == expected


@pytest.mark.parametrize("before", [1, 300])
@pytest.mark.usefixtures("small_blocks")
def test_a_stray_word_does_not_make_numbers_labels(save, before):
    path = save("y,p\n" + "1.5,2\n" * before + "oops,2\n1,2\n")
    with pytest.raises(InputError, match=f"'oops' on line {before + 2} "):
        read(path, {"y": "either"})


@pytest.mark.usefixtures("small_blocks")
def test_the_decimal_mark_holds_for_the_whole_file(save):
    path = save("y;p\n0,5;1\n" + "1;1\n" * 300 + "1.234;1,234\n")
    assert [column[-1] for column in read(path, NUMBERS).values()] == [1234, 1.234]


def test_an_exact_name_wins_over_another_case(save):
    assert read(save("Y,y\n1,2\n"), {"y": "number", "Y": "number"}) == {"y": [2], "Y": [1]}


def test_a_late_undecodable_byte_matters_only_in_a_wanted_label(save):
    path = save(b"y,city\n" + b"1,Rome\n" * 200_000 + b"2,K\xf6ln\n")
    assert (
        sum(chunk.columns["y"].sum().as_py() for chunk in read_chunks(path, {"y": "number"}))
        == 200_002
    )
    with pytest.raises(InputError, match=r"line 200002 .* UTF-8"):
        list(read_chunks(path, {"city": "label"}))


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_numbers_survive_bit_for_bit(save, monkeypatch, separator, mark):
    monkeypatch.setattr(delimited, "FIRST_BLOCK_BYTES", 20_000)
    values = np.random.default_rng(0).integers(0, 2**64, 4000, np.uint64).view(np.float64)
    values = [*values[np.isfinite(values)].tolist(), 5e-324, 0.1, 1.7976931348623157e308]
    rows = "".join(f"{value!r}{separator}0\n" for value in values).replace(".", mark)
    assert read(save(f"y{separator}p\n{rows}"), NUMBERS)["y"] == values


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.usefixtures("small_blocks")
def test_rows_keep_their_values_and_lines_across_blocks(save, seed):
    rng = random.Random(seed)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["y", "note"])
    expected = []
    for row in range(400):
        text.write(rng.choices(["", "\n", ",\n"], [60, 1, 1])[0])
        note = rng.choices(["a", "b,c", "d\n\ne", 'f "g"', '5" disk'], [20, 3, 3, 3, 1])[0]
        expected.append((row + 0.5, note, text.getvalue().count("\n") + 1))
        if note == '5" disk':
            text.write(f"{row + 0.5},{note}\n")
        else:
            writer.writerow([row + 0.5, note])

    chunks = list(read_chunks(save(text.getvalue()), {"y": "number", "note": "label"}))
    found = [
        (*cells, int(chunk.locate(row).split()[1]))
        for chunk in chunks
        for row, cells in enumerate(
            zip(*(c.to_pylist() for c in chunk.columns.values()), strict=True)
        )
    ]
    assert len(chunks) > 10
    assert found == expected


def test_utf8_that_starts_late_is_still_utf8(save):
    path = save("y,city\n" + "1,Rome\n" * 200_000 + "2,Köln\n")
    assert list(read_chunks(path, {"city": "label"}))[-1].columns["city"][-1].as_py() == "Köln"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.usefixtures("small_blocks")
def test_recoding_loses_nothing_at_buffer_edges(save, encoding):
    labels = ["😀é中"[: row % 4] + str(row) for row in range(2000)]
    path = save(("y,p\r\n" + "".join(f"{label},0\r\n" for label in labels)).encode(encoding))
    assert read(path, {"y": "label"})["y"] == labels


def test_a_very_long_cell_in_another_column(save):
    path = save(f'y,p,prompt\n1,2,"{"word " * 50_000}"\n\n3,4,short\n')
    assert read(path, NUMBERS) == {"y": [1, 3], "p": [2, 4]}


def test_a_row_may_begin_like_a_compressed_file(save):
    assert read(save("y,p\nx^2,1\n"), {"y": "label"}) == {"y": ["x^2"]}


def test_a_total_is_blamed_and_not_its_empty_cells(save):
    path = save("id,y,p\na,1,0.75\nb,0,0.5\nc,1,0.5\nTotal,,1.75\n")
    with pytest.raises(InputError, match=r"line 5 .* total of the rows above"):
        ls.evaluate("y", "p", "brier", data=path)


def test_a_last_row_that_is_only_called_total_is_data(save):
    assert read(save("firm,y,p\nBP,1,2\nEni,3,4\nTotal,4,5\n"), NUMBERS)["p"] == [2, 4, 5]


@pytest.mark.parametrize(
    "rows",
    [
        "Good,4,4\nAverage,3,3\nPoor,2,2\nAverage,3,3\n",
        "a,1,1\nb,1,0\nc,0,1\nmean,1,1\n",
        "aa,0,0\n" * 12 + "bb,1,1\n" * 2,
        "".join(f"{n},{2**n},{3 * 2**n}\n" for n in range(20)),
    ],
)
def test_rows_that_add_up_by_chance_are_data(save, rows):
    assert len(read(save("id,y,p\n" + rows), NUMBERS)["y"]) == rows.count("\n")


@pytest.mark.parametrize("again", ["y,p", "p,y", '\ufeff"y","p"'])
def test_a_second_header_is_not_a_pair_of_labels(save, again):
    with pytest.raises(InputError, match=r"line 3 .* repeats the header"):
        read(save(f"y,p\ny,y\n{again}\ncat,dog\n"), {"y": "either", "p": "either"})


def test_a_quoted_cell_of_tsv_may_hold_tabs_and_lines(save):
    path = save('y\tp\tcode\n1\t2\t"if a:\n\tb"\n3\t4\tc\n')
    assert read(path, NUMBERS) == {"y": [1, 3], "p": [2, 4]}
