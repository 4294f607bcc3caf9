"""Everything that measures runs on IBM by changing the backend, and agrees with `aer`'s twin."""

import io
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qkexpr as qx
from qkexpr import cli

TWIN = ["--backend", "aer:manila", "--seed", "3"]
ON_IBM = ["--backend", "ibm", "--seed", "3", "--max-qpu-seconds", "5000"]
PROBLEM = "--circuit real-amplitudes --observable ZZ+0.5*XI --at 0.4,1.1,2,-0.7"
STUDY = """
experiment = "derivatives"
circuit = "real-amplitudes"
observable = "ZZ + 0.5*XI"
at = [0.4, 1.1, 2.0, -0.7]
[sweep]
shots = [500, 1000]
"""
COMMANDS = [
    f"gradient {PROBLEM} --shots 10,100 --repeats 50 --by entry",
    f"gradient {PROBLEM} --total-shots 3e4 --repeats 1 --order 2",
    f"gradient {PROBLEM} --shots 1000 --repeats 1 --order metric",
    f"optimize {PROBLEM} --shots 1000 --steps 3",
    f"optimize {PROBLEM} --total-shots 4e4 --steps 2 --method qng",
    "expressibility --circuit sim2 --qubits 2 --pairs 100 --shots 200",
    "run study.toml --workers 1",
]
# Each script's smallest size. Those that are absent measure nothing.
SCRIPTS = {
    "expressibility_noise": "--pairs 60 --shots 100 --device-shots 100",
    "fidelity_tests": "--pairs 20 --shots 200",
    "hessian_errors": "--repeats 20 --shots 10,100 --steps 2",
    "mse_vs_shots": "--repeats 20 --shots 10,100",
    "mse_vs_step": "--repeats 10 --steps 2",
    "paddle_tutorial": "--states 60 --shots 100 --frames 2",
    "plans": "--repeats 20 --total-shots 1000 --hamiltonians h2",
    "sim_circuits": "--states 40 --layers 1 --shots 100",
}


def deviations(table, twin):
    """The differences between two runs of one request, in their standard errors."""
    assert table.shape == twin.shape
    if "total_shots" in table:
        assert table["total_shots"].iloc[0] == twin["total_shots"].iloc[0]
    if "predicted_mse" in table:
        assert table["predicted_mse"].to_numpy() == pytest.approx(
            twin["predicted_mse"], nan_ok=True
        )
    figure, error = next(pair for pair in FIGURES if set(pair) <= set(table))
    spread = np.hypot(table[error], twin[error])
    return ((table[figure] - twin[figure]) / spread)[spread > 1e-9].to_numpy()


FIGURES = [
    ("mean", "bias_se"),
    ("mse", "mse_se"),
    ("value", "stderr"),
    ("fidelity", "stderr"),
    ("frame_potential_2_device", "frame_potential_2_device_se"),
    ("cost", "cost_stderr"),
]


def assert_alike(scores):
    assert len(scores) and np.abs(scores).max() < 5
    assert np.mean(scores**2) < 1.3 + 4 * np.sqrt(2 / len(scores))


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.replace(PROBLEM, "..."))
def test_commands(ibm, line, capsys):
    def table_of(*options):
        assert cli.main([*line.split(), *options, "--format", "csv"]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    Path("study.toml").write_text(STUDY)
    price = table_of(*ON_IBM, "--dry-run")[["circuits", "total_shots", "jobs"]].sum()
    table = table_of(*ON_IBM, "--out", "ibm")
    assert ibm.jobs and (price.to_numpy() >= ibm.received).all()
    assert line.startswith("optimize") or tuple(price) == ibm.received
    assert_alike(deviations(table, table_of(*TWIN, "--out", "aer")))
    assert cli.main(["report", "ibm"]) == cli.main(["status", "ibm"]) == 0


@pytest.mark.parametrize("line", [f"advise {PROBLEM} --total-shots 1e4"])
def test_commands_that_only_plan_send_nothing(ibm, line, capsys):
    tables = []
    for options in (ON_IBM, TWIN):
        assert cli.main([*line.split(), *options, "--format", "csv"]) == 0
        tables.append(pd.read_csv(io.StringIO(capsys.readouterr().out)).select_dtypes("number"))
    pd.testing.assert_frame_equal(*tables, rtol=1e-6)
    assert not ibm.jobs


@pytest.mark.parametrize("name", SCRIPTS)
def test_scripts(ibm, name):
    ibm.allowance = 10_000
    script = import_module(f"experiments.{name}")
    for options, out in [(ON_IBM, "ibm"), (TWIN, "aer")]:
        assert script.main([*SCRIPTS[name].split(), *options, "--out", out]) == 0
    parts = [path.parent.relative_to("ibm") for path in Path("ibm").rglob("ledger.sqlite")]
    runs = [[qx.load_run(Path(out, part)).results for out in ("ibm", "aer")] for part in parts]
    assert_alike(np.concatenate([deviations(*pair) for pair in runs]))


def test_a_script_has_one_cap_and_is_continued_without_out(ibm, capsys):
    script = import_module("experiments.fidelity_tests")
    line = [*SCRIPTS["fidelity_tests"].split(), "--backend", "ibm", "--max-qpu-seconds"]
    assert script.main([*line, "8"]) == 2 and len(ibm.jobs) == 2
    assert "above max_qpu_seconds" in capsys.readouterr().err
    assert script.main([*line, "12"]) == 0 and len(ibm.jobs) == 3
    assert len(list(Path("qkexpr-runs").iterdir())) == 1


def test_a_study_is_followed_cancelled_and_resumed_as_one_run(ibm):
    Path("study.toml").write_text(STUDY)
    ibm.hold()
    assert cli.main(["run", "study.toml", *ON_IBM, "--out", "run", "--no-wait"]) == 0
    assert qx.status("run")["status"].tolist() == ["queued"] * 2
    assert qx.cancel("run")["status"].tolist() == ["cancelled"] * 2
    ibm.release()
    assert cli.main(["resume", "run"]) == 0
    assert len(qx.load_run("run").results) == 8 and len(ibm.jobs) == 4
