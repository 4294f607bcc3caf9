"""The lowest exact cost that a circuit can reach: the yardstick for runs under shot noise."""

import numpy as np

from qkexpr import exact
from qkexpr.arrays import Floats
from qkexpr.estimators.derivatives import exact_values
from qkexpr.optimizers.problem import Problem


def local_minima(problem: Problem, starts: Floats, steps: int = 500) -> tuple[Floats, Floats]:
    """Follow L-BFGS on exact values from each of `starts`; return the costs and their points."""
    from scipy.optimize import minimize

    points, places = np.array(starts, float), problem.places
    # SciPy's tolerances are absolute, so the observable's units and constant are taken out.
    scale = np.linalg.norm(problem.observable.weights) or 1.0

    def scaled(values: Floats, point: Floats) -> tuple[float, Floats]:
        point[places] = values
        cost, gradient = _cost_and_gradient(problem, point[None])
        return (cost[0] - problem.observable.constant) / scale, gradient[0] / scale

    limits = {"maxiter": steps, "ftol": 1e-12, "gtol": 1e-7, "maxcor": 30}
    for point in points:
        found = minimize(scaled, point[places], (point,), "L-BFGS-B", jac=True, options=limits)
        point[places] = found.x
    return exact_values(problem.cost, points)[0], points


def _cost_and_gradient(problem: Problem, points: Floats) -> tuple[Floats, Floats]:
    (template, angles), observable = problem.lowered, problem.observable
    if template.has_reset or angles.nonlinear:
        values = exact_values(problem.cost_and_gradient, points)
        return values[0], values[1:].T
    costs, slopes = exact.gradients(template, angles(points), observable.paulis, observable.weights)
    return costs + observable.constant, (slopes @ angles.slopes.T)[:, problem.places]
