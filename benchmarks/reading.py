"""Reading circuits and observables, beside Qiskit's own readers: `python -m benchmarks.reading`."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from qiskit import qasm2, qasm3
from qiskit.quantum_info import SparsePauliOp, random_pauli_list

import qkexpr as qx
from benchmarks.timing import best_time, print_table


def cases():
    """Name, file content, our reader and Qiskit's."""
    for layers in (2, 20):
        circuit = qx.ansatz("sim2", 10, layers)
        bound = circuit.assign_parameters(np.linspace(0.1, 3, circuit.num_parameters))
        size = f"{circuit.size()} gates"
        yield f"OpenQASM 3, {size}", qasm3.dumps(circuit), qx.load_circuit, qasm3.load
        yield f"OpenQASM 2, {size}", qasm2.dumps(bound), qx.load_circuit, qasm2.load
    for terms in (100, 10_000):
        labels = random_pauli_list(20, terms, seed=1, phase=False).to_labels()
        pairs = json.dumps([*zip(labels, np.linspace(-1, 1, terms).tolist(), strict=True)])
        yield f"JSON, {terms} terms", pairs, qx.load_observable, from_json


def from_json(path):
    return SparsePauliOp.from_list(json.loads(Path(path).read_bytes()))


def main():
    rows = []
    with TemporaryDirectory() as folder:
        path = Path(folder, "input")
        for name, content, *readers in cases():
            path.write_text(content, encoding="utf-8")
            ours, theirs = (1000 * best_time(partial(read, str(path))) for read in readers)
            rows.append({"file": name, "qkexpr ms": ours, "Qiskit ms": theirs})
    print_table(rows, "Reading a file")


if __name__ == "__main__":
    main()
