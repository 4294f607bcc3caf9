"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and cache on disk."""
    return njit(nogil=True, cache=True, error_model="numpy")(function)
