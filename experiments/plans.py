"""Gradient MSE against total shots for the three plans, on molecules and spin chains."""

import click
import numpy as np
import pandas as pd

import qkexpr as qx
from experiments.common import COUNT, COUNTS, Experiment, experiment, new_figure
from experiments.problems import random_point
from qkexpr.cli.options import NAMES


@experiment("plans")
@click.option("--repeats", type=COUNT, default=100, show_default=True)
@click.option("--total-shots", type=COUNTS, default="1e3,1e4,1e5,1e6", show_default=True)
@click.option("--hamiltonians", type=NAMES, default="h2,lih,ising,heisenberg", show_default=True)
@click.option("--qubits", type=COUNT, default=8, show_default=True, help="Of the spin chains.")
def main(
    lab: Experiment, repeats: int, total_shots: list[int], hamiltonians: list[str], qubits: int
) -> None:
    """One layer of efficient-su2, at a random point."""
    rng, tables = np.random.default_rng(lab.seed), {}
    figure, axes = new_figure(1, len(hamiltonians), squeeze=False)
    for name, ax in zip(hamiltonians, axes[0], strict=True):
        observable = qx.hamiltonian(name, qubits if name in ("ising", "heisenberg") else None)
        circuit = qx.ansatz("efficient-su2", observable.num_qubits)
        tables[name] = qx.error_study(
            circuit,
            observable,
            random_point(circuit, rng),
            rules="shift",
            plan=["even", "weighted", "best"],
            total_shots=total_shots,
            repeats=repeats,
            by="total",
            **lab.run(name),
        )
        qx.plot_mse_vs_shots(tables[name], ax)
        ax.set_title(f"{name}, {circuit.num_qubits} qubits", fontsize=10)
    table = pd.concat(tables, names=["hamiltonian"]).reset_index(0)
    shown = ["hamiltonian", "plan", "total_shots", "mse", "mse_se", "predicted_mse"]
    lab.save_table("plans", table, shown)
    lab.save_figure("plans", figure)


if __name__ == "__main__":
    raise SystemExit(main())
