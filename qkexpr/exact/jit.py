"""How every kernel is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit, types


def kernel(function: Callable[..., Any], signature: tuple | None = None) -> Any:
    """Compile on first use (at once, given a signature), without the GIL, and cache on disk."""
    compiler = partial(njit, signature, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return compiler()(function)


def kernel_of(*signature: types.Type) -> Callable[[Callable[..., Any]], Any]:
    """A kernel with one signature, so that no layout or read-only flag compiles it again."""
    return partial(kernel, signature=signature)


def reads(item: types.Type, dimensions: int = 1, layout: str = "C") -> types.Array:
    return types.Array(item, dimensions, layout, readonly=True)
