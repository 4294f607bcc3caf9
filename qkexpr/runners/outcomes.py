"""A task's outcome distributions, in pieces of bounded size."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qkexpr.arrays import Floats, Ints, PauliCodes
from qkexpr.runners.tasks import Task, Verdict

# (angles, each cell's row, each cell's basis) -> the cells' distributions, end to end, with the
# lowest measured qubit as the least significant bit.
Simulation = Callable[[Floats, Ints, PauliCodes], Floats]

_PIECE = 2**22  # probabilities or angles held at once, unless a single cell has more
_REMEMBERED_BYTES = 2**27


class Piece(NamedTuple):
    """The distributions of some cells at some origins. A verdict counts as one bit, 0 if passed."""

    cells: slice
    first_origin: int
    probabilities: Floats  # (origins, the cells' outcomes end to end)
    starts: Ints  # (cells + 1,)
    measured: Ints  # (cells,): a bit for each measured qubit


class Outcomes:
    """Simulates tasks, and remembers the latest so that shots and their means share the work."""

    def __init__(self) -> None:
        self._known: OrderedDict[tuple, list[Piece]] = OrderedDict()
        self._sizes: dict[tuple, int] = {}
        self._bytes = 0

    def pieces(self, task: Task, simulation: Simulation) -> Iterator[Piece]:
        arrays = (task.origins, task.offsets, task.rows, task.bases)
        size = sum(array.nbytes for array in arrays)
        if size > _REMEMBERED_BYTES:
            yield from pieces(task, simulation)
            return
        key = (task.template, task.verdict, len(task.origins), *(a.tobytes() for a in arrays))
        if key in self._known:
            self._known.move_to_end(key)
            yield from self._known[key]
            return
        kept = []
        for piece in pieces(task, simulation):
            size += piece.probabilities.nbytes
            if size <= _REMEMBERED_BYTES:
                kept.append(piece)
            yield piece
        if size <= _REMEMBERED_BYTES:
            self._known[key], self._sizes[key] = kept, size
            self._bytes += size
            while self._bytes > _REMEMBERED_BYTES:
                self._bytes -= self._sizes.pop(self._known.popitem(last=False)[0])


def pieces(task: Task, simulation: Simulation) -> Iterator[Piece]:
    measured = bit_masks(task.bases)
    sizes = np.int64(1) << np.bitwise_count(measured).astype(np.int64)
    loads = np.concatenate([[0], np.cumsum(sizes + task.template.columns)])
    first = 0
    while first < len(sizes):
        last = max(first + 1, int(np.searchsorted(loads, loads[first] + _PIECE, "right")) - 1)
        cells, step = slice(first, last), max(1, _PIECE // int(loads[last] - loads[first]))
        starts = np.concatenate([[0], np.cumsum(sizes[cells])])
        for origin in range(0, len(task.origins), step):
            probabilities = _simulate(task, simulation, cells, task.origins[origin : origin + step])
            piece = Piece(cells, origin, probabilities, starts, measured[cells])
            yield piece if task.verdict is None else _judged(piece, task.verdict)
        first = last


def bit_masks(flags: np.ndarray) -> Ints:
    """For each row, an integer whose bit q is set where column q is not zero."""
    return (flags != 0) @ (1 << np.arange(flags.shape[1], dtype=np.int64))


def _simulate(task: Task, simulation: Simulation, cells: slice, origins: Floats) -> Floats:
    used, rows = np.unique(task.rows[cells], return_inverse=True)
    count = len(origins)
    angles = (origins[:, None] + task.offsets[used]).reshape(count * len(used), origins.shape[1])
    all_rows = (len(used) * np.arange(count)[:, None] + rows).ravel()
    return simulation(angles, all_rows, np.tile(task.bases[cells], (count, 1))).reshape(count, -1)


def _judged(piece: Piece, verdict: Verdict) -> Piece:
    sizes, origins = np.diff(piece.starts), len(piece.probabilities)
    if (sizes == sizes[0]).all():
        judged = piece.probabilities.reshape(-1, sizes[0]) @ _judge(verdict, int(sizes[0]))
    else:
        parts = np.split(piece.probabilities, piece.starts[1:-1], axis=1)
        judged = np.hstack([part @ _judge(verdict, part.shape[1]) for part in parts])
    return piece._replace(
        probabilities=judged.reshape(origins, -1),
        starts=2 * np.arange(len(sizes) + 1),
        measured=np.ones(len(sizes), np.int64),
    )


@lru_cache(maxsize=4)
def _judge(verdict: Verdict, size: int) -> Floats:
    """(outcomes, 2): whether each passes, and whether it fails."""
    octets = np.arange(size, dtype="<u4").view(np.uint8).reshape(size, 4)
    bits = np.unpackbits(octets, axis=1, count=size.bit_length() - 1, bitorder="little")
    passed = verdict(bits.view(bool))
    return np.stack([passed, ~passed], axis=1).astype(float)
