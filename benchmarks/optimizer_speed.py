"""The wall time of 100 runs of 100 descent steps on 6 qubits, at 1000 shots a value.

Peers are timed on a few steps after a warm-up, and scaled up; compiling is left out. TensorCircuit
and Qulacs have no such optimiser, so they get the fastest loop that we could write on them.
"""

import numpy as np
from qiskit.primitives import BackendEstimatorV2
from qiskit_aer import AerSimulator

import qkexpr as qx
from benchmarks import derivative_peers, state_peers
from benchmarks.breadth.peers import Qulacs
from benchmarks.optimizer_peers import shifted
from benchmarks.optimizer_problems import grouped
from benchmarks.timing import best_time, print_table

RUNS, STEPS, SHOTS, RATE = 100, 100, 1000, 0.1


def pennylane(circuit, observable, starts):
    gradient = derivative_peers.lightning(circuit, observable, starts[0], SHOTS)
    return RUNS * STEPS * best_time(gradient)


def qiskit_algorithms(circuit, observable, starts):
    from qiskit_algorithms.gradients import ParamShiftEstimatorGradient

    precision = (len(observable.group_commuting(qubit_wise=True)) / SHOTS) ** 0.5
    gradient = ParamShiftEstimatorGradient(BackendEstimatorV2(backend=AerSimulator()), precision)
    return RUNS * STEPS * best_time(lambda: gradient.run(circuit, observable, starts[:1]).result())


def _batched_step(states_at, observable, points):
    """All runs at once: a matrix product turns states into each basis, and NumPy draws shots."""
    bases, shares, scores = grouped(observable)
    turns = np.array([np.eye(2), [[1, 1], [1, -1]], [[1, -1j], [1, 1j]], np.eye(2)])
    matrices = [np.ones((1, 1))] * len(bases)
    for codes in bases.T:
        matrices = [np.kron(turns[code], old) for code, old in zip(codes, matrices, strict=True)]
    # Outcomes with one score are drawn as one.
    merged = [np.unique(row.round(12), return_inverse=True) for row in scores]
    split, rng = np.maximum(shares * SHOTS, 1).round().astype(int), np.random.default_rng(1)

    def step():
        states, values = states_at(np.concatenate([shifted(point) for point in points])), 0
        for matrix, (levels, level_of), shots in zip(matrices, merged, split, strict=True):
            turned = states @ matrix.T
            chances = (turned.real**2 + turned.imag**2) @ np.eye(len(levels))[level_of]
            chances /= chances.sum(axis=1, keepdims=True)
            values += rng.multinomial(shots, chances) @ levels / shots
        return points - RATE * np.subtract(*values.reshape(RUNS, 2, -1).swapaxes(0, 1)) / 2

    return STEPS * best_time(step)


def tensorcircuit(circuit, observable, starts):
    import jax

    build = state_peers.tensorcircuit_builder(circuit)
    states = jax.jit(jax.vmap(lambda row: build(row).state()))
    return _batched_step(lambda rows: np.asarray(states(rows)), observable, starts)


def qulacs(circuit, observable, starts):
    return _batched_step(Qulacs(circuit).states, observable, starts)


def ours(backend, circuit, observable, starts):
    request = {"shots": SHOTS, "learning_rate": RATE, "backend": backend, "progress": False}
    qx.minimize(circuit, observable, starts, steps=1, **request)
    return best_time(
        lambda: qx.minimize(circuit, observable, starts, steps=STEPS, **request), warm=False
    )


def main():
    circuit, rows = qx.ansatz("real-amplitudes", 6, 2), []
    starts = np.random.default_rng(1).uniform(0, 2 * np.pi, (RUNS, circuit.num_parameters))
    for name in ("ising", "lih"):
        problem, row = (circuit, qx.hamiltonian(name, 6), starts), {"problem": name}
        row |= {backend: ours(backend, *problem) for backend in ("statevector", "aer")}
        peers = (pennylane, qiskit_algorithms, tensorcircuit, qulacs)
        rows.append(row | {peer.__name__: peer(*problem) for peer in peers})
    print_table(rows, "Seconds")


if __name__ == "__main__":
    main()
