"""Priced before it runs: dry runs, the cap, the allowance, the prompt and paid instances."""

import io
from pathlib import Path

import numpy as np
import pytest

import qkexpr as qx
from qkexpr import InputError, QkexprError, RunPending
from qkexpr.errors import QkexprWarning
from qkexpr.runners.ibm import runner
from tests.ibm.problem import AT, CIRCUIT, OBSERVABLE, assert_right, gradient
from tests.ibm.standin import FREE, PAID


def counted(price):
    return tuple(price.loc[0, ["circuits", "total_shots", "jobs"]])


def assert_nothing_happened(ibm):
    assert "POST /jobs" not in ibm.log and not any(Path().iterdir())


@pytest.mark.parametrize("backend", ["ibm:manila", "ibm-estimator"])
@pytest.mark.parametrize("shots", [1009, 8192])
def test_the_dry_run_is_what_arrives(ibm, backend, shots):
    price = gradient(backend, shots, dry_run=True)
    assert_nothing_happened(ibm)
    table = gradient(backend, shots)
    assert_right(table)
    assert counted(price) == ibm.received
    assert (table["total_shots"] == ibm.received[1]).all() and ibm.received[1] == 8 * shots


def test_twenty_million_shots_are_split(ibm):
    ibm.allowance = 10_000
    study = {"rules": ["shift"], "shots": 2500, "repeats": 1000, "plan": "even", "backend": "ibm"}
    price = qx.error_study(CIRCUIT, OBSERVABLE, AT, **study, dry_run=True)
    table = qx.error_study(CIRCUIT, OBSERVABLE, AT, **study, max_qpu_seconds=8000)
    assert counted(price) == ibm.received and ibm.received[1:] == (20_000_000, 2)
    assert [job.shots for job in ibm.jobs.values()] == [10_000_000] * 2
    for figure in ("bias", "variance"):
        off = table[figure] - table[f"predicted_{figure}"]
        assert (off.abs() < 4.5 * table[f"{figure}_se"]).all()


def test_over_the_cap_nothing_is_sent(ibm):
    with pytest.raises(InputError, match=r"4\.8 QPU seconds, above max_qpu_seconds=4"):
        gradient(max_qpu_seconds=4, out="deep/run")
    assert_nothing_happened(ibm)


def test_over_the_allowance_nothing_is_sent(ibm):
    ibm.allowance = 4
    with pytest.raises(InputError, match="4 left of its allowance"):
        gradient()
    assert_nothing_happened(ibm)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    "stdin", [io.StringIO("y\n"), Terminal("\n"), Terminal("no\n"), Terminal()]
)
def test_without_a_cap_or_a_yes_nothing_is_sent(ibm, monkeypatch, stdin):
    monkeypatch.setattr("sys.stdin", stdin)
    with pytest.raises(InputError, match=r"nothing was sent.*max_qpu_seconds=8"):
        gradient(max_qpu_seconds=None)
    assert_nothing_happened(ibm)


def test_a_yes_sends_and_sets_a_cap(ibm, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", Terminal("y\n"))
    assert_right(gradient(max_qpu_seconds=None))
    assert "4.8 QPU seconds on ibm:ibm_manila" in capsys.readouterr().err
    assert ibm.jobs["job0000"].request["cost"] == 8


def test_the_cap_is_shared_out_among_the_jobs(ibm, three_jobs):
    gradient(max_qpu_seconds=20)
    limits = [job.request["cost"] for job in ibm.jobs.values()]
    assert 18 <= sum(limits) <= 20 and min(limits) >= 3


def test_the_cap_holds_across_resumes(ibm):
    ibm.endings = [{"status": "Failed"}] * 2  # each is billed one second
    with pytest.raises(QkexprError, match="failed"):
        gradient(out="run", max_qpu_seconds=6)
    with pytest.raises(InputError, match=r"on top of 2\.0 spent.*max_qpu_seconds=6"):
        qx.resume("run")
    assert len(ibm.jobs) == 2
    assert_right(qx.resume("run", max_qpu_seconds=8))
    assert ibm.jobs["job0002"].request["cost"] == 6


def test_results_are_collected_even_when_nothing_more_may_be_spent(ibm):
    ibm.hold()
    with pytest.raises(RunPending):
        gradient(out="run", wait=False)
    ibm.release()
    ibm.allowance = 0.5
    assert_right(qx.resume("run", max_qpu_seconds=0.1))


def test_the_submission_rate_is_kept(ibm, monkeypatch):
    monkeypatch.setattr(runner, "MOST_JOB_SHOTS", 1000)
    assert_right(gradient())
    assert len(ibm.jobs) == 8 and ibm.rate_refusals == 0
    assert {job.request["session_id"] for job in ibm.jobs.values()} == {"batch0"}
    assert ibm.batches["batch0"]["mode"] == "batch" and not ibm.batches["batch0"]["accepting_jobs"]


def test_the_least_busy_device_that_fits_on_a_free_instance_is_used(ibm):
    ibm.devices |= {
        "ibm_tiny": ("FakeArmonkV2", 0, (FREE,)),
        "ibm_dear": ("FakeLimaV2", 0, (PAID,)),
        "ibm_busy": ("FakeLimaV2", 9, (FREE,)),
    }
    gradient()
    ibm.devices["ibm_busy"] = ("FakeLimaV2", 0, (FREE,))
    gradient(shots=500)  # the runs of one process stay together
    assert {(j.request["backend"], j.instance) for j in ibm.jobs.values()} == {("ibm_manila", FREE)}


def test_a_paid_instance_is_used_only_when_named(ibm, monkeypatch):
    ibm.devices = {"ibm_manila": ("FakeManilaV2", 0, (PAID,))}
    with pytest.raises(InputError, match="--instance"):
        gradient("ibm:manila")
    ibm.instances.pop(FREE)
    with pytest.raises(InputError, match="only paid instances"):
        gradient()
    assert_nothing_happened(ibm)
    gradient(instance="paid")
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", PAID)
    gradient()
    assert [job.instance for job in ibm.jobs.values()] == [PAID] * 2


def test_a_dry_run_needs_no_account(ibm, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    assert counted(gradient("ibm:fake_manila", dry_run=True)) == (16, 8000, 1)
    for backend, source in [("ibm", "rule of thumb"), ("ibm:ibm_manila", "stored snapshot")]:
        with pytest.warns(QkexprWarning, match=source):
            assert counted(gradient(backend, dry_run=True)) == (16, 8000, 1)
    with pytest.raises(InputError, match="no IBM account"):
        gradient()
    with pytest.raises(InputError, match="aer:fake_manila"):
        gradient("ibm:fake_manila")
    assert not ibm.log and not any(Path().iterdir())


def test_a_hundred_qubits_are_priced_for_a_large_device(ibm):
    circuit = qx.ansatz("real-amplitudes", 100)
    at = np.linspace(0.1, 3, circuit.num_parameters)
    price = qx.derivatives(
        circuit, qx.hamiltonian("ising", 100), at, shots=1000, backend="ibm:fake_fez", dry_run=True
    )
    assert 0 < price.loc[0, "total_shots"] <= 2 * 200 * 1000 and price.loc[0, "jobs"] <= 2
