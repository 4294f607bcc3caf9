"""Exact samples of an ensemble: its fidelities and its entanglement, from one set of states."""

from typing import NamedTuple

import numpy as np

from qkexpr.arrays import Complexes, Floats
from qkexpr.ensembles.all_pairs import Tally, plan_blocks
from qkexpr.ensembles.samples import Reference, Sample, from_fidelities
from qkexpr.ensembles.sources import Advance, Ensemble, paired_fidelities
from qkexpr.exact import marginals_of


class Simulated(NamedTuple):
    sample: Sample
    entanglement: Floats  # of each state


def meyer_wallach(states: Complexes) -> Floats:
    """Q = 2 (1 − the qubits' mean purity) = 1 − the mean squared length of their Bloch vectors."""
    lengths = (marginals_of(states) ** 2).sum(axis=2)
    return np.clip(1 - lengths.mean(axis=1), 0, 1).round(12)  # so product states give 0


def simulate_all_pairs(
    ensemble: Ensemble,
    rng: np.random.Generator,
    states: int,
    reference: Reference,
    advance: Advance,
) -> Simulated:
    sizes, dtype = plan_blocks(states, 2**ensemble.qubits)
    tally, entanglement = Tally(sizes, reference), []
    block: Complexes = np.empty((sizes[0], 2**ensemble.qubits), dtype)
    for size in sizes:
        filled = 0
        for count in ensemble.batches(size, advance):
            batch = ensemble.states(rng, count)
            entanglement.append(meyer_wallach(batch))
            block[filled : filled + count] = batch
            filled += count
            del batch  # before the next is made
        tally.add(block[:size])
    return Simulated(tally.sample(), np.concatenate(entanglement))


def simulate_pairs(
    ensemble: Ensemble, rng: np.random.Generator, pairs: int, reference: Reference, advance: Advance
) -> Simulated:
    fidelities, entanglement = [], []
    for count in ensemble.batches(2 * pairs, advance):
        batch = ensemble.states(rng, count)
        fidelities.append(paired_fidelities(batch))
        entanglement.append(meyer_wallach(batch))
    sample = from_fidelities(np.concatenate(fidelities), reference)
    return Simulated(sample, np.concatenate(entanglement))
