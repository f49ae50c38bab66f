"""First stages that leave each row, or each cluster, out.

With M_W taking out the controls and M_Z the instruments too, the instrument is p = Gx, for
G = M_W − D·M_Z, and D is whatever makes G's own blocks zero: for rows, diag(M_W)/diag(M_Z). A row
that Z fits perfectly has no first stage but its own, and is left out altogether.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..blocks import Array, Block, Indices, Mask, Source, Stored, by_rows, total
from ..errors import IdentificationError
from ..linalg.dummies import Span, batches, orthonormal
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..problem import Problem
from ..tolerances import FULL_LEVERAGE, SINGULAR


class Columns(NamedTuple):
    """What UJIVE needs of each row.

    Attributes
    ----------
    instruments, errors : ndarray
        For each regressor x, p net of the controls, and M_Z·x.
    variables, transposed : ndarray
        The regressors and then y, net of the controls; and G' times those.
    """

    instruments: Array
    errors: Array
    variables: Array
    transposed: Array


class FirstStages(Protocol):
    def __call__(self, block: Block) -> Columns: ...


def first_stages(problem: Problem, clusters: Indices | None) -> FirstStages:
    """For independent rows, or for the cluster of each row."""
    if clusters is None and problem.effects is None and problem.judges is None:
        return _ByBlock.of(problem.equations, problem.rows())
    problem.sample("UJIVE with absorbed effects")
    return _InMemory.of(problem, clusters)


def _variables(equations: Equations) -> Array:
    operator = equations.operator
    y = equations.y - operator.controls.project(equations.outcome)
    return np.column_stack([operator.x_basis.functions, y])


def _leverage(block: Block, basis: Array, nobs: int) -> Array:
    values = block.values(basis)
    return block.weighted(np.einsum("ij,ij->j", values, values)) / nobs


@dataclass(frozen=True)
class _ByBlock:
    """Independent rows with no absorbed effects, where all is a function of the row.

    `controls` is orthonormal on the rows that are used, and `instruments` is so for all of Z.
    `fitted` is the part of p that the controls explain, and `projected` that of D·`variables` in Z.
    """

    nobs: int
    controls: Array
    instruments: Array
    variables: Array
    errors: Array
    fitted: Array
    projected: Array

    @classmethod
    def of(cls, equations: Equations, rows: Source) -> _ByBlock:
        operator, nobs = equations.operator, rows.nobs
        z, x, size = (
            operator.instruments.functions,
            operator.x_basis.functions,
            operator.controls.size,
        )
        both = np.hstack([operator.controls.functions, _variables(equations)])

        def products(block: Block) -> Array:
            values = block.values(both) * (_leverage(block, z, nobs) < 1 - FULL_LEVERAGE)
            return block.weighted(values[:size]) @ values.T

        gram = total(rows, products) / nobs
        values, vectors = np.linalg.eigh(gram[:, :size])
        whitening = vectors[:, values > SINGULAR] / np.sqrt(values[values > SINGULAR])
        controls = both[:, :size] @ whitening
        variables = both[:, size:] - controls @ whitening.T @ gram[:, size:]
        errors = x - operator.z_basis.project(RightHandSide(function=x))
        raw = cls(nobs, controls, z, variables, errors, 0 * x, 0 * variables)

        def sums(block: Block) -> Array:
            columns = raw(block)
            scaled = np.vstack([columns.instruments, columns.variables - columns.transposed])
            return block.values(np.hstack([controls, z])) @ block.weighted(scaled).T

        of_controls, of_z = np.split(total(rows, sums) / nobs, [controls.shape[1]])
        fitted, projected = controls @ of_controls[:, : x.shape[1]], z @ of_z[:, x.shape[1] :]
        return cls(nobs, controls, z, variables, errors, fitted, projected)

    def __call__(self, block: Block) -> Columns:
        leverages = (
            _leverage(block, basis, self.nobs) for basis in (self.controls, self.instruments)
        )
        used, ratio = _ratio(*leverages)
        variables, errors = block.values(self.variables) * used, block.values(self.errors)
        instruments = variables[:-1] - ratio * errors - block.values(self.fitted) * used
        transposed = (1 - ratio) * variables + block.values(self.projected) * used
        return Columns(instruments, errors, variables, transposed)


def _ratio(on_controls: Array, on_instruments: Array) -> tuple[Mask, Array]:
    """The rows that are used, and their D."""
    used = on_instruments < 1 - FULL_LEVERAGE
    return used, used * (1 - on_controls) / np.where(used, 1 - on_instruments, 1)


@dataclass(frozen=True)
class _InMemory:
    """Absorbed effects, judges or clusters, which tie the rows to each other."""

    columns: list[Stored]

    def __call__(self, block: Block) -> Columns:
        return Columns(*(column(block) for column in self.columns))

    @classmethod
    def of(cls, problem: Problem, clusters: Indices | None) -> _InMemory:
        operator, rows = problem.equations.operator, problem.rows()
        root = np.sqrt(by_rows(rows, lambda block: block.weighted(np.ones(block.size))) / rows.nobs)

        def scaled(functions: Array) -> Array:
            return (by_rows(rows, lambda block: block.values(functions)) * root).T

        effects = problem.absorbed_effects("UJIVE")
        if problem.judges:
            z = problem.judges.instruments
        else:
            z = Span.of(effects, scaled(operator.instruments.functions), root)
        used = z.leverage < 1 - FULL_LEVERAGE
        w = Span.of(effects, scaled(operator.controls.functions) * used[:, None], root * used)
        variables = w.residuals(scaled(_variables(problem.equations)) * used[:, None])
        errors = z.residuals(variables[:, :-1])
        jackknifed: Sequence[Array]
        if clusters is None:
            ratio = _ratio(w.leverage, z.leverage)[1][:, None]
            jackknifed = variables[:, :-1] - ratio * errors, variables, ratio * variables
        else:
            jackknifed = _by_cluster(w, z, variables, errors, clusters, used)
        transposed = w.residuals(jackknifed[1]) - z.residuals(jackknifed[2])
        columns = w.residuals(jackknifed[0]), errors, variables, transposed
        return cls([Stored(values.T / root) for values in columns])


def _by_cluster(
    w: Span, z: Span, variables: Array, errors: Array, clusters: Indices, used: Mask
) -> tuple[Array, Array, Array]:
    """p, and A and D' times the variables, where G = A·M_W − D·M_Z.

    A removes from a cluster the instruments that vary in no other, such as a judge of its own.
    """
    instruments, kept, scaled = (np.zeros_like(like) for like in (errors, variables, variables))
    lost = 0
    for rows in batches(clusters, np.flatnonzero(used)):
        solve, null = z.hat_block(rows, clusters).residual_inverse()
        controls = w.hat_block(rows, clusters)
        removed = orthonormal(null - controls.fitted(null))
        lost += removed.shape[1]

        left_out = solve(errors[rows])
        predicted = variables[rows, :-1] - left_out + controls.fitted(left_out)
        instruments[rows] = predicted - removed @ (removed.T @ predicted)
        kept[rows] = variables[rows] - removed @ (removed.T @ variables[rows])
        net = kept[rows] - controls.fitted(kept[rows])
        scaled[rows] = solve(net)
    if lost >= z.rank - np.count_nonzero(~used) - w.rank:
        raise IdentificationError(
            "UJIVE takes each cluster's first stage from the other clusters, and they say nothing "
            "of it: each instrument belongs to one cluster, as when judges are the clusters. If "
            "the first stage's errors are independent within clusters, fit without them, and then "
            "call get_robustcov_results('cluster', groups=...)."
        )
    return instruments, kept, scaled
