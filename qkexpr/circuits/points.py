"""Parameter values and names as users give them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from qiskit.circuit import Parameter, ParameterVector

from qkexpr.arrays import Floats
from qkexpr.errors import InputError, name_list, unknown_name

Name = str | Parameter | ParameterVector
Names = Name | Iterable[Name]
Values = Mapping[Any, Any] | Sequence[Any] | Floats | pd.Series | pd.DataFrame | float


def resolve_wrt(wrt: Names | None, names: Sequence[str]) -> list[int]:
    """The places in `names` that `wrt` picks, in its order; all of them if it is None."""
    if wrt is None:
        return list(range(len(names)))
    place = {name: index for index, name in enumerate(names)}
    keys = [wrt] if isinstance(wrt, str) or not isinstance(wrt, Iterable) else wrt
    picked = [place[name] for key in keys for name in expand_name(key, place)]
    if not picked:
        raise InputError("wrt names no parameter")
    if len(set(picked)) < len(picked):
        twice = next(index for index in picked if picked.count(index) > 1)
        raise InputError(f"wrt names the parameter {names[twice]!r} twice")
    return picked


def expand_name(key: Name, known: Mapping[str, Any]) -> list[str]:
    """The parameters that `key` stands for: itself, or the elements of a vector of that name."""
    name = key.name if isinstance(key, Parameter | ParameterVector) else str(key)
    if name in known:
        return [name]
    elements = [element for element in known if element.startswith(f"{name}[")]
    if not elements:
        raise unknown_name("parameter", name, known)
    return elements


def resolve_points(
    at: Values | None, names: Sequence[str], optional: Iterable[int] = ()
) -> tuple[Floats, bool]:
    """Return (points, parameters) values, and whether `at` was a table of points.

    A mapping may leave out the parameters at the places `optional`; they become 0.
    """
    if isinstance(at, pd.DataFrame):
        named = not pd.api.types.is_integer_dtype(at.columns)
        at = at.to_dict("records") if named else at.to_numpy()
    if at is None or isinstance(at, Mapping | pd.Series):
        values = _from_mapping({} if at is None else at, names, optional)
    elif isinstance(at, list | tuple) and at and all(isinstance(row, Mapping) for row in at):
        values = np.array([_from_mapping(row, names, optional) for row in at])
    else:
        values = np.atleast_1d(_numbers(at))
    if values.ndim > 2 or (values.ndim == 2 and not len(values)):
        raise InputError(f"at must be one point or a table of points, got shape {values.shape}")
    if values.shape[-1] != len(names):
        raise InputError(
            f"at has {values.shape[-1]} values but the circuit has {len(names)} parameters:"
            f" {name_list(names)}"
        )
    if not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(values))[0])
        raise InputError(f"the value of {names[place[-1]]!r} is {values[place]}; it must be finite")
    return np.atleast_2d(values), values.ndim == 2


def resolve_point(at: Values | None, names: Sequence[str], optional: Iterable[int] = ()) -> Floats:
    points, _ = resolve_points(at, names, optional)
    if len(points) > 1:
        raise InputError(f"at must be one point here, got a table of {len(points)}")
    return points[0]


def _from_mapping(at: Mapping | pd.Series, names: Sequence[str], optional: Iterable[int]) -> Floats:
    if isinstance(at, pd.Series) and pd.api.types.is_integer_dtype(at.index):
        return _numbers(at)
    known = dict.fromkeys(names)
    given: dict[str, float] = {}
    for key, value in at.items():
        elements, numbers = expand_name(key, known), _numbers(value).ravel()
        if len(numbers) != len(elements):
            raise InputError(f"{key} needs {len(elements)} values, got {len(numbers)}")
        if twice := given.keys() & elements:
            raise InputError(f"at gives {min(twice)!r} twice")
        given.update(zip(elements, numbers.tolist(), strict=True))
    given = {names[place]: 0.0 for place in optional} | given
    if missing := [name for name in names if name not in given]:
        raise InputError(f"at gives no value for {name_list(missing)}")
    return np.array([given[name] for name in names], float)


def _numbers(values: Any) -> Floats:
    try:
        if np.iscomplexobj(values):
            raise ValueError("got a complex one")
        return np.array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"at must hold real numbers: {error}") from error
