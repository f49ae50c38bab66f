"""The basis on rows that the model has not seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array
from ..errors import DataError
from ..formula.evaluation import Evaluator, reads_other_rows
from ..formula.expressions import Column, Node, nodes_in, variables_in
from ..formula.matrix import Subterm, stack
from ..formula.rows import Rows, absent_rows, finished_value, fitted_value
from ..formula.terms import Design
from ..formula.values import Value, any_of
from ..inputs.columns import as_numbers, finished, widened
from ..inputs.tables import DataTable, as_table

# A batch of new rows holds about this many numbers.
_BATCH = 2**20


def table_of_rows(frame: Any) -> DataTable:
    is_one_row = isinstance(frame, pd.Series) or (
        isinstance(frame, Mapping) and all(map(pd.api.types.is_scalar, frame.values()))
    )
    return as_table(pd.DataFrame([dict(frame)]) if is_one_row else frame, "The frame")


def basis_on(subterms: Sequence[Subterm], frame: Any) -> Array:
    """The columns of `subterms`, NaN on each row where a term is missing or not finite."""
    table = table_of_rows(frame)
    return next(_batches(subterms, table, max(len(table), 1)))


def _batches(subterms: Sequence[Subterm], table: DataTable, size: int) -> Iterator[Array]:
    variables = variables_in(factor.node for subterm in subterms for factor in subterm.factors)
    inputs: dict[Node, Value] = {}
    for node in reversed(nodes_in(variables)):
        if node.is_stored:
            raise reads_other_rows(node)
        if isinstance(node, Column):
            inputs[node] = fitted_value(node, table.column(node.code))
    width = sum(len(subterm.names) for subterm in subterms)
    if not len(table):
        yield np.empty((width, 0))
    for batch in Rows(table.index, inputs).batches(size):
        values, evaluator = np.full((width, batch.count), np.nan), batch.evaluator()
        usable = _usable_rows(evaluator, variables)
        if len(usable):
            known = {n: finished_value(evaluator.value(n).take(usable), n) for n in variables}
            values[:, usable] = stack(subterms, Rows(batch.index[usable], variables=known))
        values[:, ~np.isfinite(values).all(axis=0)] = np.nan
        yield values


def _usable_rows(evaluator: Evaluator, variables: Sequence[Node]) -> Any:
    missing = any_of(absent_rows(evaluator, variables).values())
    undefined = any_of(evaluator.value(node).undefined for node in variables)
    return np.flatnonzero(np.broadcast_to(~(missing | undefined), len(evaluator.index)))


def _matrix_on(names: Sequence[str], rows: Any) -> tuple[Array, pd.Index]:
    """The columns of a model made from arrays: by their names if they have any, else in order."""
    labels = rows.index if isinstance(rows, pd.Series) else getattr(rows, "columns", ())
    has_names = isinstance(rows, Mapping) or getattr(getattr(rows, "dtype", None), "names", None)
    if has_names or hasattr(rows, "column_names") or any(isinstance(n, str) for n in labels):
        table = table_of_rows(rows)
        columns = [finished(widened(table.column(name), name), name) for name in names]
        return np.array(list(map(as_numbers, columns, names))), table.index
    frame = pd.DataFrame(rows)
    if frame.shape[1] != len(names):
        raise DataError(
            f"The matrix needs {len(names)} columns, the controls first, not {frame.shape[1]}."
        )
    return frame.to_numpy(dtype=np.float64, na_value=np.nan).T, frame.index


def on_new_rows(
    design: Design, subterms: Sequence[Subterm], frame: Any, summary: Callable[[Array], Any]
) -> tuple[Any, pd.Index]:
    """`summary` of the columns of `subterms` on new rows, and the labels of those rows.

    `summary` takes the columns on any batch of rows, one column in each row of its array, and
    answers with the rows on the first axis.
    """
    if design.from_arrays:
        values, index = _matrix_on([name for subterm in subterms for name in subterm.names], frame)
        return summary(values), index
    table = table_of_rows(frame)
    batches = _batches(subterms, table, _BATCH // design.matrix.width + 1)
    return np.concatenate([summary(values) for values in batches]), table.index
