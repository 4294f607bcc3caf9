"""The shots that `minimize` needs by default, to reach the median error of the best tuned peer.

Each peer is tuned anew for every problem and budget, on the very starts that it is judged on.
That takes about 20 minutes, so `--store` keeps the peers' results.
"""

import json
from functools import cache
from pathlib import Path

import click
import numpy as np
import pandas as pd

import qkexpr as qx
from benchmarks.optimizer_peers import PEERS, ShotCost
from benchmarks.optimizer_problems import STARTS, TEST, TUNING, case
from benchmarks.timing import geometric_mean, print_table

BUDGETS = (100_000, 1_000_000)
_RACE = ((2, 8), (6, 3), (14, 1))  # starts, and how many settings then go on
_LADDER = 2.0 ** np.arange(-5, 2)  # our budgets, over the peer's


def tuned_peer(name, peer, total):
    """The best settings, by successive halving, with their median error."""
    problem, (optimize, grid) = case(name), PEERS[peer]

    @cache
    def error(choice, run):
        cost = ShotCost(problem, [choice, run])
        point = optimize(cost, problem.starts[run], total, **grid[choice])
        assert cost.spent <= total
        return float(problem.errors(point)[0])

    def score(choice, runs):
        return np.mean([np.log(max(error(choice, run), 1e-9)) for run in range(runs)])

    choices = range(len(grid))
    for runs, kept in _RACE:
        choices = sorted(choices, key=lambda choice: score(choice, runs))[:kept]
    errors = [error(choices[0], run) for run in range(STARTS)]
    return {"settings": grid[choices[0]], "error": np.median(errors)}


def stored_peer(store, name, peer, total):
    path = store / f"{name}-{peer}-{total}.json"
    if not path.exists():
        store.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(tuned_peer(name, peer, total)))
    return json.loads(path.read_text())


@cache
def our_run(name, total, seed):
    """The median error, and the jobs."""
    problem = case(name)
    request = {"total_shots": total, "backend": "statevector", "progress": False}
    request["seed"] = total + seed
    table = qx.minimize(problem.circuit, problem.observable, problem.starts, **request)
    last = table.groupby("run").tail(1)
    return np.median(problem.errors(last.filter(like="at.").to_numpy())), last["jobs"].max()


def saving(name, total, error, seed):
    """`total` over the budget from which our median stays below `error`; NaN if it never does."""
    above = None
    for share in _LADDER[::-1]:
        ours = our_run(name, int(share * total), seed)[0]
        if ours > error:
            if above is None:
                return np.nan
            return 2 ** -(np.log(ours / error) / np.log(ours / above)) / share
        above = ours
    return 1 / _LADDER[0]


@click.command()
@click.option("--tuning", is_flag=True, help="Use the problems that the defaults were chosen on.")
@click.option("--store", type=Path, default="qkexpr-runs/peers", show_default=True)
@click.option("--seed", default=0, help="Of our own shots.")
def main(tuning, store, seed):
    rows = []
    for name in TUNING if tuning else TEST:
        for total in BUDGETS:
            errors = {peer: stored_peer(store, name, peer, total)["error"] for peer in PEERS}
            ours, jobs = our_run(name, total, seed)
            row = {"problem": name, "shots": total, **errors, "qkexpr": ours, "jobs": jobs}
            rows.append(row | {"saving": saving(name, total, min(errors.values()), seed)})
    table = pd.DataFrame(rows)
    print_table(table, f"Median energy error over {STARTS} starts")
    print(f"Geometric mean of the savings: {geometric_mean(table['saving']):.2f}")


if __name__ == "__main__":
    main()
