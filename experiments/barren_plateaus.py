"""Barren plateaus against expressibility (McClean et al., arXiv:1803.11173)."""

import click
import numpy as np
import pandas as pd

import qkexpr as qx
from experiments.common import COUNT, COUNTS, Experiment, experiment, new_figure


@experiment("barren_plateaus")
@click.option("--circuit", default="complex-block", show_default=True)
@click.option("--qubits", type=COUNTS, default="2..10", show_default=True)
@click.option("--layers", type=COUNTS, default="1,2,4,8,30", show_default=True)
@click.option("--points", type=COUNT, default=100, show_default=True)
def main(lab: Experiment, circuit: str, qubits: list[int], layers: list[int], points: int) -> None:
    """Gradient variance of ZZ against width and depth. No shots: --backend only routes.

    The default is a brick wall, in which ZZ stays local until the circuit is deep.
    """
    sizes = {"qubits": qubits, "layers": layers, "points": points, "states": 5 * points}
    table = qx.compare(circuit, skip="metric", **sizes, **lab.run("compare"))
    table = table.sort_values(["layers", "qubits"])
    shown = ["layers", "qubits", "kl", "gradient_variance", "gradient_variance_haar"]
    lab.save_table("barren_plateaus", table, [*shown, "shots_to_resolve"])
    if len(qubits) > 1:
        lab.save_table("rates", pd.DataFrame(_rates(rows) for _, rows in table.groupby("layers")))

    figure, [left, right] = new_figure(1, 2, (12, 4.4))
    qx.plot_gradient_variance(table, left)
    for width, rows in table.groupby("qubits"):
        if width >= max(qubits) - 6 and (max(qubits) - width) % 2 == 0:
            excess = rows["frame_potential_2"] / rows["frame_potential_2_haar"]
            right.plot(excess, rows["gradient_variance"], "o-", ms=4, label=f"{width} qubits")
    right.set(xscale="log", yscale="log", ylabel="variance of a gradient entry")
    right.set_xlabel("frame potential over Haar's (1 is a 2-design)")
    right.legend(frameon=False, fontsize=8)
    lab.save_figure("barren_plateaus", figure)


def _rates(rows: pd.DataFrame) -> dict[str, float]:
    """Halvings of the variance for each added qubit, over the wider half of the circuits."""
    wide = rows.tail(max(2, (len(rows) + 1) // 2))
    logs = np.log2(wide[["gradient_variance", "gradient_variance_haar"]].to_numpy(float))
    ours, haar = -np.polyfit(wide["qubits"], logs, 1)[0]
    return {"layers": wide["layers"].iloc[0], "halvings_per_qubit": ours, "two_design": haar}


if __name__ == "__main__":
    raise SystemExit(main())
