"""What shots and a device's noise do to expressibility."""

import click
import pandas as pd

import qkexpr as qx
from experiments.common import COUNT, COUNTS, Experiment, experiment, new_figure

QUBITS = 4
CIRCUITS = {"sim1": 1, "sim14": 3}  # layers: one has no entanglement, and one is near Haar
METHODS = ("compute-uncompute", "swap")


@experiment("expressibility_noise", backend="aer:manila")
@click.option("--pairs", type=COUNT, default=1000, show_default=True)
@click.option("--shots", type=COUNTS, default="100,300,1000,3000,10000", show_default=True)
@click.option("--device-shots", type=COUNT, default=1000, show_default=True)
def main(lab: Experiment, pairs: int, shots: list[int], device_shots: int) -> None:
    """Score two circuits against shots on an ideal simulator, and then on the backend."""
    circuits = [qx.ansatz(name, QUBITS, layers) for name, layers in CIRCUITS.items()]
    ideal = {"pairs": pairs, "qubits": QUBITS, "backend": "statevector", "seed": lab.seed}
    blurred = pd.concat(
        qx.expressibility(circuit, method=method, shots=count, **ideal).assign(shots=count)
        for circuit in [*circuits, "haar"]
        for method in METHODS
        for count in shots
    )
    shown = ["circuit", "method", "shots", "kl", "kl_floor", "frame_potential_2"]
    lab.save_table("against_shots", blurred, [*shown, "frame_potential_2_se"])
    figure, axes = new_figure(1, len(METHODS), sharey=True)
    for method, ax in zip(METHODS, axes, strict=True):
        qx.plot_expressibility(blurred[blurred["method"] == method], ax, x="shots")
        ax.set(xscale="log", title=method)
    axes[0].get_legend().remove()
    axes[-1].legend(frameon=False, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    lab.save_figure("against_shots", figure)

    noisy = pd.concat(
        qx.expressibility(circuit, pairs=pairs, shots=device_shots, **lab.run(circuit.name))
        for circuit in circuits
    )
    device = ["kl_device", "kl_device_low", "kl_device_high", "self_fidelity"]
    lab.save_table("on_device", noisy, ["circuit", "backend", "kl", *device])
    figure, ax = new_figure()
    noisy.set_index("circuit").filter(["kl", "kl_device"]).plot.bar(ax=ax, rot=0)
    for bars in ax.containers:
        ax.bar_label(bars, fmt="%.2g")
    ax.set(ylabel="KL divergence from Haar", title=f"ideal, and on {lab.backend}")
    lab.save_figure("on_device", figure)


if __name__ == "__main__":
    raise SystemExit(main())
