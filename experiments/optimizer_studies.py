"""The two optimiser studies of Mari, Bromley and Killoran (2021)."""

import click
import pandas as pd

import qkexpr as qx
from experiments.common import COUNT, COUNTS, Experiment, experiment, new_figure
from experiments.problems import MARI

CIRCUIT, OBSERVABLE, POINT = MARI
PROBLEM = CIRCUIT, OBSERVABLE, [0.1, 0.15, *POINT[2:]]
TRAINED = ["theta[0]", "theta[1]"]
STUDIES = {"shift": (0.4, "shift:1"), "clip": (0.15, "clip:0.2")}  # the rate and the regulariser
METHODS = ("gd", "newton", "diagonal-newton")
ARRIVED = -0.85  # the minimum is -0.874


@experiment("optimizer_studies")
@click.option("--runs", type=COUNT, default=20, show_default=True)
@click.option("--steps", type=COUNT, default=50, show_default=True)
@click.option("--shots", type=COUNTS, default="10,100,1000", show_default=True)
def main(lab: Experiment, runs: int, steps: int, shots: list[int]) -> None:
    """Per circuit run, Newton loses to descent in the first study and wins in the second."""
    contours = qx.landscape(*PROBLEM, wrt=TRAINED, ranges=(-3.7, 3.7))
    tables = []
    for study, (rate, regularizer) in STUDIES.items():
        figure, axes = new_figure(2, len(shots), squeeze=False, sharey="row")
        for count, (above, below) in zip(shots, axes.T, strict=True):
            table = pd.concat(
                qx.minimize(
                    *PROBLEM,
                    wrt=TRAINED,
                    method=method,
                    learning_rate=rate,
                    regularizer=None if method == "gd" else regularizer,
                    steps=steps,
                    shots=count,
                    runs=runs,
                    **lab.run(f"{study}-{method}-{count}"),
                )
                for method in METHODS
            )
            qx.plot_costs(table, "circuits", ax=above).set_title(f"{count:,} shots a circuit")
            qx.plot_paths(table[table["run"] == 0], contours, ax=below)
            tables.append(table.assign(study=study, shots=count))
        lab.save_figure(study, figure)

    table, keys = pd.concat(tables), ["study", "shots", "method"]
    lab.save_table("paths", table, show=False)
    medians = table.groupby([*keys, "step"], sort=False)[["circuits", "exact_cost"]].median()
    arrivals = medians[medians["exact_cost"] < ARRIVED].reset_index().groupby(keys)
    ends = medians.groupby(keys, sort=False)[["exact_cost"]].last()
    summary = ends.join(arrivals[["step", "circuits"]].first().add_prefix("arrival_"))
    lab.save_table("optimizer_studies", summary.reset_index())


if __name__ == "__main__":
    raise SystemExit(main())
