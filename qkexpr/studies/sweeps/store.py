"""The outcomes of a study's cells, in one SQLite file that a kill or a full disk cannot tear."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from qkexpr.errors import QkexprError
from qkexpr.studies.sweeps.cells import Outcome

_FILE = "cells.sqlite"
_SCHEMA = """CREATE TABLE IF NOT EXISTS cells (
    key TEXT PRIMARY KEY, result BLOB, error TEXT, notes TEXT, point TEXT, seconds REAL
)"""


class CellStore:
    def __init__(self, connection: sqlite3.Connection):
        self._connection = connection

    def errors(self) -> dict[str, str]:
        """For every cell that has run, its error, or "" if it finished."""
        return dict(self._connection.execute("SELECT key, error FROM cells"))

    def add(self, outcomes: Iterable[Outcome]) -> None:
        with self._connection:
            self._connection.executemany("REPLACE INTO cells VALUES (?, ?, ?, ?, ?, ?)", outcomes)

    def outcome(self, key: str) -> Outcome:
        found = self._connection.execute("SELECT * FROM cells WHERE key = ?", (key,))
        return Outcome._make(found.fetchone())


@contextmanager
def open_store(folder: Path) -> Iterator[CellStore]:
    try:
        with closing(sqlite3.connect(folder / _FILE)) as connection:
            connection.execute(_SCHEMA)
            yield CellStore(connection)
    except sqlite3.Error as error:
        raise QkexprError(
            f"{folder / _FILE}: {error}. Once that is put right, the same command continues the"
            " study"
        ) from error


def earlier_errors(folder: Path) -> dict[str, str]:
    """`CellStore.errors`, without making a store where there is none."""
    if not (folder / _FILE).exists():
        return {}
    with open_store(folder) as store:
        return store.errors()
