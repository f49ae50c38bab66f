"""Choose the size of a sieve for a curve."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..covariance.kinds import Covariance
from ..covariance.options import choose_covariance
from ..errors import IdentificationError, NPIVError, OptionError, listing
from ..estimators.debiased import Debiased
from ..estimators.filters import Truncation
from ..estimators.fit import Fit
from ..estimators.tuning import RankTest
from ..formula.columns import as_numbers
from ..formula.expressions import Transform
from ..formula.factors import Factor
from ..formula.parsing import Formula, codes_in
from ..formula.profile import Profile
from ..formula.sample import Sample
from ..formula.terms import Terms
from ..formula.transforms import Tensor
from ..linalg.equations import Equations
from ..linalg.operator import Operator
from ..problem import Problem
from ..specification import Specification
from ..tolerances import SAME_VALUE
from .bands import Selection, choose_size
from .curve import CurvePoints
from .grid import default_grid

SIZES = (3, 4, 5, 6, 8, 11, 15, 20)
# A small natural spline is too straight near its ends for a band that must hold everywhere.
_FOR_CURVES = {"spline": "bs"}
_GRID_POINTS = 25
_MOST_INSTRUMENTS = 150


def _resized(factor: Factor, size: int, substitutes: Mapping[str, str]) -> Factor:
    node = factor.node
    if not isinstance(node, Transform) or not node.is_sieve or node.function is Tensor:
        raise OptionError(
            f"select_sieve cannot resize {factor.code}. Write each sieve in the brackets as a "
            "plain call, such as spline(x), and products as spline(z1) * spline(z2)."
        )
    node = node.resized(size, substitutes)
    return Factor(node.code, node)


def _variable(terms: Terms, variable: str | None) -> str:
    sieves = [s for code in codes_in(terms.formula.endogenous) for s in terms.factors[code].sieves]
    exogenous = terms.columns(terms.formula.controls, terms.formula.instruments)
    names = list(dict.fromkeys(n for sieve in sieves for n in sieve.columns if n not in exogenous))
    if not names:
        raise OptionError("select_sieve needs an endogenous sieve, as in [spline(x) ~ spline(z)].")
    if variable not in names and (variable is not None or len(names) > 1):
        raise OptionError(f"Name the variable whose curve is wanted: one of {listing(names)}.")
    return variable or names[0]


def _candidates(
    terms: Terms, name: str, sample: Sample, distinct: int
) -> Iterator[tuple[int, Formula]]:
    """A formula for each size. Its factors are added to `terms`."""
    formula, factors = terms.formula, terms.factors
    own = [
        c for c in codes_in(formula.endogenous) if any(name in s.columns for s in factors[c].sieves)
    ]
    shared = codes_in(formula.controls, formula.endogenous)
    others = [c for c in codes_in(formula.instruments) if factors[c].sieves and c not in shared]
    crossed = max(sum(code in others for code in term) for term in formula.instruments)
    for size in SIZES:
        # A product of sieves is rich already; a lone one needs to outgrow that of X.
        wide = size + 1 if crossed > 1 else 2 * size
        too_many = size > SIZES[0] and wide**crossed > min(_MOST_INSTRUMENTS, sample.nobs / 20)
        if size >= distinct or too_many:
            break
        new = {code: _resized(factors[code], size, _FOR_CURVES) for code in own}
        new |= {code: _resized(factors[code], wide, {}) for code in others}
        try:
            for factor in new.values():
                factor.learn(sample.data, size)
        except NPIVError:
            continue  # This kind of sieve has no such size.
        for factor in new.values():
            factors.setdefault(factor.code, factor)
        yield size, formula.renamed({code: factor.code for code, factor in new.items()})


def _concentration(equations: Equations) -> float:
    """The concentration parameter of the weakest direction, less what noise would give."""
    operator = equations.operator
    least = operator.correlations[-1] ** 2
    spare = operator.z_basis.size - operator.x_basis.size
    return equations.free_rows * least / max(1 - least, SAME_VALUE**2) - spare


def _identified_curves(
    problem: Problem, profile: Profile, covariance: Covariance
) -> list[tuple[Fit, float]]:
    """Each candidate's curve and strength, up to the first that the instruments cannot identify."""
    equations, points, found = problem.equations, CurvePoints.of(problem, profile), []
    for roles in problem.design.layouts:
        own = equations.through(Operator.of(equations.moments, roles, equations.operator.controls))
        if not own.operator.identified:
            break
        noise = RankTest(own, covariance).noise
        # The smallest sieve needs only a bend to show; its band is wide if the rest is weak.
        bend = min(equations.linear.x_basis.size, len(noise) - 1)
        if noise[bend if roles is problem.design.layouts[0] else -1]:
            break
        fit: Fit = Debiased(Truncation(own.operator.rank)).fit(own, points)
        found.append((fit, _concentration(own)))
    return found


def select(
    specification: Specification,
    variable: str | None,
    cov_type: str,
    cov_kwds: Mapping[str, Any] | None,
) -> tuple[Specification, Selection]:
    """The specification with the chosen sieve, and the record of the choice."""
    terms, sample = specification.terms, specification.sample
    name = _variable(terms, variable)
    x = as_numbers(sample.data[name], name)
    terms = replace(terms, factors=dict(terms.factors))
    candidates, formulas = _candidates(terms, name, sample, len(np.unique(x))), dict[int, Formula]()
    # Large sieves cost the most and are seldom identified, so they wait for a second round.
    while more := dict(itertools.islice(candidates, 5)):
        formulas |= more
        problem = replace(specification, terms=terms).problem(list(formulas.values()))
        covariance = choose_covariance(problem, cov_type, cov_kwds)
        profile = Profile(problem.design.regressor_side, name, default_grid(x, _GRID_POINTS))
        found = _identified_curves(problem, profile, covariance)
        if len(found) < len(formulas):
            break
    if not formulas or not found:
        raise IdentificationError(
            f"The instruments cannot identify even the smallest curve in {name!r}: they, or its "
            "values, are too few or too weak to tell it from a line. Report a slope or a shift "
            "from fit() instead."
        )
    curves, strengths = zip(*found, strict=True)
    pending = covariance.plain(lambda block: np.vstack([fit.influence(block) for fit in curves]))
    joint = covariance.run(pending)
    values, sizes = np.array([curve.estimates for curve in curves]), list(formulas)[: len(curves)]
    selection = choose_size(sizes, values, joint.matrix, np.array(strengths))
    formula = formulas[selection.size]
    used = {*codes_in(formula.endogenous, formula.instruments), *specification.terms.factors}
    factors = {code: factor for code, factor in terms.factors.items() if code in used}
    return replace(specification, terms=replace(terms, formula=formula, factors=factors)), selection
