"""The exact influence values of the whole-sample estimate: the score (11) plus a correction.

They are the derivatives of Ψ̂ in each row's weight, at fixed bases, rank and λ. Past the controls,
a target is a mix of the canonical directions vⱼ. So each term is a mix of products uⱼAⱼ + vⱼBⱼ,
for functions A and B that all the targets share, and many targets cost little more than one.
"""

from __future__ import annotations

import numpy as np

from ..blocks import Array
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..tolerances import SINGULAR, TIED
from .filters import Filter
from .fit import Fit, MixedProducts, ScoreTerm, outcome_terms


def exact_terms(fit: Fit, spectral: Filter, residual: Array, riesz_gap: Array) -> list[ScoreTerm]:
    """The terms that follow m(W; h), given r⊥ as `residual` and αᵍ − h as `riesz_gap`."""
    equations, operator = fit.equations, fit.equations.operator
    doubly_robust = outcome_terms(equations.outcome.less(fit.function), fit.dual)
    uncut = spectral.keeps_all(operator) and operator.identified
    if uncut and operator.z_basis.size == operator.rank:
        return doubly_robust  # Both equations are solved exactly, so r⊥ and a⊥ are zero.
    with_u, with_v = _score(equations, spectral, residual, riesz_gap)
    if not uncut:
        more_u, more_v = _correction(equations, spectral, with_u, with_v)
        with_u, with_v = with_u + more_u, with_v + more_v
    count, mix = with_u.shape[1], operator.x_basis.coordinates(RightHandSide(fit.targets.means)).T
    directions = np.hstack([operator.z_basis.functions[:, :count], operator.x_basis.functions])
    mix = np.hstack([mix[:, :count], mix])
    return [*doubly_robust, MixedProducts(mix, directions, np.hstack([with_u, with_v]))]


def _score(
    equations: Equations, spectral: Filter, residual: Array, riesz_gap: Array
) -> tuple[Array, Array]:
    """A and B of r⊥(αʰ − g) + a⊥(αᵍ − h).

    For the target vⱼ, g is uⱼfⱼ/σⱼ, αʰ is vⱼ times the two filters' gains, and a⊥ is (1 − fⱼ)vⱼ.
    """
    operator, width = equations.operator, equations.operator.x_basis.size
    shares = spectral.shares(operator.correlations)
    gains = operator.gains(shares)
    both = gains * operator.gains(spectral.riesz_shares(operator.correlations))
    with_v = np.outer(residual, _padded(both, width))
    with_v += np.outer(riesz_gap, 1 - _padded(shares, width))
    return -np.outer(residual, gains), with_v


def _correction(
    equations: Equations, spectral: Filter, score_u: Array, score_v: Array
) -> tuple[Array, Array]:
    """What the score's A and B lack. It is zero where f is 0 or 1 and the dropped σ are zero.

    The whole is the derivative of a spectral function of T, and of the two whitenings.
    """
    operator = equations.operator
    width, size = operator.x_basis.size, max(operator.x_basis.size, operator.z_basis.size)
    u, v = _padded(operator.z_basis.functions, size), _padded(operator.x_basis.functions, size)
    r = _padded(operator.z_basis.coordinates(equations.outcome), size)
    sigma = _padded(operator.correlations, size)
    q = _padded(operator.gains(spectral.debiased(operator.correlations, 2)[0]), size)
    even, odd = _divided_differences(spectral, sigma, q, width)
    plus, minus = r[:, None] * (even + odd) / 2, r[:, None] * (even - odd) / 2
    h, s = (v @ (q * r))[:, None], sigma[:width]
    with_u = (v - u * sigma / 2) @ minus - (u @ plus) * s / 2
    with_u += q[:width] * (h - (u @ r)[:, None] / 2)
    with_v = (u - v * sigma / 2) @ plus - (v @ minus) * s / 2 - h / 2
    return with_u[:, : score_u.shape[1]] - score_u, with_v - score_v


def _divided_differences(
    spectral: Filter, sigma: Array, q: Array, width: int
) -> tuple[Array, Array]:
    """(qᵢ − qⱼ)/(σᵢ − σⱼ) and (qᵢ + qⱼ)/(σᵢ + σⱼ), for q = F(σ)/σ and j below `width`."""
    positive = np.maximum(sigma, SINGULAR)
    share, slope = spectral.debiased(positive, 2)
    derivative = slope / positive - share / positive**2
    if not spectral.shrinks:
        derivative[sigma == 0] = 0  # Such a direction stays cut.
    gap, total = sigma[:, None] - sigma[:width], sigma[:, None] + sigma[:width]
    tied = np.abs(gap) <= TIED * total
    even = (q[:, None] - q[:width]) / np.where(tied, 1, gap)
    even = np.where(tied, (derivative[:, None] + derivative[:width]) / 2, even)
    whole = (share == 1) & (sigma > 0)
    even = np.where(whole[:, None] & whole[:width], -q[:, None] * q[:width], even)
    odd = (q[:, None] + q[:width]) / np.where(total > 0, total, 1)
    return even, np.where(total > 0, odd, even)


def _padded(array: Array, size: int) -> Array:
    padded = np.zeros((*array.shape[:-1], size))
    padded[..., : array.shape[-1]] = array
    return padded
