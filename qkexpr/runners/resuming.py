"""Coming back to a run folder: how it stands, finishing it, and calling its jobs off."""

import inspect
import warnings
from os import PathLike
from typing import TYPE_CHECKING, Unpack

import pandas as pd

import qkexpr
from qkexpr.errors import InputError, QkexprError, QkexprWarning
from qkexpr.runs.ledger import Ledger
from qkexpr.runs.stored import StoredRun, load_run

if TYPE_CHECKING:
    from qkexpr.runners.driver import RunOptions
    from qkexpr.runners.ibm.connection import Connection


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
    return call(run.circuit, **arguments | {"out": run.path, "seed": run.manifest["seed"]})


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
    run = load_run(folder)
    ledger = Ledger(run.path)
    unbilled = any(entry.billed_seconds is None for entry in ledger.entries())
    if not offline and ledger.orders() and (unbilled or not run.complete):
        from qkexpr.runners.ibm import tracking

        try:
            connection = _connect(run)
            tracking.refresh_all(ledger, connection)
            tracking.collect_bills(ledger, connection)
        except QkexprError as error:
            warnings.warn(f"this is the last known state: {error}", QkexprWarning, stacklevel=2)
    return ledger.table()


def cancel(folder: str | PathLike[str]) -> pd.DataFrame:
    """Cancel a run's queued and running jobs. Stored counts stay, and `resume` sends the rest anew.

    Returns:
        The table of `status`.
    """
    run = load_run(folder)
    ledger = Ledger(run.path)
    if ledger.orders() and not (run.complete and ledger.is_settled()):
        from qkexpr.runners.ibm import tracking

        tracking.cancel_all(ledger, _connect(run))
    return ledger.table()


def _connect(run: StoredRun) -> "Connection":
    from qkexpr.runners.ibm.account import open_service
    from qkexpr.runners.ibm.connection import Connection

    crn = run.manifest["instance"]["crn"]
    return Connection(open_service(crn), crn)
