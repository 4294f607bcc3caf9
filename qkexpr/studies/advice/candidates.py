"""The candidates of one piece of advice: each tuned, given its shots, and priced."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qkexpr.arrays import Floats
from qkexpr.estimators.allocation import Allocation
from qkexpr.estimators.estimator import Estimator
from qkexpr.estimators.rules import SHIFT, Rule, parse_rule
from qkexpr.estimators.shots import Budget
from qkexpr.estimators.targets import Target
from qkexpr.estimators.tuning import Prediction
from qkexpr.runners.aer import AerRunner
from qkexpr.runners.base import Price
from qkexpr.runners.driver import Run
from qkexpr.runners.statevector import StatevectorRunner
from qkexpr.runners.tasks import Task
from qkexpr.studies.advice.effort import BLIND, DEVICE, choose_effort
from qkexpr.studies.advice.errors import REFERENCE, Errors, Judge, Sketch
from qkexpr.studies.advice.goals import (
    MOST_SHOTS,
    Goal,
    crossing,
    fewest_shots,
    most_shots,
    round_count,
)
from qkexpr.studies.advice.points import Region, Sample, representatives

NEAR_FLOOR = 1.1  # shots are wasted once the error is within this factor of its floor
_COUNTS = np.unique(np.geomspace(1, MOST_SHOTS, 49).round())
_FORMS = {"scaled": "scaled:best", "central": "central:best", "forward": "forward:best"}


class Curve(NamedTuple):
    """A family's errors at each of `_COUNTS`, tuned anew at each."""

    family: str
    plan: str
    squared_bias: Floats
    variance: Floats

    @property
    def mse(self) -> Floats:
        return self.squared_bias + self.variance

    def table(self) -> pd.DataFrame:
        counts = {"total_shots": _COUNTS.astype(np.int64), "predicted_mse": self.mse}
        return pd.DataFrame({"family": self.family, "plan": self.plan} | counts | self._asdict())


