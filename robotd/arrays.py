"""Names for numpy arrays by the type of their elements."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.int32]  # as kernels store them
Slots = NDArray[np.intp]  # positions, as numpy's searches and sorts give them
Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]  # hashes that identify something across builds
Mask = NDArray[np.bool_]
Records = NDArray[np.void]  # of a structured type
