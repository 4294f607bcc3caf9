"""The standard figures of each kind of run, for run folders and the report."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A run's kind (the public function's name) -> module:function in this package. The function takes
# the run's tables by name, "results" among them, and returns figures by file name.
GALLERY: dict[str, str] = {
    # One line per kind.
    "advise": "advice:figures",
    "bloch_vectors": "bloch:figures",
    "compare": "comparison:figures",
    "cost_and_gradient": "derivatives:figures",
    "derivatives": "derivatives:figures",
    "error_study": "errors:figures",
    "metric_tensor": "derivatives:figures",
    "expressibility": "fidelities:expressibility_figures",
    "fidelities": "fidelities:fidelity_figures",
    "fidelity_histogram": "fidelities:histogram_figures",
    "landscape": "optimizers:landscape_figures",
    "minimize": "optimizers:figures",
    "run_study": "studies:figures",
}


def figures_of(kind: str, tables: Mapping[str, pd.DataFrame]) -> dict[str, "Figure"]:
    if kind not in GALLERY or "results" not in tables:
        return {}
    return resolve_name(f"qkexpr.plots.{GALLERY[kind]}")(tables)
