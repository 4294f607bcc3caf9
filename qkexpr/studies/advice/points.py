"""The points that advice is tuned on and judged at, and how many can be afforded."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit

from qkexpr.arrays import Floats, Ints
from qkexpr.circuits.lowering import lower
from qkexpr.circuits.points import Names, Values, resolve_points, resolve_wrt
from qkexpr.ensembles.ranges import ParameterSampler, Ranges, left_out, parameter_sampler
from qkexpr.errors import InputError
from qkexpr.estimators.derivatives import exact_values
from qkexpr.estimators.targets import Target
from qkexpr.estimators.tensors import default_point

MANY_POINTS = 20  # a user's table of this many points is tuned on, in place of random ones


class Sample(NamedTuple):
    points: Floats  # (points, parameters)
    truth: Floats  # (entries, points)

    @classmethod
    def at(cls, target: Target, points: Floats) -> "Sample":
        return cls(points, exact_values(target, points))

    def sizes(self, target: Target) -> Floats:
        """The squared length of the derivative at each point."""
        return target.multiplicity @ self.truth**2

    def thinned(self, target: Target, count: int) -> "Sample":
        kept = representatives(self.sizes(target), count)
        return Sample(self.points[kept], self.truth[:, kept])


def representatives(sizes: Floats, count: int) -> Ints:
    """From each of `count` equal strata, the member nearest its mean.

    Biases grow with the derivative, whose size varies widely, so these few stand for many.
    """
    strata = np.array_split(np.argsort(sizes, kind="stable"), min(count, len(sizes)))
    return np.array([own[abs(sizes[own] - sizes[own].mean()).argmin()] for own in strata])


@dataclass(frozen=True)
class Region:
    """Where the user will measure: at `given`, or else anywhere that `sampler` reaches."""

    sampler: ParameterSampler
    given: Floats | None
    wrt: list[str]

    @property
    def arguments(self) -> dict[str, Any]:
        at = self.sampler.arguments["at"] if self.given is None else self.given
        return self.sampler.arguments | {"at": at, "wrt": self.wrt}

    @property
    def is_tuned_on_given(self) -> bool:
        return self.given is not None and len(np.unique(self.given, axis=0)) >= MANY_POINTS

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Parameters that are not sampled take the given points' values in turn."""
        points = self.sampler.draw(rng, count)
        if self.given is not None:
            held = [name in self.sampler.fixed for name in self.sampler.names]
            points[:, held] = self.given[np.arange(count) % len(self.given)][:, held]
        return points


def resolve_region(
    circuit: QuantumCircuit, at: Values | None, wrt: Names | None, ranges: Ranges | None
) -> Region:
    lowered = lower(circuit)
    names = lowered.angles.names
    if not names:
        raise InputError(
            "the circuit has no parameters to differentiate; for a file with numeric angles, load"
            " it with free_angles"
        )
    at = default_point(circuit, at)
    picked = None if wrt is None else [names[place] for place in resolve_wrt(wrt, names)]
    missing = [names[place] for place in left_out(at, names)]
    if missing and len(resolve_points(at, names, range(len(names)))[0]) == 1:
        return Region(parameter_sampler(lowered, missing, at, ranges), None, picked or missing)
    given, _ = resolve_points(at, names)
    varied = picked or list(names)
    return Region(parameter_sampler(lowered, varied, given[0], ranges), given, varied)
