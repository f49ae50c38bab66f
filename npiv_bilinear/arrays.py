"""From arrays to a problem, for users who build their own bases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .bases import check_columns
from .blocks import Array, Roles
from .data.memory import BlockBuilder, MemorySource, Subgroup
from .errors import DataError, OptionError
from .formula import Design, ModelMatrix, Precision, Subterm, check_labels, places, rounding_of
from .functionals import Coefficient, LinearFunctional
from .inputs import PandasTable, as_numbers, as_series, as_table, finished, float_type, widened
from .operations import Precomputed
from .problem import Problem, prepare
from .sample import Reader, RowChoice
from .targets import Target, coefficient, named

_STEMS = {"controls": "w", "endogenous": "x", "instruments": "z", "outcome": "y"}


@dataclass(frozen=True)
class _Matrix:
    """One input, with a row of `values` for each of its columns."""

    values: Array
    names: list[str]
    has_names: bool
    precision: list[float]

    @classmethod
    def of(cls, given: Any, role: str, stem: str) -> _Matrix:
        shape = np.shape(given)
        if len(shape) not in (1, 2) or not all(shape):
            raise DataError(
                f"{role} must be a vector or a matrix with some entries, not shape {shape}."
            )
        check_columns(role, shape[1] if len(shape) == 2 else 1, "Use a smaller basis.")
        frame = _as_frame(given, role)
        names = [n if isinstance(n, str) else f"{stem}{i}" for i, n in enumerate(frame.columns, 1)]
        has_names = any(isinstance(label, str) for label in frame.columns)
        values, precision = np.empty(frame.shape[::-1]), []
        for row, name, (_, series) in zip(values, names, frame.items(), strict=True):
            row[:] = as_numbers(finished(widened(series, name), name), name)
            if not np.isfinite(row).all():
                raise DataError(
                    f"{role} has missing or infinite values, in {name}. Remove those rows from "
                    "every array, or use from_formula, which drops missing rows."
                )
            precision.append(rounding_of(row, float_type(series.dtype)))
        return cls(
            values, ["y"] if names == ["y1"] and not has_names else names, has_names, precision
        )

    def on_columns(self, names: Sequence[str], rows: int, what: str, side: str) -> Array:
        """As a functional's values on the columns `names`, by its labels if it has any."""
        if self.values.shape != (len(names), rows):
            raise DataError(
                f"{what} must be a vector, or a {rows} by {len(names)} matrix, with an entry for "
                f"each column of the controls and then of {side}. Got shape {self.values.T.shape}."
            )
        if not self.has_names or self.names == list(names):
            return self.values
        check_labels(self.names, names, what)
        return self.values[[self.names.index(name) for name in names]]


def _as_frame(given: Any, role: str) -> pd.DataFrame:
    if isinstance(given, pd.Series | pd.DataFrame | np.ndarray):
        return pd.DataFrame(given, copy=False)
    if len(np.shape(given)) == 1:
        return as_series(given, role).to_frame(getattr(given, "name", "") or 0)
    return as_table(given).frame() if hasattr(given, "columns") else pd.DataFrame(given)


