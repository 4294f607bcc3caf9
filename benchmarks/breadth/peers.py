"""What the other benchmarks' peers lack: exact derivatives, and sampled fidelity tests.

The circuits have each parameter in one plain rotation, in order.
"""

from functools import cached_property

import numpy as np
from qiskit.quantum_info import Operator

from benchmarks.derivative_peers import pennylane_observable
from benchmarks.state_peers import pennylane_gates, qulacs_binder, tensorcircuit_builder


class Qulacs:
    """Its adjoint gradient, and the Hessian and metric in the fewest of its calls."""

    def __init__(self, circuit, observable=None):
        import qulacs

        self._bound, self._state = qulacs_binder(circuit), qulacs.QuantumState(circuit.num_qubits)
        self._observable = qulacs.Observable(circuit.num_qubits)
        for letters, qubits, weight in [] if observable is None else observable.to_sparse_list():
            word = " ".join(map("{} {}".format, letters, qubits))
            self._observable.add_operator(weight.real, word)

    def _evolved(self, point):
        self._state.set_zero_state()
        self._bound(point).update_quantum_state(self._state)
        return self._state

    def states(self, points):
        return np.array([self._evolved(point).get_vector() for point in points])

    def cost(self, point):
        return self._observable.get_expectation_value(self._evolved(point))

    def gradient(self, point):
        return -np.array(self._bound(point).backprop(self._observable))  # its angles turn back

    def hessian(self, point):
        shifts = np.pi / 2 * np.eye(len(point))
        return np.array([self.gradient(point + s) - self.gradient(point - s) for s in shifts]) / 2

    def metric(self, point):
        slopes = self.states(point + np.pi * np.eye(len(point))) / 2
        return _metric(self.states([point])[0], slopes)


def _metric(state, slopes):
    phases = slopes.conj() @ state
    return (slopes.conj() @ slopes.T - phases[:, None] * phases.conj()).real


def lightning_adjoint(circuit, observable):
    import pennylane as qml

    device = qml.device("lightning.qubit", wires=circuit.num_qubits)
    gates, mean = pennylane_gates(circuit), qml.expval(pennylane_observable(observable))

    def gradient(point):
        tape = qml.tape.QuantumScript(gates(point), [mean], trainable_params=range(len(point)))
        return device.compute_derivatives(tape)

    return gradient


class TensorCircuit:
    """Compiled by JAX at the first call, which is not timed."""

    def __init__(self, circuit, observable):
        self._build, self._observable = tensorcircuit_builder(circuit), observable

    @cached_property
    def _matrix(self):
        return Operator(self._observable).reverse_qargs().data  # its first qubit is the highest bit

    def _cost(self, point):
        state = self._build(point).state()
        return (state.conj() @ self._matrix @ state).real

    def compiled(self, kind):
        import jax

        def state(point):
            return self._build(point).state()

        function = jax.jit(
            {
                "gradient": jax.grad(self._cost),
                "hessian": jax.hessian(self._cost),
                "metric": lambda point: _metric(state(point), jax.jacfwd(state)(point).T),
                "costs": jax.vmap(self._cost),
            }[kind]
        )
        return lambda points: np.asarray(function(points))


def sampler(circuit, points, shots, backend):
    """Aer's Sampler on a measured circuit, transpiled beforehand, with all rows in one call."""
    from qiskit import transpile
    from qiskit_aer import AerSimulator
    from qiskit_aer.primitives import SamplerV2
    from qiskit_ibm_runtime.fake_provider import FakeManilaV2

    simulator = AerSimulator() if backend == "aer" else AerSimulator.from_backend(FakeManilaV2())
    ready = transpile(circuit, simulator, optimization_level=1, seed_transpiler=0)
    primitive = SamplerV2.from_backend(simulator)
    return lambda: primitive.run([(ready, points)], shots=shots).result()
