"""Names for the array types in signatures."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
# One Pauli per qubit along the last axis, qubit 0 first: 0 = I, 1 = X, 2 = Y, 3 = Z.
PauliCodes = NDArray[np.uint8]
