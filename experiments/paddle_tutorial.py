"""The Paddle Quantum tutorial "Expressibility of Quantum Neural Network", figure by figure."""

import click
import pandas as pd

import qkexpr as qx
from experiments.common import COUNT, Experiment, experiment, new_figure
from qkexpr.data import data_path

BINS = 50
ONE_QUBIT = ("ry", "ry-rz", "ry-rz-ry")
SHOWN = ["circuit", "layers", "published_kl", "kl_equal_width", "kl_sd_1000"]


@experiment("paddle_tutorial")
@click.option("--states", type=COUNT, default=2000, show_default=True)
@click.option("--shots", type=COUNT, help="Measure each pair on the backend.  [default: exact]")
@click.option("--frames", type=COUNT, default=48, show_default=True, help="Of each GIF.")
def main(lab: Experiment, states: int, shots: int | None, frames: int) -> None:
    """Three Bloch spheres, Haar's histograms, the six KL values and the depth plot."""
    table = six_values(lab, states, shots)
    lab.save_table("paddle_tutorial", table, [*SHOWN, "kl", "kl_low", "kl_high", "kl_device"])
    depth(lab, states, table)
    spheres(lab, states, frames)
    haar_histograms(lab, states)


def six_values(lab: Experiment, states: int, shots: int | None) -> pd.DataFrame:
    """By the tutorial's protocol: independent pairs, on 50 bins."""
    published = pd.read_csv(data_path("paddle_tutorial.csv"))
    figure, axes = new_figure(2, 3)
    rows = []
    for case, ax in zip(published.itertuples(), axes.flat, strict=True):
        circuit = qx.ansatz(case.circuit, case.qubits, case.layers)
        run = lab.run(f"{case.circuit}-{case.layers}") | {"seed": lab.seed + case.Index}
        rows.append(qx.expressibility(circuit, pairs=states // 2, shots=shots, bins=BINS, **run))
        histogram = qx.load_run(run["out"]).tables["histogram"].query("binning == 'equal-width'")
        qx.plot_fidelity_histogram(histogram, ax, label=case.circuit)
        ax.set_title(f"qubits: {case.qubits}, layers: {case.layers}", fontsize=10)
    lab.save_figure("histograms", figure)
    return published.join(pd.concat(rows, ignore_index=True).drop(columns=["circuit", "qubits"]))


def depth(lab: Experiment, states: int, table: pd.DataFrame) -> None:
    """The tutorial's depth plot, beside what all pairs among as many states can see."""
    all_pairs = pd.concat(
        qx.expressibility(
            qx.ansatz("complex-entangled", 4, layers), states=states, bins=BINS, seed=lab.seed
        ).assign(layers=layers, sampling=f"all pairs among {states} states")
        for layers in range(1, 6)
    )
    paired = table.query("qubits == 4").assign(sampling=f"{states // 2} independent pairs")
    figure, ax = new_figure()
    ax.plot(
        paired["layers"], paired["published_kl"], "kx", zorder=5, label="tutorial (equal widths)"
    )
    qx.plot_expressibility(pd.concat([paired, all_pairs]), ax, by="sampling")
    lab.save_table("depth", all_pairs, ["layers", "kl", "kl_low", "kl_high", "kl_floor"])
    lab.save_figure("depth", figure)


def spheres(lab: Experiment, states: int, frames: int) -> None:
    figure, axes = new_figure(1, 3, subplot_kw={"projection": "3d"})
    for name, ax in zip(ONE_QUBIT, axes, strict=True):
        vectors = qx.bloch_vectors(qx.ansatz(name, 1), states=states, seed=lab.seed)
        qx.plot_bloch_vectors(vectors, ax).set_title(name)
        qx.save_bloch_gif(vectors, lab.out / f"bloch_{name}.gif", frames=frames)
    lab.save_figure("bloch_spheres", figure)


def haar_histograms(lab: Experiment, states: int) -> None:
    figure, axes = new_figure(1, 3)
    for qubits, ax in zip((1, 2, 4), axes, strict=True):
        histogram = qx.fidelity_histogram(
            "haar", qubits=qubits, pairs=states // 2, bins=BINS, seed=lab.seed
        )
        qx.plot_fidelity_histogram(histogram, ax).set_title(f"Haar states, qubits: {qubits}")
    lab.save_figure("haar_histograms", figure)


if __name__ == "__main__":
    raise SystemExit(main())
