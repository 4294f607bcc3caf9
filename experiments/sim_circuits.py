"""The 19 circuits of Sim, Johnson and Aspuru-Guzik (arXiv:1905.10876), at 4 qubits."""

import click
import pandas as pd

import qkexpr as qx
from experiments.common import COUNT, COUNTS, Experiment, experiment, new_figure
from qkexpr.data import data_path

QUBITS = 4
PUBLISHED_PAIRS = 5000


@experiment("sim_circuits")
@click.option("--states", type=COUNT, default=2000, show_default=True)
@click.option("--layers", type=COUNTS, default="1..5", show_default=True)
@click.option("--shots", type=COUNT, help="Measure each pair on the backend.  [default: exact]")
def main(lab: Experiment, states: int, layers: list[int], shots: int | None) -> None:
    """Score every circuit at every depth, and repeat the paper's values at its own sample size."""
    known = pd.read_csv(data_path("sim2019.csv"))
    rows, repeated = [], []
    for number in range(1, 20):
        for depth in dict.fromkeys(layers):
            circuit = qx.ansatz(f"sim{number}", QUBITS, depth)
            run = lab.run(f"sim{number}-{depth}") | {"seed": lab.seed + len(rows)}
            run |= {} if shots else {"out": None}  # the seed repeats an exact score at once
            rows.append(qx.expressibility(circuit, states=states, shots=shots, **run))
            paper = qx.expressibility(circuit, pairs=PUBLISHED_PAIRS, seed=run["seed"])
            repeated.append({"layers": depth, "kl_5000_pairs": paper["kl_equal_width"].item()})
    table = pd.concat(rows, ignore_index=True).join(pd.DataFrame(repeated))
    table = table.merge(known, how="left", on=["circuit", "layers"])
    lab.save_table("sim_circuits", table, ["circuit", "layers", "kl", "kl_low", "kl_high"])

    published = table.dropna(subset="published_kl")
    beside = ["published_kl", "kl_5000_pairs", "kl_sd_5000", "published_q", "entanglement"]
    lab.save_table("published", published[["circuit", "layers", *beside]])
    figure, [left, right] = new_figure(1, 2, (12, 4.6), width_ratios=[3, 2])
    qx.plot_expressibility(table, left)
    spread = published["kl_sd_5000"] * 2**0.5  # both values are samples
    right.errorbar(published["published_kl"], published["kl_5000_pairs"], spread, fmt="o", ms=3)
    right.plot([0.002, 1], [0.002, 1], color="black", linewidth=0.8)
    right.set(xscale="log", yscale="log", xlabel="published KL", ylabel="ours, at 5000 pairs")
    lab.save_figure("sim_circuits", figure)


if __name__ == "__main__":
    raise SystemExit(main())
