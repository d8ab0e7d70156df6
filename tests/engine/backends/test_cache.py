"""Kernels are kept on disk, and a cache that cannot be used never changes an answer."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np, lossmith as ls
from lossmith.engine.backends import compiler
compiles, original = [], compiler.object_code
compiler.object_code = lambda *arguments: compiles.append(1) or original(*arguments)
print(ls.mse(np.zeros(100), np.full(100, 3.0)), bool(compiles))
"""
COMPILED, LOADED = "9.0 True", "9.0 False"


def start(cache):
    environment = {**os.environ, "LOSSMITH_CACHE_DIR": str(cache)}
    command = [sys.executable, "-W", "error", "-c", SCRIPT]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def score(cache):
    return start(cache).communicate()[0].strip()


def test_a_later_process_loads_the_kernel(tmp_path):
    assert [score(tmp_path), score(tmp_path)] == [COMPILED, LOADED]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:200] + bytes(100) + data[300:], lambda data: data[:20]],
    ids=["overwritten", "cut"],
)
def test_a_damaged_kernel_is_rebuilt(tmp_path, damage):
    score(tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [score(tmp_path), score(tmp_path)] == [COMPILED, LOADED]


def test_without_a_writable_folder_it_compiles_in_memory(tmp_path):
    (tmp_path / "file").touch()
    assert score(tmp_path / "file" / "cache") == COMPILED
