"""The exit status when the package cannot be imported."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["-m", "lossmith", "metrics"], 2), (["bin/lossmith"], 2), (["bin/other"], 1)],
)
def test_only_the_command_exits_with_2(tmp_path, arguments, status):
    (tmp_path / "bin").mkdir()
    for name in ("lossmith", "other"):
        (tmp_path / "bin" / name).write_text("from lossmith.cli import main")
    (tmp_path / "numpy.py").write_text("raise MemoryError")
    paths = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (status, "MemoryError")
