"""Number the distinct values of an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossmith.errors import InputError

Array = NDArray[Any]


def factorise(values: Array) -> tuple[Array, Array]:
    """Each value's position among the distinct ones, and those in order."""
    labels, codes = np.unique(values, return_inverse=True)
    return codes, labels


def factorise_objects(values: Array) -> tuple[Array, Array]:
    """The same for Python objects, which stay in the order in which they first come."""
    items = values.ravel().tolist()
    try:
        places = {item: code for code, item in enumerate(dict.fromkeys(items))}
    except TypeError:
        raise InputError("An array holds lists or arrays. Pass them as one 2-D array.") from None
    codes = np.fromiter(map(places.__getitem__, items), np.int32, len(items))
    return codes.reshape(values.shape), np.fromiter(places, object, len(places))


def paired(first: Array, second: Array, size: int) -> tuple[Array, Array, Array]:
    """Codes for pairs of codes, the second being below `size`, and the two sides of each pair."""
    both = np.multiply(first, size, dtype=np.int64)
    both += second
    codes, pairs = factorise(both)
    return codes, *np.divmod(pairs, size)
