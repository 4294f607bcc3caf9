"""The swap, compute-uncompute and Bell tests against exact fidelities, on the same pairs."""

import click
import pandas as pd

import qkexpr as qx
from experiments.common import COUNT, Experiment, experiment, new_figure

METHODS = ("compute-uncompute", "swap", "bell")


@experiment("fidelity_tests")
@click.option("--pairs", type=COUNT, default=300, show_default=True)
@click.option("--shots", type=COUNT, default=1000, show_default=True, help="For each pair.")
@click.option("--qubits", type=COUNT, default=2, show_default=True, help="Swap takes 2n + 1.")
def main(lab: Experiment, pairs: int, shots: int, qubits: int) -> None:
    """Measure the fidelities of an ansatz with controlled rotations (sim19) by each test."""
    circuit = qx.ansatz("sim19", qubits)
    figure, axes = new_figure(1, len(METHODS), sharey=True)
    rows = []
    for method, ax in zip(METHODS, axes, strict=True):
        table = qx.fidelities(circuit, pairs=pairs, method=method, shots=shots, **lab.run(method))
        qx.plot_fidelities(table, ax).set_title(method)
        errors = table["fidelity"] - table["exact"]
        rows.append(
            {
                "method": method,
                "bias": errors.mean(),
                "bias_se": errors.sem(),
                "rms_error": (errors**2).mean() ** 0.5,
                "rms_stderr": (table["stderr"] ** 2).mean() ** 0.5,
            }
        )
    lab.save_table("fidelity_tests", pd.DataFrame(rows))
    lab.save_figure("fidelity_tests", figure)


if __name__ == "__main__":
    raise SystemExit(main())
