"""Set-up shared by the tests and by the examples in docstrings, the README and docs/."""

import gc
import os
import re
import tempfile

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


def pytest_ignore_collect(collection_path, config):
    """Looking for examples in a module imports it, and some without any import a framework."""
    if collection_path.suffix == ".py" and collection_path.is_relative_to(config.rootpath / "src"):
        return ">>>" not in collection_path.read_text(encoding="utf-8") or None
    return None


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
    # Threads that spin while they wait would take the other worker's core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Frameworks and tests stay to the end, so the garbage collector need never search them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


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
