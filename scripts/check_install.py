"""Install lossmith from a wheel and from a git URL, and run it outside the checkout.

The wheel is built from the working tree, and the URL gives the last commit. Neither gets an extra.
"""

import csv
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import ROOT, fresh, pip

DATA = ROOT / "examples" / "diabetes.csv"
SCORE = "score diabetes.csv --truth progression --pred linear -m mae --format json"

# What the command does not reach: many rows, scikit-learn and the page's style sheet.
LIBRARY = """
import numpy as np, lossmith as ls
y = np.arange(100_000.0)
assert ls.mse(y, y + 2) == 4
assert ls.predicted_r2([[1], [2], [3], [4]], [3, 5, 7, 9], cv="loo") > 0.999
import importlib.resources
assert importlib.resources.files(ls).joinpath("report/html/style.css").is_file()
"""


def expected_mae():
    with DATA.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return statistics.fmean(abs(float(row["progression"]) - float(row["linear"])) for row in rows)


def check(source):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        python = fresh(home / "env", source)
        size = sum(x.lstat().st_size for x in (home / "env" / "lib").rglob("*"))
        shutil.copy(DATA, home)

        environment = {**os.environ, "LOSSMITH_CACHE_DIR": str(home / "cache")}
        environment.pop("PYTHONPATH", None)
        command = [python.with_name("lossmith"), *SCORE.split()]
        (row,) = json.loads(subprocess.check_output(command, cwd=home, env=environment))["rows"]
        if not math.isclose(row["value"], expected_mae()):
            sys.exit(f"From {source}, mae is {row['value']} and should be {expected_mae()}.")
        subprocess.check_call([python, "-c", LIBRARY], cwd=home, env=environment)

        # It warns of any version of urllib3 or chardet that it does not know, whoever brought it.
        pip("--python", python, "install", "--quiet", "--no-compile", "requests")
        subprocess.check_call([python, "-W", "error", "-c", "import requests"], env=environment)
    print(f"Installs and runs, in {size / 1e6:.0f} MB without bytecode:", source)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as wheels:
        pip("wheel", "--quiet", "--no-deps", "--wheel-dir", wheels, ROOT)
        (wheel,) = Path(wheels).glob("*.whl")
        check(wheel)
    check(f"git+{ROOT.as_uri()}")
