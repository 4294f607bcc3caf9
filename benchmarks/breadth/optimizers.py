"""Optimisation. The peers' steps are a bare loop around their gradients."""

from functools import partial

import numpy as np

import qkexpr as qx
from benchmarks import derivative_peers
from benchmarks.breadth.case import Case, Part
from benchmarks.breadth.peers import Qulacs, TensorCircuit, lightning_adjoint
from benchmarks.derivatives import SHOTS, problem

STEPS, GRID = 100, 41


def cases():
    for qubits in 4, 12:
        circuit, observable, point = given = problem(qubits)
        qulacs, size = Qulacs(circuit, observable), f"{qubits} qubits"
        slopes = {"Qulacs": qulacs.gradient, "Lightning": lightning_adjoint(circuit, observable)}
        costs = {"Qulacs": Part(partial(qulacs.cost, point), GRID**2)}
        if qubits == 4:
            jax = TensorCircuit(circuit, observable)
            slopes["TensorCircuit"] = jax.compiled("gradient")
            costs["TensorCircuit"] = partial(jax.compiled("costs"), np.tile(point, (GRID**2, 1)))
        once = {name: partial(peer, point) for name, peer in slopes.items()}
        yield Case(
            "cost_and_gradient", f"exact, {size}", partial(qx.cost_and_gradient, *given), once
        )
        yield Case(
            "Objective", f"a call, exact, {size}", partial(qx.Objective(*given), point), once
        )

        descend = partial(qx.minimize, *given, steps=STEPS, learning_rate=0.05)
        peers = {name: Part(peer, STEPS) for name, peer in once.items()}
        yield Case("minimize", f"{STEPS} steps, exact, {size}", descend, peers)
        peers = {"Lightning": Part(derivative_peers.lightning(*given, SHOTS), STEPS)}
        job = f"{STEPS} steps, {SHOTS} shots, {size}"
        yield Case("minimize", job, partial(descend, shots=SHOTS), peers)
        ours = partial(qx.landscape, *given, wrt=circuit.parameters[:2], points=GRID)
        yield Case("landscape", f"{GRID} × {GRID}, exact, {size}", ours, costs)
