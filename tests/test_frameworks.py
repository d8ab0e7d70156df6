"""Optional libraries that are missing or too old, and the private names that we rely on."""

import re
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

import lossmith as ls
from lossmith.frameworks import OLDEST, require

ROWS = {"y": [1.0, 2.0], "p": [1.0, 4.0]}


def test_the_bounds_are_those_that_are_declared():
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
    extras = tomllib.loads(text)["project"]["optional-dependencies"].values()
    pattern = r"(\w+)(?:-cpu|\[.*\])?>=([\d.]+)"
    bounds = (re.match(pattern, item) for extra in extras for item in extra)
    assert {x.groups() for x in bounds if x and x[1] in OLDEST} == OLDEST.items()


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(ImportError, match=r'not installed\. Run: pip install "polars>=1\.'):
        ls.evaluate("y", "p", data=ROWS).to_polars()


@pytest.mark.parametrize("version", ["2.2.2", "2.10.0+cpu", "10.0", "3.0.0.dev0+g12ab", "2.3.0rc1"])
def test_versions_compare_as_numbers(version, monkeypatch):
    pandas = pytest.importorskip("pandas")
    monkeypatch.setattr(pandas, "__version__", version)
    assert require("pandas") is pandas


def score(frame):
    return ls.evaluate("y", "p", ["mae"], data=frame)


@pytest.mark.parametrize(
    ("library", "use"),
    [
        ("polars", lambda polars: score(polars.DataFrame(ROWS))),
        ("polars", lambda polars: score(polars.LazyFrame(ROWS))),
        ("polars", lambda polars: ls.mae(polars.Series([1]), [2])),
        ("dask", lambda _: score(import_module("dask.dataframe").from_dict(ROWS, npartitions=1))),
        ("lightgbm", lambda x: ls.BoostedRegressor(x.LGBMRegressor()).fit([[1], [2]], [1, 2])),
        ("torch", lambda _: ls.to_torch("mse")),
    ],
)
def test_a_library_that_is_too_old_is_told_the_version_needed(library, use, monkeypatch):
    module = pytest.importorskip(library)
    monkeypatch.setattr(module, "__version__", "0.9.1")
    with pytest.raises(ImportError, match=f"{library} {OLDEST[library]} or newer, but 0.9.1 is"):
        use(module)


def test_lightgbm_keeps_a_fit_in_the_attributes_that_loading_sets():
    """Setting one that it has renamed would raise no error."""
    lightgbm = pytest.importorskip("lightgbm")
    fitted = lightgbm.LGBMClassifier(n_estimators=1, verbose=-1).fit([[1], [2]], [0, 1])
    names = "_Booster fitted_ _n_features _n_features_in _classes _n_classes"
    assert vars(fitted).keys() >= {*names.split()}
    assert lightgbm.__version__.startswith("4.6") or "_fitted_with_feature_names" in vars(fitted)
