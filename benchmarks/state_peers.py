"""Fidelities of pairs of states by other simulators, in double precision.

Each builder takes a circuit whose every angle is a parameter of its own, and returns a function
from (2 * pairs, parameters) to the fidelities of neighbouring rows. A function that runs its rows
side by side has an attribute `amplitudes`: the most that it holds for one of them.
"""

import numpy as np
from qiskit import transpile

QULACS_AXES = {"x": 1, "y": 2, "z": 3}


def gates_of(circuit):
    """(name, qubits, the place of its parameter or None) per gate."""
    places = {parameter: place for place, parameter in enumerate(circuit.parameters)}
    return [
        (
            gate.name,
            [circuit.find_bit(qubit).index for qubit in gate.qubits],
            places[gate.params[0]] if gate.params else None,
        )
        for gate in circuit.data
    ]


def paired(states):
    states = np.asarray(states)
    return abs(np.vecdot(states[0::2], states[1::2])) ** 2


def aer(circuit):
    """One job with `parameter_binds`. Aer binds controlled rotations wrongly, so they are split."""
    from qiskit_aer import AerSimulator

    parallel = {"max_parallel_experiments": 0} if circuit.num_qubits < 14 else {}
    simulator = AerSimulator(method="statevector", **parallel)
    basis = ["rx", "ry", "rz", "rzz", "rzx", "h", "cx", "cz"]
    ready = transpile(circuit, basis_gates=basis, optimization_level=0)
    ready.save_statevector()

    def run(values):
        binds = dict(zip(circuit.parameters, values.T.tolist(), strict=True))
        result = simulator.run(ready, parameter_binds=[binds], shots=1).result()
        return paired([result.data(row)["statevector"].data for row in range(len(values))])

    return run


def qulacs_parametric(circuit):
    return _qulacs_runner(circuit.num_qubits, qulacs_binder(circuit))


def qulacs_binder(circuit):
    """One parametric circuit, with a controlled rotation as two Pauli rotations."""
    import qulacs

    program, uses = qulacs.ParametricQuantumCircuit(circuit.num_qubits), []
    for name, qubits, place in gates_of(circuit):
        if place is None:
            program.add_gate(_qulacs_fixed(name, qubits))
        elif name.startswith("c"):
            getattr(program, f"add_parametric_{name[1:].upper()}_gate")(qubits[1], 0)
            program.add_parametric_multi_Pauli_rotation_gate(qubits, [3, QULACS_AXES[name[2]]], 0)
            uses += [(place, -0.5), (place, 0.5)]
        elif len(qubits) == 1:
            getattr(program, f"add_parametric_{name.upper()}_gate")(qubits[0], 0)
            uses.append((place, -1))
        else:
            axes = [QULACS_AXES[letter] for letter in name[1:]]
            program.add_parametric_multi_Pauli_rotation_gate(qubits, axes, 0)
            uses.append((place, -1))
    places, scales = map(list, zip(*uses, strict=True))

    def bound(values):
        for index, angle in enumerate((values[places] * scales).tolist()):
            program.set_parameter(index, angle)
        return program

    return bound


def qulacs_merged(circuit):
    """A circuit built for each state, with true controlled gates, and its gates merged."""
    import qulacs
    from qulacs.circuit import QuantumCircuitOptimizer

    gates = gates_of(circuit)

    def gate(name, qubits, angle):
        if name.startswith("c"):
            controlled = qulacs.gate.to_matrix_gate(gate(name[1:], qubits[1:], angle))
            controlled.add_control_qubit(qubits[0], 1)
            return controlled
        if len(qubits) == 1:
            return getattr(qulacs.gate, name.upper())(qubits[0], -angle)
        return qulacs.gate.PauliRotation(qubits, [QULACS_AXES[axis] for axis in name[1:]], -angle)

    def bound(values):
        program = qulacs.QuantumCircuit(circuit.num_qubits)
        for name, qubits, place in gates:
            fixed = place is None
            program.add_gate(
                _qulacs_fixed(name, qubits) if fixed else gate(name, qubits, values[place])
            )
        QuantumCircuitOptimizer().optimize_light(program)
        return program

    return _qulacs_runner(circuit.num_qubits, bound)


