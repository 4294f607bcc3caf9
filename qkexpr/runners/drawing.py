"""Simulate once, draw many times: shots are drawn from each circuit's outcome distribution."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qkexpr.arrays import Floats, Ints
from qkexpr.circuits.template import Template
from qkexpr.runners.base import Runner, Ticket
from qkexpr.runners.outcomes import Outcomes, Piece, Simulation, bit_masks
from qkexpr.runners.tasks import Moments, Readings, Scores, Task


class DrawingRunner(Runner):
    def __init__(self) -> None:
        self._outcomes = Outcomes()

    @abstractmethod
    def simulation(self, template: Template) -> Simulation | None:
        """What gives this template's distributions; None if it is too wide."""

    @abstractmethod
    def run_wide(self, tasks: Sequence[Task], ticket: Ticket) -> Iterator[list[Readings]]:
        """Run, or refuse, the tasks that have no simulation."""

    def run(self, tasks: Sequence[Task], ticket: Ticket) -> Iterator[list[Readings]]:
        simulations = [self.simulation(task.template) for task in tasks]
        wide = [task for task, found in zip(tasks, simulations, strict=True) if found is None]
        others = self.run_wide(wide, ticket) if wide else iter(())
        for number, (task, simulation) in enumerate(zip(tasks, simulations, strict=True)):
            if simulation is None:
                yield next(others)
            else:
                yield _draw(task, self._outcomes.pieces(task, simulation), ticket, number)

    def moments(self, task: Task) -> list[Moments] | None:
        simulation = self.simulation(task.template)
        if simulation is None:
            return None
        return average(task, self._outcomes.pieces(task, simulation))


class _Terms(NamedTuple):
    """`Scores` as the kernels take them."""

    firsts: Ints
    pointers: Ints
    masks: Ints
    weights: Floats

    @classmethod
    def of(cls, scores: Scores, task: Task) -> "_Terms":
        weights = scores.weights
        masks = np.ones(weights.shape[1], np.int64) if task.verdict else bit_masks(scores.supports)
        return cls(
            np.searchsorted(scores.cells, np.arange(len(task.rows) + 1)),
            weights.indptr.astype(np.int64),
            masks[weights.indices],
            weights.data.astype(float),
        )


def _distinct_terms(task: Task) -> dict[int, _Terms]:
    distinct = {id(draw.scores): draw.scores for draw in task.draws}
    return {key: _Terms.of(scores, task) for key, scores in distinct.items()}


def average(task: Task, pieces: Iterable[Piece]) -> list[Moments]:
    from qkexpr.runners.sampling import average_scores

    terms = _distinct_terms(task)
    moments = {
        key: Moments(*np.zeros((2, len(some.pointers) - 1, len(task.origins))))
        for key, some in terms.items()
    }
    for piece in pieces:
        for key, some in terms.items():
            average_scores(*piece, *some, *moments[key])
    return [moments[id(draw.scores)] for draw in task.draws]


def _draw(task: Task, pieces: Iterable[Piece], ticket: Ticket, number: int) -> list[Readings]:
    from qkexpr.runners.sampling import draw_scores

    rng = np.random.default_rng(ticket.seeds(number))
    terms, unwanted = _distinct_terms(task), np.zeros((0, 0, 0))
    readings, shots = [], []
    for draw in task.draws:
        shape = (len(draw.scores.cells), len(task.origins), draw.repeats)
        shots.append(np.empty((len(task.rows), *draw.shots.shape[1:]), np.int64))
        shots[-1][:] = draw.shots
        copies = shape[1] * shape[2] // max(1, draw.shots.shape[1] * draw.shots.shape[2])
        squares = np.zeros(shape) if task.squares else None
        readings.append(Readings(np.zeros(shape), squares, int(shots[-1].sum()) * copies))

    total, whole = sum(read.total_shots for read in readings), len(task.rows) * len(task.origins)
    done = reported = 0
    for piece in pieces:
        for draw, counts, read in zip(task.draws, shots, readings, strict=True):
            wanted = unwanted if read.squares is None else read.squares
            draw_scores(rng, *piece, *terms[id(draw.scores)], counts, read.sums, wanted)
        done += len(piece.measured) * len(piece.probabilities)
        ticket.advance(total * done // whole - reported)
        reported = total * done // whole
    return readings
