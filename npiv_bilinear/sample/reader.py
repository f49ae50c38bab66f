"""From a table to a sample: on which rows each term is evaluated, and what it remembers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..blocks import Indices, Mask
from ..errors import FormulaError, NPIVError, NPIVWarning, warn
from ..formula.evaluation import Evaluator
from ..formula.expressions import (
    Call,
    Column,
    Constant,
    Kind,
    Node,
    Transform,
    nodes_in,
    variables_in,
)
from ..formula.rows import absent_rows, finished_value, fitted_value
from ..formula.rows_read import is_in_doubt, kind_of
from ..formula.values import Value
from ..inputs.columns import FittedType, float_type
from ..inputs.labels import tidied
from ..inputs.tables import DataTable
from . import frequencies
from .sample import Sample
from .selection import ALL, RowChoice, no_rows


@dataclass
class Reader:
    """The recipe that turns a frame, or one partition of it, into a sample.

    Attributes
    ----------
    roots : sequence of Node
        What a row must have: the factors, and the columns that targets and effects read.
    settings : sequence of Node
        Other code that may read columns, such as the levels of ``C(...)``.
    """

    roots: Sequence[Node] = ()
    settings: Sequence[Node] = ()
    selection: RowChoice = field(default_factory=RowChoice)

    @property
    def nodes(self) -> list[Node]:
        return nodes_in([*self.roots, *self.settings])

    @property
    def columns(self) -> list[Column]:
        return [node for node in self.nodes if isinstance(node, Column)]

    def learn(self, table: DataTable) -> Sample:
        """Fix the sample, and have every node remember what it needs from it."""
        table.freeze()
        inputs, subset = self._columns_of(table), self.selection.subset_rows(table)
        whole = Evaluator(table.index, inputs)
        first = whole if subset is ALL else _on_rows(table.index, inputs, subset)
        kinds = self._kinds(whole, first)
        inputs = inputs | {n: whole.value(n) for n, kind in kinds.items() if kind is Kind.LAG}
        learnt = frequencies.learnt_terms(self.nodes, kinds)
        subset, counts = self.selection.expanded(table, subset, needs_copies=bool(learnt))
        if learnt and counts is not None:
            raise frequencies.not_countable(learnt[-1])
        if subset is not ALL:
            first = _on_rows(table.index, inputs, subset)
        gaps = self._gaps(first)
        sample, kept = self.selection.select(table, subset, gaps, counts)
        if not sample.nobs:
            raise no_rows(gaps, sample.dropped)
        last = first if kept is ALL else self._again(first, list(inputs), kept)
        self._remember(last, kinds)
        _warn_of_blanks(self.nodes, last)
        return self._filled(sample, last)

    def read(self, table: DataTable) -> Sample:
        """The sample in one partition, once the nodes have learnt from the pilot."""
        inputs: dict[Node, Value]
        inputs = {node: fitted_value(node, table.column(node.code)) for node in self.columns}
        subset = self.selection.subset_rows(table)
        first = _on_rows(table.index, inputs, subset)
        sample, kept = self.selection.select(table, subset, self._gaps(first))
        if not sample.nobs:
            return sample
        values = {node: first.value(node) for node in [*inputs, *variables_in(self.roots)]}
        return self._filled(sample, _on_rows(first.index, values, kept))

    def survey(self, table: DataTable) -> Sample:
        """The rows of one partition that stay, without their variables, before any learning."""
        subset = self.selection.subset_rows(table)
        first = _on_rows(table.index, self._columns_of(table), subset)
        return self.selection.select(table, subset, self._gaps(first))[0]

    def _columns_of(self, table: DataTable) -> dict[Node, Value]:
        inputs: dict[Node, Value] = {}
        for node in self.columns:
            column = table.column(node.code)
            node.stored_as = float_type(column.dtype)
            inputs[node] = Value.of_column(column, node.code)
        return inputs

    def _kinds(self, whole: Evaluator, subset: Evaluator) -> dict[Call, Kind]:
        """Ask the whole frame, since a subset of one period would hide a lag."""
        kinds = {}
        for node in self.nodes if len(subset.index) else ():
            if isinstance(node, Call) and is_in_doubt(node):
                try:
                    kinds[node] = kind_of(node, whole)
                except NPIVError:
                    # The subset may be there to leave out the rows on which the code fails.
                    kinds[node] = kind_of(node, subset)
                    if kinds[node] is Kind.LAG:
                        raise
        return kinds

    def _gaps(self, evaluator: Evaluator) -> dict[str, Mask]:
        """The missing rows, under the name of the column to blame, or else of the term."""
        if not len(evaluator.index):
            return {}
        for node in self.roots:
            if not isinstance(node, Transform) and not evaluator.value(node).by_row:
                raise FormulaError(f"{node.code} does not give one value for each row.")
        gaps: dict[str, Mask] = {}
        for node, rows in absent_rows(evaluator, variables_in(self.roots)).items():
            columns = (n for n in node.walk() if isinstance(n, Column))
            blamed = next((n for n in columns if (evaluator.value(n).missing & rows).any()), node)
            gaps[blamed.code] = rows | gaps.get(blamed.code, False)
        return gaps

    def _again(self, first: Evaluator, inputs: list[Node], kept: slice | Indices) -> Evaluator:
        """Ranks, means and the like on the rows of the fit.

        A term that would open new gaps there, as a trim at a quantile would, stays as it was.
        """
        last = _on_rows(first.index, {node: first.value(node) for node in inputs}, kept)
        if unsettled := nodes_in(absent_rows(last, variables_in(self.roots))):
            last = _on_rows(first.index, {n: first.value(n) for n in inputs + unsettled}, kept)
            last.states |= {n: state for n, state in first.states.items() if n in unsettled}
        return last

    def _remember(self, evaluator: Evaluator, kinds: Mapping[Call, Kind]) -> None:
        for node in variables_in([*self.roots, *self.settings]):
            evaluator.value(node)  # All are computed before any changes its kind.
        # What stands below a stored or learnt node is never computed again, and may be large.
        needed = {*self.roots, *self.settings}
        for node in reversed(self.nodes):
            if isinstance(node, Column):
                node.fitted = FittedType.of(evaluator.value(node).values)
            elif isinstance(node, Transform):
                node.state = evaluator.states.get(node)
            elif isinstance(node, Call) and evaluator.value(node).by_row:
                kind = kinds.get(node, Kind.ROW_WISE)
                node.kind = Kind.STORED if kind is Kind.LEARNT else kind
            elif isinstance(node, Call) and node in needed:
                node.kind, node.learnt = Kind.LEARNT, evaluator.value(node).values
            if node in needed and not node.is_stored:
                needed.update(node.children)

    def _filled(self, sample: Sample, evaluator: Evaluator) -> Sample:
        inputs = {n: evaluator.value(n) for n in self.nodes if isinstance(n, Column) or n.is_stored}
        data = sample.data
        data.inputs = inputs
        if sample.positions is ALL:  # Nothing has copied the user's arrays yet.
            data.copy_inputs()
        for node in variables_in(self.roots):
            if isinstance(node, Column):
                data.variable(node)
            else:
                data.variables[node] = finished_value(evaluator.value(node), node)
        return sample


def _on_rows(index: pd.Index, values: Mapping[Node, Value], rows: slice | Indices) -> Evaluator:
    taken = {node: value.take(rows) for node, value in values.items()}
    for node, value in taken.items():
        # Without its gaps or its stray text, a column may have a plainer type.
        if isinstance(node, Column) and rows is not ALL:
            taken[node] = Value.of_column(value.values, node.code)
    return Evaluator(index[rows], taken)


def _warn_of_blanks(nodes: Sequence[Node], evaluator: Evaluator) -> None:
    """``g == "b"`` is False on "b " and on b"b", as in pandas, though ``g`` takes all as "b"."""
    for node in nodes:
        if not (isinstance(node, Call) and node.rule.compares and node.children):
            continue
        constants = [child.value for child in node.children if isinstance(child, Constant)]
        asked = {label for value in constants for label in np.ravel(value).tolist()}
        for column in node.children:
            if isinstance(column, Column) and evaluator.value(column).kind in "OSU":
                labels = pd.Index(pd.unique(evaluator.value(column).values).tolist()).dropna()
                if len(missed := labels[tidied(labels).isin(asked) & ~labels.isin(asked)]):
                    warn(
                        f"{node.code} does not match the label {missed[0]!r}. If it should, clean "
                        f"{column.code!r} with .str.strip(), or .str.decode() for bytes.",
                        NPIVWarning,
                    )
