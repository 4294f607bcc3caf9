"""A run folder's record of finished rounds, which lets an interrupted run continue."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qkexpr.errors import QkexprError
from qkexpr.runners.tasks import Readings, Task
from qkexpr.runs.files import reading, write_atomically


class RoundStore:
    def __init__(self, folder: Path):
        self._folder = folder / "rounds"

    def load(self, number: int, tasks: Sequence[Task]) -> list[list[Readings]] | None:
        if not self._path(number).exists():
            return None
        with reading(self._path(number)) as path, np.load(path) as stored:
            if stored["fingerprint"] != fingerprint(tasks):
                raise QkexprError(
                    f"{self._path(number)} holds other circuits than this version of qkexpr plans;"
                    " finish the run with the version in its manifest, or choose another folder"
                )
            return [
                [
                    Readings(
                        stored[f"{t}.{d}.sums"],
                        stored.get(f"{t}.{d}.squares"),
                        int(stored[f"{t}.{d}.total_shots"]),
                    )
                    for d in range(len(task.draws))
                ]
                for t, task in enumerate(tasks)
            ]

    def save(self, number: int, tasks: Sequence[Task], results: list[list[Readings]]) -> None:
        arrays = {
            f"{t}.{d}.{field}": value
            for t, draws in enumerate(results)
            for d, readings in enumerate(draws)
            for field, value in readings._asdict().items()
            if value is not None
        }
        content = io.BytesIO()
        np.savez_compressed(content, fingerprint=fingerprint(tasks), **arrays)
        write_atomically(self._path(number), content.getvalue())

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:06d}.npz"


def fingerprint(tasks: Sequence[Task]) -> str:
    digest = hashlib.sha256()
    for task in tasks:
        # Rounded, since the last bits of an optimiser's path may differ between processors.
        angles = [np.rint(1e6 * part).astype(np.int64) for part in (task.origins, task.offsets)]
        scores = {id(draw.scores): draw.scores for draw in task.draws}.values()
        terms = [part for one in scores for part in (one.cells, one.weights.indices, one.supports)]
        shots = [part for draw in task.draws for part in (draw.shots, draw.repeats)]
        for array in (*angles, task.rows, task.bases, *terms, *shots):
            digest.update(np.ascontiguousarray(array, np.int64).data)
    return digest.hexdigest()
