import json
from types import SimpleNamespace

import pytest

from lossmith.cli import main


@pytest.fixture
def run(capsys):
    """Run the command in this process, and return its status and output."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def score(run):
    """Run ``lossmith score`` and return each metric's value."""

    def score(path, options):
        result = run("score", path, *options.split(), "--format", "json")
        assert (result.status, result.err) == (0, "")
        return {row["metric"]: row["value"] for row in json.loads(result.out)["rows"]}

    return score
