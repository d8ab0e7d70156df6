"""Run scikit-learn's own metric tests, with lossmith's functions in place of its own.

    python scripts/sklearn_tests.py [classification ranking regression common] [pytest's options]

It prints each failing test that called lossmith, and the share that pass. The wording of errors
and warnings is ignored, and `UndefinedMetricWarning` counts as scikit-learn's class of that name.
"""

import functools
import os
import sys
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from sklearn import exceptions, metrics

import lossmith as ls

FILES = ("classification", "ranking", "regression", "common")


class Substitution:
    def __init__(self):
        self.was_reached, self.outcomes, self.failures = False, Counter(), {}
        for name in metrics.__all__:
            with suppress(ls.InputError):
                ours = getattr(ls, name, None) if name == "confusion_matrix" else None
                setattr(metrics, name, self._watched(ours or ls.get(name), getattr(metrics, name)))
        pytest.raises, pytest.warns = map(_in_any_words, (pytest.raises, pytest.warns))

    def _watched(self, ours, theirs):
        @functools.wraps(theirs)
        def call(*args, **options):
            self.was_reached = True
            with warnings.catch_warnings(record=True, action="always") as caught:
                value = ours(*args, **options)
            for warning in caught:
                is_undefined = warning.category is ls.UndefinedMetricWarning
                kind = exceptions.UndefinedMetricWarning if is_undefined else warning.category
                warnings.warn(str(warning.message), kind, stacklevel=2)
            return value

        return call

    def pytest_runtest_setup(self):
        self.was_reached = False

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and self.was_reached and not report.skipped:
            self.outcomes[report.outcome] += 1
            if report.failed:
                message = " ".join(report.longrepr.reprcrash.message.split())
                self.failures[report.nodeid.rpartition("/")[2]] = message[:200]


def _in_any_words(expect):
    return lambda *args, match=None, **options: expect(*args, **options)


def main():
    names = [x for x in sys.argv[1:] if x in FILES] or FILES
    folder, plugin = Path(metrics.__file__).parent / "tests", Substitution()
    files = [str(folder / f"test_{name}.py") for name in names]
    quiet = ["--tb=no", "-qq", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    own = ["-c", os.devnull, "--rootdir", str(folder), "-k", "not array_api"]
    pytest.main([*files, *quiet, *own, *(x for x in sys.argv[1:] if x not in FILES)], [plugin])
    for test, message in plugin.failures.items():
        print(f"{test}: {message}")
    passed, total = plugin.outcomes["passed"], plugin.outcomes.total()
    print(f"{passed} of the {total} tests that reach lossmith pass: {passed / total:.1%}")


if __name__ == "__main__":
    main()
