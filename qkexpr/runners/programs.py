"""Running one parameterised circuit on Aer for many rows of angles, keeping each final state."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, ParameterExpression, ParameterVector
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveDensityMatrix, SaveStatevector

from qkexpr.arrays import Complexes, Floats, Ints
from qkexpr.circuits.angles import AngleMap
from qkexpr.circuits.template import Template
from qkexpr.errors import QkexprError

# What both of Aer's methods take as it is. Controlled rotations are left out on purpose: Aer
# ignores the values bound to them.
SAFE_GATES = (
    *("x", "y", "z", "h", "s", "sdg", "t", "tdg", "sx", "sxdg", "rx", "ry", "rz", "r", "p", "u"),
    *("cx", "cy", "cz", "ecr", "swap", "ccx", "rxx", "ryy", "rzz", "rzx"),
)
_NATIVE = {*SAFE_GATES, "unitary", "reset", "superop"}
_BATCH_AMPLITUDES, _BATCH_ROWS = 2**22, 2048


class Program:
    """`circuit`, over the angles of `template`, with the state of `kept` qubits as its result.

    With `kept`, that is a density matrix; without, the statevector of all qubits.
    """

    def __init__(self, circuit: QuantumCircuit, template: Template, kept: list[int] | None = None):
        width = circuit.num_qubits
        self._method = "statevector" if kept is None else "density_matrix"
        self._size = 2**width if kept is None else 4 ** len(kept)
        self._circuit = QuantumCircuit(width)
        # Aer evaluates expressions row by row in Python, so each gets a parameter of its own.
        self._slots = ParameterVector("slot")
        expressions: list[ParameterExpression] = []
        for operation, qubits in _native(circuit, list(range(width))):
            if operation.is_parameterized():
                operation = operation.to_mutable()
                operation.params = [self._slot(param, expressions) for param in operation.params]
            self._circuit.append(operation, qubits, copy=False)
        self._values = AngleMap(list(template.angles), expressions)
        if kept is None:
            self._circuit.append(SaveStatevector(width, label="state"), range(width))
        else:
            self._circuit.append(SaveDensityMatrix(len(kept), label="state"), kept)

    def _slot(self, param: object, expressions: list[ParameterExpression]) -> object:
        if not (isinstance(param, ParameterExpression) and param.parameters):
            return param
        expressions.append(param)
        self._slots.resize(len(expressions))
        return self._slots[-1]

    def batches(self, angles: Floats, rows: Ints) -> Iterator[tuple[Complexes, Ints, slice]]:
        """States of bounded size, each time with the rising `rows` that they serve, and where."""
        step = min(_BATCH_ROWS, max(1, _BATCH_AMPLITUDES // self._size))
        for first in range(0, len(angles), step):
            cells = slice(*np.searchsorted(rows, [first, first + step]))
            yield self._states(angles[first : first + step]), rows[cells] - first, cells

    def _states(self, angles: Floats) -> Complexes:
        binds = dict(zip(self._slots, self._values(angles).T.tolist(), strict=True))
        job = _simulator(self._method).run(self._circuit, [binds] if binds else None)
        result = job.result()
        if not result.success:
            raise QkexprError(f"Aer could not simulate the circuit: {result.status}")
        states = np.array([part.data.state.data for part in result.results])
        return states if binds else np.repeat(states, len(angles), axis=0)


@cache
def _simulator(method: str) -> AerSimulator:
    # Truncation would drop idle qubits from the saved state.
    return AerSimulator(method=method, shots=1, enable_truncation=False, max_parallel_experiments=1)


def _native(circuit: QuantumCircuit, places: list[int]) -> Iterator[tuple[Instruction, list[int]]]:
    for instruction in circuit.data:
        qubits = [places[circuit.find_bit(qubit).index] for qubit in instruction.qubits]
        if instruction.name in _NATIVE:
            yield instruction.operation, qubits
        elif instruction.name not in ("barrier", "delay", "id", "global_phase"):
            yield from _native(instruction.operation.definition, qubits)
