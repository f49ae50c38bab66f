"""The normal equations of fixed effects, once the largest effect is eliminated.

They are singular, and any solution serves. Most panels take a few steps of conjugate gradients.
Where few movers link the levels, as in data on workers and firms, each effect's block is a graph
Laplacian, whose approximate Cholesky factor (Gao, Kyng and Spielman) is then the preconditioner.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import approx_chol
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from ..blocks import Array, Indices, ratio
from ..errors import DataError
from ..tolerances import DEMEANING, DEPENDENT_DUMMY
from .dummies import generalized_inverse

Map = Callable[[Array], Array]
# Up to this many equations are solved directly. More get this many steps before a factor is built.
_FEW_LEVELS, _PLAIN_STEPS, _MOST_STEPS = 300, 15, 5000
# The products that forming the Schur complement may take.
_MOST_PRODUCTS = 2**29
_AT_ONCE = 2**22


def solve_schur(
    among: Any, shared: Any, right: Array, squares: Array, graphs: Sequence[tuple[Indices, Array]]
) -> Array:
    """A solution of (`among` − `shared`'`shared`)·a = `right`.

    `squares` are those of the columns behind `right`. For each effect with intercepts, `graphs`
    has their places, and their coefficients in the constant function.
    """
    squares_of = [np.bincount(own.indices, own.data**2, len(right)) for own in _parts(shared)]
    diagonal = 1 - np.sum(squares_of, axis=0)
    # A level that the largest effect spans has no equation of its own.
    free = 1.0 * (diagonal > DEPENDENT_DUMMY)[:, None]
    scales, solution, residual = ratio(free, diagonal[:, None]), np.zeros_like(right), right * free
    can_form = np.sum(np.diff(shared.indptr) ** 2.0) <= _MOST_PRODUCTS

    def formed() -> Any:
        # Where most pairs of levels occur, as units and periods do, dense products are quicker.
        is_full = 4 * shared.nnz > shared.shape[0] * shared.shape[1]
        parts = (own.toarray() if is_full else own for own in _parts(shared))
        return sparse.csr_array(among - sum(own.T @ own for own in parts))

    if can_form and len(right) <= _FEW_LEVELS:
        return generalized_inverse(formed().toarray())[0] @ right

    def times(values: Array) -> Array:
        return among @ values - shared.T @ (shared @ values)

    def converges(product: Map, precondition: Map, steps: int) -> bool:
        tolerances = DEMEANING**2 * squares
        return _conjugate_gradients(product, precondition, solution, residual, tolerances, steps)

    if converges(times, scales.__mul__, _PLAIN_STEPS if can_form else _MOST_STEPS):
        return solution
    if can_form:
        schur = formed()
        if converges(schur.dot, _preconditioner(schur, scales, graphs), _MOST_STEPS):
            return solution
    raise DataError(
        "The absorbed effects could not be taken out to full accuracy. Enter the one with the "
        "fewest levels as a C(...) control."
    )


def _parts(matrix: Any) -> Iterator[Any]:
    """A few million entries at a time, since a transpose is a copy."""
    step = -(-matrix.shape[0] // (1 + matrix.nnz // _AT_ONCE))
    starts = range(0, matrix.shape[0], step)
    return (matrix[start : start + step] if len(starts) > 1 else matrix for start in starts)


def _preconditioner(schur: Any, scales: Array, graphs: Sequence[tuple[Indices, Array]]) -> Map:
    """The diagonal's inverse is added to the factors', which keeps the sum positive definite."""
    factors = []
    for places, constant in graphs:
        used = scales[places, 0] > 0
        places, roots = places[used], constant[used, None]
        if len(places):
            links = sparse.triu(abs(schur[places][:, places]) * roots * roots.T, 1)
            graph = sparse.csr_array(laplacian(links + links.T))
            factors.append((places, roots, approx_chol.factorize(graph)))

    def precondition(values: Array) -> Array:
        solved = scales * values
        for places, roots, factor in factors:
            columns = np.ascontiguousarray((roots * values[places]).T)
            solved[places] += roots * np.transpose(list(map(factor.solve, columns)))
        return solved

    return precondition


def _conjugate_gradients(
    product: Map, precondition: Map, solution: Array, residual: Array, tolerances: Array, steps: int
) -> bool:
    """Improve each column of `solution` in place. SciPy's routine takes one column at a time."""

    def dot(left: Array, right: Array) -> Array:
        return np.einsum("ij,ij->j", left, right)

    direction, image, curvature = 0 * solution, 0 * solution, 0 * tolerances
    for _ in range(steps):
        if not (active := dot(residual, residual) > tolerances).any():
            break
        gradient = precondition(residual)
        direction = gradient - ratio(dot(gradient, image), curvature) * direction
        image = product(direction)
        curvature = dot(direction, image)
        length = active * ratio(dot(direction, residual), curvature)
        solution += length * direction
        residual -= length * image
    return bool(np.all(dot(residual, residual) <= tolerances))
