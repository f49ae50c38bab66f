"""A factor of a formula: what it has learnt from the sample, and its values on any rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from patsy.util import SortAnythingKey

from ..blocks import Array, Indices
from ..errors import DataError, FormulaError, NPIVError, listing
from .columns import Data, Labels, as_numbers, check_meant
from .expressions import Call, Node, Transform, Variable
from .limits import check_columns


@contextmanager
def evaluating(code: str) -> Iterator[None]:
    """Name the term in whatever goes wrong while it is evaluated."""
    try:
        with np.errstate(all="ignore"):
            yield
    except NPIVError as error:
        if code in str(error):
            raise
        raise type(error)(f"In {code}: {error}") from None
    except Exception as error:
        raise FormulaError(
            f"{code} cannot be evaluated: {error!r}. Check its arguments and their types."
        ) from error


def row_count(data: Data) -> int:
    return len(next(iter(data.values())))


def rows_of(data: Data, rows: Any) -> dict[str, Any]:
    return {key: values[rows] for key, values in data.items()}


def spread_rows(count: int, most: int) -> Indices:
    """At most `most` positions, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


@dataclass(eq=False)
class Factor:
    """One factor.

    Attributes
    ----------
    forced : bool
        Whether it is written ``C(...)``; `options` are then the other arguments of that call.
    numeric : bool
        Whether its role needs numbers: booleans then count as 0 and 1, and text is refused.
    levels : pandas.Index or None
        Its categories, or None if it is numeric.
    width : int
        Its number of columns, if it is numeric.
    """

    code: str
    node: Node
    forced: bool = False
    options: dict[str, Node] = field(default_factory=dict)
    numeric: bool = False
    levels: pd.Index | None = None
    contrast: Any = None
    width: int = 0

    @property
    def columns(self) -> list[str]:
        return self.node.columns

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
        parts = [Factor(n.code, n, numeric=True) for sieve in self.sieves for n in sieve.variables]
        return [part for part in parts if not part.sieves]

    def learn(self, data: Data, default_size: int) -> None:
        """Learn knots and the like, and then the levels or the width."""
        with evaluating(self.code):
            for transform in self.transforms:
                if transform.state is None:
                    for variable in transform.variables:
                        if not any(isinstance(node, Transform) for node in variable.walk()):
                            check_values(variable.code, variable.evaluate(data))
                    transform.learn(data, default_size)
            few = rows_of(data, spread_rows(row_count(data), 16))
            values = self.numbers(few).T if self.numeric else self.node.raw(few)
            if not hasattr(values, "__len__") or len(values) != row_count(few) or not self.columns:
                raise FormulaError(f"{self.code} does not give one value for each row.")
            if self.forced or isinstance(values, Labels) or np.asarray(values).dtype == bool:
                if isinstance(values, Labels) and not self.forced:
                    check_meant(values, self.node.code)
                self.set_levels(self.present(data), data)
            else:
                self.width = np.size(values) // len(values)
                self._check_rowwise(few)

    def _check_rowwise(self, few: Data) -> None:
        """Unknown code around a transform is evaluated block by block, so it must not mix rows."""
        if any(type(node) is Call for node in self.node.walk()) and self.transforms:
            whole, alone = self.numbers(few), self.numbers(rows_of(few, slice(0, 1)))
            if not np.allclose(whole[:, :1], alone, rtol=1e-9, atol=0, equal_nan=True):
                raise FormulaError(
                    f"{self.code} mixes the rows of a stateful transform. Store it as a column."
                )

    def present(self, data: Data) -> pd.Index:
        """The categories that occur in `data`."""
        values = self.node.raw(data)
        if isinstance(values, Labels):
            return values.present()
        if values.ndim != 1:
            raise FormulaError(f"{self.code} has several columns, and a category has one.")
        if values.dtype.kind == "f":
            check_values(self.node.code, values)
        return pd.Index(pd.unique(values))

    def set_levels(self, present: pd.Index, data: Data) -> None:
        """Put the categories in patsy's order, leaving out those that do not occur."""
        check_columns(
            self.code, len(present), "Merge categories, or for fixed effects use absorb=."
        )
        options = {name: node.raw(data) for name, node in self.options.items()}
        self.contrast, given = options.get("contrast"), options.get("levels")
        values = self.node.raw(rows_of(data, slice(0, 1)))
        if given is None and isinstance(values, Labels) and values.declared:
            given = [*values.levels, *present.difference(values.levels)]
        if given is None:
            self.levels = pd.Index(sorted(present.tolist(), key=SortAnythingKey))
            return
        given = pd.Index(list(given))
        if len(unknown := present[_positions(given, present) < 0]):
            raise DataError(f"{self.code} leaves {listing(unknown)} out of its levels. Add them.")
        # A contrast matrix has a row for every level that the user listed.
        by_matrix = hasattr(self.contrast, "matrix") or isinstance(self.contrast, list | np.ndarray)
        self.levels = given if by_matrix else given[_positions(present, given) >= 0]

    def numbers(self, data: Data) -> Array:
        """The columns of a numeric factor, one in each row of the array."""
        if type(self.node) is Variable:
            values = as_numbers(data[self.node.key], self.node.code)
        else:
            with evaluating(self.code):
                values = np.asarray(self.node.evaluate(data), dtype=np.float64)
        return values[None] if values.ndim == 1 else values.T

    def codes(self, data: Data) -> Indices:
        """Each row's position among the levels."""
        with evaluating(self.code):
            values = self.node.raw(data)
        if isinstance(values, Labels):
            codes = _positions(self.levels, values.levels)[values.codes]
        else:
            codes = _positions(self.levels, pd.Index(values))
        if codes.min(initial=0) < 0:
            row = int(np.argmin(codes))
            value = values.levels[values.codes[row]] if isinstance(values, Labels) else values[row]
            assert self.levels is not None
            raise DataError(
                f"{self.code} has no level {np.asarray(value).item()!r} in the fit, so the model "
                f"says nothing there. Its levels are {listing(self.levels.tolist())}."
            )
        return codes


def _positions(levels: pd.Index, values: pd.Index) -> Indices:
    """Like ``get_indexer``, but True is 1."""
    if (levels.dtype == bool) != (values.dtype == bool):
        levels, values = (i.astype(np.int64) if i.dtype == bool else i for i in (levels, values))
    return levels.get_indexer(values)


def check_values(code: str, values: Any) -> None:
    if not (finite := np.isfinite(values)).all():
        raise not_finite(code, np.asarray(values)[~finite].flat[0])


def not_finite(code: str, value: float, where: str = "") -> DataError:
    what = "undefined" if np.isnan(value) else "infinite"
    return DataError(
        f"{code} is {what} on some rows{where}, as the log of a number that is not positive would "
        "be. Change the term or the values, or leave those rows out with subset=."
    )
