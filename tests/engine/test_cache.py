"""Kernels are kept on disk, and a cache that cannot be used never changes an answer."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np, lossmith as ls
from numba.core import event
with event.install_recorder("numba:compile") as compiles:
    print(ls.mse(np.zeros(100_000), np.full(100_000, 3.0)), bool(compiles.buffer))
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


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
def test_a_damaged_kernel_is_rebuilt(tmp_path, pattern):
    score(tmp_path)
    (file,) = tmp_path.rglob(pattern)
    data = file.read_bytes()
    file.write_bytes(data[:200] + bytes(100) + data[300:])
    assert [score(tmp_path), score(tmp_path)] == [COMPILED, LOADED]


def test_without_a_writable_folder_it_compiles_in_memory(tmp_path):
    (tmp_path / "file").touch()
    assert score(tmp_path / "file" / "cache") == COMPILED
