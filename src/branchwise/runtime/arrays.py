"""Names for the array types that cross into kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]


def frozen(array: Array) -> Array:
    """Return a read-only view, so that a kernel compiles once whoever owns the memory."""
    view = array.view()
    view.flags.writeable = False
    return view
