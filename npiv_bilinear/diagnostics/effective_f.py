"""The effective F of Montiel Olea and Pflueger (2013), and its critical values.

The instruments are weak if the Nagar bias of 2SLS can exceed a tenth of its worst case. That is
tested at the 5% level, against Patnaik's approximation to a weighted sum of noncentral χ².
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from ..blocks import Array
from ..tolerances import SINGULAR

_LEVEL, _TOLERATED_BIAS = 0.05, 0.1
# The bound on the bias is at least 1 − 2/K, so past this it is 1 to within a hundredth.
MOST_INSTRUMENTS = 200
# Instruments are not called strong at a value that pure noise reaches more often than this.
_NOISE_LEVEL = 0.001
_ANGLES = 24


@dataclass(frozen=True)
class EffectiveF:
    """
    Attributes
    ----------
    critical : float
        Their generalized critical value for 2SLS, which Stata's ``weakivtest`` prints.
    required : float
        What `statistic` must reach to be called strong: `critical`, or more where that misleads.
    """

    statistic: float = math.nan
    critical: float = math.nan
    required: float = math.nan


def effective_f(slopes: Array, covariance: Array, units: float = math.inf) -> EffectiveF:
    """From the slopes of x on orthonormal instruments, and their covariance.

    If that covariance begins with the block of the reduced form, the bias is bounded from it.
    Otherwise the bound is 1, which gives their simplified critical value. The covariance was
    estimated from as many `units`.
    """
    count = len(slopes)
    own = covariance[-count:, -count:]
    if not (trace := np.trace(own)) > 0:
        return EffectiveF()
    values = np.linalg.eigvalsh(own) / trace
    bound = bias_bound(covariance) if len(covariance) > count else 1
    critical = _critical(values, bound)
    # With two instruments the Nagar bias can be zero where the true bias is far from it.
    required = _critical(values, 1) if count == 2 else critical
    return EffectiveF(slopes @ slopes / trace, critical, max(required, _of_noise(values, units)))


def with_largest_share(statistic: float, largest: float, units: float = math.inf) -> EffectiveF:
    """For very many instruments, where only the largest eigenvalue's share of the trace is known.

    The others are taken to be as large, which raises the critical value by a few parts in 1,000.
    """
    whole, rest = divmod(1, largest)
    values = np.append(np.full(int(whole), largest), rest)
    critical = _critical(values, 1)
    return EffectiveF(statistic, critical, max(critical, _of_noise(values, units)))


def _of_noise(values: Array, units: float) -> float:
    """What pure noise seldom reaches, if its covariance comes from as many `units`."""
    return special.fdtri(1 / (values @ values), units, 1 - _NOISE_LEVEL) if units < math.inf else 0


def homoskedastic_critical(df: int) -> float:
    """What an F of `df` instruments must reach under homoskedasticity, by the same rule."""
    return _critical(np.full(df, 1 / df), 1 if df <= 2 else 1 - 2 / df)


def _critical(values: Array, bound: float) -> float:
    """`values` are the eigenvalues of the slopes' covariance, scaled to add up to 1."""
    threshold = bound / _TOLERATED_BIAS
    df = (1 + 2 * threshold) / (values @ values + 2 * threshold * values.max())
    return float(special.chndtrix(1 - _LEVEL, df, threshold * df) / df)


def bias_bound(covariance: Array) -> float:
    """B, the largest ratio of the Nagar bias to its benchmark, times the concentration.

    It is the supremum over β of ‖tr(S₁₂)·I − 2·S₁₂‖ / √(tr S₁ · tr S₂), where S is the covariance
    of the slopes of y − βx and x. With y made orthogonal to x in trace, β is an angle.
    """
    count = len(covariance) // 2
    (reduced, cross), (_, own) = (np.hsplit(half, 2) for half in np.vsplit(covariance, 2))
    slope = np.trace(cross) / np.trace(own)
    left = np.trace(reduced) - slope * np.trace(cross)
    if not left > SINGULAR * np.trace(reduced):
        return 1
    along = np.eye(count) - 2 * own / np.trace(own)
    across = (cross + cross.T - 2 * slope * own) / math.sqrt(left * np.trace(own))

    def loss(angle: float) -> float:
        return -np.abs(np.linalg.eigvalsh(math.cos(angle) * along + math.sin(angle) * across)).max()

    angles, step = np.linspace(0, math.pi, _ANGLES, endpoint=False, retstep=True)
    start = min(angles, key=loss)
    best = optimize.minimize_scalar(loss, bounds=(start - step, start + step), method="bounded")
    return min(-best.fun, 1)