def _rows(given: Mapping[str, Any]) -> PandasTable:
    """The rows and their labels, once all the arrays are seen to have the same ones."""
    if len(set((lengths := {role: len(values) for role, values in given.items()}).values())) > 1:
        raise DataError(f"The arrays must have the same number of rows, not {lengths}.")
    indexes = [v.index for v in given.values() if isinstance(v, pd.Series | pd.DataFrame)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError(
            "The pandas inputs have different indexes. Align them, or pass plain arrays."
        )
    index = indexes[0] if indexes else pd.RangeIndex(lengths["outcome"])
    return PandasTable(pd.DataFrame(index=index), has_index=bool(indexes))


def _design(inputs: Mapping[str, _Matrix]) -> Design:
    """The constant, and then one subterm for each input."""
    matrix, roles = ModelMatrix({}), {role: list[Subterm]() for role in _STEMS}
    for role, given in inputs.items():
        roles[role].append(Subterm((role,), (), (), given.names))
        matrix.subterms += roles[role]
    matrix.close(sparse=False)
    controls, endogenous, instruments, outcome = roles.values()
    layout = Roles(places(controls), places(endogenous), places(instruments))
    errors = np.concatenate([[0.0], *(given.precision for given in inputs.values())])
    return Design(
        matrix,
        model=layout,
        linear=layout,
        outcome=outcome[0].start if outcome else None,
        ordered=controls + endogenous,
        endogenous=endogenous,
        instruments=instruments,
        regressor_side=controls + endogenous,
        instrument_side=controls + instruments,
        from_arrays=True,
        precision=Precision(errors, shared=np.zeros(len(errors), dtype=bool)),
    )


def _vector(name: str, target: Any, names: Sequence[str]) -> Array:
    """A target that is the same on every row. A column that its labels leave out gets 0."""
    if _has_labels(target):
        check_labels(list(target.keys()), names, name)
        target = [target.get(column, 0) for column in names]
    return _Matrix.of(target, name, "column ").values[0]


def _has_labels(target: Any) -> bool:
    labels = target.keys() if isinstance(target, pd.Series | Mapping) else ()
    return any(isinstance(label, str) for label in labels)


def array_problem(
    outcome: Any, endogenous: Any, instruments: Any, controls: Any, targets: Any, weights: Any
) -> Problem:
    """The columns of X are the controls and then `endogenous`; those of Z likewise."""
    given = dict(zip(_STEMS, (controls, endogenous, instruments, outcome), strict=True))
    if controls is None or np.shape(controls)[1:] == (0,):
        del given["controls"]
    inputs = {role: _Matrix.of(values, role, _STEMS[role]) for role, values in given.items()}
    width = sum(len(matrix.names) for role, matrix in inputs.items() if role != "outcome")
    check_columns("The model", width, "Use smaller bases.")
    table, left = _rows(given), inputs["outcome"]
    sample = Reader(selection=RowChoice(weights=weights, missing="raise")).learn(table)
    if len(left.names) > 1:
        del inputs["outcome"]
    design = _design(inputs)
    builder, kept = BlockBuilder(design.matrix), sample.positions
    names = [name for subterm in design.regressor_side for name in subterm.names]
    if len(set(names)) < len(names):
        raise DataError("Two columns of the controls and endogenous have one name. Rename one.")
    if "outcome" not in inputs:
        in_z = [name for subterm in design.instrument_side for name in subterm.names]
        values = left.on_columns(in_z, len(table), "outcome", "instruments")
        builder.outcome = Precomputed(places(design.instrument_side), values[:, kept])

    bound = []
    for name, target in (named(targets) or {name: Coefficient(name) for name in names}).items():
        if isinstance(target, Coefficient) and target.where is None and target.by is None:
            bound.append(coefficient(name, target.name, design))
        elif isinstance(target, LinearFunctional):
            raise OptionError(
                f"{name} needs a formula. With arrays, give m(W; phi) as a vector or matrix."
            )
        elif np.shape(target) == (len(names),) or (
            _has_labels(target) and len(target) != len(table)
        ):
            bound.append(Target(name, vector=_vector(name, target, names)))
        else:
            matrix = _Matrix.of(
                np.ravel(target) if np.ndim(target) == 1 else target, name, "column "
            )
            values = matrix.on_columns(names, len(table), name, "endogenous")
            _rows(given | {name: target})
            bound.append(Target(name, len(builder.functionals)))
            operation = Precomputed(design.model.regressors, values[:, kept])
            builder.functionals.append((operation, Subgroup()))
    columns = np.vstack([np.ones(len(table)), *(matrix.values for matrix in inputs.values())])
    source = MemorySource(builder, sample, columns[:, kept])
    name = left.names[0] if "outcome" in inputs else "functional"
    return prepare(
        design, source, bound, targets is None, outcome_name=name, dropped_rows=sample.dropped
    )
