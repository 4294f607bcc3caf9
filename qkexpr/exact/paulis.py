"""Pauli strings as the bit masks that `measure.py` works with."""

from functools import lru_cache

import numpy as np

from qkexpr.arrays import Ints, PauliCodes
from qkexpr.exact.layout import LANES


def masks(paulis: PauliCodes) -> tuple[Ints, Ints, Ints]:
    """Each string's flips and signs over the qubits, shifted up a bit, and its count of Ys."""
    bits = 2 << np.arange(paulis.shape[1])
    return ((paulis == 1) | (paulis == 2)) @ bits, (paulis >= 2) @ bits, (paulis == 2).sum(axis=1)


def sorted_terms(paulis: PauliCodes) -> Ints:
    """Per term: flips, signs, pivot, factor and place among `paulis`.

    The pivot is a flipped bit outside the lanes, or 0. Only indices where it is clear are summed,
    so it is cut out of the signs, and the factor is doubled.
    """
    return _sorted_terms(paulis.tobytes(), paulis.shape[1])


@lru_cache(maxsize=16)
def _sorted_terms(codes: bytes, qubits: int) -> Ints:
    flips, signs, ys = masks(np.frombuffer(codes, np.uint8).reshape(-1, qubits))
    flips, signs = flips | ys & 1, signs | ys & 1
    pivot = (1 << np.frexp(flips)[1].astype(np.int64) >> 1) & -LANES
    signs = np.where(pivot, signs & pivot - 1 | signs >> 1 & -pivot, signs)
    factor = (1 - (ys & 2)) * np.where(pivot, 2, 1)
    table = np.column_stack([flips, signs, pivot, factor, np.arange(len(ys))])
    return table[np.lexsort([signs, flips])]
