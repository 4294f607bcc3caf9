"""What the shot-by-shot path costs on this machine: pricing, and our share of a Sampler's run."""

import time
from unittest import mock

import numpy as np
from qiskit.primitives import BackendSamplerV2

import qkexpr as qx
from benchmarks.timing import print_table, timed


def problem(qubits: int) -> tuple:
    circuit = qx.ansatz("real-amplitudes", qubits)
    at = np.random.default_rng(qubits).uniform(0, 2 * np.pi, circuit.num_parameters)
    return circuit, qx.hamiltonian("ising", qubits), at


def price(qubits: int, **budget: int) -> dict:
    seconds, table = timed(
        lambda: qx.derivatives(*problem(qubits), **budget, backend="ibm:fake_fez", dry_run=True)
    )
    return {"qubits": qubits, "budget": str(budget), **table.to_dict("records")[0], "s": seconds}


def overhead(qubits: int, shots: int, repeats: int) -> dict:
    inside, real = [], BackendSamplerV2._run

    def run(sampler: BackendSamplerV2, pubs: list) -> object:
        start = time.perf_counter()
        result = real(sampler, pubs)
        inside.append(time.perf_counter() - start)
        return result

    def study() -> None:
        size = {"rules": "shift", "shots": shots, "repeats": repeats, "plan": "even"}
        qx.error_study(*problem(qubits), **size, backend="aer-sampler", seed=1)

    qx.error_study(*problem(qubits), rules="shift", shots=2, repeats=2, backend="aer-sampler")
    with mock.patch.object(BackendSamplerV2, "_run", run):
        seconds, _ = timed(study)
    sizes = {"qubits": qubits, "shots": shots, "repeats": repeats}
    return sizes | {"sampler_calls": len(inside), "s": seconds, "ours": 1 - sum(inside) / seconds}


def main() -> None:
    prices = [price(100, shots=1000), price(100, total_shots=10**6), price(10, shots=1000)]
    print_table(prices, "Pricing a gradient for a 156-qubit device (the first row starts cold)")
    studies = [overhead(2, 100, 1000), overhead(6, 1000, 50), overhead(12, 1000, 10)]
    print_table(studies, "An error study on aer-sampler; `ours` is the share outside the Sampler")


if __name__ == "__main__":
    main()
