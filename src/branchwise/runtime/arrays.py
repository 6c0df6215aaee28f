"""Names for the array types that cross into kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return an empty array that starts on a cache line, so that no vector of it straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(n_bytes + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % 64)


def frozen(array: Array) -> Array:
    """Return a read-only view, so that a kernel compiles once whoever owns the memory."""
    view = array.view()
    view.flags.writeable = False
    return view
