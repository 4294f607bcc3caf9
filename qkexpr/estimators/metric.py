"""The Fubini-Study metric as a stencil over overlaps."""

import numpy as np
from scipy.sparse import csr_array

from qkexpr import exact
from qkexpr.arrays import Floats, spans
from qkexpr.circuits.fidelity_tests import lowered_test
from qkexpr.circuits.lowering import Lowered
from qkexpr.circuits.observables import PauliSum
from qkexpr.estimators.cones import Cones
from qkexpr.estimators.expansion import Entry, check_size
from qkexpr.estimators.plans import Plan
from qkexpr.estimators.rules import Rule
from qkexpr.estimators.stencils import Stencil
from qkexpr.estimators.targets import Target
from qkexpr.runners.tasks import Draw, Task

_MOST_AMPLITUDES = 2**25  # held at once for a matrix product


class Metric(Target):
    """F_jk = ½ ∂²P(a, b)/∂a_j ∂b_k at a = b, where P is the overlap of the two states.

    Each half of the compute-uncompute test thus carries one gradient stencil, and offsets list
    the first half's angles, then the second's. A shot scores ±1, so ½ P = ¼ (1 + score).
    """

    def __init__(self, lowered: Lowered, entries: tuple[Entry, ...]):
        verdict = PauliSum(np.full((1, 1), 3, np.uint8), np.array([0.25]))
        super().__init__(lowered, verdict, entries)

    def task(self, plan: Plan, points: Floats, draws: list[Draw], squares: bool) -> Task:
        test, origins = lowered_test(self.lowered.template), self.lowered.angles(points)
        offsets = plan.stencil.offsets @ csr_array(test.columns.slopes)
        bases = np.tile(test.basis, (len(plan.rows), 1))
        both = test.angles(origins, origins)
        return Task(test.template, both, offsets, plan.rows, bases, draws, test.verdict, False)

    def _means(self, offsets: Floats, origins: Floats) -> Floats | None:
        template = self.lowered.template
        if template.qubits > exact.MAX_QUBITS:
            return None
        halves = offsets.reshape(2 * len(offsets), template.columns)
        places: dict[bytes, int] = {}
        pairs = np.array([places.setdefault(half.tobytes(), len(places)) for half in halves], int)
        moves = halves[np.unique(pairs, return_index=True)[1]]
        overlaps = np.empty((len(offsets), len(origins)))
        for place, origin in enumerate(origins):
            if len(moves) < len(offsets) and len(moves) << template.qubits <= _MOST_AMPLITUDES:
                states = exact.states(template, origin + moves)
                overlaps[:, place] = abs((states.conj() @ states.T)[pairs[::2], pairs[1::2]]) ** 2
            else:
                first, second = origin + halves[::2], origin + halves[1::2]
                overlaps[:, place] = exact.overlaps(template, first, second)
        return overlaps / 2 - 0.25

    def _stencil(self, point: Floats, rule: Rule, coned: bool, spread: bool) -> Stencil:
        used, sides = np.unique(self.entries, return_inverse=True)
        slopes = Target(self.lowered, self.observable, tuple((place,) for place in used.tolist()))
        pieces = slopes._pieces(point, rule, Cones(self.observable), spread)
        counts = np.bincount(pieces.entries, minlength=len(used))
        starts, (left, right) = np.cumsum(counts) - counts, sides.reshape(-1, 2).T
        check_size(int(counts[left] @ counts[right]), pieces.moves.shape[1])

        entries, first = spans(starts[left], counts[left])
        owners, second = spans(starts[right][entries], counts[right][entries])
        entries, first = entries[owners], first[owners]
        weights = pieces.weights[first] * pieces.weights[second]
        # P is symmetric, and a state's overlap with itself is 1 without any shots.
        low, high = np.sort([pieces.rows[first], pieces.rows[second]], axis=0)
        known, size = low == high, max(len(pieces.moves), 1)
        constant = np.bincount(entries, weights * known, len(self.entries)).astype(float) / 4
        pairs, readings = np.unique((low * size + high)[~known], return_inverse=True)
        shape = len(self.entries), len(pairs)
        matrix = csr_array((weights[~known], (entries[~known], readings)), shape)
        matrix.eliminate_zeros()
        needed = np.unique(matrix.indices)
        offsets = np.hstack([pieces.moves[half] for half in np.divmod(pairs[needed], size)])
        rows = np.arange(len(needed))
        return Stencil(offsets, rows, 0 * rows, np.ones((1, 1)), matrix[:, needed], constant)
