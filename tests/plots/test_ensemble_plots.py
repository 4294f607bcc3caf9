import numpy as np
import pandas as pd
import pytest
from PIL import Image

import qkexpr as qx
from qkexpr.plots.gallery import figures_of
from qkexpr.plots.style import new_figure, render


@pytest.mark.parametrize(
    "options", [{}, {"binning": "equal-haar"}, {"method": "swap", "shots": 99}]
)
def test_a_histogram_is_drawn_as_a_density(options):
    table = qx.fidelity_histogram("haar", qubits=2, states=200, seed=1, **options)
    [stairs] = qx.plot_fidelity_histogram(table, new_figure()[1]).patches
    heights, edges, _ = stairs.get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_the_depth_plot_shows_scores_the_floor_and_names_as_typed():
    table = pd.concat(
        qx.expressibility(qx.ansatz("sim2", 2, n), states=100).assign(layers=n, circuit="$a^$")
        for n in (2, 1)
    )
    ax = qx.plot_expressibility(table, new_figure()[1])
    assert list(ax.containers[0].lines[0].get_ydata()) == table["kl"].tolist()[::-1]
    assert list(ax.lines[-1].get_ydata()) == table["kl_floor"].tolist()
    assert render(ax, "png")
    with pytest.raises(qx.InputError, match="column 'depth'"):
        qx.plot_expressibility(table, x="depth")


def test_the_gif_turns(tmp_path):
    table = qx.bloch_vectors(qx.ansatz("ry", 1), states=50)
    with Image.open(qx.save_bloch_gif(table, tmp_path / "new" / "ry.gif", frames=5)) as image:
        assert image.n_frames == 5  # equal frames would have been merged
    with pytest.raises(qx.InputError, match="no qubit 1"):
        qx.save_bloch_gif(table, tmp_path / "none.gif", qubit=1)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("bloch_vectors", {"states": 20}),
        ("fidelity_histogram", {"states": 20}),
        ("fidelities", {"pairs": 20}),
        ("fidelities", {"pairs": 20, "shots": 10}),
        ("expressibility", {"pairs": 20, "shots": 10}),
    ],
)
def test_every_kind_of_run_has_a_figure(kind, options, tmp_path):
    getattr(qx, kind)(qx.ansatz("sim2", 2), out=tmp_path, **options)
    [figure] = figures_of(kind, qx.load_run(tmp_path).tables).values()
    assert all(ax.has_data() for ax in figure.axes)
    assert render(figure, "svg")


def test_panels_that_share_an_axis_show_all_their_scores():
    _, axes = new_figure(1, 2, sharey=True)
    tables = [
        qx.expressibility("haar", qubits=2, states=n, seed=1).assign(layers=1) for n in (500, 20)
    ]
    for table, ax in zip(tables, axes, strict=True):
        qx.plot_expressibility(table, ax)
    low, high = axes[0].get_ylim()
    assert pd.concat(tables)["kl"].between(low, high).all()
