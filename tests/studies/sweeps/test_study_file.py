import json
from math import prod
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qkexpr as qx
from qkexpr.studies.sweeps.study_file import parse_study
from tests.studies.sweeps.helpers import assert_same_bits, run

KL = 'experiment = "expressibility"\nstates = 20\n'
GRADIENT = 'experiment = "derivatives"\ncircuit = "ry"\nobservable = "Z"\nshots = 10\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (KL + 'circuit = "ry"\nqbits = 2', "unknown key 'qbits'; did you mean 'qubits'"),
        (KL + 'circuit = "ry"\n[sweep]\nlayer = [1, 2]', "did you mean 'layers'"),
        (KL + 'circuit = "ry"\n[sweeps]\nlayers = [1, 2]', "did you mean 'sweep'"),
        ('experimnt = "fidelities"', "did you mean 'experiment'"),
        ('experiment = "expresibility"', "did you mean 'expressibility'"),
        ('circuit = "ry"', "name the experiment"),
        (KL + "qubits = 2", "needs the key 'circuit'"),
        (KL + 'circuit = "ry"\nqubits = [1, 2]', r"move it under \[sweep\]"),
        (KL + 'circuit = "ry"\nlayers = "1..3"', r"move it under \[sweep\]"),
        (KL + 'circuit = "ry"\n[sweep]\nmax_qpu_seconds = 5', r"move it above \[sweep\]"),
        (KL + 'circuit = "ry"\nqubits = 1\n[sweep]\nqubits = [2]', "both set at the top and swept"),
        (KL + 'circuit = "ry"\n[sweep]\nqubits = []', "sweep.qubits: the list is empty"),
        (KL + 'circuit = "ry"\n[sweep]\nqubits = "3..1"', "must rise"),
        (KL + 'circuit = "ry"\n[sweep]\nqubits = [1.5]', "whole number"),
        (KL + 'circuit = "ry"\n[sweep]\nqubits = [[1, 2]]', "must be one value"),
        (KL + 'circuit = "ry"\n[sweep]\ndevice = ["manila"]', 'backend = "aer:manila"'),
        (KL + 'circuit = "ry"\nqubits = 1\nranges = [0, "pie"]', "ranges: 'pie' is not a number"),
        (KL + 'circuit = "ry"\n[sweep]\nseed = "1..999999999999"', "limit of 100,000"),
        (KL + 'circuit = "ry"\n[sweep]\nseed = "1..1000"\nlayers = "1..101"', "101,000 cells"),
        (KL + 'circuit = "ry"\nsweep = 3', "sweep must be a table"),
        (KL + "circuit = ry", "invalid TOML.*line 3"),
        (KL + 'circuit = "ry"\nbins = 2027-01-01', "cannot be a date"),
        (KL + 'circuit = "ry"', "give qubits"),
        (KL + 'circuit = "ry"\nqubits = 1\npairs = -4', "pairs must be at least"),
        (KL + 'circuit = "ry"\nqubits = 1\nmax_qpu_seconds = "ten"', "positive number"),
        (KL + 'qubits = 2\n[sweep]\ncircuit = ["sim1", "sin14"]', "did you mean 'sim14'"),
        (KL + 'qubits = 2\n[sweep]\ncircuit = ["sim1", "gone.qasm"]', "gone.qasm: No such file"),
        (GRADIENT + 'at = [1]\n[sweep]\nrule = ["shift", "centrl:0.1"]', "did you mean 'central"),
        (GRADIENT + 'at = [1]\n[sweep]\nbackend = ["aer", "aer:manilla"]', "did you mean 'manila'"),
        (GRADIENT + 'at = [1]\nrule = ["shift", "shrunk"]', "rule"),
        (GRADIENT + "[sweep]\nat = [0.1, 0.2]", "each item here is a whole point"),
        (GRADIENT + "at = {thetta = 1}", "did you mean 'theta"),
    ],
)
def test_a_slip_is_named_before_any_work(text, message):
    with pytest.raises(qx.InputError, match=f"study.toml: .*{message}"):
        run(text)
    assert not Path("qkexpr-runs").exists()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace('"ry"', "“ry”").replace(" = ", "\xa0=\xa0").encode(),
        lambda text: text.replace("20", "2e1").replace('"1..2"', "[1, 2.0, 1]").encode(),
        lambda text: text.replace("seed", 'backend = "AER"\nlayers = 1\nseed').encode(),
    ],
)
def test_a_file_as_editors_save_it_gives_the_same_table(saved):
    text = KL + 'circuit = "ry"\nseed = 3\n[sweep]\nqubits = "1..2"\n'
    Path("other.toml").write_bytes(saved(text))
    assert_same_bits(qx.run_study("other.toml", workers=1), run(text))


_COUNTS = st.lists(st.integers(1, 50), min_size=1, max_size=4)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.dictionaries(st.sampled_from(["qubits", "seed", "bins"]), _COUNTS), min_size=1))
def test_the_cells_are_the_union_of_the_grids(grids):
    tables = [
        "\n".join(["[[sweep]]", *(f"{key} = {json.dumps(v)}" for key, v in grid.items())])
        for grid in grids
    ]
    study = parse_study("\n".join([KL, 'circuit = "ry"', *tables]).encode())
    cells = list(study.combinations())
    assert len(cells) == sum(prod(len(set(v)) for v in grid.values()) for grid in grids)
    for cell in cells:
        swept = cell.keys() - {"circuit", "states"}
        assert any(g.keys() == swept and all(cell[k] in g[k] for k in g) for g in grids)


_VALUES = ["3", "1e400", "nan", "true", '"x"', '"1..3"', "[]", "[[1]]", '[1, "a"]', "{a = 1}", "-1"]
_KEYS = ["circuit", "qubits", "seed", "backend", "shots", "at", "sweep", "experiment", "sweep.seed"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.dictionaries(st.sampled_from(_KEYS), st.sampled_from(_VALUES), max_size=3))
def test_any_settings_parse_or_are_refused_plainly(lines):
    lines = {"experiment": '"fidelities"', "circuit": '"ry"'} | lines
    try:
        study = parse_study("\n".join(f"{k} = {v}" for k, v in lines.items()).encode())
    except qx.InputError as error:
        assert str(error)
    else:
        assert all(isinstance(cell["circuit"], str) for cell in study.combinations())
