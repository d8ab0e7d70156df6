"""Test with each dependency at the lowest version that pyproject.toml accepts.

.venv/bin/python scripts/lowest.py [PYTEST ARGUMENT]...

Without arguments, it runs the tests that lean most on the dependencies. The boosters, PyTorch,
JAX, Dask and Spark are left out.
"""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from environment import ROOT, fresh

NEWEST_PYTHON = (3, 12)  # that the lowest versions have wheels for

# The rest of the test extra is tools, whose versions do not concern users.
OPTIONAL = ("fastexcel", "matplotlib", "pandas", "polars")

TESTS = """
    tests/test_frameworks.py
    tests/adapters/test_sklearn.py
    tests/catalog/test_calibration.py tests/catalog/test_likelihoods.py tests/catalog/test_peers.py
    tests/cli/test_commands.py tests/cli/test_files.py tests/cli/test_predict.py
    tests/engine/backends/test_kernels.py tests/engine/backends/test_vectormath.py
    tests/engine/operations/test_special.py
    tests/inputs/test_factorising.py tests/inputs/test_inputs.py
    tests/models/linear/test_estimators.py
    tests/models/test_pickles.py tests/models/validation
    tests/report/test_output.py tests/report/html/test_page.py
    tests/sources
    tests/uncertainty/test_compare.py
"""


def constraints():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    optional = [x for x in project["optional-dependencies"]["test"] if x.startswith(OPTIONAL)]
    return [x.replace(">=", "==", 1) for x in project["dependencies"] + optional]


def main(arguments):
    if sys.version_info[:2] > NEWEST_PYTHON:
        sys.exit("The lowest versions need Python 3.11 or 3.12.")
    print("Testing with", *constraints(), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        python = fresh(Path(folder), "--editable", f"{ROOT}[test]", *constraints())
        # An old library gets the newest of its own dependencies, which warn of what it calls.
        options = "--quiet --numprocesses=2 --dist=loadgroup -W ignore::DeprecationWarning"
        command = [python, "-m", "pytest", *options.split(), *(arguments or TESTS.split())]
        return subprocess.call(command, cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
