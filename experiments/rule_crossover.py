"""Where a biased rule stops paying, on the circuit of Mari et al. (arXiv:2008.06517)."""

import click
import pandas as pd

import qkexpr as qx
from experiments.common import COUNT, COUNTS, Experiment, experiment, new_figure
from experiments.problems import MARI

CIRCUITS = 10  # of one gradient under the even plan
PUBLISHED_CROSSOVER = 50  # shots for each circuit, between central differences and the shift rule


@experiment("rule_crossover")
@click.option(
    "--total-shots", type=COUNTS, default="30,100,200,300,500,1e3,3e3,1e4,1e5", show_default=True
)
@click.option("--repeats", type=COUNT, default=2000, show_default=True)
def main(lab: Experiment, total_shots: list[int], repeats: int) -> None:
    """Take advice at each budget, then measure the rules that it names."""
    parts = []
    for budget in sorted(set(total_shots)):
        how = {"total_shots": budget, "plan": "even"}
        advice = qx.advise(*MARI, **how, **lab.run(f"advice-{budget}"))
        advice = advice.assign(advised=advice.index == 0).query("family != 'forward' or advised")
        run = lab.run(f"measured-{budget}")
        seen = qx.error_study(
            *MARI, rules=advice["rule"], repeats=repeats, by="total", **how, **run
        )
        parts.append(advice.merge(seen[["rule", "mse", "mse_se"]], on="rule"))
    table = pd.concat(parts, ignore_index=True)
    lab.save_table("candidates", table, show=False)
    shown = ["total_shots", "rule", "predicted_mse", "mse", "mse_se"]
    lab.save_table("rule_crossover", table[table["advised"]], shown)

    shift = table.query("family == 'shift'").set_index("total_shots")["predicted_mse"]
    ratios = table[["predicted_mse", "mse", "mse_se"]].div(table["total_shots"].map(shift), axis=0)
    table = table.assign(**ratios)
    figure, ax = new_figure(size=(6.4, 4.2))
    for family, rows in table.groupby("family"):
        (line,) = ax.plot(rows["total_shots"], rows["predicted_mse"], linewidth=1, label=family)
        style = {"fmt": "o", "markersize": 3, "color": line.get_color()}
        ax.errorbar(rows["total_shots"], rows["mse"], rows["mse_se"], **style)
    first = table[table["advised"]]
    ring = {"markersize": 11, "fillstyle": "none", "label": "advised"}
    ax.plot(first["total_shots"], first["predicted_mse"], "ko", **ring)
    published = {"color": "0.5", "linestyle": ":", "label": "published: central meets shift"}
    ax.axvline(CIRCUITS * PUBLISHED_CROSSOVER, **published)
    ax.set(xscale="log", ylim=(0, 2), xlabel="total shots of one gradient")
    ax.set(ylabel="MSE over the shift rule's", title="Lines are predicted, dots measured")
    ax.legend(frameon=False, fontsize=8, loc="lower right")
    lab.save_figure("rule_crossover", figure)


if __name__ == "__main__":
    raise SystemExit(main())
