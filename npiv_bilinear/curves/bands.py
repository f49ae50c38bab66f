"""Uniform bands, and the choice of a sieve size for a curve."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..blocks import Array
from ..tolerances import SINGULAR

# Where the smallest sieve will do, a larger one may have errors this many times as large; more, if
# it is strongly identified. These and the allowance, in standard errors, were set by simulation.
_COST, _COST_IF_STRONG, _STRONG = 1.6, 3.5, 100
_ALLOWANCE = 1.0


def _factor(covariance: Array) -> Array:
    """A matrix F with FF' = `covariance`, and as few columns as its rank."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 0))
    inverse = 1 / np.where(scale > 0, scale, np.inf)
    values, vectors = np.linalg.eigh(covariance * inverse * inverse[:, None])
    kept = values > SINGULAR * values[-1]
    vectors = vectors[:, kept][:, ::-1]
    # With the signs fixed, the draws do not depend on rounding in the eigenvectors.
    vectors *= np.where(np.linspace(1, 2, len(vectors)) @ vectors < 0, -1, 1)
    return scale[:, None] * vectors * np.sqrt(values[kept][::-1])


def _supremum_quantile(factor: Array, level: float, count: int = 10_000) -> float:
    """A quantile of the largest absolute t-ratio among normals with this covariance factor.

    The draws are fixed, so a band is the same on every run.
    """
    norms = np.linalg.norm(factor, axis=1)
    ratios = (factor[norms > 0] / norms[norms > 0, None]).astype(np.float32)
    draws = np.random.default_rng(0).standard_normal((factor.shape[1], count), dtype=np.float32)
    largest = np.abs(ratios @ draws).max(axis=0, initial=0)
    return max(float(np.quantile(largest, level)), float(special.ndtri((1 + level) / 2)))


def uniform_critical_value(covariance: Array, alpha: float) -> float:
    return _supremum_quantile(_factor(covariance), 1 - alpha)


@dataclass(frozen=True)
class Selection:
    """The sieve size that `select_sieve` chose.

    Attributes
    ----------
    sizes : tuple of int
        The candidates: the smallest, and the larger ones that the instruments identify.
    size : int
        The one chosen.
    allowance : float
        The standard errors added to a uniform band, for the choice and for bias.
    """

    sizes: tuple[int, ...]
    size: int
    allowance: float


def choose_size(sizes: list[int], curves: Array, covariance: Array, strengths: Array) -> Selection:
    """A sieve at least as large as that of Lepski's rule, which cannot see a bias within the noise.

    A curve that the smallest sieve fails to fit gets the largest. Any other gets larger sieves for
    as long as they cost little.

    Parameters
    ----------
    curves : ndarray
        One row for each size; `covariance` is that of all its entries.
    strengths : ndarray
        The concentration parameter of each sieve's weakest direction.
    """
    factors = _factor(covariance).reshape(*curves.shape, -1)
    errors, last = np.linalg.norm(factors, axis=2), len(sizes) - 1
    enough, chosen, allowance = _lepski(sizes, curves, factors), last, _ALLOWANCE
    if enough == 0:
        costs = np.where(strengths > _STRONG, _COST_IF_STRONG, _COST)
        dear = errors.mean(axis=1) > errors[0].mean() * costs
        chosen = int(np.argmax(dear)) - 1 if dear.any() else last
    elif enough == last:
        # The curve is still moving where the instruments give out, so allow it as much again.
        # That is over two steps, since one may add only a shape of the wrong symmetry.
        moved = np.abs(curves[last] - curves[max(last - 2, 0)])
        allowance = max(
            allowance, float(np.max(moved / np.where(errors[last], errors[last], np.inf)))
        )
    return Selection(tuple(sizes), sizes[chosen], allowance)


def _lepski(sizes: list[int], curves: Array, factors: Array) -> int:
    """The place of the smallest sieve whose curve agrees with every larger one's."""
    if not (pairs := list(itertools.combinations(range(len(sizes)), 2))):
        return 0
    gaps = np.array([factors[i] - factors[j] for i, j in pairs])
    level = 1 - min(0.5, math.sqrt(math.log(sizes[-1]) / sizes[-1]))
    critical = 1.1 * _supremum_quantile(np.vstack(list(gaps)), level, 1000)
    rejected = {
        i
        for (i, j), error in zip(pairs, np.linalg.norm(gaps, axis=2), strict=True)
        if np.any(np.abs(curves[i] - curves[j]) > critical * error)
    }
    return min(set(range(len(sizes))) - rejected)
