"""What a study costs beyond its cells: python -m benchmarks.studies [PART ...]."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import qkexpr as qx
from benchmarks.timing import print_table, timed

ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "NUMBA", "RAYON")}
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "268435456", "MALLOC_MMAP_THRESHOLD_": "33554432"}
WEIGHTY = """
experiment = "expressibility"
qubits = 10
[sweep]
circuit = ["sim2", "sim6", "sim10", "sim14"]
layers = "1..4"
seed = "1..{seeds}"
"""
TINY = """
experiment = "fidelities"
circuit = "ry"
pairs = 4
[sweep]
qubits = [1, 2, 3, 4]
seed = "1..{seeds}"
"""


@contextmanager
def cluster():
    """The options for two single-threaded Dask workers on loopback."""
    from distributed import LocalCluster

    os.environ.update(ONE_THREAD | KEEP_FREED_MEMORY)
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as running:
        yield ["--scheduler", running.scheduler_address]


def command(study, out, *options):
    """The seconds of a whole `qkexpr run`, from start-up to the saved figure, and its folder."""
    arguments = [sys.executable, "-m", "qkexpr", "run", study, "--out", out, *options]
    quiet = {"env": os.environ | ONE_THREAD, "check": True, "capture_output": True}
    return timed(lambda: subprocess.run(arguments, **quiet))[0], qx.load_run(out)


def everywhere(text):
    """A row for each way to run the study. Their tables must be the same file, byte for byte."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        study = folder / "study.toml"
        study.write_text(text)
        runs = {"one process": command(study, folder / "one", "--workers", "1")}
        runs["2 local workers"] = command(study, folder / "local", "--workers", "2")
        with cluster() as options:
            runs["2 Dask workers"] = command(study, folder / "dask", *options)
        if len({(run.path / "results.csv").read_bytes() for _, run in runs.values()}) > 1:
            raise SystemExit("the tables differ")
        for where, (seconds, run) in runs.items():
            cells = run.tables["cells"]
            inside = cells["seconds"].sum() / (1 if where == "one process" else 2)
            yield {"where": where, "cells": len(cells), "seconds": seconds} | {
                "speed-up": runs["one process"][0] / seconds,
                "overhead ms a cell": 1e3 * (seconds - inside) / len(cells),
            }
        seconds, _ = command(study, folder / "one")
        yield {"where": "again, all kept", "cells": len(cells), "seconds": seconds}


PARTS = {"scaling": WEIGHTY.format(seeds=12), "overhead": TINY.format(seeds=2500)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts):
    """Overhead is the command's time less the time that a worker spent inside cells."""
    for name in parts or PARTS:
        print_table(everywhere(PARTS[name]), name.capitalize())


if __name__ == "__main__":
    main()
