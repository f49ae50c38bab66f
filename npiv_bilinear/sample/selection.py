"""Which rows of a table a model uses, and with what weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Indices, Mask
from ..errors import DataError, NPIVWarning, listing, warn
from ..formula.rows import Rows
from ..formula.values import Value, any_of
from ..inputs.absorbed import AbsorbedTerm
from ..inputs.columns import as_mask, as_numbers, finished
from ..inputs.groupings import check_discrete, label_ids, singletons
from ..inputs.tables import DataTable, is_expression
from . import frequencies
from .sample import Sample

ALL = slice(None)


@dataclass(frozen=True, kw_only=True)
class RowChoice:
    """The options of `from_formula` that decide the rows.

    Attributes
    ----------
    subset, weights, freq_weights, masks
        Each a column name, a Series or an array. `masks` holds the targets' ``where``.
    lone_levels : mapping or None
        For one partition of many, the ids of the levels that have one row in them all.
    """

    subset: Any = None
    weights: Any = None
    freq_weights: Any = None
    masks: Mapping[str, Any] = field(default_factory=dict)
    absorbed: Sequence[AbsorbedTerm] = ()
    lone_levels: Mapping[AbsorbedTerm, Indices] | None = None
    missing: str = "drop"

    @property
    def by_row(self) -> dict[str, Any]:
        """The weights and masks, under the names that messages give them."""
        masks = {f"where= of {name}": mask for name, mask in self.masks.items()}
        weights = {"weights": self.weights, frequencies.NAME: self.freq_weights}
        return masks | {name: given for name, given in weights.items() if given is not None}

    def subset_rows(self, table: DataTable) -> slice | Indices:
        """`subset`, which is a mask, a column of one, or index labels, as positions."""
        if (subset := self.subset) is None:
            return ALL
        if is_expression(subset):  # As in polars' own filter, a null leaves its row out.
            subset = table.evaluated(subset.fill_null(False), "subset")
        index = table.index
        if isinstance(subset, pd.MultiIndex) or (
            np.ndim(subset) == 1 and not _is_mask(subset, table)
        ):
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

    def expanded(
        self, table: DataTable, subset: slice | Indices, needs_copies: bool
    ) -> tuple[slice | Indices, Indices | None]:
        """The rows with their copies; or if those are not made, as they are and with counts."""
        if self.freq_weights is None:
            return subset, None
        column = table.aligned(self.freq_weights, frequencies.NAME).array[subset]
        counts = frequencies.counts_of(Value.of_column(column, frequencies.NAME))
        copies = frequencies.copies(counts, needs_copies)
        return (subset, counts) if copies is None else (_within(subset, copies), None)

    def select(
        self,
        table: DataTable,
        subset: slice | Indices,
        gaps: dict[str, Mask],
        counts: Indices | None = None,
    ) -> tuple[Sample, slice | Indices]:
        """The sample without its variables, and its rows among those of the subset.

        `gaps` has the rows that each term lacks. Those of the weights and masks are added to it.
        """
        index = table.index[subset]
        given = self._given(table, subset, gaps)
        out, weights = np.zeros(len(index), dtype=bool) | any_of(gaps.values()), None
        if self.missing != "drop" and out.any():
            raise DataError(
                f"{out.sum():,} rows have missing values, in {listing(gaps)}. Fill them in, or "
                "leave them out with missing='drop'."
            )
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
            alone = self._singletons(
                table, _within(subset, _kept(out)), None if counts is None else counts[~out]
            )
            out[~out], dropped["singleton"] = alone, int(alone.sum())
        kept = _kept(out)
        data = Rows(index[kept])
        for name, what in zip(self.masks, given, strict=False):
            data.masks[name] = as_mask(finished(given[what].values[kept], what), what)
        weights = None if weights is None else weights[kept]
        counts = None if counts is None else counts[kept]
        return Sample(table, _within(subset, kept), data, weights, dropped, counts), kept

    def _singletons(self, table: DataTable, rows: slice | Indices, counts: Indices | None) -> Mask:
        alone = np.zeros(len(table.index[rows]), dtype=bool)
        if self.lone_levels is not None:
            for term, ids in self.lone_levels.items():
                codes, labels = term.cells(table, rows)
                alone |= np.isin(label_ids(labels), ids)[codes]
            return alone
        effects = []
        for term in (term for term in self.absorbed if term.grouping):
            codes, labels = term.cells(table, rows)
            check_discrete(table, term.grouping, labels, np.bincount(codes, counts))
            effects += [codes] * term.intercept
        alone = singletons(effects, counts) if effects else alone
        warn_of_singletons(self.absorbed, int(alone.sum()), len(alone))
        return alone

    def _given(
        self, table: DataTable, subset: slice | Indices, gaps: dict[str, Mask]
    ) -> dict[str, Value]:
        """The values of `by_row` on the subset."""
        given, excused = {}, any_of(gaps.values())
        for what, source in self.by_row.items():
            given[what] = Value.of_column(table.aligned(source, what).array[subset], what)
            if given[what].missing.any():
                _check_matched(source, what, table.index[subset], excused)
                gaps[what] = given[what].missing
        return given


def _kept(out: Mask) -> slice | Indices:
    return np.flatnonzero(~out) if out.any() else ALL


def _within(outer: slice | Indices, inner: slice | Indices) -> slice | Indices:
    return inner if isinstance(outer, slice) else outer[inner]


def warn_of_singletons(absorbed: Sequence[AbsorbedTerm], alone: int, count: int) -> None:
    """Whole numbers may be ids or amounts, so only the loss of rows shows a crossed amount."""
    names = [term.grouping for term in absorbed]
    if any(":" in name for name in names) and count / 2 < alone < count:
        warn(
            f"{alone:,} of {count:,} rows are alone in a cell of {listing(names)}, and are "
            "dropped. Crossed columns are taken as categories; for a slope in each category, "
            "write absorb='state[year]'.",
            NPIVWarning,
        )


def _is_mask(subset: Any, table: DataTable) -> bool:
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


def no_rows(gaps: Mapping[str, Mask], dropped: Mapping[str, int]) -> DataError:
    why = "Check subset and weights."
    if dropped["singleton"]:
        why = "Each is alone in a cell of the absorbed effects. Absorb coarser ones."
    elif gaps:
        why = f"Values are missing in {listing(sorted(gaps, key=lambda name: -gaps[name].sum()))}."
    return DataError(f"No rows are left to fit. {why}")
