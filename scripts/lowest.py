"""Print pip constraints that hold what lossmith imports at the lowest version we declare."""

import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"

# The rest of the test extra is tools, whose versions do not concern users.
OPTIONAL = ("fastexcel", "matplotlib", "pandas", "polars")

if __name__ == "__main__":
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    tested = [
        item for item in project["optional-dependencies"]["test"] if item.startswith(OPTIONAL)
    ]
    for requirement in project["dependencies"] + tested:
        print(requirement.replace(">=", "==", 1))
