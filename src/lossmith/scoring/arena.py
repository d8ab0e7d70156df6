"""Memory for the rows that a stream keeps.

Most of the time that it takes to copy a megabyte goes on faulting in its small pages. NumPy asks
for huge pages from 4 MB, so arrays of middling size are cut from larger blocks.
"""

import math
import threading
import weakref

import numpy as np
from numpy.typing import DTypeLike

from lossmith.inputs.columns import Array

_MIDDLING, _LARGEST_BLOCK = range(1 << 16, 1 << 22), 1 << 24  # in bytes

_latest = threading.local()  # its block, which lasts only while some array uses it


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Blocks double while they stay in use, so a single call takes little more than it needs."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size not in _MIDDLING:
        return np.empty(shape, dtype)
    block, start = (_latest.block(), _latest.end) if vars(_latest) else (None, 0)
    if block is None or start + size > len(block):
        doubled = 0 if block is None else min(2 * len(block), _LARGEST_BLOCK)
        block, start = np.empty(max(size, doubled), np.uint8), 0
    _latest.block, _latest.end = weakref.ref(block), start + size + -size % 64
    return block[start : start + size].view(dtype).reshape(shape)


def copied(x: Array) -> Array:
    if x.ndim < 2 or not x.flags.c_contiguous:
        return np.array(x)
    found = empty(x.shape, x.dtype)
    found[...] = x
    return found
