"""Estimators for many instruments: LIML, UJIVE, and the fit with its second-order bias removed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Block, Score, Source, total
from ..estimation.estimators import Spectral, least_squares
from ..estimation.filters import Filter
from ..estimation.nuisances import outcome_scores
from ..estimation.system import System
from ..linalg.spaces import RightHandSide
from .covariance import Pending
from .sums import Meat, Products, Request


@dataclass(frozen=True)
class Liml:
    """Limited-information maximum likelihood, the k-class estimator with the least κ.

    It has the interface that `Textbook` wraps, and assumes one effect for everyone.
    """

    system: System
    fitted: Array
    gains: Array
    plugged = None

    @classmethod
    def of(cls, system: System) -> Liml | None:
        operator, moments = system.operator, system.moments
        ordinary = least_squares(system).fitted
        residual = system.outcome.less(ordinary).function
        assert residual is not None
        if moments.vanishes(residual):
            return None
        sigma, slopes = (
            operator.singular_values,
            operator.left.coordinates(RightHandSide(function=residual)),
        )
        joint = np.column_stack([np.eye(len(slopes), len(sigma)) * sigma, slopes])
        joint[:, -1] /= moments.norm(residual)
        # The least squared canonical correlation of (X, y) with Z is 1 − 1/κ.
        least = np.linalg.svd(joint, compute_uv=False)[-1] ** 2 if len(slopes) > len(sigma) else 0
        if np.any(sigma**2 - least < 1e-12):
            return None
        gains = sigma / (sigma**2 - least)
        fitted = ordinary + operator.right.functions @ (gains * slopes[: len(sigma)])
        return cls(system, fitted, gains * (1 - least))

    def dual(self, targets: Array) -> Array:
        return self.system.operator.adjoint.solve(RightHandSide(targets), self.gains)

    def correction(self, targets: Array) -> Score:
        dual, residual = self.dual(targets), self.system.outcome.less(self.fitted)
        return lambda block: outcome_scores(block, residual, dual)


@dataclass(frozen=True)
class Ujive:
    """Kolesár's (2013) unbiased jackknife IV, with an error valid under heterogeneous effects.

    A row's instrument is its leave-one-out prediction from Z, less that from the controls. The
    outcome and the regressors enter net of the controls, so that adding a multiple of a control
    to y changes nothing.
    """

    system: System
    fitted: Array
    inverse: Array
    projections: Array

    @property
    def plugged(self) -> Array:
        return self.fitted

    @classmethod
    def of(cls, system: System, source: Source) -> Ujive | None:
        operator, outcome = system.operator, system.outcome
        right, count = operator.right.functions, operator.right.size
        assert outcome.function is not None
        controlled = operator.controls.project(outcome)
        both = np.column_stack([right, outcome.function - controlled])
        basis = operator.controls.plus(operator.left).functions

        def sums(block: Block) -> Array:
            values, functions = block.values(both), block.values(basis)
            instruments, narrow, wide = _jackknife(system, block, functions)
            weighted = block.weighted(values)
            rows = [instruments, functions[: operator.controls.size] * narrow, functions * wide]
            return np.vstack([part @ weighted.T for part in rows])

        found = total(source, sums) / source.nobs
        if np.linalg.cond(found[:count, :count]) > 1e12:
            return None
        inverse = np.linalg.inv(found[:count, :count])
        slopes = inverse @ found[:count, count]
        return cls(
            system, controlled + right @ slopes, inverse, found[count:] @ np.append(-slopes, 1)
        )

    def dual(self, targets: Array) -> Array:
        """The controls' part alone: the jackknifed instruments are not functions of Z."""
        return self.system.operator.controls.project(RightHandSide(targets))

    def correction(self, targets: Array) -> Score:
        """The estimate solves x'G'e = 0, so a row counts through both Gx and G'e."""
        system, operator = self.system, self.system.operator
        controls, residual = operator.controls.size, system.outcome.less(self.fitted).function
        assert residual is not None
        basis, dual = operator.controls.plus(operator.left).functions, self.dual(targets)
        mix = operator.right.coordinates(RightHandSide(targets)).T @ self.inverse
        errors = _first_stage_errors(system)
        projected = basis @ self.projections[controls:]
        projected -= operator.controls.functions @ self.projections[:controls]

        def score(block: Block) -> Array:
            instruments, narrow, wide = _jackknife(system, block, block.values(basis))
            e = block.values(residual)
            transposed = e * (narrow - wide) + block.values(projected)
            return block.values(dual) * e + mix @ (
                instruments * e + block.values(errors) * transposed
            )

        return score


