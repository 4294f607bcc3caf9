"""Advice, comparisons, study files and run folders. No other tool has these."""

from functools import partial
from itertools import count
from pathlib import Path

import qkexpr as qx
from benchmarks.breadth.case import Case
from benchmarks.derivatives import problem
from benchmarks.studies import TINY

_folders = (f"folder-{number}" for number in count())


def new_study():
    return qx.run_study("study.toml", out=next(_folders), workers=1)


def cases():
    for name, molecule, layers in ("real-amplitudes", "h2", 1), ("efficient-su2", "lih", 2):
        observable = qx.hamiltonian(molecule)
        circuit = qx.ansatz(name, observable.num_qubits, layers)
        job = f"{molecule}, {circuit.num_parameters} parameters"
        yield Case("advise", job, partial(qx.advise, circuit, observable, mse=1e-3))
    for circuits, qubits in (2, 4), (19, 6):
        ours = partial(qx.compare, [f"sim{n + 1}" for n in range(circuits)], qubits=qubits)
        yield Case("compare", f"{circuits} circuits, {qubits} qubits", ours)
    for cells in 4, 1000:
        Path("study.toml").write_text(TINY.format(seeds=cells // 4))
        yield Case("run_study", f"{cells} tiny cells", new_study)
    for qubits, repeats in (4, 10), (8, 1000):
        out = next(_folders)
        table = qx.error_study(*problem(qubits), shots=100, repeats=repeats, by="repeat", out=out)
        job = f"a finished run, {len(table)} rows"
        yield Case("load_run", job, lambda out=out: qx.load_run(out).results)
        for function in qx.reanalyze, qx.resume, qx.status, qx.cancel:
            yield Case(function.__name__, job, partial(function, out))
