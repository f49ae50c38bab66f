"""The code of a factor, as a small tree that can be pickled. One piece of code is one node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from ..bases.transforms import SCALINGS, SIEVES
from ..inputs.columns import FittedType
from .rules import Rule


class Kind(Enum):
    """What the sample has shown a call to be."""

    ROW_WISE = auto()  # It is computed on whatever rows are at hand. Every call starts so.
    LEARNT = auto()  # It is not a column, as x.mean() is not, and its value is remembered.
    STORED = auto()  # It reads the other rows of the fit, as a rank does.
    LAG = auto()  # It is stored too, but reads the whole frame.


@dataclass(eq=False)
class Node:
    code: str

    @property
    def children(self) -> list[Node]:
        """The nodes that its values still depend on."""
        return []

    def walk(self) -> Iterator[Node]:
        """This node and all below it, children first."""
        for child in self.children:
            yield from child.walk()
        yield self

    def depends_on(self, nodes: Collection[Node]) -> bool:
        return self in nodes or any(child.depends_on(nodes) for child in self.children)

    @property
    def columns(self) -> list[str]:
        """The frame's columns that the node reads."""
        return list(dict.fromkeys(name for child in self.children for name in child.columns))

    @property
    def is_stored(self) -> bool:
        return False


@dataclass(eq=False)
class Constant(Node):
    value: Any


@dataclass(eq=False)
class Column(Node):
    """A column or an index level. Its code is its name."""

    stored_as: type[np.floating[Any]] = np.float64
    fitted: FittedType = field(default_factory=lambda: FittedType(np.dtype(object)))

    @property
    def columns(self) -> list[str]:
        return [self.code]


@dataclass(eq=False)
class Category(Node):
    """``C(variable)`` among the arguments of ``smooth``."""

    variable: Node

    @property
    def children(self) -> list[Node]:
        return [self.variable]


@dataclass(eq=False)
class Call(Node):
    """An operator, a function or a method."""

    function: Callable[..., Any]
    arguments: list[Node]
    rule: Rule
    kind: Kind = Kind.ROW_WISE
    learnt: Any = None

    @property
    def children(self) -> list[Node]:
        return [] if self.kind is Kind.LEARNT else self.arguments

    @property
    def is_stored(self) -> bool:
        return self.kind in (Kind.STORED, Kind.LAG)


@dataclass(eq=False)
class Transform(Node):
    """A call to a stateful transform. `function` is its class, and `state` what it has learnt."""

    function: Any
    arguments: list[Node]
    keywords: dict[str, Node] = field(default_factory=dict)
    state: Any = None

    @property
    def children(self) -> list[Node]:
        return [*self.arguments, *self.keywords.values()]

    @property
    def is_sieve(self) -> bool:
        return self.function in SIEVES.values()

    @property
    def is_scaling(self) -> bool:
        return self.function in SCALINGS.values()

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

    def call(self, method: Callable[..., Any], values: Sequence[Any]) -> Any:
        """A method of a state, on the values of the children."""
        split = len(self.arguments)
        return method(*values[:split], **dict(zip(self.keywords, values[split:], strict=True)))

    def state_on(self, values: Sequence[Any], default_size: int = 0) -> Any:
        state = self.function()
        state.default_size = default_size
        self.call(state.memorize_chunk, values)
        state.memorize_finish()
        return state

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


def nodes_in(roots: Iterable[Node]) -> list[Node]:
    """Every node of some trees once, children first."""
    return list(dict.fromkeys(node for root in roots for node in root.walk()))


def variables_in(roots: Iterable[Node]) -> list[Node]:
    """The nodes that a sample holds: each tree, or the arguments of the bases at its top.

    A basis is wide, so it is built block by block.
    """
    variables: list[Node] = []
    for root in roots:
        if isinstance(root, Transform):
            variables += variables_in(root.variables)
        else:
            variables.append(root)
    return list(dict.fromkeys(variables))
