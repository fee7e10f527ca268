"""Content hashes of immutable arrays."""

from hashlib import sha256
from weakref import finalize

import numpy as np

from taichi_pt.util.validation import Array

_array_digests: dict[int, str] = {}


def hash_array(array: Array) -> str:
    """Hash the dtype, shape and contents of `array`, which must be immutable.

    The digest is cached for the lifetime of the array.
    """
    if (key := id(array)) not in _array_digests:
        digest = sha256(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        _array_digests[key] = digest.hexdigest()
        finalize(array, _array_digests.pop, key)
    return _array_digests[key]
