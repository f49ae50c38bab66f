"""The basis on rows that the model has not seen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array
from ..errors import DataError
from . import derived
from .columns import Names, as_frame, normalise
from .expressions import Variable
from .factors import rows_of
from .matrix import Subterm, derived_in, stack
from .terms import Design


def basis_on(subterms: Sequence[Subterm], frame: Any) -> tuple[Array, pd.Index]:
    """The columns of `subterms`, NaN on each row where a term is missing or not finite."""
    if isinstance(frame, pd.Series) or (
        isinstance(frame, dict) and all(map(np.isscalar, frame.values()))
    ):
        frame = pd.DataFrame([dict(frame)])  # One row, as statsmodels takes it.
    frame = as_frame(frame, "The frame")
    nodes = [
        node for subterm in subterms for factor in subterm.factors for node in factor.node.walk()
    ]
    derived_nodes = derived_in(subterms)
    needed = {node.key for node in nodes if type(node) is Variable}
    needed.update(name for n in derived_nodes if not n.handles_gaps for name in n.columns)
    names, data, gaps = Names(frame), {"": np.zeros(len(frame))}, {}
    for name in dict.fromkeys(name for node in nodes for name in node.columns):
        data[name], gap = normalise(frame.iloc[:, names.place(name)], name)
        if gap is not None:
            gaps[name] = gap
    absent = [np.zeros(len(frame), dtype=bool), *(gaps[name] for name in needed & set(gaps))]
    rows = np.flatnonzero(~np.logical_or.reduce(absent))
    values = np.full((sum(len(subterm.names) for subterm in subterms), len(frame)), np.nan)
    if len(rows):
        data = rows_of(data, rows)
        columns, missing = derived.refreshed(derived_nodes, data, rows_of(gaps, rows))
        data |= columns
        if missing is not None:
            data, rows = rows_of(data, ~missing), rows[~missing]
    if len(rows):
        values[:, rows] = stack(subterms, data)
    values[:, ~np.isfinite(values).all(axis=0)] = np.nan
    return values, frame.index


def matrix_on(names: Sequence[str], rows: Any) -> tuple[Array, pd.Index]:
    """The same for a model made from arrays: a frame with its columns, or a matrix of them."""
    if isinstance(rows, pd.DataFrame) and not isinstance(rows.columns, pd.RangeIndex):
        rows = rows.iloc[:, [Names(rows).place(name) for name in names]]
    frame = pd.DataFrame(rows)
    if frame.shape[1] != len(names):
        raise DataError(
            f"The matrix needs {len(names)} columns, the controls first, not {frame.shape[1]}."
        )
    return frame.to_numpy(dtype=np.float64, na_value=np.nan).T, frame.index


def on_new_rows(
    design: Design, subterms: Sequence[Subterm], frame: Any, summary: Callable[[Array], Array]
) -> tuple[Array, pd.Index]:
    """`summary` of the columns of `subterms` on new rows, and the labels of those rows.

    `summary` takes the columns on any batch of rows, one column in each row of its array, and
    answers with the rows on the first axis.
    """
    if design.from_arrays:
        values, index = matrix_on([name for subterm in subterms for name in subterm.names], frame)
    else:
        values, index = basis_on(subterms, frame)
    return summary(values), index
