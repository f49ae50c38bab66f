"""Choose the size of a sieve for a curve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..blocks import Array
from ..covariance.options import choose_covariance
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending
from ..errors import IdentificationError, OptionError, listing
from ..estimators.debiased import Debiased
from ..estimators.filters import Truncation
from ..estimators.fit import Fit
from ..estimators.tuning import RankTest
from ..formula import Terms, candidate, endogenous_sieves, regression, regression_size
from ..inference.allowance import missed_by, richer_space
from ..inference.estimates import Estimates, estimates
from ..inference.intervals import uniform_level
from ..inputs import as_numbers
from ..linalg.equations import Equations
from ..linalg.operator import Operator
from ..linalg.spaces import Space
from ..problem import Problem
from ..specification import Specification
from .grid import reference_grid
from .profile import Axis, Profile

SIZES = (1, 2, 3, 4, 6, 8, 12)
# Fewer columns give a narrower band, but one that rests on the regression where the instruments
# could have spoken.
_LEAST_SIZE = 3
_MOST_INSTRUMENTS = 150
_LEVEL = 0.05


@dataclass(frozen=True)
class Selection:
    """The sieve that `select_sieve` chose.

    Attributes
    ----------
    variable : str
        The variable whose curve it was chosen for.
    sizes : tuple of int
        The candidates: the line, and the larger sieves that the instruments identify.
    size : int
        The one chosen.
    shape : str or None
        The shape that was asked for.
    shape_rejected : bool
        Whether the 95% band holds no curve of that shape.
    """

    variable: str
    sizes: tuple[int, ...]
    size: int
    shape: str | None = None
    shape_rejected: bool = False


def narrowest(walds: Sequence[Array], curves: Sequence[Array], margins: Sequence[Array]) -> int:
    """The place of the narrowest band, of those whose bias margin meets every larger Wald band."""
    widths = []
    for i, (wald, curve, margin) in enumerate(zip(walds, curves, margins, strict=True)):
        lower, upper = curve + margin
        overruled = any(np.any((low > upper) | (high < lower)) for low, high in walds[i + 1 :])
        widths.append(np.nan if overruled else np.diff(wald + margin, axis=0).mean())
    return len(widths) - 1 if np.isnan(widths).all() else int(np.nanargmin(widths))


def _variable(terms: Terms, variable: str | None) -> str:
    own = [s for code in endogenous_sieves(terms) for s in terms.factors[code].sieves]
    exogenous = terms.columns(terms.formula.controls, terms.formula.instruments)
    names = list(dict.fromkeys(n for sieve in own for n in sieve.columns if n not in exogenous))
    if not names:
        raise OptionError("select_sieve needs an endogenous sieve, as in [spline(x) ~ spline(z)].")
    if variable not in names and (variable is not None or len(names) > 1):
        raise OptionError(f"Name the variable whose curve is wanted: one of {listing(names)}.")
    return variable or names[0]


def _candidates(terms: Terms, nobs: int) -> dict[int, Terms]:
    fitted: dict[int, Terms] = {}
    for size in SIZES:
        own, instruments = candidate(terms, size)
        too_many = instruments > min(_MOST_INSTRUMENTS, nobs / 20)
        if fitted and (too_many or size >= regression_size(terms, nobs)):
            break
        fitted[size] = own
    return fitted


def _identified(problem: Problem, covariance: Covariance) -> list[Equations]:
    """The line, and the candidates before the first whose weakest direction passes for noise."""
    equations, fitted = problem.equations, [problem.equations]
    for roles in problem.design.layouts[:-1]:
        own = equations.through(Operator.of(equations.moments, roles, equations.operator.controls))
        grown = own.operator.x_basis.size > fitted[-1].operator.x_basis.size
        if not (grown and own.operator.identified) or RankTest(own, covariance).noise.any():
            break
        fitted.append(own)
    return fitted


def _choose(
    problem: Problem, covariance: Covariance, name: str, fitted: Sequence[Equations]
) -> int:
    x = as_numbers(problem.pilot("select_sieve").data[name], name)
    points = Profile(problem, Axis(name, reference_grid(x)), {})
    fits = [Debiased(Truncation(own.operator.rank)).fit(own, points) for own in fitted]
    curves = covariance.run(Pending.all([estimates(fit, covariance) for fit in fits]))
    space = richer_space(problem, problem.equations.operator.controls)
    margins = [_bias_margin(fit, space) for fit in fits]
    return narrowest(list(map(_wald_band, curves)), [curve.values for curve in curves], margins)


def _wald_band(curve: Estimates) -> Array:
    return np.array(curve.wald().bounds(uniform_level(curve.variance.matrix, _LEVEL)))


def _bias_margin(fit: Fit, space: Space) -> Array:
    """From none to all of the fit's approximation bias, and its typical size on either side."""
    bias = fit.targets.means.T @ missed_by(fit.estimator, fit.equations, space)
    typical = np.sqrt(np.mean(bias**2))
    return np.array([np.minimum(bias, 0) - typical, np.maximum(bias, 0) + typical])


def select(
    specification: Specification,
    variable: str | None,
    cov_type: str,
    cov_kwds: Mapping[str, Any] | None,
) -> tuple[Specification, Selection]:
    """The specification with the chosen sieve, and the record of the choice."""
    terms, nobs = specification.terms, specification.sample.nobs
    name, candidates = _variable(terms, variable), _candidates(terms, nobs)
    line, *larger = candidates.values()
    bank = replace(specification.with_terms(line), targets={})
    problem = bank.with_layouts(*larger, regression(line, nobs))
    if not problem.equations.operator.identified:
        raise IdentificationError(
            f"The instruments are too few to identify even a line in {name!r}. Add instruments."
        )
    covariance = choose_covariance(problem, cov_type, cov_kwds)
    fitted, least = _identified(problem, covariance), SIZES.index(_LEAST_SIZE)
    place = len(fitted) - 1
    if place > least and problem.equations.has_y:
        place = least + _choose(problem, covariance, name, fitted[least:])
    selection = Selection(name, SIZES[: len(fitted)], SIZES[place])
    chosen = specification.with_terms(candidates[selection.size])
    return replace(chosen, sieve_was_chosen=True), selection
