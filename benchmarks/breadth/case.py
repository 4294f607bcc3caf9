"""One row of the table: a call of ours, and other tools' ways to the same result."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import best_time, timed

_SECONDS = 0.15  # of repeated calls, after the first


def _best(work: Callable[[], Any]) -> tuple[float, Any]:
    first, result = timed(work)
    return min(first, best_time(work, seconds=_SECONDS, warm=False)), result


class Part(NamedTuple):
    """A peer that does one in `of` equal parts of the job, since the whole would take long."""

    work: Callable[[], Any]
    of: float


class Case(NamedTuple):
    name: str  # the public name, or "qkexpr COMMAND"
    job: str
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any] | Part] = {}
    column: str | None = None  # of our table, which every peer must reproduce
    warm: bool = True  # or else one call is timed: a new process gains nothing from the last

    def measure(self) -> dict[str, object]:
        ours, table = _best(self.ours) if self.warm else timed(self.ours)
        row = {"name": self.name, "job": self.job, "ms": 1e3 * ours}
        theirs = {}
        for name, peer in self.peers.items():
            work, parts = peer if isinstance(peer, Part) else (peer, 1)
            seconds, found = _best(work)
            if self.column:
                found = np.ravel(found)
                np.testing.assert_allclose(found, table[self.column][: len(found)], atol=1e-8)
            theirs[name] = parts * seconds
        if not theirs:
            return row | {"fastest peer": "none"}
        fastest = min(theirs, key=theirs.get)
        peer_ms = 1e3 * theirs[fastest]
        return row | {"fastest peer": fastest, "its ms": peer_ms, "speed-up": peer_ms / row["ms"]}
