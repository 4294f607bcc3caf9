"""Outcome distributions of ideal circuits, from as few statevectors as a task allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from qkexpr import exact
from qkexpr.arrays import Complexes, Floats, Ints, PauliCodes
from qkexpr.circuits.angles import AngleMap
from qkexpr.circuits.fidelity_tests import all_zeros
from qkexpr.circuits.lowering import lower
from qkexpr.circuits.template import Template, template_of
from qkexpr.runners import outcomes
from qkexpr.runners.outcomes import PIECE, Piece, at_each_origin, shifted
from qkexpr.runners.superposition import (
    HELD_AMPLITUDES,
    Expansion,
    Superposer,
    distinct_rows,
    expand,
)
from qkexpr.runners.tasks import Task


class Engine(NamedTuple):
    """What simulates pure states."""

    states: Callable[[Template, Floats], Complexes]
    distributions: Callable[[Template, Floats, Ints, PauliCodes], Floats]
    # (template, states) -> whether saving some of that many states is worth superposing the rest
    is_costly: Callable[[Template, int], bool]


@dataclass(frozen=True)
class PureSimulation:
    engine: Engine

    def pieces(self, task: Task) -> Iterator[Piece]:
        template = task.template
        if task.verdict is all_zeros and len(task.rows) > 8 and (task.bases == 3).all():
            halves = _halves(template)
            sides = [half.side(task.offsets) for half in halves]
            if sides and 2 * sum(len(side.expansion.parts) for side in sides) < len(task.rows):
                return self._overlaps(task, *sides)
        if self.engine.is_costly(template, len(task.origins) * len(task.offsets)):
            expansion = expand(template, task.offsets)
            if len(expansion.parts) < 0.75 * len(np.unique(task.rows)):
                return self._superposed(task, expansion)
        return outcomes.direct_pieces(task, partial(self.engine.distributions, template))

    def _superposed(self, task: Task, expansion: Expansion) -> Iterator[Piece]:
        template, weights = task.template, expansion.weights
        # A row's last part has all of its shifts. Rows that share that part should be neighbours.
        lasts = np.maximum.reduceat(weights.indices, weights.indptr[:-1])
        order = np.argsort(lasts[task.rows], kind="stable")

        @lru_cache(maxsize=1)
        def superposer(origins: range) -> Superposer:
            states = partial(self.engine.states, template)
            return Superposer(states, template.qubits, expansion, task.origins[origins])

        def simulate(origins: range, cells: Ints) -> Floats:
            fresh = np.diff(task.rows[cells], prepend=-1) != 0
            states = superposer(origins).states(task.rows[cells][fresh])
            rows = np.cumsum(fresh) - 1
            return exact.distributions_of(
                states, *at_each_origin(len(origins), rows, task.bases[cells])
            )

        state_share = 2**template.qubits * len(task.offsets) // len(task.rows)
        return outcomes.cut(task, simulate, order, state_share // 2 + template.columns)

    def _overlaps(self, task: Task, first: "_Side", second: "_Side") -> Iterator[Piece]:
        """All bits of BA|0> read 0 with probability |<B†0|A0>|², and the halves' states recur."""
        cells, dimension = np.arange(len(task.rows)), 2**task.template.qubits
        kets, bras = first.expansion, second.expansion
        load = (len(kets.parts) + len(bras.parts)) * dimension + len(cells)
        step, block = max(1, PIECE // load), max(1, HELD_AMPLITUDES // dimension)
        for origin in range(0, len(task.origins), step):
            origins = task.origins[origin : origin + step]
            products = np.empty((len(origins), len(kets.parts), len(bras.parts)), complex)
            for row in range(0, len(kets.parts), block):
                left = first.states(self.engine, origins, slice(row, row + block))
                for column in range(0, len(bras.parts), block):
                    right = second.states(self.engine, origins, slice(column, column + block))
                    np.conjugate(right, out=right)
                    products[:, row : row + block, column : column + block] = left @ right.mT
            amplitudes = np.array(
                [
                    (bras.weights @ (kets.weights @ some).T)[
                        second.which[task.rows], first.which[task.rows]
                    ]
                    for some in products
                ]
            )
            passing = np.minimum(abs(amplitudes) ** 2, 1)
            yield outcomes.verdict_piece(cells, origin, np.stack([passing, 1 - passing], axis=2))


class _Half(NamedTuple):
    template: Template
    columns: list[int]  # of the whole circuit, which `angles` turns into this template's
    angles: AngleMap

    def side(self, offsets: Floats) -> "_Side":
        distinct, which = distinct_rows(offsets[:, self.columns])
        return _Side(self, expand(self.template, distinct @ self.angles.slopes), which)


class _Side(NamedTuple):
    """The states that one half of a circuit takes in a task."""

    half: _Half
    expansion: Expansion
    which: Ints  # for each of the task's offsets, its row in the expansion

    def states(self, engine: Engine, origins: Floats, parts: slice) -> Complexes:
        """(origins, parts, 2**qubits)."""
        template, columns, angles = self.half
        rows = shifted(angles(origins[:, columns]), self.expansion.parts[parts])
        return engine.states(template, rows).reshape(len(origins), -1, 2**template.qubits)


@lru_cache(maxsize=16)
def _halves(template: Template) -> tuple[_Half, ...]:
    """What precedes the barrier nearest the middle, and the inverse of what follows it."""
    steps = template.steps
    barriers = [place for place, step in enumerate(steps) if step.name == "barrier"]
    if not barriers:
        return ()
    middle = min(barriers, key=lambda place: abs(2 * place + 1 - len(steps)))
    first, second = (
        template_of(template.qubits, template.columns, some).to_circuit()
        for some in (steps[:middle], steps[middle:])
    )
    return tuple(
        _Half(half, [parameter.index for parameter in angles.parameters], angles)
        for half, angles in map(lower, (first, second.inverse()))
    )
