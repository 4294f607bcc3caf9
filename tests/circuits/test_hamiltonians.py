import numpy as np
import pytest

import qkexpr as qx


def lowest(operator):
    return np.linalg.eigvalsh(operator.to_matrix())[0]


def test_molecules():
    assert [qx.hamiltonian(name).num_qubits for name in ("h2", "lih", "h4")] == [4, 6, 8]
    assert lowest(qx.hamiltonian("h2", 4)) == pytest.approx(-1.13727, abs=1e-5)  # full CI


@pytest.mark.parametrize("qubits", [2, 3, 6])
def test_critical_ising_chain_has_its_closed_form_energy(qubits):
    exact = 1 - 1 / np.sin(np.pi / (4 * qubits + 2))
    assert lowest(qx.hamiltonian("ising", qubits)) == pytest.approx(exact)


def test_heisenberg_chain_is_open():
    assert lowest(qx.hamiltonian("heisenberg", 4)) == pytest.approx(-3 - 2 * np.sqrt(3))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(("h2", 5), "acts on 4 qubits"), (("ising",), "give qubits"), (("LiH2",), "unknown")],
)
def test_refusals(arguments, cause):
    with pytest.raises(qx.InputError, match=cause):
        qx.hamiltonian(*arguments)
