import inspect
import json

import pandas as pd
import pytest
from qiskit.primitives import StatevectorSampler
from qiskit_aer.noise import NoiseModel, depolarizing_error

import qkexpr as qx
from qkexpr import InputError
from qkexpr.cli import main
from qkexpr.runners.drawing import DrawingRunner
from tests.runs.kinds import CALLS, VARIANTS, reopen


def test_every_kind_has_a_call_here():
    public = [getattr(qx, name) for name in qx.__all__]
    functions = [one for one in public if inspect.isfunction(one)]
    kinds = {one.__name__ for one in functions if "options" in inspect.signature(one).parameters}
    assert kinds - {"resume"} == set(CALLS)


@pytest.mark.parametrize("name", CALLS | VARIANTS)
def test_a_run_is_replayed_from_its_folder_alone(name, tmp_path):
    table = (CALLS | VARIANTS)[name](out=tmp_path)
    stored = qx.load_run(tmp_path).results
    pd.testing.assert_frame_equal(stored, table)
    reopen(tmp_path)
    pd.testing.assert_frame_equal(qx.resume(tmp_path), table)


def test_an_interrupted_optimiser_repeats_no_round(tmp_path, monkeypatch, capsys):
    real, rounds = DrawingRunner.run, []

    def run(self, tasks, ticket):
        rounds.append(ticket.round)
        if rounds == [0, 1, 2]:
            raise KeyboardInterrupt
        return real(self, tasks, ticket)

    whole = CALLS["minimize"](seed=4)
    monkeypatch.setattr(DrawingRunner, "run", run)
    with pytest.raises(KeyboardInterrupt) as stopped:
        CALLS["minimize"](seed=4, out=tmp_path)
    assert stopped.value.__notes__ == [f"To continue: qkexpr resume {tmp_path}"]
    assert main(["status", str(tmp_path)]) == 0 and "unfinished" in capsys.readouterr().err
    assert main(["resume", str(tmp_path)]) == 0
    assert rounds[:4] == [0, 1, 2, 2]
    pd.testing.assert_frame_equal(qx.load_run(tmp_path).results, whole)


def noise():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cx")
    return model


@pytest.mark.parametrize(
    "given", [lambda: {"noise": noise()}, lambda: {"backend": StatevectorSampler()}]
)
def test_objects_must_be_passed_again(given, tmp_path):
    table = CALLS["metric_tensor"](out=tmp_path, **given())
    reopen(tmp_path)
    with pytest.raises(InputError, match="pass it again"):
        qx.resume(tmp_path)
    pd.testing.assert_frame_equal(qx.resume(tmp_path, **given()), table)


def test_a_manifest_cannot_call_other_functions(tmp_path):
    CALLS["bloch_vectors"](out=tmp_path)
    reopen(tmp_path)
    manifest = qx.load_run(tmp_path).manifest
    manifest["request"]["kind"] = "save_bloch_gif"
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="cannot continue"):
        qx.resume(tmp_path)


@pytest.mark.parametrize("command", ["status", "resume", "cancel"])
def test_commands_name_a_folder_that_holds_no_run(command, tmp_path, capsys):
    assert main([command, str(tmp_path / "absent")]) == 2
    assert "is not a run folder" in capsys.readouterr().err
