"""The baseline, the norm and the penalty of ``smooth``: equations (S3) to (S5)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Indices
from ..covariance.rule import Covariance
from ..covariance.statistics import Products
from ..errors import IdentificationError
from ..formula import Design
from ..linalg.dummies import orthonormal
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..tolerances import CANCELLED, SINGULAR
from .classical import two_stage
from .filters import Shrinkage
from .smoothed import Smoothed, smooth_operator

# The variance of a column falls with this power of its degree, as under the cubic smoothing spline.
_DECAY = 4
# Bends that the regression hides may have this share of the residual's variance, in each block.
FLOOR = 0.05
_ITERATIONS = 25
# The typical relative error of a block of the baseline, and of one of its coefficients.
_BLOCK_ERROR, _COLUMN_ERROR = 0.4, 0.25
# The grids of ω, which scales the prior, and of ρ, by which the instruments disagree.
_SCALES, _DISAGREEMENTS = 4.0 ** np.arange(-4, 4), 4.0 ** np.arange(7)


@dataclass(frozen=True)
class _Bends:
    """The penalised `columns`. Each set of variables has a block, whose `shares` add to 1."""

    columns: Indices
    blocks: Indices
    shares: Array

    @classmethod
    def of(cls, design: Design) -> _Bends:
        columns, names, degrees = list[int](), list[Any](), list[int]()
        for subterm in (subterm for subterm in design.endogenous if subterm.origin):
            parts: Any = subterm.factors
            columns += subterm.places.tolist()
            names += [str([part.columns for part in parts])] * len(subterm.names)
            degrees += list(reduce(np.kron, (part.degrees for part in reversed(parts))))
        blocks, sizes = pd.factorize(np.array(names))[0], np.array(degrees, float) ** -_DECAY
        return cls(np.array(columns), blocks, sizes / np.bincount(blocks, sizes)[blocks])


def _design_effect(
    equations: Equations, covariance: Covariance, functions: Array, residual: Array
) -> float:
    """How much dependence and weights inflate the variance of some moments; at least 1."""
    dependence, moments = covariance.dependence, equations.moments
    if dependence.independent and not dependence.rows.weighted:
        return 1.0
    meat = covariance.run(
        dependence.meat(Products(moments, functions, residual[:, None]), "diagonal")
    )
    classical = (
        np.sum(moments.norm(functions) ** 2) * moments.norm(residual) ** 2 / equations.free_rows
    )
    return max(1.0, float(meat.matrix.sum() / (classical or np.inf)))


def _empirical_bayes(
    x: Array, y: Array, bends: _Bends, free: int, effect: float
) -> tuple[Array, Array]:
    """Ridge regression, with a prior variance τ for each block. Gives the coefficients, and τ."""
    gram, cross, blocks, shares = x.T @ x, x.T @ y, bends.blocks, bends.shares
    noise = y @ y / free
    variances = np.full(len(shares), y @ y)
    for _ in range(_ITERATIONS):
        scales = np.sqrt(variances * shares / (effect * noise))
        posterior = np.linalg.inv(np.eye(len(scales)) + scales[:, None] * gram * scales)
        coefficients, used = scales * (posterior @ (scales * cross)), 1 - np.diag(posterior)
        noise = max(np.sum((y - x @ coefficients) ** 2), CANCELLED * y @ y) / (free - used.sum())
        squares, counts = np.bincount(blocks, coefficients**2 / shares), np.bincount(blocks, used)
        variances = (squares / np.maximum(counts, SINGULAR))[blocks] + SINGULAR * noise * free
    return coefficients, variances


def _regression(
    equations: Equations, covariance: Covariance, design: Design, bends: _Bends, functions: Array
) -> tuple[Array, Array]:
    """y on the bends. The lines, their first-stage residuals and mass points are not penalised."""
    moments, stage = equations.moments, equations.first_stage
    lines, masses = stage.x_basis.functions, moments.column(np.array(design.masses, dtype=int))
    masses = masses - stage.controls.project(RightHandSide(function=masses))
    free = np.hstack([lines, stage.z_basis.project(RightHandSide(function=lines)), masses])
    free = free @ np.linalg.pinv(orthonormal(moments.root @ free).T @ moments.root @ free)
    net = np.column_stack([functions, equations.y - stage.controls.project(equations.outcome)])
    net = net - free @ moments.inner(free, net)
    if moments.vanishes(net[:, -1]):
        raise IdentificationError("The plain terms fit the outcome exactly. Leave smooth out.")
    images, rows = moments.root @ net, equations.free_rows - stage.x_basis.size
    fitted = _empirical_bayes(images[:, :-1], images[:, -1], bends, rows, 1)
    residual = net @ np.append(-fitted[0], 1)
    effect = _design_effect(equations, covariance, net[:, :-1] * np.sqrt(bends.shares), residual)
    return (
        fitted
        if effect == 1
        else _empirical_bayes(images[:, :-1], images[:, -1], bends, rows, effect)
    )


def _scale_and_disagreement(
    of_b: Array, of_rest: Array, misfit: Array, noise: float
) -> tuple[float, float]:
    """ω and ρ, where `misfit` has the covariance `of_b` + ω·`of_rest` + ρ·`noise`."""
    logs = np.log(np.sqrt(_SCALES) / (1 + _SCALES))[:, None] - 2 * np.log(_DISAGREEMENTS)
    for row, scale in zip(logs, _SCALES, strict=True):
        values, vectors = np.linalg.eigh(of_b + scale * of_rest)
        variances = np.maximum(values, 0) + noise * _DISAGREEMENTS[:, None]
        row -= np.sum(np.log(variances) + (misfit @ vectors) ** 2 / variances, axis=1) / 2
    posterior = np.exp(logs - logs.max())
    best = posterior.sum(axis=0).argmax()
    return np.exp(np.average(np.log(_SCALES), weights=posterior[:, best])), _DISAGREEMENTS[best]


def _deviations(bends: _Bends, coefficients: Array, variances: Array) -> Array:
    """The ways in which h may differ from the baseline, whose squares add up in (S9).

    Confounding is smooth, so the blocks' `variances` lie on smoother columns than in the norm. And
    the baseline's errors in different blocks and columns need not cancel, as they do in the norm.
    """
    shares = bends.shares**2 / np.bincount(bends.blocks, bends.shares**2)[bends.blocks]
    by_block = coefficients[:, None] * (bends.blocks[:, None] == np.unique(bends.blocks))
    by_column = np.sqrt(variances * shares + (_COLUMN_ERROR * coefficients) ** 2)
    return np.hstack([_BLOCK_ERROR * by_block, np.diag(by_column)])


def tune_smoothness(equations: Equations, covariance: Covariance, design: Design) -> Smoothed:
    moments, lines, bends = equations.moments, equations.first_stage, _Bends.of(design)
    if not lines.identified:
        raise IdentificationError(
            f"The model has too few instruments: they identify {lines.rank} of the "
            f"{lines.x_basis.size} endogenous variables' lines. Add instruments, or list exogenous "
            "variables on both sides of the brackets."
        )
    columns, count = moments.column(bends.columns), lines.x_basis.size
    functions = columns - lines.controls.project(RightHandSide(function=columns))
    coefficients, variances = _regression(equations, covariance, design, bends, functions)

    rest = equations.less(functions @ coefficients)
    residual = rest.y - two_stage(lines, rest.outcome)
    rows = equations.free_rows - count
    variance = float(moments.norm(residual) ** 2) * moments.nobs / rows
    noise = (
        variance
        / moments.nobs
        * _design_effect(equations, covariance, lines.z_basis.functions, residual)
    )
    spread = (variances + FLOOR * variance) * bends.shares
    # The moments that the lines do not use up show how far h is from the baseline.
    seen = lines.z_basis.coordinates(RightHandSide(function=functions))[count:]
    half, misfit = seen @ coefficients / 2, lines.z_basis.coordinates(rest.outcome)[count:]
    scale, disagreement = _scale_and_disagreement(
        np.outer(half, half), seen * spread @ seen.T, misfit, noise
    )

    prior = np.outer(coefficients, coefficients) / 4 + np.diag(scale * spread)
    operator = smooth_operator(lines, functions, prior, columns @ np.linalg.inv(prior) @ columns.T)
    penalty = disagreement * noise
    spectral = Shrinkage(count, penalty, penalty, 1)
    deviations = functions @ _deviations(bends, coefficients, scale * spread / bends.shares)
    return Smoothed(
        spectral, operator=operator, baseline=functions @ coefficients, deviations=deviations
    )
