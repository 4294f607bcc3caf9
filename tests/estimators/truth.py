"""Derivatives from Qiskit's own states, and random circuits of every differentiable kind."""

import numpy as np
from numpy.polynomial import Chebyshev
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, get_standard_gate_name_mapping
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector, random_unitary

GATES = [
    gate
    for gate in get_standard_gate_name_mapping().values()
    if gate.name not in ("measure", "reset", "delay") and 1 <= gate.num_qubits <= 3
]
ROTATIONS = [gate for gate in GATES if gate.params]
CLIFFORDS = [gate for gate in GATES if gate.name in ("h", "s", "sx", "y", "cx", "cz", "cy", "ecr")]


def random_label(rng, qubits, identity=0.25):
    return "".join(rng.choice(list("IXYZ"), qubits, p=[identity, *[(1 - identity) / 3] * 3]))


def random_observable(rng, qubits, terms=6, identity=0.5):
    labels = [random_label(rng, qubits, identity) for _ in range(terms)]
    return SparsePauliOp(labels, rng.normal(size=terms))


def random_angle(rng, theta, linear):
    a, b = (theta[k] for k in rng.integers(len(theta), size=2))
    kinds = [a, a, a, -a, 2 * a, 0.37 * a + 0.2, a + 0.5 * b, float(rng.uniform(0, 6))]
    kinds += [] if linear else [a * b, a.sin(), a**2 / 2 + b, (b / 3).exp()]
    return kinds[rng.integers(len(kinds))]


def random_circuit(rng, qubits=3, gates=8, parameters=3, linear=False, resets=False):
    theta = ParameterVector("theta", parameters)
    circuit = QuantumCircuit(qubits)
    for qubit in range(qubits):
        circuit.u(*rng.uniform(0, 6, 3), qubit)
    for parameter in theta:
        circuit.ry(parameter, int(rng.integers(qubits)))
    for _ in range(gates):
        kind = rng.choice(
            ["rotation"] * 4 + ["clifford"] * 3 + ["any", "evolve", "nested", "other"]
        )
        if kind == "evolve":
            terms = random_observable(rng, 2, 2, 0.2)
            if terms.paulis[0].commutes(terms.paulis[1]) or rng.random() < 0.5:
                terms.coeffs = terms.coeffs.round() + 0.5
            gate = PauliEvolutionGate(terms, random_angle(rng, theta, linear))
        elif kind == "nested":
            inner, angle = QuantumCircuit(2), Parameter("inner")
            inner.rx(angle, 0)
            inner.cx(0, 1)
            inner.rz(-2 * angle, 1)
            gate = inner.to_gate({angle: theta[int(rng.integers(parameters))]})
        elif kind == "other" and resets:
            gate = get_standard_gate_name_mapping()["reset"]
        elif kind == "other":
            gate = random_unitary(4, seed=rng).to_instruction()
        else:
            pool = {"rotation": ROTATIONS, "clifford": CLIFFORDS, "any": GATES}[kind]
            model = pool[rng.integers(len(pool))]
            gate = model.base_class(*[random_angle(rng, theta, linear) for _ in model.params])
        circuit.append(gate, rng.permutation(qubits)[: gate.num_qubits].tolist())
    return circuit


def state(circuit, point):
    """Evolution gates become their exact matrices, which `Statevector` alone does not promise."""
    bound = circuit.assign_parameters(point)
    exact = bound.copy_empty_like()
    for instruction in bound.data:
        operation = instruction.operation
        if isinstance(operation, PauliEvolutionGate):
            values, vectors = np.linalg.eigh(operation.operator.to_matrix())
            phases = np.exp(-1j * float(operation.time) * values)
            exact.unitary(vectors * phases @ vectors.conj().T, instruction.qubits)
        else:
            exact.append(instruction)
    return (DensityMatrix if "reset" in exact.count_ops() else Statevector)(exact)


def along(function, point, direction, reach=0.15):
    """`function` on a line through `point`, as a polynomial that is exact to round-off."""
    values = np.vectorize(lambda t: function(point + t * direction))
    return Chebyshev.interpolate(values, 20, domain=(-reach, reach))


def contract(values, direction, order):
    tensor = np.reshape(values, [len(direction)] * order)
    for _ in range(order):
        tensor = tensor @ direction
    return tensor
