"""The derivative of a factor in one variable, by the chain rule through its tree."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import tolerances
from ..bases.splines import Basis, Piecewise
from ..blocks import Array
from ..errors import DataError
from ..formula import rules
from ..formula.evaluation import Evaluator, called, evaluating, numbers_of, reads_other_rows, truth
from ..formula.expressions import Call, Node, Transform
from ..formula.factors import Factor
from ..formula.rows import Rows
from ..formula.rules import Smoothness


def _of_power(base: Array, power: Array) -> tuple[Array, Array]:
    return np.where(power == 0, 0, power * base ** (power - 1)), base**power * np.log(base)


# The partial derivatives in each argument. Any other function is differenced.
_PARTIALS: dict[Any, Callable[..., tuple[Any, ...]]] = {
    rules.add: lambda a, b: (1, 1),
    rules.subtract: lambda a, b: (1, -1),
    rules.negative: lambda a: (-1,),
    operator.mul: lambda a, b: (b, a),
    operator.truediv: lambda a, b: (1 / b, -a / b**2),
    operator.pow: _of_power,
    np.power: _of_power,
    np.log: lambda a: (1 / a,),
    np.log1p: lambda a: (1 / (1 + a),),
    np.exp: lambda a: (np.exp(a),),
    np.sqrt: lambda a: (0.5 / np.sqrt(a),),
    np.abs: lambda a: (np.sign(a),),
    np.maximum: lambda a, b: (a >= b, a < b),
    np.minimum: lambda a, b: (a <= b, a > b),
}
_MOST_STEPS = 12


def shape_of(node: Node) -> Smoothness:
    if isinstance(node, Call):
        return node.rule.shape
    if isinstance(node, Transform) and isinstance(node.state, Piecewise):
        orders = node.state.smoothness
        return (
            Smoothness.SMOOTH
            if orders > 0
            else Smoothness.KINKED
            if orders == 0
            else Smoothness.STEP
        )
    is_users = isinstance(node, Transform) and not node.is_sieve and not node.is_scaling
    return Smoothness.UNKNOWN if is_users else Smoothness.SMOOTH


@dataclass(frozen=True)
class Slopes:
    """Derivatives in `variable`, whose spread is `scale` and whose range is `low` to `high`."""

    variable: Node
    scale: float
    low: float = -np.inf
    high: float = np.inf

    def moves(self, node: Node) -> bool:
        return node.depends_on([self.variable])

    def path(self, node: Node) -> list[Node]:
        """The nodes from the variable up to `node`, without the variable."""
        return [part for part in node.walk() if part is not self.variable and self.moves(part)]

    def is_flat(self, node: Node) -> bool:
        """Whether the variable moves the node only by crossing a threshold."""
        if node is self.variable:
            return False
        return shape_of(node) is Smoothness.THRESHOLD or all(map(self.is_flat, node.children))

    def at(self, data: Rows, x: Array) -> Evaluator:
        return data.changed({self.variable: x}).evaluator()

    def beside(self, x: Array) -> Array:
        """A distance from x that is past rounding, and at an end shows in a difference."""
        is_special = (x == 0) | (x <= self.low) | (x >= self.high)
        return tolerances.BESIDE * np.maximum(np.abs(x), is_special * self.scale)

    def of(self, factor: Factor, data: Rows) -> Array:
        """The derivative of the factor's columns, one in each row of the array.

        At a kink it is the mean of the two sides, but at an end of the range only the inner one.
        """
        x, node = data.numbers(self.variable), factor.node
        if node is self.variable:
            return np.ones((1, data.count))
        with evaluating(factor.code):
            if all(shape_of(part) is Smoothness.SMOOTH for part in self.path(node)):
                return self.through(node, self.at(data, x))
            below, above = x - self.beside(x), x + self.beside(x)
            sides = np.where(x <= self.low, above, below), np.where(x >= self.high, below, above)
            return np.mean([self.through(node, self.at(data, side)) for side in sides], axis=0)

    def through(self, node: Any, point: Evaluator) -> Any:
        """The chain rule."""
        count = len(point.index)
        if node is self.variable:
            return np.ones((1, count))
        if node.is_stored and self.moves(node):
            raise reads_other_rows(node)
        if self.is_flat(node):
            return np.zeros((1, count))
        if isinstance(node, Transform) and isinstance(node.state, Basis):
            return self._through_basis(node, point)
        inners = [self.through(child, point) for child in node.children]
        if isinstance(node, Call) and node.rule.branches:
            condition, yes, no = node.rule.branches
            inners.append(np.zeros((1, count)))
            return np.where(truth(point.value(node.children[condition])), inners[yes], inners[no])
        partials = next((p for known, p in _PARTIALS.items() if known is node.function), None)
        if partials is None:
            return self._differenced(node, point, inners)
        outers = partials(*(columns_of(point, child) for child in node.children))
        return sum(map(_times, outers, inners))

    def _through_basis(self, node: Transform, point: Evaluator) -> Any:
        variables = node.variables
        outers = node.state.derivatives(*(numbers_of(point.value(n), n.code) for n in variables))
        if variables == [self.variable] and len(outers) == 1:
            return outers[0].T
        if any(np.ndim(point.value(inner).values) > 1 for inner in variables):
            return self._differenced(node, point, [self.through(n, point) for n in node.children])
        pairs = zip(outers, variables, strict=True)
        return sum(_times(outer.T, self.through(inner, point)) for outer, inner in pairs)

    def _differenced(self, node: Any, point: Evaluator, inners: list[Array]) -> Array:
        """Central differences of one call. Where two steps disagree, smaller ones are taken."""

        def moved_by(step: Array) -> Array:
            values = point.arguments(node)
            for i, (child, inner) in enumerate(zip(node.children, inners, strict=True)):
                if not self.is_flat(child):
                    moved = (columns_of(point, child) + step * inner).T
                    values[i] = replace(values[i], values=moved.reshape(np.shape(values[i].values)))
            if isinstance(node, Call):
                return np.atleast_2d(called(node, values, point.index).floats().T)
            plain = [value.floats() if value.by_row else value.values for value in values]
            return np.atleast_2d(np.asarray(node.call(node.state.transform, plain)).T)

        x = point.value(self.variable).floats()
        step = np.full(len(x), tolerances.FIRST_STEP * self.scale)
        # A branch that np.where does not choose may be undefined.
        is_undefined = ~np.isfinite(moved_by(0 * step)).all(axis=0)
        for _ in range(_MOST_STEPS):
            step = (x + np.maximum(step, 4 * np.spacing(np.abs(x)))) - x
            above = moved_by(step)
            narrow = (above - moved_by(-step)) / (2 * step)
            wide = (moved_by(2 * step) - moved_by(-2 * step)) / (4 * step)
            allowed = tolerances.DIFFERENCE_SETTLED * np.abs(narrow).max(axis=0)
            allowed += tolerances.FUNCTION_ROUNDING * np.abs(above).max(axis=0) / step
            settled = (np.abs(wide - narrow).max(axis=0) <= allowed) | is_undefined
            if settled.all():
                return narrow
            step = np.where(settled, step, step / 30)
        raise DataError(
            f"{node.code} has no derivative at {self.variable.code} = {x[~settled][0]:g}. Use "
            "nb.Shift or nb.Contrast."
        )


def columns_of(point: Evaluator, node: Node) -> Array:
    """The node's columns, one in each row of the array."""
    value = point.value(node)
    return np.atleast_2d((numbers_of(value, node.code) if value.by_row else value.floats()).T)


def _times(outer: Any, inner: Array) -> Array:
    """What does not move adds nothing, even where the outer derivative is infinite."""
    return np.where(inner == 0, 0.0, outer * inner)
