"""A model's formula again, with sieves of other sizes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..bases.splines import NaturalSpline, automatic_size
from ..bases.transforms import Tensor
from ..errors import OptionError
from .expressions import Constant, Node, Transform
from .factors import Factor, written
from .parsing import Term, codes_in
from .terms import Terms

# The regression has at least this many columns in a variable; in a product of sieves, this many.
_LEAST_REGRESSION, _CROSSED_REGRESSION = 6, 4


def _spline(variable: Node, size: int) -> Factor:
    code = f"spline({written(variable)}, df={size})"
    size_node = Constant(str(size), size)
    return Factor(code, Transform(code, NaturalSpline, [variable], {"df": size_node}))


def _resized(factor: Factor, size: int) -> Factor:
    """A natural spline for a sieve in one variable, which at size 1 is the line."""
    node = factor.node
    if not isinstance(node, Transform) or not node.is_sieve or node.function is Tensor:
        raise OptionError(
            f"select_sieve cannot resize {factor.code}. Write each sieve in the brackets as a "
            "plain call, such as spline(x), and products as spline(z1) * spline(z2)."
        )
    if len(node.variables) == 1:
        return _spline(node.variables[0], size)
    node = node.resized(size * len(node.variables), {})
    return Factor(node.code, node)


def endogenous_sieves(terms: Terms) -> list[str]:
    """The factors that are sieves in an endogenous variable."""
    formula, factors = terms.formula, terms.factors
    exogenous = set(terms.columns(formula.controls, formula.instruments))
    codes = codes_in(formula.endogenous)
    return [c for c in codes if any(set(s.columns) - exogenous for s in factors[c].sieves)]


def _crossed(codes: Sequence[str], side: tuple[Term, ...]) -> int:
    """The most of `codes` that one term multiplies."""
    return max(sum(code in codes for code in term) for term in side)


def _with(terms: Terms, new: Mapping[str, Factor]) -> Terms:
    formula = terms.formula.renamed({code: factor.code for code, factor in new.items()})
    return Terms(formula, {factor.code: factor for factor in new.values()} | terms.factors)


def candidate(terms: Terms, size: int) -> tuple[Terms, int]:
    """The model with `size` columns in each endogenous sieve, and its largest instrument's size."""
    formula, factors, sieves = terms.formula, terms.factors, endogenous_sieves(terms)
    shared = codes_in(formula.controls, formula.endogenous)
    others = [c for c in codes_in(formula.instruments) if factors[c].sieves and c not in shared]
    crossed = _crossed(others, formula.instruments)
    # A product of sieves is rich already. Lone ones need, between them, to outgrow those of X.
    wide = size + 1 if crossed > 1 else size * math.ceil(len(sieves) / max(len(others), 1)) + 2
    new = {code: _resized(factors[code], size) for code in sieves}
    new |= {code: _resized(factors[code], wide) for code in others}
    return _with(terms, new), wide**crossed


def regression_size(terms: Terms, nobs: int) -> int:
    """More columns than the default sieve and any candidate, so no bias is zero by design."""
    if _crossed(endogenous_sieves(terms), terms.formula.endogenous) > 1:
        return _CROSSED_REGRESSION
    return max(_LEAST_REGRESSION, automatic_size(nobs, instrument=True))


def regression(terms: Terms, nobs: int) -> Terms:
    """The model of the regression b. Its instruments are the model's own, and play no part."""
    size, new, added = regression_size(terms, nobs), {}, []
    for code in endogenous_sieves(terms):
        factor = terms.factors[code]
        variables = [variable for sieve in factor.sieves for variable in sieve.variables]
        if len(variables) == 1 and factor.node in factor.sieves:
            new[code] = _spline(variables[0], max(size, factor.width + 1))
        else:
            added += [_spline(variable, size) for variable in variables]
    resized = _with(terms, new | {factor.code: factor for factor in added})
    endogenous = (*resized.formula.endogenous, *((factor.code,) for factor in added))
    return replace(resized, formula=replace(resized.formula, endogenous=endogenous))
