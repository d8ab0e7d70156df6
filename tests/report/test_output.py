"""A full disk or a closed pipe gives one message or none, and costs no earlier file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and rlimits")

SCORE = "score data.csv --truth y --pred p -m mae"
FIT = "fit data.csv --target y"
# A cap on the size of files fails a write half-way, as a full disk does.
CAP = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("y,p\n" + "".join(f"{k},{k + k % 7}\n" for k in range(60)))


def run(arguments, before="", **streams):
    code = f"{before}\nfrom lossmith.cli import main; main()"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    command = [sys.executable, "-B", "-c", code, *arguments.split()]
    return subprocess.run(command, text=True, timeout=120, **streams)


def test_standard_output_on_a_full_disk():
    with Path("/dev/full").open("w") as full:
        done = run(SCORE, stdout=full)
        assert run(SCORE, stdout=full, stderr=full).returncode == 2
    message = "Error: Cannot write the output: No space left on device.\n"
    assert (done.returncode, done.stderr) == (2, message)


def test_a_closed_pipe_does_not_hide_a_failed_requirement():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        done = run(SCORE + " --require mae<1", stdout=pipe)
    assert done.returncode == 1
    assert "mae<1" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [f"{SCORE} --html a.html", f"{FIT} --predictions a.csv", f"{FIT} --predictions a.parquet"],
)
def test_a_write_that_fails_half_way_keeps_the_earlier_file(arguments):
    file = Path(arguments.split()[-1])
    file.write_text("earlier")
    done = run(arguments, before=CAP)
    assert done.returncode == 2, done.stderr
    assert done.stderr.splitlines()[-1].startswith(f"Error: Cannot write {file}: ")
    assert "too large" in done.stderr
    assert file.read_text() == "earlier"
    assert set(Path().iterdir()) == {file, Path("data.csv")}


def test_redirected_output_is_utf8_in_any_locale():
    Path("data.csv").write_text("y,p,town\n1,2,São Paulo\n2,2,東京\n", encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run(SCORE + " --by town --format csv", env=ascii_only, encoding="utf-8")
    assert "São Paulo" in done.stdout
    assert "東京" in done.stdout
