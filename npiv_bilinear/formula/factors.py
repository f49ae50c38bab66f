"""A factor of a formula: what it has learnt from the sample, and its values on any rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from patsy.util import SortAnythingKey

from ..bases.limits import check_columns
from ..blocks import Array, Indices
from ..errors import DataError, FormulaError, listing
from ..inputs.columns import check_ids, no_level, positions
from ..inputs.labels import Labels, check_meant, tidied
from .evaluation import evaluating
from .expressions import Column, Node, Transform
from .rows import Rows, check_values

_NO_LEVELS = pd.Index([])


@dataclass(eq=False)
class Factor:
    """One factor.

    Attributes
    ----------
    forced : bool
        Whether it is written ``C(...)``; `options` are then the other arguments of that call.
    numeric : bool
        Whether its role needs numbers: booleans then count as 0 and 1, and text is refused.
    categories : pandas.Index
        Its levels, if it is categorical.
    width : int
        Its number of columns, if it is numeric.
    """

    code: str
    node: Node
    forced: bool = False
    options: dict[str, Node] = field(default_factory=dict)
    numeric: bool = False
    categories: pd.Index = field(default_factory=lambda: _NO_LEVELS)
    contrast: Any = None
    width: int = 0

    @property
    def columns(self) -> list[str]:
        return self.node.columns

    @property
    def is_categorical(self) -> bool:
        return len(self.categories) > 0

    @property
    def transforms(self) -> list[Transform]:
        return [node for node in self.node.walk() if isinstance(node, Transform)]

    @property
    def sieves(self) -> list[Transform]:
        return [node for node in self.transforms if node.is_sieve]

    def linear_parts(self) -> list[Factor]:
        """What stands for this factor in the linear model: its sieves' variables, or itself."""
        if not self.sieves:
            return [self]
        nodes = (node for sieve in self.sieves for node in sieve.variables)
        parts = [Factor(written(node), node, numeric=True) for node in nodes]
        return [part for part in parts if not part.sieves]

    @property
    def source(self) -> tuple[Factor, slice | Indices]:
        """The factor that is evaluated in its place, and which of that one's columns it has."""
        return self, slice(None)

    def learn(self, data: Rows, default_size: int) -> None:
        """Learn knots and the like, and then the levels or the width."""
        if not self.columns:
            raise FormulaError(f"{self.code} does not give one value for each row.")
        with evaluating(self.code):
            self._learn_basis(self.node, data, default_size)
            # A basis is wide, and one row shows its shape.
            rows = data.take(slice(0, 1)) if isinstance(self.node, Transform) else data
            values = rows.variable(self.node)
            has_labels = isinstance(values, Labels)
            if not has_labels and values.shape[:1] != (rows.count,):
                raise FormulaError(f"{self.code} does not give one value for each row.")
            if self.numeric or not (self.forced or has_labels or values.dtype == bool):
                self.width = len(self.numbers(rows))
                return
            if has_labels and not self.forced:
                check_meant(values, self.node.code)
            self.set_levels(self.present(data), data)

    def _learn_basis(self, node: Node, data: Rows, default_size: int) -> None:
        if isinstance(node, Transform) and node.state is None:
            for variable in node.variables:
                self._learn_basis(variable, data, default_size)
                if not isinstance(variable, Transform):
                    check_values(variable.code, data.numbers(variable))
            node.state = node.state_on(data.operands(node), default_size)

    def present(self, data: Rows) -> pd.Index:
        """The categories that occur in `data`."""
        values = data.variable(self.node)
        if isinstance(values, Labels):
            return values.present()
        if values.ndim != 1:
            raise FormulaError(f"{self.code} has several columns, and a category has one.")
        if values.dtype.kind == "f":
            check_values(self.node.code, values)
            stored_as = self.node.stored_as if isinstance(self.node, Column) else np.float64
            check_ids(values, stored_as, self.node.code)
        return pd.Index(pd.unique(values))

    def set_levels(self, present: pd.Index, data: Rows) -> None:
        """Put the categories in patsy's order, leaving out those that do not occur."""
        check_columns(
            self.code, len(present), "Merge categories, or for fixed effects use absorb=."
        )
        options = {name: data.setting(node) for name, node in self.options.items()}
        self.contrast = options.get("contrast")
        self.categories = self._ordered(present, options.get("levels"), data)
        codes = self._looked_up(data).astype(np.min_scalar_type(len(self.categories)))
        data.codes[self.node, self.code] = codes

    def _ordered(self, present: pd.Index, given: Any, data: Rows) -> pd.Index:
        values = data.variable(self.node)
        if given is None and isinstance(values, Labels) and values.declared:
            given = [*values.levels, *present.difference(values.levels)]
        if given is None:
            return in_order(present)
        given = tidied(pd.Index(list(given), tupleize_cols=False)).dropna()
        if len(unknown := present[positions(given, present) < 0]):
            raise DataError(f"{self.code} leaves {listing(unknown)} out of its levels. Add them.")
        # A contrast matrix has a row for every level that the user listed.
        by_matrix = hasattr(self.contrast, "matrix") or isinstance(self.contrast, list | np.ndarray)
        return given if by_matrix else given[positions(present, given) >= 0]

    def numbers(self, data: Rows) -> Array:
        """The columns of a numeric factor, one in each row of the array."""
        if isinstance(self.node, Column):
            return data.numbers(self.node)[None]
        with evaluating(self.code):
            values = data.numbers(self.node)
        return values[None] if values.ndim == 1 else values.T

    def codes(self, data: Rows) -> Indices:
        """Each row's position among the levels."""
        known = data.codes.get((self.node, self.code))
        return self._looked_up(data) if known is None else known.astype(np.intp)

    def as_number(self, data: Rows) -> Array:
        """One number for each row: the first column, or a category's position among the levels."""
        return 1.0 * self.codes(data) if self.is_categorical else self.numbers(data)[0]

    def _looked_up(self, data: Rows) -> Indices:
        with evaluating(self.code):
            values = data.variable(self.node)
        if isinstance(values, Labels):
            codes = positions(self.categories, values.levels)[values.codes]
        else:
            codes = positions(self.categories, pd.Index(values))
        if codes.min(initial=0) < 0:
            row = [np.argmin(codes)]
            value = values.levels[values.codes[row]] if isinstance(values, Labels) else values[row]
            raise no_level(self.code, value.tolist()[0], self.categories)
        return codes


@dataclass(eq=False, kw_only=True)
class SmoothPart(Factor):
    """Some columns of one variable of a ``smooth`` term, which is called `origin`.

    Attributes
    ----------
    degrees : tuple of int
        Each column's place in the order of roughness; 1 for a line or a dummy.
    coding : ndarray or None
        For a category, a row for each level.
    whole : SmoothPart or None
        For a number, all the columns of it that the model uses, which are evaluated once.
    """

    origin: str
    degrees: tuple[int, ...]
    coding: Array | None = None
    whole: SmoothPart | None = None

    @cached_property
    def source(self) -> tuple[Factor, slice | Indices]:
        if self.whole is None:
            return self, slice(None)
        places = np.searchsorted(self.whole.degrees, self.degrees)
        is_run = places[-1] - places[0] < len(places)
        return self.whole, slice(places[0], places[-1] + 1) if is_run else places


def in_order(levels: pd.Index) -> pd.Index:
    return pd.Index(sorted(levels.tolist(), key=SortAnythingKey), tupleize_cols=False)


def written(node: Node) -> str:
    """A node as it stands in a formula."""
    needs_quotes = isinstance(node, Column) and not node.code.isidentifier()
    return f"Q({node.code!r})" if needs_quotes else node.code
