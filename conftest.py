"""Set-up shared by the tests and by the examples in docstrings, the README and docs/."""

import os
import re
import tempfile
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import lossmith

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    max_examples=20,
    # The first example may compile a kernel.
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

FRAMEWORKS = ("catboost", "dask", "jax", "lightgbm", "torch", "xgboost")

# Looking for examples in a module imports it, and these import a framework.
IMPORTERS = {
    "torch": ["src/lossmith/adapters/torch_module.py", "src/lossmith/engine/tensors.py"],
    "dask": ["src/lossmith/evaluation/distributed/dask.py"],
    "pyspark": ["src/lossmith/evaluation/distributed/spark.py"],
}
collect_ignore = [path for name in IMPORTERS if not find_spec(name) for path in IMPORTERS[name]]


def pytest_addoption(parser):
    parser.addoption(
        "--require-frameworks",
        action="store_true",
        help="fail the tests that would skip because a package is not installed",
    )


def pytest_configure(config):
    """Give each run an empty kernel cache. Workers inherit it, so a kernel compiles once."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="lossmith-", ignore_cleanup_errors=True)
        config.add_cleanup(cache.cleanup)
        os.environ["LOSSMITH_CACHE_DIR"] = cache.name


def _fail_if_a_framework_is_missing(report, config):
    # "could not import" is how pytest.importorskip words its reason.
    missing = report.skipped and "could not import" in str(report.longrepr)
    if missing and config.getoption("--require-frameworks"):
        report.outcome = "failed"
        report.longrepr = f"--require-frameworks forbids this skip: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_a_framework_is_missing((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_a_framework_is_missing((yield), collector.config)


@pytest.fixture(autouse=True)
def _examples(request, doctest_namespace):
    """Examples run from the root of the checkout, with `np` and `ls` imported.

    A page or docstring skips if a framework that it uses is not installed.
    """
    if isinstance(request.node, pytest.DoctestItem):
        code = "".join(example.source for example in request.node.dtest.examples)
        for name in FRAMEWORKS:
            if re.search(rf"(\b|to_){name}\b", code):
                pytest.importorskip(name)
        doctest_namespace.update(np=np, ls=lossmith)
        request.getfixturevalue("monkeypatch").chdir(request.config.rootpath)
