"""Kernels that measure states.

They see a state of n qubits as a real vector over n + 1 bits, of which the lowest tells a real
part from an imaginary one. A Pauli string is then a mask of bits to flip and a mask of signs.
"""

from qkexpr.arrays import Floats, Ints, PauliCodes
from qkexpr.exact.jit import bare_kernel
from qkexpr.exact.lanes import flipped, item, lane, load, put, signs, spread, store, total
from qkexpr.exact.layout import LANES


@bare_kernel
def pauli_means(states: Floats, terms: Ints, work: Floats, out: Floats) -> None:
    """Fill `out` (rows, terms) from the table of `paulis.sorted_terms`.

    Terms with equal flips share one array of products. It is summed by folding it in half again
    and again, and neighbouring terms share the folds over the high bits in which their signs agree.
    """
    size = states.shape[1]
    for row in range(states.shape[0]):
        state, last_flips, last_signs = row * size, -1, 0
        for term in range(terms.shape[0]):
            flips, mask = item(terms, 5 * term), item(terms, 5 * term + 1)
            pivot = item(terms, 5 * term + 2)
            length = size >> 1 if pivot else size  # a product and its mirror image are equal
            changed = mask ^ last_signs
            if flips != last_flips:
                changed = size
                for k in range(0, length, LANES):
                    j = k + (k & -pivot)
                    partner = flipped(load(states, state + (j ^ flips & -LANES)), flips)
                    store(work, k, load(states, state + j) * partner)
            at = 0
            while length > LANES:
                half = length >> 1
                if changed >= half:
                    sign = spread(-1.0 if mask & half else 1.0)
                    for k in range(at, at + half, LANES):
                        store(work, k + length, load(work, k) + sign * load(work, k + half))
                at, length = at + length, half
            mean = total(load(work, at) * signs(mask, 0)) * item(terms, 5 * term + 3)
            put(out, row * out.shape[1] + item(terms, 5 * term + 4), mean)
            last_flips, last_signs = flips, mask


@bare_kernel
def outcome_probabilities(
    states: Floats,
    rows: Ints,
    cells: Ints,
    bases: PauliCodes,
    starts: Ints,
    work: Floats,
    out: Floats,
) -> None:
    """Write the distribution of `states[rows[k]]` in `bases[cells[k]]` at `starts[cells[k]]`."""
    size, qubits = states.shape[1], bases.shape[1]
    for entry in range(cells.shape[0]):
        cell = item(cells, entry)
        source, at, measured, scale = states, item(rows, entry) * size, 0, 1.0
        for qubit in range(qubits):
            code, bit = item(bases, cell * qubits + qubit), 2 << qubit
            if code:
                measured |= bit
            if code == 0 or code == 3:  # noqa: SIM109 (a tuple compiles slowly)
                continue
            # To the X basis by (a + b, b - a), to the Y basis by (a - ib, b - ia).
            flips, mask = (bit, bit) if code == 1 else (bit | 1, 1)
            up, down = signs(mask, 0), signs(mask, bit & -LANES)
            if bit < LANES:
                for j in range(0, size, LANES):
                    a = load(source, at + j)
                    store(work, j, a + up * flipped(a, flips))
            else:
                for k in range(0, size >> 1, LANES):
                    j = k + (k & -bit)
                    a, b = load(source, at + j), load(source, at + j + bit)
                    store(work, j, a + up * flipped(b, flips))
                    store(work, j + bit, b + down * flipped(a, flips))
            source, at, scale = work, 0, scale / 2

        # A vector holds four amplitudes: the outcomes of qubits 0 and 1.
        first, second = measured >> 1 & 1, measured >> 2 & 1
        second <<= first
        kept, summed = measured & -LANES, (size - 1) & ~measured & -LANES
        place, outcome = item(starts, cell), 0
        while True:
            sums, other = spread(0.0), 0
            while True:
                a = load(source, at + outcome + other)
                sums = sums + a * a
                other = (other - summed) & summed
                if not other:
                    break
            sums = (sums + flipped(sums, 1)) * spread(scale)
            if not first:
                sums = sums + flipped(sums, 2)
            if not second:
                sums = sums + flipped(sums, 4)
            put(out, place, lane(sums, 0))
            put(out, place + first, lane(sums, 2))
            put(out, place + second, lane(sums, 4))
            put(out, place + first + second, lane(sums, 6))
            place += first + second + 1
            outcome = (outcome - kept) & kept
            if not outcome:
                break
