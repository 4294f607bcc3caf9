import csv
import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest

import qkexpr as qx
from qkexpr.cli import COMMANDS, main, options, output
from qkexpr.cli.exits import run_command


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@click.command()
@options.circuit_options
@options.observable_option
@options.at_option
@options.wrt_option
@click.option("--shots", type=options.COUNT)
@options.run_options
def measuring(wrt, shots, run, **problem):
    """The least that a measuring command is."""
    table = qx.derivatives(
        *options.resolve_problem(**problem), wrt=wrt, shots=shots, **run.keywords
    )
    output.finish(table, run)


def measure(*arguments):
    return run_command(measuring, arguments, "measuring")


def one_error(capsys):
    out, err = capsys.readouterr()
    assert not out
    assert err.startswith("error: ")
    assert err.count("\n") == 1
    return err


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from qkexpr.cli import COMMANDS, main\n"
        "assert not any(main([*name, '--help']) for name in [[], *zip(COMMANDS)])\n"
        "assert not {'numpy', 'pandas', 'qiskit', 'matplotlib'} & set(sys.modules)"
    )
    root = Path(qx.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(name in done.stdout for name in COMMANDS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("anzatz", "did you mean 'ansatz'"),
        ("ansatz --qbits 2", "--qubits"),
        ("ansatz sim144", "did you mean 'sim14'"),
        ("ansatz sim1 --qubits 2.5", "whole number"),
        ("ansatz sim1 --qubits 0", "at least 1"),
        ("ansatz --qubits 1e6", "limited to 1,000"),
        ("ansatz absent.qasm", "absent.qasm: No such file"),
        ("report .", "not a run folder"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(capsys, arguments, message):
    assert main(arguments.split()) == 2
    assert message in one_error(capsys)


def test_a_full_disk_is_one_message(capsys, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert measure() == 2
    assert "No space left" in one_error(capsys)


def test_a_folder_that_cannot_be_made_is_one_message(capsys):
    Path("file").write_text("mine")
    assert measure("--out", "file/run") == 2
    assert "file/run" in one_error(capsys)
    assert Path("file").read_text() == "mine"


def test_an_interrupt_has_its_own_status(capsys, monkeypatch):
    def interrupt(**_):
        raise KeyboardInterrupt

    monkeypatch.setattr(options, "resolve_problem", interrupt)
    assert measure() == 130
    assert "Interrupted" in capsys.readouterr().err


def test_a_file_becomes_a_table_and_a_run_folder(capsys):
    Path("c.qasm").write_text('OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; ry(0.4) q[1];')
    given = "--circuit", "c.qasm", "--free-angles", "--observable", "2*ZI - XI"
    assert measure(*given, "--format", "json") == 0
    out, err = capsys.readouterr()
    assert json.loads(out)[0]["value"] == pytest.approx(-2 * np.sin(0.4) - np.cos(0.4))
    (folder,) = Path("qkexpr-runs").iterdir()
    assert str(folder) in err
    assert qx.load_run(folder).results["value"][0] == json.loads(out)[0]["value"]


def test_a_dry_run_prints_a_price_and_writes_nothing(capsys):
    assert measure("--shots", "1e3", "--dry-run", "--format", "csv") == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["total_shots"][0] > 0
    assert not [*Path().iterdir()]


def test_a_named_circuit_takes_the_observables_width():
    circuit, observable, _ = options.resolve_problem("sim1", observable="lih")
    assert circuit.num_qubits == observable.num_qubits == 6
    assert options.resolve_problem("sim1", 3, observable="ising").observable.num_qubits == 3


def test_count_lists():
    assert options.COUNTS("10, 100,1e3,2..4,10_000") == [10, 100, 1000, 2, 3, 4, 10_000]
    for text in ("10,000", "1,050", "0", "5..2", "1..1e9", "many", "1.5", "nan", ","):
        with pytest.raises(click.BadParameter):
            options.COUNTS(text)


NAMES = ["=1+1", "<script>x</script>", r"$\frac$", "\x1b[2J\r\n\x9b\u202e"]


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_names_stay_text_in_a_terminal(capsys, format):
    output.print_table(pd.DataFrame({NAMES[3]: NAMES, "value": -1.5}), format)
    out = capsys.readouterr().out
    assert out.replace("\n", "").isprintable()
    if format == "json":
        assert [row[NAMES[3]] for row in json.loads(out)] == NAMES
    else:
        assert len(out.splitlines()) == 5
        assert all(name in out for name in NAMES[:3])
    if format == "csv":
        assert [*csv.reader(out.splitlines())][1] == ["'=1+1", "-1.5"]


def test_the_short_table_is_short_and_the_others_are_whole(capsys):
    table = pd.DataFrame({"x": np.arange(1000) / 7, "none": np.nan, "far": np.inf})
    output.print_table(table)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 70
    assert lines[0].split() == ["x", "far"]
    assert "1,000 rows" in lines[-1]
    output.print_table(table, "csv", ["x"])
    text = io.StringIO(capsys.readouterr().out)
    pd.testing.assert_frame_equal(pd.read_csv(text, float_precision="round_trip"), table)
    output.print_table(table, "json")
    assert json.loads(capsys.readouterr().out)[1] == {"x": 1 / 7, "none": None, "far": "inf"}


def test_ansatz_lists_the_published_sizes(capsys):
    assert main(["ansatz", "--format", "csv"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="name")
    assert table.loc["sim6", ["parameters", "two_qubit_gates"]].tolist() == [28, 12]


def test_ansatz_draws_a_name_or_a_file(capsys):
    assert main(["ansatz", "sim2", "--qubits", "2"]) == 0
    assert "Rz(theta[3])" in capsys.readouterr().out
    Path("c.qasm").write_text("qubit q; rx(0.25) q;")
    assert main(["ansatz", "c.qasm", "--free-angles", "--format", "csv"]) == 0
    assert capsys.readouterr().out == "parameter,value\ntheta[0],0.25\n"
