"""What each kind of run found, in plain sentences. They are text: the page escapes them."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name

import numpy as np
import pandas as pd

from qkexpr.errors import name_list
from qkexpr.plots.studies import headline_table
from qkexpr.text import short_cell, short_number

Tables = Mapping[str, pd.DataFrame]

# A run's kind -> its title, and the module:function under qkexpr.plots that gives its sentences.
KINDS = {
    "derivatives": ("Derivatives", "report.findings:derivatives"),
    "metric_tensor": ("Metric tensor", "report.findings:metric_tensor"),
    "error_study": ("Errors of derivative estimators", "report.findings:error_study"),
    "fidelities": ("Fidelities", "report.findings:fidelities"),
    "expressibility": ("Expressibility", "report.findings:expressibility"),
    "minimize": ("Optimisation", "report.findings:minimize"),
    "advise": ("Advice on estimator and shots", "advice:findings"),
    "compare": ("Comparison of circuits", "comparison:findings"),
    "run_study": ("Study", "report.findings:study"),
}
_MOST_LISTED = 8
_ROUND_OFF = 1e-12


def title_of(kind: str) -> str:
    return KINDS[kind][0] if kind in KINDS else kind.replace("_", " ").capitalize()


def findings_of(kind: str, tables: Tables) -> list[str]:
    table = tables["results"]
    if kind not in KINDS or (table.empty and kind != "run_study"):
        return [f"The table has {_count(len(table), 'row')}, with {name_list(table.columns)}."]
    return [*resolve_name(f"qkexpr.plots.{KINDS[kind][1]}")(tables)]


def derivatives(tables: Tables) -> Iterator[str]:
    table = tables["results"]
    labels = [name for name in table if name.startswith("parameter")]
    what = {0: "expectation value", 1: "gradient", 2: "Hessian"}
    name = what.get(len(labels), f"derivative of order {len(labels)}")
    points = table.groupby("point") if "point" in table else table.groupby(np.zeros(len(table)))
    shots = int(points["total_shots"].first().sum())
    how = f"measured with {shots:,} shots in all" if shots else "computed exactly, with no shots"
    where = f" at {len(points):,} points" if len(points) > 1 else ""
    yield f"The {name} was {how}{where}."
    top = table.loc[table["value"].abs().idxmax()]
    at = f" at point {top['point']:.0f}" if len(points) > 1 else ""
    size = _with_error(top["value"], top["stderr"])
    if not labels:
        yield f"{'The largest in size' if at else 'It'} is {size}{at}."
        return
    yield f"Its largest entry in size is {size}, for {' and '.join(top[labels])}{at}."
    if shots:
        yield from _resolution(table)


def metric_tensor(tables: Tables) -> Iterator[str]:
    table = tables["results"]
    if "point" in table:
        yield f"The metric was taken at {table['point'].nunique():,} points. At the first:"
        table = table[table["point"] == 0]
    size, shots = table["parameter"].nunique(), int(table["total_shots"].iloc[0])
    how = f"measured with {shots:,} shots" if shots else "computed exactly, with no shots"
    yield f"The Fubini-Study metric of {_count(size, 'parameter')} was {how}."
    if len(table) == size**2:
        values, errors = (
            table[name].to_numpy().reshape(size, size) for name in ("value", "stderr")
        )
        eigenvalues = np.linalg.eigvalsh(values)
        # A symmetric matrix of independent errors has a norm of about twice its longest row.
        noise = max(2 * np.linalg.norm(errors, axis=1).max(), 1e-10)
        rank = int((eigenvalues > noise).sum())
        yield f"Its eigenvalues run from {_number(eigenvalues[0])} to {_number(eigenvalues[-1])}."
        if shots:
            yield f"Shot noise is about {_number(noise, 2)}, and {rank} of the {size} exceed it."
        else:
            yield f"Its rank is {rank} of {size}."
        if rank < size:
            yield "It cannot be inverted as it is: the natural gradient needs a regulariser here."
    elif shots:
        yield from _resolution(table)


def _resolution(table: pd.DataFrame) -> Iterator[str]:
    measured = table[table["stderr"] > 0]
    if len(measured):
        clear = int((measured["value"].abs() > 2 * measured["stderr"]).sum())
        yield (
            f"The median standard error is {_number(measured['stderr'].median(), 2)}. Entries more"
            f" than two standard errors from zero: {clear:,} of {len(table):,}."
        )
    yield "Standard errors cover shot noise only, not the bias of a rule or of a noisy device."


def error_study(tables: Tables) -> Iterator[str]:
    totals = tables.get("totals", tables["results"])
    several_plans = totals["plan"].nunique() > 1
    totals = totals.assign(
        name=totals["rule"] + (" with the plan " + totals["plan"] if several_plans else "")
    )
    budgets = sorted(totals["budget"].unique())
    yield (
        f"{_count(totals['name'].nunique(), 'estimator')} ran at {_count(len(budgets), 'budget')},"
        f" {_count(int(totals['repeats'].iloc[0]), 'time')} each. Errors are summed over entries."
    )
    known = totals.dropna(subset="mse")
    if known.empty:
        yield "The circuit is too wide for exact values, so only variances are known."
        return
    for budget in sorted({budgets[0], budgets[-1]}):
        rows = known[known["budget"] == budget].sort_values("mse")
        best, others = rows.iloc[0], rows.iloc[1:]
        close = others["mse"] - best["mse"] <= 2 * np.hypot(others["mse_se"], best["mse_se"])
        ties = f", within noise of {name_list(others['name'][close], 4)}" if close.any() else ""
        claim = "has the lowest MSE," if len(others) else "has an MSE of"
        yield (
            f"At a budget of {_count(budget, 'shot')}, {best['name']} {claim}"
            f" {_with_error(best['mse'], best['mse_se'])}{ties}."
        )
    if "slope" in known and len(slopes := known.dropna(subset="slope").drop_duplicates("name")):
        rates = [f"{row.slope:.2f} for {row.name}" for row in slopes.itertuples()]
        yield f"The slope of log MSE against log budget is {name_list(rates, _MOST_LISTED)}."
    # A tuned rule shrinks its step, and so its bias, as shots grow.
    last = known[(known["budget"] == budgets[-1]) & ~known["rule"].str.endswith(":best")]
    biased = last[
        (last["predicted_bias"] ** 2 > last["predicted_variance"]) & (last["mse"] > _ROUND_OFF)
    ]
    if len(biased):
        yield (
            f"At the largest budget, bias outweighs shot noise for {name_list(biased['name'], 4)},"
            " so more shots would gain little."
        )
    checked = known[known["predicted_mse"].notna() & (known["mse_se"] > 0)]
    if len(checked):
        agree = ((checked["mse"] - checked["predicted_mse"]).abs() <= 3 * checked["mse_se"]).sum()
        yield (
            f"The measured MSE is within three standard errors of its closed form in {agree:,} of"
            f" {_count(len(checked), 'case')}."
        )


def fidelities(tables: Tables) -> Iterator[str]:
    table = tables["results"]
    found = table["fidelity"]
    yield f"The mean fidelity of {_count(len(table), 'pair')} is {_mean(found)}."
    if table["stderr"].any() and table["exact"].notna().all():
        errors = found - table["exact"]
        yield (
            f"Estimates differ from the ideal circuit's by {_mean(errors)}"
            f" on average, and by {_number(np.sqrt((errors**2).mean()), 2)} in root mean square."
        )
    if below := int((found < 0).sum()):
        yield f"Estimates below zero: {below:,}. They are not clipped, which would bias the mean."


def expressibility(tables: Tables) -> Iterator[str]:
    row = tables["results"].iloc[0]
    for kl, whose in (("kl", str(row["circuit"])), ("kl_device", f"the run on {row['backend']}")):
        if pd.isna(row.get(kl)):
            continue
        if row[f"{kl}_saturated"]:
            size = f"at least {_number(row[kl])}, near the most that these bins can show"
        else:
            interval = f"{_number(row[f'{kl}_low'])} to {_number(row[f'{kl}_high'])}"
            size = f"{_number(row[kl])} (95% interval {interval})"
        floor = row[f"{kl}_floor"]
        alike = ", so this sample cannot tell the two apart" if row[f"{kl}_low"] <= floor else ""
        yield (
            f"The KL divergence of {whose} from Haar-random states is {size}; lower is more"
            f" expressive. Haar states themselves would score {_number(floor, 2)}{alike}."
        )
    for column, name in (
        ("frame_potential_2", "The second frame potential"),
        ("entanglement", "The mean Meyer-Wallach entanglement"),
    ):
        if pd.notna(row[column]):
            haar = row[f"{column}_haar"]
            against = f", against {_number(haar)} for Haar states" if pd.notna(haar) else ""
            yield f"{name} is {_with_error(row[column], row[f'{column}_se'])}{against}."
    if pd.notna(row.get("self_fidelity")):
        measured = _with_error(row["self_fidelity"], row["self_fidelity_se"])
        yield f"On the device, a state tested against itself scores {measured} instead of 1."
    if note := row["note"]:
        yield f"Note: {note}."


def minimize(tables: Tables) -> Iterator[str]:
    table = tables["results"]
    ideal = table["exact_cost"].notna().all()
    cost, name = ("exact_cost", "ideal circuit's cost") if ideal else ("cost", "measured cost")
    runs = table.dropna(subset=cost).sort_values("step").groupby("run")
    if not len(runs):
        yield f"No cost was recorded in {_count(int(table['step'].max()), 'step')}."
        return
    first, last = runs.head(1), runs.tail(1)
    steps, shots = int(last["step"].median()), int(last["total_shots"].median())
    middle = f"In the median of {len(last):,} runs, the" if len(last) > 1 else "The"
    yield (
        f"{middle} {name} went from {_number(first[cost].median(), 6)} to"
        f" {_number(last[cost].median(), 6)} in {_count(steps, 'step')}, with"
        f" {_count(shots, 'shot') if shots else 'exact values and no shots'}."
    )
    if len(last) > 1:
        low, high = last[cost].min(), last[cost].max()
        yield f"Runs ended between {_number(low, 6)} and {_number(high, 6)}."
    lowest = table.loc[table[cost].idxmin()]
    which = f" of run {lowest['run']:.0f}" if len(last) > 1 else ""
    yield f"The lowest value, {_number(lowest[cost], 6)}, came at step {lowest['step']:.0f}{which}."


def study(tables: Tables) -> Iterator[str]:
    cells = tables["cells"]
    failed = cells["error"].dropna()
    failed = failed[failed != ""]
    yield (
        f"{len(cells) - len(failed):,} of {_count(len(cells), 'cell')} finished, which gave"
        f" {_count(len(tables['results']), 'row')}."
    )
    if len(tables["results"]):
        yield from _extremes(headline_table(tables["results"], cells["experiment"].iloc[0]))
    for message, count in failed.value_counts().head(_MOST_LISTED).items():
        yield f"{_count(count, 'cell')} failed: {message}"


def _extremes(table: pd.DataFrame) -> Iterator[str]:
    """Where each of a study's main figures is lowest and highest. Settings come before `cell`."""
    split = [*table].index("cell")
    settings = table.iloc[:, :split]

    def described(name: str, row: int) -> str:
        where = ", ".join(f"{key} {short_cell(settings.at[row, key])}" for key in settings)
        return _number(table.at[row, name]) + (f" ({where})" if where else "")

    for name, values in table.iloc[:, split + 1 :].dropna(axis="columns", how="all").items():
        low, high = (described(name, row) for row in (values.idxmin(), values.idxmax()))
        yield f"The {name} is {low}." if low == high else f"The {name} runs from {low} to {high}."


def _number(value: float, digits: int = 3) -> str:
    return short_number(0.0 if abs(value) < _ROUND_OFF else value, digits)


def _with_error(value: float, error: float) -> str:
    """The value to the last place of a two-figure error."""
    if not error > _ROUND_OFF * abs(value):
        return _number(value, 6)
    places = max(0, 1 - int(np.floor(np.log10(error))))
    return (
        f"{value:.{places}f} ± {error:.{places}f}" if places < 8 else f"{value:.2e} ± {error:.1e}"
    )


def _mean(values: pd.Series) -> str:
    return _with_error(values.mean(), values.sem())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
