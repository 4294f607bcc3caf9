"""The `statevector` backend: shots drawn from the distributions of `qkexpr.exact`."""

from collections.abc import Iterator, Sequence

from qkexpr.circuits.template import Template
from qkexpr.errors import InputError
from qkexpr.exact import MAX_QUBITS
from qkexpr.runners.base import Price, Ticket
from qkexpr.runners.drawing import DrawingRunner
from qkexpr.runners.moments import ideal_simulation
from qkexpr.runners.outcomes import Simulation
from qkexpr.runners.tasks import Readings, Task


class StatevectorRunner(DrawingRunner):
    def __init__(self, name: str = "statevector"):
        super().__init__()
        self.name = name

    def simulation(self, template: Template) -> Simulation | None:
        return ideal_simulation(template)

    def run_wide(self, tasks: Sequence[Task], ticket: Ticket) -> Iterator[list[Readings]]:
        from qkexpr.runners.density import MAX_DENSITY_QUBITS

        template = tasks[0].template
        limit = f"{MAX_QUBITS} qubits"
        if template.has_reset:
            limit = f"{MAX_DENSITY_QUBITS} qubits in a circuit with a reset"
        raise InputError(
            f"the statevector backend is limited to {limit}, and the circuit has"
            f" {template.qubits}; the backend 'aer' takes wider circuits shot by shot"
        )

    def price(self, tasks: Sequence[Task]) -> Price:
        from qkexpr.runners.packing import price

        return price(tasks, None)
