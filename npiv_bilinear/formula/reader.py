"""From a table to a sample: which rows stay, and on which rows each term is evaluated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Indices, Mask
from ..errors import DataError, FormulaError, NPIVError, NPIVWarning, listing, warn
from . import frequencies
from .columns import FittedType, as_mask, as_numbers, finished, float_type
from .dependence import is_in_doubt, kind_of
from .evaluation import Evaluator
from .expressions import Call, Column, Constant, Kind, Node, Transform, nodes_in, variables_in
from .groupings import cells, singletons
from .labels import tidied
from .rows import Rows, absent_rows, finished_value, fitted_value
from .sample import Sample
from .tables import Table
from .values import Value, any_of

_ALL = slice(None)


@dataclass
class Reader:
    """The recipe that turns a frame, or one partition of it, into a sample.

    Attributes
    ----------
    roots : sequence of Node
        What a row must have: the factors, and the columns that targets and effects read.
    settings : sequence of Node
        Other code that may read columns, such as the levels of ``C(...)``.
    weights, subset, masks, freq_weights
        Each a column name, a Series or an array. `masks` holds the targets' ``where``.
    """

    roots: Sequence[Node] = ()
    settings: Sequence[Node] = ()
    weights: Any = None
    subset: Any = None
    masks: Mapping[str, Any] = field(default_factory=dict)
    absorbed: Sequence[str] = ()
    missing: str = "drop"
    freq_weights: Any = None

    @property
    def nodes(self) -> list[Node]:
        return nodes_in([*self.roots, *self.settings])

    @property
    def columns(self) -> list[Column]:
        return [node for node in self.nodes if isinstance(node, Column)]

    @property
    def by_row(self) -> dict[str, Any]:
        """The weights and masks, under the names that messages give them."""
        masks = {f"where= of {name}": mask for name, mask in self.masks.items()}
        weights = {"weights": self.weights, frequencies.NAME: self.freq_weights}
        return masks | {name: given for name, given in weights.items() if given is not None}

    def learn(self, table: Table) -> Sample:
        """Fix the sample, and have every node remember what it needs from it."""
        inputs, subset = self.columns_of(table), _subset_rows(table, self.subset)
        whole = Evaluator(table.index, inputs)
        first = whole if subset is _ALL else _on_rows(table.index, inputs, subset)
        kinds = self._kinds(whole, first)
        inputs = inputs | {n: whole.value(n) for n, kind in kinds.items() if kind is Kind.LAG}
        subset, counts = self._expanded(table, subset)
        if subset is not _ALL:
            first = _on_rows(table.index, inputs, subset)
        sample, kept = self.select(table, subset, first, needs_rows=True, counts=counts)
        last = first if kept is _ALL else self._again(first, list(inputs), kept)
        self._remember(last, kinds)
        if counts is not None:
            frequencies.check_countable(self.nodes)
        _warn_of_blanks(self.nodes, last)
        return self._filled(sample, last)

    def _expanded(
        self, table: Table, subset: slice | Indices
    ) -> tuple[slice | Indices, Indices | None]:
        """The rows with their copies; or if those are too many, as they are and with counts."""
        if self.freq_weights is None:
            return subset, None
        column = table.aligned(self.freq_weights, frequencies.NAME).array[subset]
        counts = frequencies.counts_of(Value.of_column(column, frequencies.NAME))
        copies = frequencies.copies(counts)
        return (subset, counts) if copies is None else (_within(subset, copies), None)

    def read(self, table: Table) -> Sample:
        """The sample in one partition, once the nodes have learnt from the pilot."""
        inputs: dict[Node, Value]
        inputs = {node: fitted_value(node, table.column(node.code)) for node in self.columns}
        subset = _subset_rows(table, self.subset)
        first = _on_rows(table.index, inputs, subset)
        sample, kept = self.select(table, subset, first)
        if not sample.nobs:
            return sample
        values = {node: first.value(node) for node in [*inputs, *variables_in(self.roots)]}
        return self._filled(sample, _on_rows(first.index, values, kept))

    def survey(self, table: Table) -> Sample:
        """The rows of one partition that stay, without their variables, before any learning."""
        subset = _subset_rows(table, self.subset)
        return self.select(table, subset, _on_rows(table.index, self.columns_of(table), subset))[0]

    def columns_of(self, table: Table) -> dict[Node, Value]:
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

    def select(
        self,
        table: Table,
        subset: slice | Indices,
        evaluator: Evaluator,
        needs_rows: bool = False,
        counts: Indices | None = None,
    ) -> tuple[Sample, slice | Indices]:
        """The sample without its variables, and its rows among those of the subset."""
        count = len(evaluator.index)
        gaps = self._gaps(evaluator) if count else {}
        missing = any_of(gaps.values())
        given = {}
        for what, source in self.by_row.items():
            given[what] = Value.of_column(table.aligned(source, what).array[subset], what)
            if given[what].missing.any():
                _check_matched(source, what, evaluator.index, missing)
                gaps[what] = given[what].missing
        missing = any_of(gaps.values())
        if self.missing != "drop" and missing.any():
            raise DataError(
                f"{missing.sum():,} rows have missing values, in {listing(gaps)}. Fill them in, or "
                "leave them out with missing='drop'."
            )
        out, weights = np.zeros(count, dtype=bool) | missing, None
        lost = out.sum() if counts is None else np.maximum(counts[out], 1).sum()
        dropped = {"missing": int(lost), "weightless": 0, "singleton": 0}
        if frequencies.NAME in given:
            out |= frequencies.counts_of(given[frequencies.NAME]) == 0
        if "weights" in given:
            weights = _checked_weights(given["weights"], out)
            zero = (weights == 0) & ~out
            dropped["weightless"] = int(zero.sum() if counts is None else counts[zero].sum())
            out |= zero
        if self.absorbed:
            rows = _within(subset, _kept(out))
            effects = [cells(table, rows, name, "absorb")[0] for name in self.absorbed]
            alone = singletons(effects, None if counts is None else counts[~out])
            out[~out], dropped["singleton"] = alone, int(alone.sum())
        if needs_rows and out.all():
            raise _no_rows(gaps, dropped)
        kept = _kept(out)
        data = Rows(evaluator.index[kept])
        for name, what in zip(self.masks, given, strict=False):
            data.masks[name] = as_mask(finished(given[what].values[kept], what), what)
        weights = None if weights is None else weights[kept]
        counts = None if counts is None else counts[kept]
        return Sample(table, _within(subset, kept), data, weights, dropped, counts), kept

    def _gaps(self, evaluator: Evaluator) -> dict[str, Mask]:
        """The missing rows, under the name of the column to blame, or else of the term."""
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
        if sample.positions is _ALL:  # Nothing has copied the user's arrays yet.
            inputs = {node: replace(v, values=v.values.copy()) for node, v in inputs.items()}
        data = sample.data
        data.inputs = inputs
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
        if isinstance(node, Column) and rows is not _ALL:
            taken[node] = Value.of_column(value.values, node.code)
    return Evaluator(index[rows], taken)


def _kept(out: Mask) -> slice | Indices:
    return np.flatnonzero(~out) if out.any() else _ALL


def _within(outer: slice | Indices, inner: slice | Indices) -> slice | Indices:
    return inner if isinstance(outer, slice) else outer[inner]


def _subset_rows(table: Table, subset: Any) -> slice | Indices:
    """A mask, a column of one, or index labels, as positions."""
    if subset is None:
        return _ALL
    index = table.index
    if isinstance(subset, pd.MultiIndex) or (np.ndim(subset) == 1 and not _is_mask(subset, table)):
        labels = pd.Index(subset)
        if not index.is_unique or not labels.is_unique or not labels.isin(index).all():
            raise DataError(
                "subset must be a mask of True and False, or distinct labels of a unique index."
            )
        return np.flatnonzero(index.isin(labels))
    mask = Value.of_column(table.aligned(subset, "subset"), "subset")
    if mask.missing.any():
        raise DataError(
            f"subset is missing on {mask.missing.sum():,} rows. Say True or False for each."
        )
    return np.flatnonzero(as_mask(finished(mask.values, "subset"), "subset"))


def _is_mask(subset: Any, table: Table) -> bool:
    values = pd.Series(subset)
    if pd.api.types.infer_dtype(values) == "boolean":
        return True
    return len(values) == len(table) and bool(values.isin([0, 1]).all())


def _checked_weights(given: Value, out: Mask) -> Array:
    weights = as_numbers(finished(given.values, "weights"), "weights").copy()
    if not np.all(((weights >= 0) & (weights < np.inf)) | out):
        raise DataError("weights must be finite and not negative. Correct them, or use subset=.")
    return weights


def _check_matched(source: Any, what: str, index: pd.Index, excused: Mask) -> None:
    """A Series that lacks a row's label is misaligned, which is not the same as missing."""
    if isinstance(source, pd.Series) and not np.all(index.isin(source.index) | excused):
        raise DataError(
            f"{what} is a Series whose index lacks rows of the data. Align it, or pass a column "
            "name."
        )


def _no_rows(gaps: Mapping[str, Mask], dropped: Mapping[str, int]) -> DataError:
    why = "Check subset and weights."
    if dropped["singleton"]:
        why = "Each is alone in a cell of the absorbed effects. Absorb coarser ones."
    elif gaps:
        why = f"Values are missing in {listing(sorted(gaps, key=lambda name: -gaps[name].sum()))}."
    return DataError(f"No rows are left to fit. {why}")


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
