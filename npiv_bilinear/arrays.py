"""From arrays to a problem, for users who build their own bases."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .blocks import Array, Roles
from .data.memory import BlockBuilder, MemorySource, Subgroup
from .errors import DataError, OptionError
from .formula.columns import as_numbers, normalise
from .formula.expressions import Variable
from .formula.factors import Factor
from .formula.limits import check_columns
from .formula.matrix import ModelMatrix, Subterm, places
from .formula.operations import Stored
from .formula.sample import WEIGHTS, Reader
from .formula.terms import Design
from .functionals import Coefficient, LinearFunctional
from .problem import Problem, prepare
from .targets import Target, coefficient, named


def _framed(values: Any, role: str, stem: str) -> pd.DataFrame:
    """`values` as a frame with named columns."""
    shape = np.shape(values)
    if len(shape) not in (1, 2) or not all(shape):
        raise DataError(
            f"{role} must be a vector or a matrix with some entries, not shape {shape}."
        )
    check_columns(role, shape[1] if len(shape) == 2 else 1, "Use a smaller basis.")
    frame = pd.DataFrame(values.to_pandas() if hasattr(values, "to_pandas") else values)
    names = [n if isinstance(n, str) else f"{stem}{i}" for i, n in enumerate(frame.columns, 1)]
    return frame.set_axis([stem] if names == ["y1"] else names, axis=1)


def _numbers(frame: pd.DataFrame, role: str) -> Array:
    values = np.empty(frame.shape, order="F")
    for i, (name, series) in enumerate(frame.items()):
        column, missing = normalise(series, str(name))
        values[:, i] = as_numbers(column, str(name))
        if missing is not None or not np.isfinite(values[:, i]).all():
            raise DataError(
                f"{role} has missing or infinite values, in {name}. Remove those rows from every "
                "array, or use from_formula, which drops missing rows."
            )
    return values


def _index(given: dict[str, Any]) -> pd.Index:
    """The rows' labels, once all the arrays are seen to have the same rows."""
    if len(set((lengths := {role: len(values) for role, values in given.items()}).values())) > 1:
        raise DataError(f"The arrays must have the same number of rows, not {lengths}.")
    indexes = [v.index for v in given.values() if isinstance(v, pd.Series | pd.DataFrame)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError(
            "The pandas inputs have different indexes. Align them, or pass plain arrays."
        )
    return indexes[0] if indexes else pd.RangeIndex(lengths["outcome"])


def array_problem(
    outcome: Any, endogenous: Any, instruments: Any, controls: Any, targets: Any, weights: Any
) -> Problem:
    """The columns of X are the controls and then `endogenous`; those of Z likewise."""
    given = {
        "controls": controls,
        "endogenous": endogenous,
        "instruments": instruments,
        "outcome": outcome,
    }
    if controls is None or np.shape(controls)[1:] == (0,):
        del given["controls"]
    stems = {"controls": "w", "endogenous": "x", "instruments": "z", "outcome": "y"}
    frames = {role: _framed(values, role, stems[role]) for role, values in given.items()}
    check_columns(
        "The model",
        sum(f.shape[1] for r, f in frames.items() if r != "outcome"),
        "Use smaller bases.",
    )
    index = _index(given)
    extras = {} if weights is None else {WEIGHTS: weights}
    sample = Reader([], [], extras, missing="raise").read(pd.DataFrame(index=index))
    rows = slice(None) if sample.positions is None else sample.positions
    sample.data |= {role: _numbers(frame, role)[rows] for role, frame in frames.items()}

    matrix, subterms = ModelMatrix({}), dict[str, list[Subterm]](controls=[])
    for role, frame in frames.items():
        factor = Factor(role, Variable(role, role), width=frame.shape[1])
        subterms[role] = [Subterm((role,), (factor,), (None,), list(frame.columns))]
    regressors = subterms["controls"] + subterms["endogenous"]
    conditioning = subterms["controls"] + subterms["instruments"]
    is_vector = frames["outcome"].shape[1] == 1
    matrix.subterms += [*regressors, *subterms["instruments"], *subterms["outcome"] * is_vector]
    matrix.close()
    layout = Roles(*(places(subterms[role]) for role in ("controls", "endogenous", "instruments")))
    column = subterms["outcome"][0].start if is_vector else None
    design = Design(
        matrix,
        layout,
        layout,
        column,
        regressors,
        subterms["endogenous"],
        subterms["instruments"],
        regressors,
        conditioning,
        from_arrays=True,
    )
    names, builder = (
        [name for subterm in regressors for name in subterm.names],
        BlockBuilder(matrix),
    )
    if len(set(names)) < len(names):
        raise DataError("Two columns of the controls and endogenous have one name. Rename one.")
    if not is_vector:
        builder.outcome = Stored(places(conditioning), "outcome")
        _check_shape(
            "outcome", frames["outcome"].shape, len(index), len(places(conditioning)), "instruments"
        )

    bound = []
    for name, target in (named(targets) or {name: Coefficient(name) for name in names}).items():
        if isinstance(target, Coefficient) and target.where is None and target.by is None:
            bound.append(replace(coefficient(name, target.name, design), slope_of=None))
            continue
        if isinstance(target, LinearFunctional):
            raise OptionError(
                f"{name} needs a formula. With arrays, give m(W; φ) as a vector or matrix."
            )
        values = _numbers(_framed(target, name, "column "), name)
        if np.ndim(target) == 1 and len(values) == len(names):
            bound.append(Target(name, vector=values[:, 0]))
            continue
        _check_shape(name, values.shape, len(index), len(names), "endogenous")
        _index(given | {name: target})
        sample.data[key := f"<{name}>"] = values[rows]
        bound.append(Target(name, len(builder.functionals)))
        builder.functionals.append((Stored(layout.regressors, key), Subgroup()))
    name = str(frames["outcome"].columns[0]) if is_vector else "functional"
    source = MemorySource(builder, sample)
    return prepare(
        design, source, bound, targets is None, outcome_name=name, dropped_rows=sample.dropped
    )


def _check_shape(name: str, shape: tuple[int, ...], rows: int, columns: int, side: str) -> None:
    if shape != (rows, columns):
        raise DataError(
            f"{name} must be a vector, or a {rows} by {columns} matrix, with an entry for each "
            f"column of the controls and then of {side}. Got shape {shape}."
        )
