"""A write that fails halfway is reported, damages nothing, and can be taken up again."""

import errno
import os

import pytest

import qkexpr as qx
from qkexpr.cli import main
from tests.disks import contents, files_up_to

pytest.importorskip("resource")
LINES = [
    "gradient --shots 10,100 --repeats 20",
    "expressibility --circuit sim1 --qubits 2 --states 50",
    "optimize --circuit ry --observable ZZ --steps 2",
    "advise --mse 0.1",
    "compare --circuit sim1 --qubits 2 --states 50",
]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("line", LINES)
def test_a_command_continues_to_the_same_table(line, capsys):
    arguments = [*line.split(), "--seed", "1", "--format", "csv", "--out"]
    assert main([*arguments, "whole"]) == 0
    expected = capsys.readouterr().out
    for size in (100, 3000):
        with files_up_to(size):
            status = main([*arguments, "cut"])
        assert status == 2
        assert "error: cut" in capsys.readouterr().err
    assert main([*arguments, "cut"]) == 0
    assert capsys.readouterr().out == expected


@pytest.mark.parametrize("line", LINES)
def test_an_unwritable_folder_is_named(line, capsys, monkeypatch):
    def denied(path, *_):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    monkeypatch.setattr(os, "mkdir", denied)  # permissions would not bind a test run as root
    assert main([*line.split(), "--out", "locked"]) == 2
    assert "locked: Permission denied" in capsys.readouterr().err
    assert not contents()


def test_earlier_reports_and_figures_survive(capsys):
    states = qx.bloch_vectors(qx.ansatz("ry", 1), states=10)
    qx.save_bloch_gif(states, "turn.gif", frames=2)
    assert main([*LINES[0].split(), "--out", "run"]) == main(["report", "run"]) == 0
    before = contents()
    with files_up_to(3000):
        status = main(["report", "run"])
        with pytest.raises(OSError, match="too large"):
            qx.save_bloch_gif(states, "turn.gif", frames=2)
    assert status == 2
    assert contents() == before
