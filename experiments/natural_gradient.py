"""Natural gradient against descent, on a circuit whose metric changes from point to point."""

import click
import numpy as np
import pandas as pd

import qkexpr as qx
from experiments.common import COUNT, Experiment, experiment, new_figure

CIRCUIT, OBSERVABLE = qx.ansatz("real-amplitudes", 3, 2), qx.hamiltonian("ising", 3)
# The metric of unentangled rotations is I/4, where these two rates give the same steps.
RATES = {"gd": 0.2, "qng": 0.05}


@experiment("natural_gradient")
@click.option("--runs", type=COUNT, default=20, show_default=True)
@click.option("--steps", type=COUNT, default=50, show_default=True)
@click.option("--shots", type=COUNT, default=10_000, show_default=True)
def main(lab: Experiment, runs: int, steps: int, shots: int) -> None:
    """The metric saves steps, and costs shots. Both methods get the same random starts."""
    table = pd.concat(
        qx.minimize(
            CIRCUIT,
            OBSERVABLE,
            method=method,
            learning_rate=rate,
            steps=steps,
            shots=shots,
            runs=runs,
            **lab.run(method),
        )
        for method, rate in RATES.items()
    )
    ground = np.linalg.eigvalsh(OBSERVABLE.to_matrix())[0]
    figure, axes = new_figure(1, 2, sharey=True)
    for spent, ax in zip(("step", "total_shots"), axes, strict=True):
        qx.plot_costs(table, spent, minimum=ground, ax=ax)
    lab.save_figure("natural_gradient", figure)
    lab.save_table("paths", table, show=False)
    shown = table[table["step"].isin([steps // 5, steps])].eval(f"error = exact_cost - {ground}")
    medians = shown.groupby(["method", "step"])[["total_shots", "error"]].median()
    lab.save_table("natural_gradient", medians.reset_index())


if __name__ == "__main__":
    raise SystemExit(main())
