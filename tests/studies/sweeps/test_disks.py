"""A disk that fills, or a folder that may not be written, is reported and damages nothing."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import qkexpr as qx
from qkexpr.cli import main
from tests.disks import contents, files_up_to
from tests.studies.sweeps.helpers import FOLDER, assert_same_bits, python, run, stored, write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits")

SMALL = """
    experiment = "fidelities"
    circuit = "ry"
    qubits = 2
    pairs = 300
    [sweep]
    seed = "1..2"
"""
LARGE = SMALL.replace("1..2", "1..40")
ONE_RUN = ["expressibility", "--seed", "1", "--states", "50", "--out"]


def test_a_disk_that_fills_at_any_stage(capsys):
    """Past the process's limit on file size, a write fails part way, as on a full disk."""
    whole = run(LARGE, out="whole")
    run(SMALL)
    assert main([*ONE_RUN, "one_whole"]) == 0
    write(LARGE)
    capsys.readouterr()
    for size in (0, 300, 8000, 60_000, 400_000):
        before = stored()
        with files_up_to(size):
            statuses = [main(["run", "study.toml", "--workers", "1"])]
            statuses += [main([*ONE_RUN, "one"])] if size < 10_000 else []
        told = capsys.readouterr().err
        assert set(statuses) == {2} and f"error: {FOLDER}" in told, told
        assert before.items() <= stored().items() and qx.load_run(FOLDER).manifest
        assert not list(Path().rglob("*.partial"))
    assert_same_bits(run(LARGE), whole)
    assert main([*ONE_RUN, "one"]) == 0
    assert_same_bits(qx.load_run("one").results, qx.load_run("one_whole").results)


def test_a_folder_that_may_not_be_written():
    is_root = os.geteuid() == 0
    if is_root and not shutil.which("setpriv"):
        pytest.skip("root may write anywhere")
    as_user = ["setpriv", "--bounding-set", "-dac_override"] if is_root else []
    run(SMALL)
    write(LARGE)
    files = contents(FOLDER)
    for path in (FOLDER, *FOLDER.rglob("*")):
        path.chmod(0o555)
    commands = [
        python("-m", "qkexpr", *arguments, before=as_user)
        for arguments in (["run", "study.toml"], [*ONE_RUN, str(FOLDER / "new")])
    ]
    for command in commands:
        _, told = command.communicate()
        assert command.returncode == 2 and "Traceback" not in told
        assert str(FOLDER) in told and "Permission denied" in told
    assert contents(FOLDER) == files
    assert len(qx.load_run(FOLDER).results) == 600
