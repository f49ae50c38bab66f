"""How much of a target the instruments can speak to."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from ..blocks import Array, Mask
from ..estimators.filters import Filter
from ..estimators.tuning import Tuning
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..tolerances import CANCELLED
from .hypothesis import HypothesisTest

# A target is partial below this reach, or below this p-value of its secondary test.
LEAST_REACH = 0.9
SECONDARY_LEVEL = 0.01


def unreached(equations: Equations, spectral: Filter, functionals: Array) -> Array:
    """‖a⊥‖ for each functional; exactly zero where it is no more than rounding."""
    coordinates = equations.operator.x_basis.coordinates(RightHandSide(functionals))
    shares = spectral.shares(equations.operator.correlations)
    coordinates[: len(shares)] *= 1 - shares[:, None]
    missing = np.linalg.norm(coordinates, axis=0)
    return missing * (missing > CANCELLED * np.sqrt(_sizes(equations, functionals)[1]))


def _sizes(equations: Equations, functionals: Array) -> tuple[Array, Array]:
    """‖a‖² net of the controls, and whole."""
    operator, side = equations.operator, RightHandSide(functionals)
    net = np.sum(operator.x_basis.coordinates(side) ** 2, axis=0)
    return net, net + np.sum(operator.controls.coordinates(side) ** 2, axis=0)


def needs_instruments(equations: Equations, functionals: Array) -> Mask:
    """Whether each functional depends on the endogenous terms more than chance explains."""
    net, whole = _sizes(equations, functionals)
    return net * equations.free_rows > special.chdtri(equations.operator.x_basis.size, 0.01) * whole


def reach(equations: Equations, spectral: Filter, functionals: Array) -> Array:
    """1 − ‖a⊥‖²/‖a‖² for each functional.

    The controls' share of a is always reached and could hide the rest. So it leaves the
    denominator of every functional that `needs_instruments`.
    """
    size = np.where(needs_instruments(equations, functionals), *_sizes(equations, functionals))
    missing = unreached(equations, spectral, functionals) ** 2
    return np.clip(1 - missing / np.where(size > 0, size, 1), 0, 1)


def is_partial(
    equations: Equations, tuning: Tuning, functionals: Array, tests: Sequence[HypothesisTest]
) -> Mask:
    """Whether each estimate is to be marked as not the structural value."""
    marked = np.array([test.pvalue < SECONDARY_LEVEL for test in tests])
    if tuning.cut_in_noise:
        # Chance then decides which directions are kept, so a high reach is luck.
        marked |= functionals[equations.roles.endogenous].any(axis=0)
        marked |= needs_instruments(equations, functionals)
    return marked | (reach(equations, tuning.filter, functionals) < LEAST_REACH)
