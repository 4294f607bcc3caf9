"""Timing and table printing shared by the benchmarks."""

import time
from collections.abc import Callable, Iterable, Mapping
from statistics import geometric_mean

import pandas as pd

__all__ = ["best_time", "geometric_mean", "print_table", "timed"]

Clock = Callable[[], float]


def timed(work: Callable[[], object], clock: Clock = time.perf_counter) -> tuple[float, object]:
    """The seconds of one call, and what it returned."""
    start = clock()
    result = work()
    return clock() - start, result


def best_time(
    work: Callable[[], object],
    *,
    seconds: float = 0.5,
    warm: bool = True,
    clock: Clock = time.perf_counter,
) -> float:
    """The fastest of as many calls as fit in `seconds` (at least one).

    With `warm`, one call before them is left out, as it may compile or fill caches.
    """
    if warm:
        work()
    times = [timed(work, clock)[0]]
    deadline = time.perf_counter() + seconds - times[0]
    while time.perf_counter() < deadline:
        times.append(timed(work, clock)[0])
    return min(times)


def print_table(rows: Iterable[Mapping[str, object]] | pd.DataFrame, title: str = "") -> None:
    """Print one line per row, with numbers to three significant digits."""
    table = pd.DataFrame(rows).to_string(index=False, na_rep="-", float_format=_figure)
    print(f"\n{title}\n{table}" if title else table, flush=True)


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 100 <= abs(number) < 1e12 else f"{number:.3g}"
