"""Shot-based derivatives by other tools.

Each builder takes a problem whose every angle is a parameter of its own, and the shots for one
expectation value. It returns a function that gives the estimate and the shots that it spent.
"""

import numpy as np
from qiskit.primitives import BackendEstimatorV2
from qiskit_aer import AerSimulator

from benchmarks.state_peers import pennylane_gates


def pennylane_observable(observable):
    import pennylane as qml

    words = {
        qml.pauli.PauliWord(dict(zip(qubits, letters, strict=True))): weight.real
        for letters, qubits, weight in observable.to_sparse_list()
    }
    return qml.pauli.PauliSentence(words).operation()


def _lightning(circuit, point, measurement, shots, transform, spare_wires=0):
    """Tapes go straight to the device, which is faster than through a QNode and autograd."""
    import pennylane as qml

    device = qml.device("lightning.qubit", wires=circuit.num_qubits + spare_wires)
    gates = pennylane_gates(circuit)

    def run():
        tape = qml.tape.QuantumScript(
            gates(point), [measurement], shots, trainable_params=range(len(point))
        )
        tapes, combine = transform(tape)
        spent = sum(each.shots.total_shots for each in tapes)
        return np.array(combine(device.execute(tapes)), float), spent

    return run


def _grouped(derivative, **splitting):
    """`derivative` after PennyLane's own split into commuting groups, which is then done once."""
    import pennylane as qml

    def transform(tape):
        groups, add = qml.transforms.split_non_commuting(tape, **splitting)
        for group in groups:
            group.trainable_params = tape.trainable_params
        tapes, combine = derivative(groups)
        return tapes, lambda results: add(_as_means(combine(results), groups))

    return transform


def _as_means(derivatives, groups):
    """With each term's derivative where the split expects that term's mean."""
    return [
        tuple(map(np.array, each)) if len(group.measurements) > 1 else np.array(each)
        for each, group in zip(derivatives, groups, strict=True)
    ]


def lightning(circuit, observable, point, shots, order=1, grouping="qwc"):
    """PennyLane's shift rules, with its shots weighted by each group's coefficients."""
    import pennylane as qml

    derivative = qml.gradients.param_shift if order == 1 else qml.gradients.param_shift_hessian
    transform = _grouped(derivative, grouping_strategy=grouping, shot_dist="weighted")
    measurement = qml.expval(pennylane_observable(without_constant(observable)))
    return _lightning(circuit, point, measurement, shots, transform)


def lightning_metric(circuit, point, shots):
    """The full metric, by Hadamard tests on one more qubit."""
    import pennylane as qml

    def transform(tape):
        return qml.metric_tensor(tape, aux_wire=circuit.num_qubits)

    return _lightning(circuit, point, qml.expval(qml.Z(0)), shots, transform, spare_wires=1)


def lightning_repeats(circuit, observable, point, shots, repeats):
    """Many gradients of one Pauli term from each simulation, by a shot vector."""
    import pennylane as qml

    measurement = qml.expval(pennylane_observable(observable))
    return _lightning(circuit, point, measurement, [(shots, repeats)], qml.gradients.param_shift)


class _CountingAer(AerSimulator):
    spent = 0

    def run(self, circuits, parameter_binds=None, **options):
        self.spent += len(circuits) * options["shots"]
        return super().run(circuits, parameter_binds, **options)


def _qiskit_algorithms(shots, work):
    backend = _CountingAer()
    estimator = BackendEstimatorV2(backend=backend)

    def run():
        before = backend.spent
        return np.array(work(estimator, (shots - 0.5) ** -0.5)), backend.spent - before

    return run


def qiskit_gradient(circuit, observable, point, shots):
    """qiskit-algorithms gives each measurement basis the same shots, so `shots` is divided."""
    from qiskit_algorithms.gradients import ParamShiftEstimatorGradient

    observable = without_constant(observable)

    def work(estimator, precision):
        job = ParamShiftEstimatorGradient(estimator, precision).run(
            [circuit], [observable], [point]
        )
        return job.result().gradients[0]

    return _qiskit_algorithms(shots // len(observable.group_commuting(qubit_wise=True)), work)


def qiskit_metric(circuit, point, shots):
    from qiskit_algorithms.gradients import DerivativeType, LinCombQGT

    def work(estimator, precision):
        tensor = LinCombQGT(estimator, derivative_type=DerivativeType.REAL, precision=precision)
        return tensor.run([circuit], [point]).result().qgts[0].real

    return _qiskit_algorithms(shots, work)


def without_constant(observable):
    """No peer should lose shots to the identity term."""
    return observable[(observable.paulis.x | observable.paulis.z).any(axis=1)]
