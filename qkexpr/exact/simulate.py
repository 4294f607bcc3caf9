"""What can be asked of a template's states, for many rows of angles at once."""

import numpy as np

from qkexpr.arrays import Complexes, Floats, Ints, PauliCodes
from qkexpr.circuits.template import Fixed, Reset, Template
from qkexpr.errors import InputError
from qkexpr.exact.limits import check_width

_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_TURNS = {1: np.array([[1, 1], [1, -1]]) / 2**0.5, 2: np.array([[1, -1j], [1, 1j]]) / 2**0.5}


def _apply(psi: Complexes, matrix: Complexes, qubits: tuple[int, ...]) -> Complexes:
    width, k = psi.shape[1].bit_length() - 1, len(qubits)
    axes = [width - q for q in reversed(qubits)]
    tensor = np.moveaxis(psi.reshape(-1, *[2] * width), axes, range(-k, 0))
    moved = (tensor.reshape(-1, 2**k) @ matrix.T).reshape(tensor.shape)
    return np.moveaxis(moved, range(-k, 0), axes).reshape(psi.shape)


def states(template: Template, angles: Floats) -> Complexes:
    check_width(template.qubits)
    psi = np.zeros((len(angles), 2**template.qubits), complex)
    psi[:, 0] = 1
    for operation in template.operations:
        if isinstance(operation, Reset):
            raise InputError("a circuit with a reset has no single state to simulate exactly")
        if isinstance(operation, Fixed):
            psi = _apply(psi, operation.matrix, operation.qubits)
            continue
        turned = psi
        for letter, qubit in zip(operation.paulis, operation.qubits, strict=True):
            turned = _apply(turned, _PAULIS["IXYZ".index(letter)], (qubit,))
        half = operation.scale * angles[:, [operation.column]] / 2
        turned = np.cos(half) * psi - 1j * np.sin(half) * turned
        if operation.control is not None:
            turned = np.where(np.arange(psi.shape[1]) >> operation.control & 1, turned, psi)
        psi = turned
    return psi


def overlaps(template: Template, first: Floats, second: Floats) -> Floats:
    products = np.vecdot(states(template, first), states(template, second))
    return np.minimum(abs(products) ** 2, 1)


def _means(psi: Complexes, paulis: PauliCodes) -> Floats:
    means = np.empty((len(psi), len(paulis)))
    for term, codes in enumerate(paulis):
        turned = psi
        for qubit in np.flatnonzero(codes):
            turned = _apply(turned, _PAULIS[codes[qubit]], (int(qubit),))
        means[:, term] = np.vecdot(psi, turned).real
    return means


def expectations(template: Template, angles: Floats, paulis: PauliCodes) -> Floats:
    return _means(states(template, angles), paulis)


def distributions(template: Template, angles: Floats, rows: Ints, bases: PauliCodes) -> Floats:
    return distributions_of(states(template, angles), rows, bases)


def distributions_of(states: Complexes, rows: Ints, bases: PauliCodes) -> Floats:
    width, parts = bases.shape[1], [np.empty(0)]
    for row, codes in zip(rows, bases.tolist(), strict=True):
        psi = states[row : row + 1]
        for qubit, code in enumerate(codes):
            if code in _TURNS:
                psi = _apply(psi, _TURNS[code], (qubit,))
        unmeasured = tuple(width - 1 - qubit for qubit, code in enumerate(codes) if not code)
        parts.append(np.ravel((abs(psi) ** 2).reshape([2] * width).sum(unmeasured)))
    return np.concatenate(parts)


def marginals(template: Template, angles: Floats) -> Floats:
    return marginals_of(states(template, angles))


def marginals_of(states: Complexes) -> Floats:
    width = states.shape[1].bit_length() - 1
    paulis = np.kron(np.eye(width), [[1], [2], [3]]).astype(np.uint8)
    return _means(states, paulis).reshape(-1, width, 3)