def _qulacs_fixed(name, qubits):
    import qulacs

    return getattr(qulacs.gate, {"cx": "CNOT"}.get(name, name.upper()))(*qubits)


def _qulacs_runner(qubits, bound):
    import qulacs

    states = [qulacs.QuantumState(qubits) for _ in range(2)]

    def fidelity(pair):
        for state, values in zip(states, pair, strict=True):
            state.set_zero_state()
            bound(values).update_quantum_state(state)
        return abs(qulacs.state.inner_product(*states)) ** 2

    return lambda values: np.array([fidelity(pair) for pair in np.split(values, len(values) // 2)])


def pennylane_gates(circuit):
    """A function from values, with parameters along the first axis, to PennyLane's operations."""
    import pennylane as qml

    gates, names = gates_of(circuit), {"cx": "CNOT", "h": "Hadamard", "rzz": "IsingZZ"}
    return lambda values: [
        getattr(qml, names.get(name, name.upper()))(
            *([] if place is None else [values[place]]), wires=qubits
        )
        for name, qubits, place in gates
    ]


def lightning(circuit):
    """One broadcast tape, straight to the device."""
    import pennylane as qml

    device, gates = (
        qml.device("lightning.qubit", wires=circuit.num_qubits),
        pennylane_gates(circuit),
    )

    def run(values):
        tapes, _ = qml.transforms.broadcast_expand(
            qml.tape.QuantumScript(gates(values.T), [qml.state()])
        )
        return paired(device.execute(tapes))

    return run


def tensorcircuit_states(circuit):
    """`jit` of `vmap` over each state, on JAX."""
    import jax

    build = tensorcircuit_builder(circuit)

    @jax.jit
    def fidelities(values):
        states = jax.vmap(lambda row: build(row).state())(values)
        return abs((states[0::2].conj() * states[1::2]).sum(axis=1)) ** 2

    return _batched(fidelities, 2**circuit.num_qubits)


def tensorcircuit_network(circuit):
    """Likewise, contracting each overlap as one network without forming the states."""
    import jax

    ranks = [0]
    build = tensorcircuit_builder(circuit, ranks.append)

    @jax.jit
    def fidelity(first, second):
        return abs(build(first, undo=second).amplitude("0" * circuit.num_qubits)) ** 2

    jax.eval_shape(fidelity, *np.zeros((2, circuit.num_parameters)))  # finds the ranks
    fidelities = jax.jit(jax.vmap(fidelity))
    return _batched(lambda values: fidelities(values[0::2], values[1::2]), 2 ** max(ranks))


def _batched(fidelities, amplitudes):
    def run(values):
        return np.asarray(fidelities(values))

    run.amplitudes = amplitudes
    return run


class TooLarge(Exception):
    """The peer would need far more memory than a state takes."""


def tensorcircuit_builder(circuit, note_rank=lambda rank: None):
    import opt_einsum
    import tensorcircuit as tc

    def greedy(inputs, output, sizes, memory_limit=None):
        path, tensors = opt_einsum.paths.greedy(inputs, output, sizes), list(map(set, inputs))
        for first, second in map(sorted, path):
            tensors.append(tensors.pop(second) ^ tensors.pop(first))
            note_rank(len(tensors[-1]))
            if len(tensors[-1]) > circuit.num_qubits + 6:
                raise TooLarge
        return path

    tc.set_backend("jax")
    tc.set_dtype("complex128")
    tc.set_contractor("custom", optimizer=greedy, preprocessing=True)
    gates = gates_of(circuit)

    def build(values, undo=None):
        program = tc.Circuit(circuit.num_qubits)
        halves = [(gates, values)] + ([] if undo is None else [(gates[::-1], -undo)])
        for half, angles in halves:
            for name, qubits, place in half:
                getattr(program, name)(
                    *qubits, **({} if place is None else {"theta": angles[place]})
                )
        return program

    return build


PEERS = {
    "aer": aer,
    "qulacs": qulacs_parametric,
    "qulacs-merged": qulacs_merged,
    "lightning": lightning,
    "tc-states": tensorcircuit_states,
    "tc-network": tensorcircuit_network,
}
