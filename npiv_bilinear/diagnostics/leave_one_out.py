"""The estimates without each unit, equal to refits with the same columns and the same filter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..blocks import Array, Indices, Part
from ..errors import UnavailableError
from ..estimation import Estimation
from ..estimators.debiased import Debiased
from ..estimators.liml import Liml
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import TargetVectors
from ..tolerances import FULL_LEVERAGE, SAME_ERROR, SINGULAR
from .deletion import Batch, Deleted, batches, eigh, transposed


@dataclass(frozen=True)
class _Products:
    """Of the regressors and then y, net of the controls, on the rows that each unit leaves.

    `explained` is the part of `whole` that the instruments explain, and `free` counts the residual
    degrees of freedom of that regression.
    """

    whole: Array
    explained: Array
    free: Array

    def canonical(self, count: int) -> tuple[Array, Array]:
        """σ² in decreasing order, and the directions, for the first `count` columns."""
        values, vectors = eigh(self.whole[:, :count, :count])
        singular = values[:, :1] < FULL_LEVERAGE
        white = vectors / np.sqrt(np.where(singular, np.inf, values))[:, None]
        squares, mixes = eigh(transposed(white) @ self.explained[:, :count, :count] @ white)
        return squares[:, ::-1], (white @ mixes)[..., ::-1]

    def solve(self, directions: Array, gains: Array, ratio: Array | float = 0) -> Array:
        right = self.explained[:, :-1, -1] - ratio * self.whole[:, :-1, -1]
        return np.einsum(
            "uij,uj->ui", directions, gains * np.einsum("uij,ui->uj", directions, right)
        )


def _over(top: Array | float, bottom: Array) -> Array:
    """NaN where the other rows identify nothing."""
    return top / np.where(bottom > SINGULAR, bottom, np.nan)


def _filtered(estimator: Debiased, rank: int, products: _Products) -> Array:
    squares, directions = products.canonical(products.whole.shape[1] - 1)
    gains = np.zeros_like(squares)
    if estimator.filter.shrinks:
        gains = np.apply_along_axis(estimator.shares, 1, np.sqrt(np.maximum(squares, 0)))
        gains /= np.where(squares > SINGULAR, squares, np.inf)
        gains[squares[:, 0] <= SINGULAR] = np.nan
    else:
        gains[:, :rank] = _over(1, squares[:, :rank])
    return products.solve(directions, gains)


def _k_class(estimator: Liml, products: _Products) -> Array:
    count = products.whole.shape[1]
    least = products.canonical(count)[0][:, -1]
    ratio = 1 - 1 / (_over(1, 1 - least) - _over(estimator.fuller, products.free))[:, None]
    squares, directions = products.canonical(count - 1)
    gains = _over(1, np.where(squares > SINGULAR, squares - ratio, 0))
    return products.solve(directions, gains, ratio)


def _solver(run: Estimation) -> Callable[[_Products], Array]:
    estimator = run.estimator
    if run.smoothed:
        raise UnavailableError("leave_one_out is not available for smooth. Refit with subset=.")
    if type(estimator) is Liml:
        return partial(_k_class, estimator)
    if run.is_papers and isinstance(estimator, Debiased) and not run.plan and run.equations.has_y:
        return partial(_filtered, estimator, run.tuning.rank)
    causes = {
        run.method: not run.is_papers,
        "crossfit=": run.plan,
        "baseline=": run.completed,
        "an outcome functional": True,
    }
    raise UnavailableError(
        f"leave_one_out is not available for {next(name for name in causes if causes[name])}, "
        "which would need a new fit for each unit. Call it on the default fit, or refit with "
        "subset=."
    )


def leave_one_out(run: Estimation, units: Indices, targets: TargetVectors) -> Array:
    """A row of estimates for each unit; NaN where the other rows do not determine a target."""
    problem, equations, solve = run.problem, run.equations, _solver(run)
    equations.require_columns("leave_one_out")
    sample, part = problem.sample("leave_one_out"), problem.rows().whole
    assert part is not None
    masses = np.ones(len(units)) if sample.weights is None else sample.weights
    masses = masses / masses.sum()
    operator, moments = equations.operator, equations.moments
    controls, x = operator.controls.functions, operator.x_basis.functions
    controlled = operator.controls.project(equations.outcome)
    scale = moments.norm(equations.y - controlled) or 1
    outcomes = np.column_stack([x, (equations.y - controlled) / scale])
    slopes = operator.z_basis.coordinates(RightHandSide(function=outcomes))
    whole, free = moments.inner(outcomes, outcomes), equations.free_rows - len(slopes)

    def estimates(batch: Batch) -> Array:
        ends = [controls.shape[1], -len(whole)]
        own, instruments, values = np.split(batch.values, ends, axis=2)
        basis = np.concatenate([batch.effects, own], axis=2)
        short = Deleted.of(basis, values)
        long = Deleted.of(np.dstack([basis, instruments]), values - instruments @ slopes)
        left = free - batch.rows.shape[1] + batch.emptied + long.lost_rank
        beta = solve(
            _Products(whole - short.lost, slopes.T @ slopes - short.lost + long.lost, left)
        )
        errors = short.errors[..., -1] - np.einsum("urj,uj->ur", short.errors[..., :-1], beta)
        h = controlled + scale * (beta @ x.T - np.einsum("urj,ur->uj", own, errors) @ controls.T)
        values_left = _applied(targets, h + targets.constant, part, batch.rows, masses)
        if short.null.any():
            # A target that is not zero on a function which only the unit holds is undetermined.
            mix = short.null @ np.cos(np.arange(short.null.shape[2]))
            null = np.einsum("urj,ur->uj", own, mix) @ controls.T
            sizes = np.linalg.norm(operator.regressors.functions.T @ targets.means, axis=0)
            values_left[
                abs(_applied(targets, null, part, batch.rows, masses)) > SAME_ERROR * sizes
            ] = np.nan
        return values_left

    functions = np.hstack([controls, operator.z_basis.functions, outcomes])
    absorbed = problem.absorbed_effects("leave_one_out")
    values_left = np.empty((int(units.max()) + 1, len(targets)))
    for batch in batches(part, functions, units, masses, absorbed):
        values_left[batch.units] = estimates(batch)
    return values_left


def _applied(
    targets: TargetVectors, functions: Array, part: Part, rows: Indices, masses: Array
) -> Array:
    """The targets of each unit's own function, averaged over the rows of the other units."""
    values_left, count, done = functions @ targets.means, len(rows), 0
    sums, shares = np.zeros((2, len(targets), count))
    for block in part.blocks(rows.ravel()) if targets.places else ():
        units = np.arange(done, done := done + block.size) // rows.shape[1]
        for target, place in targets.places.items():
            own = block.functionals[place]
            inside = masses[block.rows] * (1 if own.mask is None else own.mask)
            values = np.einsum("nj,jn->n", functions[:, own.columns][units], own.values)
            sums[target] += np.bincount(units, inside * values, count)
            shares[target] += np.bincount(units, inside, count)
    for target, share in targets.shares.items():
        values_left[:, target] = _over(
            values_left[:, target] * share - sums[target], share - shares[target]
        )
    return values_left
