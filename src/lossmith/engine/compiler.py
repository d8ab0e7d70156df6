"""Compile kernel source with Numba, and keep the machine code on disk.

Each kernel has a folder named by a digest of all that shapes its code. The folder is filled under
another name, sealed with a checksum and renamed into place, so that no process loads half a
kernel or a damaged one.
"""

import hashlib
import math
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import platformdirs

from lossmith.engine import lanes, vectormath
from lossmith.engine.threads import thread_count

Kernel = Callable[..., None]
ArrayType = tuple[str, int, str]  # an array's dtype, number of axes and layout

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_SCOPE = {**lanes.INTRINSICS, "LANES": lanes.LANES, "inf": math.inf}

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a compiler that is in mid-step
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def cache_folder() -> Path:
    return Path(os.environ.get("LOSSMITH_CACHE_DIR") or platformdirs.user_cache_dir("lossmith"))


@cache
def load_kernel(source: str, arrays: tuple[ArrayType, ...]) -> Kernel:
    """The compiled ``kernel(*arrays, rows)`` that the source defines."""
    name = "kernel_" + _digest(repr((source, arrays, _toolchain())).encode())
    thread_count()  # a fork that waited for the lock must not land in the import that this makes
    with _lock:
        try:
            return _load_or_build(cache_folder() / name, source, arrays)
        except (OSError, RuntimeError):  # Numba raises the latter when it cannot write a cache
            return _compile(name, source, arrays, folder=None)


def _load_or_build(folder: Path, source: str, arrays: tuple[ArrayType, ...]) -> Kernel:
    if folder.exists():
        if (folder / _seal(folder)).exists():
            return _compile(folder.name, source, arrays, folder)
        shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix="draft_", dir=folder.parent))
    try:
        (draft / "kernel.py").write_text(source)
        kernel = _compile(folder.name, source, arrays, draft)
        (draft / _seal(draft)).touch()
        if not folder.exists():  # another process may have been quicker
            draft.rename(folder)
        return kernel
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _compile(name: str, source: str, arrays: tuple[ArrayType, ...], folder: Path | None) -> Kernel:
    module = sys.modules.setdefault(f"lossmith_{name}", ModuleType(f"lossmith_{name}"))
    vars(module).update(_SCOPE)
    exec(compile(source, folder / "kernel.py" if folder else "<kernel>", "exec"), vars(module))
    types = [
        numba.types.Array(numba.from_dtype(np.dtype(dtype)), axes, layout)
        for dtype, axes, layout in arrays
    ]
    signature = (*types, numba.intp)
    dispatcher = numba.njit(signature, cache=folder is not None, **_OPTIONS)(module.kernel)
    kernel: Kernel = dispatcher.get_overload(signature)  # untyped, so read-only arrays pass too
    return kernel


def _seal(folder: Path) -> str:
    """The name of an empty file that vouches for the folder's contents."""
    files = sorted(path for path in folder.rglob("*.*") if path.is_file())
    return "seal_" + _digest(b"".join(path.read_bytes() for path in files))


@cache
def _toolchain() -> tuple[Any, ...]:
    processor = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features()
    return (
        [
            _digest(Path(file).read_bytes())
            for file in (lanes.__file__, vectormath.__file__, __file__)
        ],
        (sys.version, numba.__version__, llvmlite.__version__),
        (processor[0], processor[1].flatten(), numba.config.CPU_NAME, numba.config.CPU_FEATURES),
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
