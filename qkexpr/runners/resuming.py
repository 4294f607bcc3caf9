"""Coming back to a run folder: how it stands, finishing it, and calling its jobs off."""

import inspect
import warnings
from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Unpack

import pandas as pd

import qkexpr
from qkexpr.errors import InputError, QkexprError, QkexprWarning
from qkexpr.runs.ledger import LEDGER, Ledger
from qkexpr.runs.stored import StoredRun, load_run

if TYPE_CHECKING:
    from qkexpr.runners.driver import RunOptions
    from qkexpr.runners.ibm.connection import Connection

_RESULT_OPTIONS = {"backend", "noise", "runtime_options"}  # must be checked against the run's
_STUDY = "run_study"  # its cells on hardware each have a run folder inside its own


def resume(folder: str | PathLike[str], **options: Unpack["RunOptions"]) -> pd.DataFrame:
    """Finish the run in `folder`, repeating nothing that it has stored or sent.

    Args:
        folder: A run folder of any kind.
        **options: `max_qpu_seconds` replaces the run's cap, and `wait=False` returns to you while
            jobs queue. A run that was given a backend object or `noise` needs them again.

    Returns:
        The table of the call that began the run.
    """
    run = load_run(folder)
    for name in ("out", "seed"):
        if name in options:
            raise InputError(f"resume takes no {name}: the run keeps its own")
    if run.complete:
        return run.results
    if run.kind == _STUDY:
        given = {name: value for name, value in options.items() if value is not None}
        return getattr(qkexpr, _STUDY)(run.path, **given)
    if not run.manifest["replayable"] and not {"backend", "noise"} & options.keys():
        raise InputError(
            f"this run's backend ({run.manifest['backend']}) was given as an object; pass it"
            " again, as in qkexpr.resume(folder, backend=..., noise=...)"
        )
    call = getattr(qkexpr, run.kind, None)
    if not inspect.isfunction(call) or "options" not in inspect.signature(call).parameters:
        raise InputError(f"this version of qkexpr cannot continue a run of {run.kind!r}")
    recorded = {
        "backend": run.manifest["backend"].removesuffix("+noise"),
        "runtime_options": run.manifest.get("runtime_options"),
    }
    arguments = run.manifest["request"]["arguments"] | recorded | dict(options)
    out = run.path if _RESULT_OPTIONS & options.keys() else run
    return call(run.circuit, **arguments | {"out": out, "seed": run.manifest["seed"]})


def status(folder: str | PathLike[str], *, offline: bool = False) -> pd.DataFrame:
    """List a run's hardware jobs. It sends nothing, and works while another process waits.

    Args:
        folder: A run folder.
        offline: Show the ledger as it is, without asking IBM for news.

    Returns:
        A row per job: `round`, `job`, `job_id`, `status`, `stored` (its counts are in the folder),
        `circuits`, `total_shots`, `estimated_seconds`, `billed_seconds`, `started`, `reason` and
        `tag`. It is empty for a simulator's run.
    """
    return _job_table(load_run(folder), None if offline else _refresh)


def cancel(folder: str | PathLike[str]) -> pd.DataFrame:
    """Cancel a run's queued and running jobs. Stored counts stay, and `resume` sends the rest anew.

    Returns:
        The table of `status`.
    """
    return _job_table(load_run(folder), _cancel)


def _job_table(run: StoredRun, visit: Callable[[StoredRun, Ledger], None] | None) -> pd.DataFrame:
    ledger = Ledger(run.path)
    if visit is not None and ledger.orders():
        visit(run, ledger)
    cells = sorted(path.parent for path in run.path.glob(f"hardware/*/{LEDGER}"))
    tables = [_job_table(load_run(cell), visit).assign(cell=cell.name) for cell in cells]
    return pd.concat(tables, ignore_index=True) if tables else ledger.table()


def _refresh(run: StoredRun, ledger: Ledger) -> None:
    if run.complete and all(entry.billed_seconds is not None for entry in ledger.entries()):
        return
    from qkexpr.runners.ibm import tracking

    try:
        connection = _connect(run)
        tracking.refresh_all(ledger, connection)
        tracking.collect_bills(ledger, connection)
    except QkexprError as error:
        warnings.warn(f"this is the last known state: {error}", QkexprWarning, stacklevel=4)


def _cancel(run: StoredRun, ledger: Ledger) -> None:
    if not (run.complete and ledger.is_settled()):
        from qkexpr.runners.ibm import tracking

        tracking.cancel_all(ledger, _connect(run))


def _connect(run: StoredRun) -> "Connection":
    from qkexpr.runners.ibm.account import open_service
    from qkexpr.runners.ibm.connection import Connection

    crn = run.manifest["instance"]["crn"]
    return Connection(open_service(crn), crn)