@dataclass
class Adviser:
    target: Target
    region: Region
    goal: Goal
    plans: Sequence[str]
    points: int | None
    run: Run

    def __post_init__(self) -> None:
        runner, target = self.run.runner, self.target
        given = self.region.given
        self._point = self.region.draw(self.run.rng(), 1)[0] if given is None else given[0]
        allocation, task = self._task(Estimator(target, SHIFT, self.plans[0]), REFERENCE.count)
        device = runner.device_for([task]) if runner.noisy else None
        device = device if device is not None and device.noisy else None
        self.effort = choose_effort(target, allocation.plan, task, device, self.points)
        self._on_device = self.effort.model == DEVICE
        self._twin = AerRunner(device) if device and self._on_device else StatevectorRunner()
        self._anchors: dict[tuple[int, str], Prediction] = {}
        self._sketches: dict[tuple[int, str, bool], Sketch] = {}
        self.curves: list[Curve] = []

    def rows(self) -> Iterator[dict[str, Any]]:
        """The shift rule under each plan, then the others under the plan that did best."""
        shifts = [self._row("shift", plan) for plan in self.plans]
        yield from shifts
        if self.effort.model == BLIND or not self.target.orders.any():
            return
        if self._tuning.sizes(self.target).mean() < self._round_off:
            return
        leading = min(shifts, key=self.order)["plan"]
        for plan in self.plans:
            yield self._row("scaled", plan)
        yield self._row("shrunk", leading)
        if self.effort.step_points:
            yield from (self._row(family, leading) for family in ("central", "forward"))

    def score(self, row: dict[str, Any]) -> float:
        """Lower is better. A candidate that misses a target comes after all that meet it."""
        if self.goal.name != "mse":
            return row["predicted_mse"]
        if row["reaches_target"]:
            return row["total_shots"]
        least = row["mse_floor"] if self._on_device else row["predicted_mse"]
        return MOST_SHOTS * (2 + float(f"{least:.2g}") / self.goal.value)

    def order(self, row: dict[str, Any]) -> tuple[float, int]:
        """Rounded, so that plans which are the same here keep their order."""
        return float(f"{self.score(row):.9g}"), row["total_shots"]

    @cached_property
    def signal(self) -> float:
        """The mean squared length of the derivative where it will be measured."""
        if self.effort.model == BLIND:
            return math.nan
        return float(self._judged.sizes(self.target).mean())

    @property
    def points_judged(self) -> int:
        return 0 if self.effort.model == BLIND else len(self._judged.points)

    @property
    def _round_off(self) -> float:
        return 1e-24 * float(abs(self.target.observable.weights).sum()) ** 2 + 1e-300

    def _row(self, family: str, plan: str) -> dict[str, Any]:
        # The curve of `scaled` is the nearest to that of `shrunk`, and starts its search.
        curve = self._curve("scaled" if family == "shrunk" else family, plan)
        late = self._curve("shift", plan) if family == "shrunk" else curve  # λ tends to 1
        floor = float(late.mse.min()) if self._on_device else 0.0
        useful = crossing(_COUNTS, late.mse, NEAR_FLOOR * floor) if floor else None
        limit = round_count(useful or MOST_SHOTS)

        count = self._first_count(curve, plan) or limit
        rule = self._tuned(family, plan, count)
        estimator = Estimator(self.target, parse_rule(rule), plan)
        errors_at = cache(lambda count: self._errors(estimator, count))
        if self.goal.name == "mse":
            count = fewest_shots(lambda n: errors_at(n).mse, self.goal.value, count) or limit
        elif self.goal.name == "qpu_seconds":
            count = self._affordable(estimator)
        errors, price = errors_at(count), self._price(estimator, count)
        self.run.progress.advance(1)
        return {
            "rule": rule,
            "plan": plan,
            "total_shots": count,
            "predicted_mse": errors.mse,
            "qpu_seconds": price.qpu_seconds,
            "reaches_target": errors.mse <= self.goal.value if self.goal.name == "mse" else None,
            "relative_error": math.sqrt(errors.mse / self.signal) if self.signal else math.nan,
            **errors._asdict(),
            "device_squared_bias": self._curve("shift", plan).squared_bias[0]
            if self._on_device
            else math.nan,
            "mse_floor": floor if self._on_device else math.nan,
            "wasted_beyond": math.nan if useful is None else round_count(useful),
            "circuits": price.circuits,
            "jobs": price.jobs,
            "family": family,
        }

    def _first_count(self, curve: Curve, plan: str) -> int | None:
        """The count that the rule is tuned for; None if the target is out of reach."""
        if self.goal.name == "total_shots":
            return int(self.goal.value)
        if self.goal.name == "qpu_seconds":
            return self._affordable(Estimator(self.target, SHIFT, plan))
        count = crossing(_COUNTS, curve.mse, self.goal.value)
        return None if count is None else round_count(count)

    def _affordable(self, estimator: Estimator) -> int:
        return most_shots(lambda n: self._price(estimator, n).qpu_seconds, self.goal.value)

    def _tuned(self, family: str, plan: str, count: int) -> str:
        if family not in _FORMS:
            return family
        (rule,) = self._settled(family, plan, [count])
        return f"{family}:{rule.scale if family == 'scaled' else rule.step:.3g}"

    def _settled(self, family: str, plan: str, counts: Sequence[int]) -> list[Rule]:
        rule = parse_rule(_FORMS.get(family, family), study=True)
        budgets = [Budget(count, total=True) for count in counts]
        return self._sketch(self._tuning, family, plan).tune(rule, budgets)

    def _curve(self, family: str, plan: str) -> Curve:
        for curve in self.curves:
            if curve[:2] == (family, plan):
                return curve
        if self.effort.model == BLIND:
            once = self._errors(Estimator(self.target, SHIFT, plan), REFERENCE.count).variance
            errors = np.array([0 * _COUNTS, once * REFERENCE.count / _COUNTS])
        else:
            rules = self._settled(family, plan, _COUNTS.astype(int).tolist())
            tuner, judge = (self._sketch(own, family, plan) for own in (self._tuning, self._judged))
            errors = judge.curve(rules, _COUNTS, tuner)
        self.curves.append(Curve(family, plan, *errors))
        return self.curves[-1]

    def _errors(self, estimator: Estimator, count: int) -> Errors:
        if self.effort.model != BLIND:
            bias, variance = self._judge(self._judged).errors(estimator, count)
            return Errors(bias * (bias > self._round_off), variance)
        variances = self._task(estimator, count)[0].blind_variances()
        return Errors(0.0, float(variances @ self.target.multiplicity))

    def _judge(self, sample: Sample) -> Judge:
        return Judge(sample, self._twin, self.run.runner.one_shot_count, self.run.seed)

    def _sketch(self, sample: Sample, family: str, plan: str) -> Sketch:
        """A search for a step simulates many steps, so it takes fewer points."""
        thin = family in ("central", "forward")
        if (key := (id(sample), plan, thin)) not in self._sketches:
            estimator = Estimator(self.target, SHIFT, plan)
            count = self.effort.step_points if thin else len(sample.points)
            kept = representatives(sample.sizes(self.target), count)
            anchor = None
            if self._on_device:
                if key[:2] not in self._anchors:
                    forecaster = replace(self._judge(sample).forecaster(estimator), coarse=False)
                    self._anchors[key[:2]] = forecaster.predict(SHIFT, [REFERENCE])
                anchor = Prediction(*(part[..., kept] for part in self._anchors[key[:2]]))
            points, truth = sample.points[kept], sample.truth[:, kept]
            self._sketches[key] = Sketch(estimator, points, truth, anchor=anchor)
        return self._sketches[key]

    @cached_property
    def _tuning(self) -> Sample:
        if self.region.is_tuned_on_given:
            return self._judged
        pool = Sample.at(self.target, self.region.draw(self.run.rng(), self.effort.pool))
        return pool.thinned(self.target, self.effort.points)

    @cached_property
    def _judged(self) -> Sample:
        if self.region.given is None:
            return self._tuning
        given = self.region.given
        if len(given) > self.effort.pool:
            given = self.run.rng().choice(given, self.effort.pool, replace=False)
        return Sample.at(self.target, given).thinned(self.target, self.effort.points)

    def _task(self, estimator: Estimator, count: int) -> tuple[Allocation, Task]:
        budget, coarse = Budget(count, total=True), self.run.runner.one_shot_count
        return estimator.prepare(self._point[None], budget, self.run.rng(1), coarse).parts[0]

    def _price(self, estimator: Estimator, count: int) -> Price:
        task = self._task(estimator, count)[1]
        return self.run.runner.price([task]) if len(task.rows) else Price()
