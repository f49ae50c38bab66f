"""Which instruments have too many categories to be given a column each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ..blocks import Indices
from ..formula.factors import Factor
from ..formula.parsing import codes_in
from ..formula.rows import Rows
from ..formula.terms import Terms
from ..inputs.groupings import crossed
from ..inputs.labels import Labels, check_meant

# From about here, the dummies' own columns are slower than a sparse projection.
MOST_LEVELS = 500


def set_judges_apart(terms: Terms, data: Rows) -> Terms:
    """Move each instrument that is made of categories, one of them with many levels, to `judges`.

    A contrast, as in ``C(judge, Treatment)``, asks for the columns, and so does a sieve.
    """
    formula = terms.formula
    if terms.residuals or terms.has_sieve(formula.endogenous, formula.instruments):
        return terms
    sizes = {code: _levels(terms.factors[code], data) for code in codes_in(formula.instruments)}
    judges = {
        term: [terms.factors[code] for code in term]
        for term in formula.instruments
        if all(sizes[code] for code in term) and max(sizes[code] for code in term) > MOST_LEVELS
    }
    if not judges:
        return terms
    formula = replace(formula, instruments=tuple(t for t in formula.instruments if t not in judges))
    used = {formula.outcome, *codes_in(formula.controls, formula.endogenous, formula.instruments)}
    factors = {code: factor for code, factor in terms.factors.items() if code in used}
    return Terms(formula, factors, judges={term: _cells(own, data) for term, own in judges.items()})


def _levels(factor: Factor, data: Rows) -> int:
    """How many categories a factor has; 0 unless it is categorical, with the default coding."""
    if factor.options or factor.transforms or not factor.columns:
        return 0
    values = data.variable(factor.node)
    if not (factor.forced or isinstance(values, Labels)):
        return 0
    if not factor.forced and isinstance(values, Labels):
        check_meant(values, factor.node.code)
    return len(factor.present(data))


def _cells(factors: Sequence[Factor], data: Rows) -> Indices:
    values = (data.variable(factor.node) for factor in factors)
    return crossed([pd.factorize(v.codes if isinstance(v, Labels) else v)[0] for v in values])
