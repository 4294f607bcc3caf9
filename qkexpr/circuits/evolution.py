"""exp(-i t H) as single Pauli rotations, exactly."""

import numpy as np
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparseObservable, SparsePauliOp

from qkexpr.arrays import Complexes
from qkexpr.errors import InputError

MAX_DIAGONALISED_QUBITS = 6


def commuting_terms(gate: PauliEvolutionGate) -> tuple[SparsePauliOp, Complexes | None]:
    """Commuting terms D and a change of basis V (None if not needed) with H = V D V†.

    Qiskit's `Statevector` takes the gate as the true exponential while its transpiler takes a
    product formula. We take the exponential, so that every backend runs the same unitary.
    """
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    terms = SparsePauliOp.sum(
        [
            SparsePauliOp.from_sparse_observable(part)
            if isinstance(part, SparseObservable)
            else part
            for part in parts
        ]
    ).simplify(atol=0, rtol=0)
    x, z = terms.paulis.x.astype(float), terms.paulis.z.astype(float)
    if not ((x @ z.T + z @ x.T) % 2).any():
        return terms, None
    if terms.num_qubits > MAX_DIAGONALISED_QUBITS:
        raise InputError(
            f"{gate.name} evolves {terms.num_qubits} qubits under terms that do not commute, which"
            f" is exact only up to {MAX_DIAGONALISED_QUBITS} qubits; pass circuit.decompose() to"
            " use its product formula"
        )
    energies, basis = np.linalg.eigh(terms.to_matrix())
    return SparsePauliOp.from_operator(np.diag(energies), atol=1e-14, rtol=0), basis
