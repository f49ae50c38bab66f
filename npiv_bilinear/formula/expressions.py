"""The code of a factor, as a small picklable tree that can be evaluated on any rows."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from .columns import Data, Labels, as_numbers
from .transforms import SIEVES


@dataclass(eq=False)
class Node:
    code: str

    @property
    def children(self) -> list[Node]:
        return []

    def evaluate(self, data: Data) -> Any:
        """The values, as numbers unless the node is a constant."""
        raise NotImplementedError

    def raw(self, data: Data) -> Any:
        """The values as stored, labels included."""
        return self.evaluate(data)

    def walk(self) -> Iterator[Node]:
        """This node and all below it, children first."""
        for child in self.children:
            yield from child.walk()
        yield self

    @property
    def columns(self) -> list[str]:
        """The frame's columns that the node reads."""
        return list(dict.fromkeys(name for child in self.children for name in child.columns))


@dataclass(eq=False)
class Constant(Node):
    value: Any

    def evaluate(self, data: Data) -> Any:
        return self.value


@dataclass(eq=False)
class Variable(Node):
    """A stored column. Integers become floats, so that nothing overflows, unless `exact`."""

    key: str
    exact: bool = False

    def raw(self, data: Data) -> Any:
        return data[self.key]

    def evaluate(self, data: Data) -> Any:
        values = self.raw(data)
        if isinstance(values, pd.Series):
            return values
        if isinstance(values, Labels) or not (self.exact or values.dtype == bool):
            return as_numbers(values, self.code)
        return values

    @property
    def columns(self) -> list[str]:
        return [self.key]


@dataclass(eq=False)
class Call(Node):
    function: Callable[..., Any]
    arguments: list[Node]
    keywords: dict[str, Node] = field(default_factory=dict)

    @property
    def children(self) -> list[Node]:
        return [*self.arguments, *self.keywords.values()]

    def apply(self, function: Callable[..., Any], data: Data) -> Any:
        keywords = {name: node.evaluate(data) for name, node in self.keywords.items()}
        return function(*(node.evaluate(data) for node in self.arguments), **keywords)

    def evaluate(self, data: Data) -> Any:
        return self.apply(self.function, data)


@dataclass(eq=False)
class Transform(Call):
    """A call to a stateful transform. `function` is its class, and `state` what it has learnt."""

    state: Any = None

    @property
    def is_sieve(self) -> bool:
        return self.function in SIEVES.values()

    @property
    def variables(self) -> list[Node]:
        """The arguments that are data."""
        return [node for node in self.children if node.columns]

    @property
    def asked_size(self) -> int:
        """The number of columns that the call names, or 0."""
        name = "degree" if self.function is SIEVES["poly"] else "df"
        given = [self.keywords[name]] if name in self.keywords else self.arguments[1:2]
        sizes = [node.value for node in given if isinstance(node, Constant)]
        return sum(int(size) for size in sizes if isinstance(size, int | np.integer))

    def learn(self, data: Data, default_size: int) -> None:
        state = self.function()
        state.default_size = default_size
        self.apply(state.memorize_chunk, data)
        state.memorize_finish()
        self.state = state

    def evaluate(self, data: Data) -> Any:
        return np.asarray(self.apply(self.state.transform, data))

    def resized(self, size: int, substitutes: Mapping[str, str]) -> Transform:
        """A sieve of the same variables with `size` columns, not yet learnt.

        It is of the same kind, unless `substitutes` names another.
        """
        name = next(name for name, kind in SIEVES.items() if kind is self.function)
        name = substitutes.get(name, name)
        option, variables = "degree" if name == "poly" else "df", self.variables
        keywords = {option: Constant(str(size), size)} | {
            key: node
            for key, node in self.keywords.items()
            if key not in (option, "knots") and node not in variables
        }
        written = [node.code for node in variables] + [f"{k}={v.code}" for k, v in keywords.items()]
        return Transform(f"{name}({', '.join(written)})", SIEVES[name], variables, keywords)


@dataclass(eq=False)
class Derived(Variable):
    """Code that may look at other rows: a method, or a function that is not known to be row-wise.

    It is evaluated once on the sample and stored under `key`. An answer that is not one value
    for each row, such as a mean, is kept as a constant, and so stays right on other rows.

    Attributes
    ----------
    rowwise : bool
        Whether a row's value was found to depend on that row alone.
    ordered : bool
        Whether it was found to depend on the order of the rows, as a lag does.
    handles_gaps : bool
        Whether the code itself deals with missing values.
    """

    source: Node = field(default_factory=lambda: Node(""))
    handles_gaps: bool = False
    rowwise: bool = True
    ordered: bool = False
    frozen: Constant | None = None

    def raw(self, data: Data) -> Any:
        return data[self.key] if self.frozen is None else self.frozen.value

    def evaluate(self, data: Data) -> Any:
        return super().evaluate(data) if self.frozen is None else self.frozen.value

    @property
    def columns(self) -> list[str]:
        return self.source.columns if self.frozen is None else []

    def run(self, series: Data) -> Any:
        """The code's answer on pandas columns."""
        with np.errstate(all="ignore"):
            return self.source.evaluate({name: copy.copy(s) for name, s in series.items()})

    def require_rowwise(self) -> None:
        if not self.rowwise:
            raise DataError(
                f"{self.code} depends on other rows, so it cannot be evaluated again on new or "
                "changed values. Use center(), standardize() or a spline, which remember the "
                "sample, or store it as a column and use that."
            )
