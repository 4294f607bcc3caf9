"""One sampling of an ensemble: what `expressibility` and `fidelity_histogram` both carry out."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkexpr.arrays import Floats
from qkexpr.ensembles import haar
from qkexpr.ensembles.measuring import (
    Protocol,
    check_pairs,
    measure_passes,
    protocol_of,
    simulating,
)
from qkexpr.ensembles.samples import Reference, Sample, fidelity_estimates, from_passes
from qkexpr.ensembles.simulation import Simulated, simulate_all_pairs, simulate_pairs
from qkexpr.ensembles.sources import Ensemble, checked_dimension
from qkexpr.errors import InputError, check_count
from qkexpr.runners.driver import Results, Run, RunOptions
from qkexpr.runners.tasks import Round
from qkexpr.text import short_number

DEFAULT_STATES = 2000
MAX_STATES = 100_000
MAX_BINS = 1000


@dataclass(frozen=True)
class Survey:
    """`pairs` is None for all pairs among `states`."""

    ensemble: Ensemble
    protocol: Protocol
    reference: Reference
    states: int
    pairs: int | None

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords that repeat this survey, as JSON data."""
        sizes = {"states": self.states, "pairs": self.pairs, **self.reference._asdict()}
        return sizes | self.protocol.arguments | self.ensemble.arguments

    def simulate(self, rng: np.random.Generator, options: RunOptions) -> Simulated:
        with simulating(2 * self.pairs if self.pairs else self.states, options) as advance:
            if self.pairs:
                return simulate_pairs(self.ensemble, rng, self.pairs, self.reference, advance)
            return simulate_all_pairs(self.ensemble, rng, self.states, self.reference, advance)

    def measure(
        self, run: Run, controls: int = 0
    ) -> Generator[Round, Results, tuple[Sample, Floats]]:
        """The measured sample, and the fidelity that each control showed."""
        assert self.pairs
        shots, baseline = self.protocol.shots, self.protocol.baseline
        passes = yield from measure_passes(run, self.ensemble, self.protocol, self.pairs, controls)
        sample = from_passes(passes[: self.pairs], shots, baseline, self.reference)
        return sample, fidelity_estimates(passes[self.pairs :], shots, baseline)

    @property
    def shots_needed(self) -> float:
        """0 for the exact method."""
        if not self.protocol.shots:
            return 0
        return haar.shots_needed(self.reference.dimension, self.protocol.baseline)

    @property
    def resolves(self) -> bool:
        return self.protocol.shots >= self.shots_needed

    @property
    def shots_note(self) -> str:
        if self.resolves:
            return ""
        method, shots = self.protocol
        needed = short_number(self.shots_needed, 4)
        note = (
            f"at shots={shots}, the {method} test cannot tell {self.ensemble.qubits}-qubit states"
            f" from Haar's, so the measured KL is left empty; it needs {needed} shots"
        )
        if self.protocol.baseline:
            fewer = short_number(haar.shots_needed(self.reference.dimension, 0), 4)
            note += f", and compute-uncompute needs {fewer}"
        return note


def survey_of(
    ensemble: Ensemble,
    method: str | None = None,
    shots: int | None = None,
    states: int = DEFAULT_STATES,
    pairs: int | None = None,
    bins: int | None = None,
    dimension: int | None = None,
) -> Survey:
    protocol = protocol_of(ensemble, method, shots)
    states = check_count("states", states, 4, MAX_STATES)
    if pairs is None and protocol.shots:
        pairs = states // 2
    if pairs is not None:
        pairs = check_pairs(pairs, ensemble, protocol, least=2)
        if not protocol.shots and states not in (DEFAULT_STATES, 2 * pairs):
            raise InputError("give states (for all pairs among them) or pairs, not both")
    bins = None if bins is None else check_count("bins", bins, 2, MAX_BINS)
    reference = Reference(checked_dimension(dimension, ensemble.qubits), bins)
    return Survey(ensemble, protocol, reference, states, pairs)