def _first_stage_errors(system: System) -> Array:
    operator = system.operator
    return operator.right.functions - operator.left.project(
        RightHandSide(function=operator.right.functions)
    )


def _jackknife(system: System, block: Block, functions: Array) -> tuple[Array, Array, Array]:
    """The instruments, and 1/(1 − leverage) on the controls and on all of Z."""
    controls, squares = system.operator.controls.size, functions**2
    narrow = block.weighted(squares[:controls].sum(axis=0)) / system.moments.nobs
    wide = narrow + block.weighted(squares[controls:].sum(axis=0)) / system.moments.nobs
    # A row alone in its cell of Z has no prediction from the others, and gets no instrument.
    usable = wide < 1 - 1e-9
    narrow, wide = (usable / np.where(usable, 1 - leverage, 1) for leverage in (narrow, wide))
    instruments = block.values(system.operator.right.functions) * narrow
    return instruments - block.values(_first_stage_errors(system)) * wide, narrow, wide


@dataclass(frozen=True)
class BiasCorrected:
    """A cutoff fit without the bias from each row's part in its own first stage.

    That bias is Eₙ[w²‖U⊥'ψ‖²(αʰ − g)(y − h)]/n. It depends on h, so the correction is solved
    with the corrected h inside it, which is what makes it work when the bias is large.
    """

    inner: Spectral
    shift: Array
    inflation: Array

    @property
    def fitted(self) -> Array:
        return self.inner.fitted - self.shift

    @property
    def plugged(self) -> Array:
        return self.fitted

    def _inflated(self, targets: Array) -> Array:
        right, rank = self.inner.operator.right, len(self.inflation)
        change = (self.inflation.T - np.eye(rank)) @ right.coordinates(RightHandSide(targets))[
            :rank
        ]
        return targets + right.root.T @ (right.images[:, :rank] @ change)

    def dual(self, targets: Array) -> Array:
        return self.inner.dual(self._inflated(targets))

    def correction(self, targets: Array) -> Score:
        inflated, inner = self._inflated(targets), self.inner
        own = inner.correction(inflated)
        dual = inner.dual(inflated)
        centre = dual.T @ (inner.operator.right.root.T @ (inner.operator.right.root @ self.shift))
        return lambda block: (
            own(block) + block.values(dual) * block.values(self.shift) - centre[:, None]
        )


def bias_corrected(
    system: System, rank: int, outcome: RightHandSide
) -> Pending[BiasCorrected | None]:
    """The corrected fit; None if no instrument is left over, or the bias is past correcting."""
    operator, nobs = system.operator, system.moments.nobs
    inner = Spectral(operator, Filter(rank), outcome)
    residual, gains = outcome.less(inner.fitted).function, inner.gains[:rank]
    assert residual is not None
    if operator.left.size == rank:
        return Pending.ready(None)
    v, u = operator.right.functions[:, :rank], operator.left.functions
    multipliers = np.column_stack([v * gains**2 - u[:, :rank] * gains, v, residual])

    def finish(meats: list[Meat]) -> BiasCorrected | None:
        sums = meats[0].plain[:rank, rank:] / nobs
        feedback, bias = sums[:, :-1], sums[:, -1]
        if np.abs(np.linalg.eigvals(feedback)).max() >= 1:
            return None
        inflation = np.linalg.inv(np.eye(rank) - feedback)
        return BiasCorrected(inner, v @ inflation @ bias, inflation)

    return Pending(
        [Request(Products.of(system.moments, u[:, rank:], multipliers), "trace")], finish
    )
