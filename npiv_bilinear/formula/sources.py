"""The variables behind a term, by which an endogenous one is told from the others."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from .. import tolerances
from ..blocks import Array, Mask
from ..errors import NPIVError
from .evaluation import Evaluator, applied
from .expressions import Call, Column, Kind, Node
from .rows import Rows
from .values import Value

_TRIED_ROWS = 5


def sources(node: Node, data: Rows | None, in_doubt: Collection[str] = ()) -> set[str]:
    """The columns that the node reads. A lag counts as a variable of its own.

    So does a group's mean or a leave-out mean of a column `in_doubt`, which is tried on `data`.
    """
    if isinstance(node, Column) or (isinstance(node, Call) and node.kind is Kind.LAG):
        return {node.code}
    names = set().union(*(sources(child, data, in_doubt) for child in node.children))
    if data is not None and isinstance(node, Call) and any(map(_reads_other_rows, node.walk())):
        doubtful = names.intersection(in_doubt, node.columns)
        if pooled := {name for name in doubtful if _is_pooled(node, data.column(name), data)}:
            return names - pooled | {node.code}
    return names


def _reads_other_rows(node: Node) -> bool:
    return isinstance(node, Call) and node.kind is not Kind.ROW_WISE


def _is_pooled(node: Call, column: Column, data: Rows) -> bool:
    """Whether the term pools the column over rows, so that it does not single out a row's value.

    When that value changes, a leave-out mean stays as it is on its row, and a group's mean moves
    alike on others. A rank, or a deviation from a group's mean, does neither.
    """
    values = data.inputs[column]
    order = pd.factorize(values.values, sort=True)[0]
    extremes = np.argmax(order == 0), np.argmax(order)

    def response(row: int) -> tuple[Array, Mask]:
        """The term with the column at its extremes on `row`, and the rows that this moves."""
        terms = []
        for donor in extremes:
            rows = np.where(np.arange(data.count) == row, donor, np.arange(data.count))
            terms.append(_recomputed(node, column, values.take(rows), data))
        low, high = _as_numbers(terms).reshape(2, data.count, -1)
        rounding = tolerances.SAME_TERM * np.abs(high[np.isfinite(high)]).max(initial=0)
        is_still = np.isclose(low, high, 0, rounding, equal_nan=True).all(axis=1)
        return np.hstack([low, high]), ~np.asarray(is_still)

    verdicts = []
    for start in np.random.default_rng(0).permutation(data.count)[:_TRIED_ROWS]:
        try:
            # The term may be zero on most rows, so a row on which it can move is tried.
            row = int(np.argmax(response(start)[1]))
            terms, moved = response(row)
        except NPIVError:
            return False
        if moved.sum() > moved[row]:  # A group of one shows nothing.
            verdicts.append(not moved[row] or (terms == terms[row]).all(axis=1).sum() > 1)
    return bool(verdicts) and all(verdicts)


def _as_numbers(terms: list[Value]) -> Array:
    if all(term.kind in "bif" or np.ndim(term.values) == 2 for term in terms):
        return np.array([term.floats() for term in terms])
    labels = np.concatenate([np.asarray(term.values, dtype=object) for term in terms])
    return pd.factorize(labels)[0].astype(np.float64)


def _columns_behind(node: Node) -> set[Node]:
    """Those behind a remembered value, such as a table of sums, too."""
    if isinstance(node, Column):
        return {node}
    below = node.arguments if isinstance(node, Call) else node.children
    return set().union(*map(_columns_behind, below))


def _recomputed(node: Node, column: Column, values: Value, data: Rows) -> Value:
    if node is column:
        return values
    columns, is_lag = _columns_behind(node), isinstance(node, Call) and node.kind is Kind.LAG
    if is_lag or column not in columns or not columns <= data.inputs.keys():
        return data.evaluator().value(node)
    if isinstance(node, Call):
        arguments = [_recomputed(child, column, values, data) for child in node.arguments]
        return applied(node, arguments, data.index)
    children = {child: _recomputed(child, column, values, data) for child in node.children}
    return Evaluator(data.index, children).value(node)
