"""The parts of the documentation that doctest does not reach."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import lossmith as ls
from examples import make_diabetes
from scripts import make_catalogue

ROOT = Path(__file__).resolve().parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TRANSCRIPTS = [
    transcript
    for page in PAGES
    for transcript in re.findall(
        r"```console\n\$ (.*?)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
    )
]


@pytest.mark.parametrize(("command", "shown"), TRANSCRIPTS, ids=range(len(TRANSCRIPTS)))
def test_a_command_prints_what_its_page_shows(command, shown):
    printed = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-m", *shlex.split(command)], cwd=ROOT, encoding="utf-8"
    )
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), printed


def test_the_readme_starts_with_the_example_script():
    (command, _), *_ = TRANSCRIPTS
    assert command in (ROOT / "scripts" / "run_example.py").read_text(encoding="utf-8")


def test_the_example_file_is_what_its_script_makes():
    # The forest is left out: its trees may change with the version of scikit-learn.
    saved = pl.read_csv(ROOT / "examples" / "diabetes.csv").drop("forest")
    made = make_diabetes.predictions({"linear": make_diabetes.MODELS["linear"]})
    assert_frame_equal(made, saved, rel_tol=0, abs_tol=0.00051)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_examples_are_doctests_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for block in re.findall(r"```py(?:thon|con)\n(.*?)```", text, re.DOTALL):
        assert block.startswith(">>> ")
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists()


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in README] == []


def test_the_catalogue_page_is_current():
    saved = make_catalogue.PAGE.read_text(encoding="utf-8")
    assert saved == make_catalogue.page(), "Run scripts/make_catalogue.py."
    assert re.findall(r"^### (\w+)$", saved, re.MULTILINE) == [m.name for m in ls.metrics()]
