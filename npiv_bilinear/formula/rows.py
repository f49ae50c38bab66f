"""Some rows of a sample, or of new data: the values from which the model's columns are built."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..blocks import Array, Indices, Mask
from ..errors import DataError
from ..inputs.columns import Values, as_numbers, finished, missing_rows, widened
from .evaluation import Evaluator, evaluating
from .expressions import Column, Node, Transform
from .values import Value


class _Taken(Mapping[Node, Any]):
    """Some rows of each value, taken only when asked for: most blocks need few."""

    def __init__(self, values: Mapping[Node, Any], rows: slice | Indices) -> None:
        self._values, self._rows = values, rows

    def __getitem__(self, node: Node) -> Any:
        value = self._values[node]
        return value.take(self._rows) if isinstance(value, Value) else value[self._rows]

    def __contains__(self, node: object) -> bool:
        return node in self._values

    def __iter__(self) -> Iterator[Node]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class Floats(NamedTuple):
    """The constant and then some finite columns, one in each row of `values`."""

    nodes: Sequence[Node]
    values: Array

    def take(self, rows: slice | Indices) -> Floats | None:
        """None unless that copies nothing."""
        return Floats(self.nodes, self.values[:, rows]) if isinstance(rows, slice) else None


@dataclass(eq=False)
class Rows:
    """``rows[name]`` is a finished column.

    Attributes
    ----------
    inputs : mapping
        The values of the columns and of the stored nodes, from which all others follow.
    variables : mapping
        The finished values of nodes, as far as they have been asked for.
    codes : dict
        For each categorical factor of the sample, by its node and its code, each row's level.
    masks : dict
        The subgroup of each target that has one, by the target's name.
    positions : slice or ndarray
        Where these rows stand among those that they were taken from.
    floats : Floats or None
        The array that some of the inputs are part of. A pickle leaves it out.
    bases : dict or None
        The bases that have been evaluated, while a block is built from these rows.
    """

    index: pd.Index
    inputs: Mapping[Node, Value] = field(default_factory=dict)
    variables: MutableMapping[Node, Values] = field(default_factory=dict)
    codes: dict[tuple[Node, str], Indices] = field(default_factory=dict)
    masks: dict[str, Mask] = field(default_factory=dict)
    positions: slice | Indices = field(default_factory=lambda: slice(None))
    floats: Floats | None = None
    bases: dict[Node, Array] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"floats": None}

    def copy_inputs(self) -> None:
        """Columns of floats share one allocation, which the system maps far faster than many."""
        inputs = self.inputs
        nodes = [n for n in inputs if isinstance(n, Column) and inputs[n].values.dtype == float]
        values, finite = np.empty((1 + len(nodes), self.count)), True
        values[0] = 1
        copies: dict[Node, Array] = dict(zip(nodes, values[1:], strict=True))
        for node, copy in copies.items():
            copy[:] = inputs[node].values
            finite &= bool(np.isfinite(copy).all())
        self.floats = Floats(nodes, values) if finite else None
        self.inputs = {
            node: replace(value, values=copies[node] if node in copies else value.values.copy())
            for node, value in inputs.items()
        }

    @property
    def count(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[str]:
        return (node.code for node in self.inputs if isinstance(node, Column))

    def column(self, name: str) -> Column:
        return next(node for node in self.inputs if isinstance(node, Column) and node.code == name)

    def __getitem__(self, name: str) -> Values:
        return self.variable(self.column(name))

    def evaluator(self) -> Evaluator:
        return Evaluator(self.index, self.inputs)

    def variable(self, node: Node) -> Values:
        if node in self.variables:
            return self.variables[node]
        if isinstance(node, Transform) and node not in self.inputs:
            bases = {} if self.bases is None else self.bases
            if node not in bases:
                bases[node] = np.asarray(node.call(node.state.transform, self.operands(node)))
            return bases[node]
        value = self.evaluator().value(node)
        if node not in self.inputs and value.missing.any():
            raise DataError(f"{node.code} is missing on some rows once a target changes them.")
        self.variables[node] = finished_value(value, node)
        return self.variables[node]

    def numbers(self, node: Node) -> Array:
        return as_numbers(self.variable(node), node.code)

    def operands(self, node: Transform) -> list[Any]:
        """The values of a transform's children."""
        return [self.numbers(n) if n.columns else self.setting(n) for n in node.children]

    def setting(self, node: Node) -> Any:
        """The value of a node that is not a column, such as a list of knots."""
        return self.evaluator().value(node).values

    def take(self, rows: slice | Indices) -> Rows:
        return Rows(
            self.index[rows],
            _Taken(self.inputs, rows),
            ChainMap({}, _Taken(self.variables, rows)),  # type: ignore[arg-type]
            {factor: codes[rows] for factor, codes in self.codes.items()},
            {name: mask[rows] for name, mask in self.masks.items()},
            rows,
            self.floats and self.floats.take(rows),
        )

    def batches(self, size: int) -> Iterator[Rows]:
        return (self.take(slice(start, start + size)) for start in range(0, self.count, size))

    def changed(self, changes: Mapping[Node, Any]) -> Rows:
        """These rows with new widened values of some nodes, less all that followed from them."""
        if not changes:
            return self
        stale = [node for node in self.inputs if node.is_stored and node.depends_on(changes)]
        kept = {n: v for n, v in self.inputs.items() if n not in stale} if stale else self.inputs
        new = {node: Value.of_column(values, node.code) for node, values in changes.items()}
        inputs = ChainMap(new, kept)  # type: ignore[arg-type]
        variables = {n: self.variables[n] for n in self.variables if not n.depends_on(changes)}
        codes = {
            key: levels for key, levels in self.codes.items() if not key[0].depends_on(changes)
        }
        bases = self.bases and {n: v for n, v in self.bases.items() if not n.depends_on(changes)}
        return Rows(
            self.index, inputs, variables, codes, self.masks, self.positions, None, bases or None
        )


def fitted_value(column: Column, values: Any) -> Value:
    """New values of a column, in the type that it had in the fit."""
    return Value.of_column(
        column.fitted.cast(widened(values, column.code), column.code), column.code
    )


def finished_value(value: Value, node: Node) -> Values:
    if value.undefined.any():
        raise not_finite(node.code, np.nan)
    if isinstance(node, Column):
        return finished(value.values, node.code)
    with evaluating(node.code):
        plain = value.values if np.ndim(value.values) == 2 else widened(value.values, node.code)
        return finished(plain, node.code)


def absent_rows(evaluator: Evaluator, variables: Iterable[Node]) -> dict[Node, Mask]:
    """For each variable that is missing anywhere, those rows. A blank label counts."""
    absent = {}
    for node in variables:
        value = evaluator.value(node)
        missing = value.missing
        if value.by_row and not isinstance(node, Column):
            missing = missing | (missing_rows(value.values, node.code) & ~value.undefined)
        if missing.any():
            absent[node] = missing
    return absent


def spread_rows(count: int, most: int) -> Indices:
    """At most `most` positions, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def check_values(code: str, values: Any) -> None:
    if not (finite := np.isfinite(values)).all():
        raise not_finite(code, np.asarray(values)[~finite].flat[0])


def not_finite(code: str, value: float, where: str = "") -> DataError:
    what = "undefined" if np.isnan(value) else "infinite"
    return DataError(
        f"{code} is {what} on some rows{where}, as the log of a number that is not positive would "
        "be. Change the term or the values, or leave those rows out with subset=."
    )
