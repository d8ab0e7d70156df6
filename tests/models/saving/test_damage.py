"""Files that are damaged, foreign, newer or too large."""

import json
import pickle
import random
import zipfile

import pytest

import lossmith as ls
from damage import damaged_copies
from lossmith.models.saving import archive
from saved_models import STORED, answers


def sample(name):
    return STORED / "format_1" / f"{name}.lossmith"


def unpacked(name):
    with zipfile.ZipFile(sample(name)) as file:
        parts = {member: file.read(member) for member in file.namelist()}
    return json.loads(parts.pop("model.json")), parts


@pytest.fixture
def load(tmp_path):
    def load(document, parts, method=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(tmp_path / "model", "w", method) as file:
            for name, content in {"model.json": json.dumps(document), **parts}.items():
                file.writestr(name, content)
        return ls.load(tmp_path / "model")

    return load


@pytest.mark.parametrize("name", ["columns", "lightgbm"])
def test_damaged_bytes_give_an_error_or_the_same_model(name, tmp_path):
    whole, chance, refused = sample(name).read_bytes(), random.Random(0), 0
    expected, path = answers(ls.load(sample(name)), name), tmp_path / "model"
    for trial in range(150):
        at, noise = chance.randrange(len(whole)), chance.randbytes(chance.choice([1, 1, 8]))
        rest = [b"", noise + whole[at + len(noise) :], whole[at + 1 :]][trial % 3]
        path.write_bytes(whole[:at] + rest)
        try:
            model = ls.load(path)
        except ls.InputError as error:
            refused += str(error).startswith(str(path))
        else:
            assert answers(model, name) == expected
    assert refused > 120


@pytest.mark.parametrize("name", ["columns", "sum", "three_classes", "xgboost"])
def test_a_changed_document_gives_a_clear_error_or_a_model(name, load):
    (document, parts), refused = unpacked(name), 0
    for changed in damaged_copies(document, 100):
        try:
            assert load(changed, parts).n_features_in_ == 2
        except ls.InputError as error:
            refused += "model" in str(error)
    assert refused > 20


def with_steps(steps):
    document, parts = unpacked("columns")
    loss = document["settings"]["objective"]["loss"]
    loss["formula"]["steps"] = [["input", "y"], ["input", "p"], *steps]
    return document, parts


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([["libm", 1]], "'libm' is missing or unknown"),
        ([["input", "x"]], "'x' is missing or unknown"),
        ([["exp", 2]], "2 is missing or unknown"),
        ([["add", 0]], "wrong number of arguments"),
        ([["row_sum", 0]], "no classes"),
        ([["polynomial", 0, 1, "x"]], "must be real"),
        ([["neg", 1]] * 10_000, "up to 10,000 steps"),
        ([["exp", j] for j in range(1, 600)], "up to 500 operations deep"),
    ],
)
def test_a_graph_has_known_steps_and_a_limit(steps, cause, load):
    with pytest.raises(ls.InputError, match=f"damaged.*{cause}"):
        load(*with_steps(steps))


@pytest.mark.parametrize(
    "change",
    [
        {"library": "json"},
        {"settings": {"train_dir": "elsewhere"}},
        {"settings": {"__class__": 1}},
        {"trees": "../other"},
    ],
)
def test_a_file_cannot_name_a_module_or_a_path(change, load):
    document, parts = unpacked("catboost")
    with pytest.raises(ls.InputError, match="damaged"):
        load(document | {"fit": document["fit"] | change}, parts)


def test_a_newer_version_says_to_upgrade(load):
    with pytest.raises(ls.InputError, match=r"version 99 of the format.*Upgrade lossmith"):
        load({"format": "lossmith model", "version": 99}, {})


def test_other_files_are_named_as_such(tmp_path, load):
    path = tmp_path / "other"
    with pytest.raises(ls.InputError, match="Cannot read"):
        ls.load(path)
    for content in (b"", b"a,b\n1,2\n", pickle.dumps(ls.LinearRegressor())):
        path.write_bytes(content)
        with pytest.raises(ls.InputError, match=r"is not a model.*load_pickle"):
            ls.load(path)
    with pytest.raises(ls.InputError, match="is not a model"):
        load({"version": 1}, {})


def test_the_unpacked_size_has_a_limit(load, monkeypatch):
    document, parts = unpacked("linear")
    monkeypatch.setattr(archive, "MOST_BYTES", 100_000)
    monkeypatch.setattr(archive, "MOST_DOCUMENT_BYTES", 10_000)
    assert load(document, parts | {"more": bytes(50_000)})
    with pytest.raises(ls.InputError, match="too large"):
        load(document, parts | {"more": bytes(100_000)})
    with pytest.raises(ls.InputError, match="too large"):
        load(document | {"more": " " * 10_000}, parts)
    with pytest.raises(ls.InputError, match="packed"):
        load(document, parts, zipfile.ZIP_BZIP2)
