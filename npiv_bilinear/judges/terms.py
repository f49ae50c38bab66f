"""Which instruments have too many categories to be given a column each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ..blocks import Indices
from ..formula.factors import Factor
from ..formula.parsing import Term, codes_in
from ..formula.rows import Rows
from ..formula.terms import Terms
from ..inputs.groupings import crossed
from ..inputs.labels import Labels, check_meant

# From about here, the dummies' own columns are slower than a sparse projection.
MOST_LEVELS = 500


def judge_terms(terms: Terms, data: Rows) -> list[Term]:
    """The instruments that are made of categories and have many cells, and those that they span.

    A contrast, as in ``C(judge, Treatment)``, asks for the columns, and so does a sieve.
    """
    formula = terms.formula
    if terms.residuals or terms.has_sieve(formula.endogenous, formula.instruments):
        return []
    sizes = {code: _levels(terms.factors[code], data) for code in codes_in(formula.instruments)}
    large = [t for t in formula.instruments if math.prod(sizes[code] for code in t) > MOST_LEVELS]
    return [term for term in formula.instruments if any(set(term) <= set(t) for t in large)]


def set_judges_apart(terms: Terms, data: Rows) -> Terms:
    """Move the `judge_terms` from the formula to `judges`."""
    formula = terms.formula
    judges = {term: [terms.factors[code] for code in term] for term in judge_terms(terms, data)}
    if not judges:
        return terms
    formula = replace(formula, instruments=tuple(t for t in formula.instruments if t not in judges))
    used = {formula.outcome, *codes_in(formula.controls, formula.endogenous, formula.instruments)}
    factors = {code: factor for code, factor in terms.factors.items() if code in used}
    finest = (term for term in judges if not any(set(term) < set(other) for other in judges))
    return Terms(formula, factors, judges={term: _cells(judges[term], data) for term in finest})


def _levels(factor: Factor, data: Rows) -> int:
    """How many categories a factor has; 0 unless it is categorical, with the default coding."""
    if factor.options or factor.transforms or not factor.columns:
        return 0
    values = data.variable(factor.node)
    if not (factor.forced or isinstance(values, Labels) or values.dtype == bool):
        return 0
    if not factor.forced and isinstance(values, Labels):
        check_meant(values, factor.node.code)
    return len(factor.present(data))


def _cells(factors: Sequence[Factor], data: Rows) -> Indices:
    values = (data.variable(factor.node) for factor in factors)
    return crossed([pd.factorize(v.codes if isinstance(v, Labels) else v)[0] for v in values])
