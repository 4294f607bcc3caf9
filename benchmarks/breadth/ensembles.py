"""Sampled states. No peer is asked to bin or score them, which is work that only qkexpr does."""

from functools import partial

import qkexpr as qx
from benchmarks.breadth.case import Case, Part
from benchmarks.breadth.peers import Qulacs, sampler
from benchmarks.state_peers import PEERS
from tests.random_circuits import random_values

STATES = 2000


def cases():
    for qubits in 4, 12:
        circuit, job = qx.ansatz("sim14", qubits, 2), f"{qubits} qubits, {STATES} states"
        few, every = random_values(circuit, 20), random_values(circuit, STATES)
        peers = {"Qulacs": Part(partial(PEERS["qulacs"](circuit), few), STATES / len(few))}
        if qubits == 4:
            peers["TensorCircuit"] = partial(PEERS["tc-states"](circuit), every)
        yield Case("fidelities", job, partial(qx.fidelities, circuit, pairs=STATES // 2), peers)
        for function in qx.expressibility, qx.fidelity_histogram:
            yield Case(function.__name__, job, partial(function, circuit, states=STATES), peers)
        peers = peers | {"Qulacs": Part(partial(Qulacs(circuit).states, few), STATES / len(few))}
        yield Case("bloch_vectors", job, partial(qx.bloch_vectors, circuit, states=STATES), peers)
    for qubits, backend in (4, "aer"), (10, "aer"), (4, "aer:manila"):
        circuit = qx.ansatz("sim2", qubits, 2)
        test = qx.compute_uncompute_test(circuit)
        peers = {"Aer": Part(sampler(test, random_values(test, 10), 1000, backend), 20)}
        ours = partial(qx.fidelities, circuit, pairs=200, shots=1000, backend=backend)
        yield Case("fidelities", f"{qubits} qubits, 200 × 1000 shots, {backend}", ours, peers)
