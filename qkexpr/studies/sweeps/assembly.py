"""Joining the cells' tables into one."""

import json
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from qkexpr.studies.sweeps.cells import Cell, Outcome, unpack
from qkexpr.studies.sweeps.experiments import experiment_named
from qkexpr.studies.sweeps.store import CellStore

_JOINED_AT_ONCE = 1000  # a small Arrow table takes far more memory than its numbers


def study_tables(
    cells: Sequence[Cell], swept: Sequence[str], store: CellStore
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The results of the finished cells under their settings, and a row on each cell."""
    outcomes: list[Outcome] = []
    rows: list[int] = []
    parts = []
    for start in range(0, len(cells), _JOINED_AT_ONCE):
        found = [store.outcome(cell.key) for cell in cells[start : start + _JOINED_AT_ONCE]]
        tables = [unpack(outcome.table) if outcome.table else pa.table({}) for outcome in found]
        outcomes += [outcome._replace(table=None) for outcome in found]
        rows += [table.num_rows for table in tables]
        parts.append(_joined(tables).combine_chunks())
    labels = pd.DataFrame({key: _labels(cells, key) for key in swept}, index=range(len(cells)))
    numbers = {"cell": range(len(cells))}
    record = pd.DataFrame(outcomes).drop(columns="table")
    about = labels.assign(
        **numbers,
        experiment=cells[0].experiment,
        cell_seed=[cell.seed for cell in cells],
        rows=rows,
        **record,
    )
    repeated = labels.assign(**numbers).iloc[np.repeat(labels.index, rows)].reset_index(drop=True)
    measured = _joined(parts).to_pandas()
    if "circuit" in measured and "circuit" in cells[0].settings:  # a file may have been renamed
        measured["circuit"] = np.repeat([cell.settings["circuit"] for cell in cells], rows)
    return _side_by_side(repeated, measured), about


def _joined(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")


def _labels(cells: Sequence[Cell], key: str) -> pd.Series:
    """A setting's column: numbers if all are numbers, or else text."""
    default = experiment_named(cells[0].experiment).defaults[key]
    values: list[Any] = [
        {"seed": cell.study_seed, "backend": cell.backend}.get(key, cell.settings.get(key, default))
        for cell in cells
    ]
    if all(isinstance(value, bool) for value in values):
        return pd.Series(values)
    if all(value is None or isinstance(value, Real) for value in values):
        return pd.Series(values, dtype=float if None in values else None)
    return pd.Series(
        [v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in values]
    )


def _side_by_side(labels: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Where the experiment reports something else under a setting's name, the name stays its."""
    shared = labels.columns.intersection(measured.columns)
    doubled = [name for name in shared if _agree(labels[name], measured[name])]
    asked = {name: f"asked_{name}" for name in shared if name not in doubled}
    return pd.concat([labels.rename(columns=asked), measured.drop(columns=doubled)], axis=1)


def _agree(first: pd.Series, second: pd.Series) -> bool:
    return bool(((first == second) | (first.isna() & second.isna())).all())
