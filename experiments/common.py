"""The options and the saving that every experiment script shares."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import pandas as pd

from qkexpr.cli import options
from qkexpr.cli.exits import run_command, tell
from qkexpr.cli.options import COUNT as COUNT
from qkexpr.cli.options import COUNTS as COUNTS
from qkexpr.cli.output import print_table
from qkexpr.plots.style import new_figure as new_figure
from qkexpr.plots.style import save


@dataclass(frozen=True)
class Experiment:
    """One execution of a script. Everything that it makes goes under `out`."""

    backend: str
    seed: int
    out: Path
    max_qpu_seconds: float | None

    def run(self, name: str) -> dict[str, Any]:
        """Keywords for one measuring call, which gets the run folder `out`/runs/`name`."""
        return vars(self) | {"out": self.out / "runs" / name}

    def save_table(self, name: str, table: pd.DataFrame, show: Sequence[str] | bool = True) -> None:
        """Write `name`.csv, and print the columns `show` (True: as many as fit; False: none)."""
        from qkexpr.runs.tables import to_csv

        self.out.mkdir(parents=True, exist_ok=True)
        (self.out / f"{name}.csv").write_bytes(to_csv(table).encode())
        if show:
            click.echo(f"\n{name}")
            print_table(table, columns=None if show is True else show)

    def save_figure(self, name: str, figure: Any) -> None:
        """Write a figure, or the figure of an axes, as `name`.png, .pdf and .svg."""
        save(figure, self.out / name)


def experiment(
    name: str, *, backend: str = "aer", seed: int = 1
) -> Callable[[options.Command], Callable[..., int]]:
    """Make `script(experiment, **its_own_options)` a `main(argv=None)` with an exit status."""

    def decorate(script: options.Command) -> Callable[..., int]:
        @click.command()
        @options.backend_option(backend)
        @options.seed_option(seed)
        @options.out_option
        @options.max_qpu_seconds_option
        @functools.wraps(script)
        def command(
            backend: str, seed: int, out: Path | None, max_qpu_seconds: float | None, **own: Any
        ) -> None:
            out = out or options.RUNS_FOLDER / f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
            script(Experiment(backend, seed, out, max_qpu_seconds), **own)
            tell(f"Saved in {out}")

        return lambda argv=None: run_command(command, argv, f"python -m experiments.{name}")

    return decorate
