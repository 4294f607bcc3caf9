import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import qkexpr as qx

ROOT = Path(__file__).parents[3]
FOLDER = Path("qkexpr-runs/study")
PAIR = """OPENQASM 3.0;
include "stdgates.inc";
input float a;
input float b;
qubit[2] q;
ry(a) q[0];
ry(b) q[1];
cx q[0], q[1];
"""


def write(text, name="study.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(dedent(text))
    return name


def run(text, **options):
    return qx.run_study(write(text), **{"workers": 1} | options)


def stored(folder=FOLDER):
    """Each kept cell's key and running time. The time changes if the cell is run again."""
    path = Path(folder, "cells.sqlite")
    if not path.exists():
        return {}
    with closing(sqlite3.connect(path, timeout=60)) as database:
        if not database.execute("SELECT * FROM sqlite_master").fetchall():
            return {}
        return dict(database.execute("SELECT key, seconds FROM cells WHERE error = ''"))


def assert_same_bits(table, expected):
    assert table.dtypes.to_dict() == expected.dtypes.to_dict()
    assert list(table.columns) == list(expected.columns)
    for name in expected:
        if expected[name].dtype.kind == "f":
            assert table[name].to_numpy().tobytes() == expected[name].to_numpy().tobytes(), name
        else:
            assert table[name].equals(expected[name]), name


def python(*arguments, before=(), **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [*before, sys.executable, *arguments]
    return subprocess.Popen(command, env=environment, **pipes | options)


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found
