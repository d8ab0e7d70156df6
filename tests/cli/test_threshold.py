import pytest

ROWS = "y,p\nok,0.125\nbad,0.25\nok,0.5\nok,0.625\nbad,0.875\n"


@pytest.fixture
def threshold(run, tmp_path):
    def threshold(*options, rows=ROWS):
        (path := tmp_path / "rows.csv").write_text(rows)
        return run("threshold", path, "--truth", "y", "--pred", "p", "--pos-label", "bad", *options)

    return threshold


@pytest.mark.parametrize(
    ("options", "cut"),
    [
        (["-m", "expected_cost"], "0.75"),  # one miss is cheaper than two false alarms
        (["-m", "expected_cost(fn_cost=5)"], "0.19"),
        (["-m", "recall", "--subject-to", "precision>0.9"], "0.75"),
    ],
)
def test_only_the_threshold_is_printed(threshold, options, cut):
    assert vars(threshold(*options)) == {"status": 0, "out": cut + "\n", "err": ""}


def test_limits_that_cannot_be_met(threshold):
    result = threshold("--subject-to", "precision>0.9", "--subject-to", "recall>0.9")
    assert (result.status, result.out) == (2, "") and "No threshold" in result.err


def test_omitted_rows_are_counted(threshold):
    assert threshold(rows=ROWS + "ok,\n").status == 2
    result = threshold("-m", "expected_cost", "--nan-policy", "omit", rows=ROWS + "ok,\n")
    assert result.out == "0.75\n" and "1 row" in result.err
