"""An overlap worked out qubit by qubit instead of gate by gate.

Each qubit runs from its start to its projection before the next one joins. A gate between two
qubits is cut into halves, joined by a *bond*: an extra qubit that carries the control's value from
the earlier half to the later one. The state then holds one qubit and the open bonds, which for a
shallow circuit on a line or ring are far fewer than its qubits.
"""

from dataclasses import replace
from itertools import count

from qkexpr.exact.fusion import Gate, Kind, Quaternion

# Unnormalised turns about Y: one takes |0> to |0> + |1>, the other <0| to <0| + <1|.
_BOTH_VALUES: Quaternion = (1.0, 0.0, 1.0, 0.0)
_SUM_OF_VALUES: Quaternion = (1.0, 0.0, -1.0, 0.0)


def swept(gates: list[Gate], qubits: int) -> tuple[list[Gate], int] | None:
    """Gates with the same amplitude <0|...|0>, and how many qubits and bonds they name.

    None if a gate cannot be cut, or if the state would be no smaller.
    """
    timelines: list[list[Gate]] = [[] for _ in range(qubits)]
    for gate in gates:
        if len(gate.targets) > 1 or len(gate.targets + gate.controls) > 2:
            return None
        for qubit in gate.targets + gate.controls:
            timelines[qubit].append(gate)

    result: list[Gate] = []
    bonds: dict[Gate, int] = {}
    names = count(qubits)
    for qubit, timeline in enumerate(timelines):
        for gate in timeline:
            if len(gate.targets + gate.controls) == 1:
                result.append(gate)
            elif gate in bonds:
                result += _half(gate, qubit, bonds.pop(gate), opens=False)
            else:
                bonds[gate] = next(names)
                result += _half(gate, qubit, bonds[gate], opens=True)
            if len(bonds) >= qubits:
                return None
    return result, next(names)


def _half(gate: Gate, qubit: int, bond: int, opens: bool) -> list[Gate]:
    """What `qubit` does for `gate`: hand its value to the bond, or act as the bond says."""
    if qubit == gate.controls[0]:
        # Into a new bond this copies the value. Before a projection, it requires the two to agree.
        half = [Gate(Kind.CX, (bond,), (qubit,))]
    else:
        acting = replace(gate, controls=(bond, *gate.controls[1:]))
        turn = Gate(Kind.TURN, (bond,), factors=[_BOTH_VALUES if opens else _SUM_OF_VALUES])
        half = [turn, acting] if opens else [acting, turn]
    return half if opens else [*half, Gate(Kind.PROJECT, (bond,))]
