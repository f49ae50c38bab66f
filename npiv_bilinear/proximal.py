"""Proximal causal inference in one call."""

from __future__ import annotations

import keyword
from collections.abc import Sequence
from typing import Any

from .data.partitions import is_partitioned, unsupported
from .errors import DataError, OptionError, check_choice, listing
from .functionals import Contrast
from .inputs import DataTable, as_table, widened
from .model import NPIV
from .results import NPIVResults


def _names(value: str | Sequence[str] | None) -> list[str]:
    return [] if value is None else [value] if isinstance(value, str) else list(value)


def _quoted(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"Q({name!r})"


def _sieves(frame: DataTable, names: list[str], df: int | None) -> list[str]:
    """A spline of each numeric column with more than two values; the others as they are."""
    terms = []
    for name in names:
        series = frame.column(name)
        plain = widened(series, name).dtype.kind not in "bif" or series.nunique() <= 2
        size = "" if df is None else f", df={df}"
        terms.append(_quoted(name) if plain else f"spline({_quoted(name)}{size})")
    return terms


def proximal(
    data: Any,
    *,
    outcome: str,
    treatment: str,
    treatment_proxies: str | Sequence[str],
    outcome_proxies: str | Sequence[str],
    covariates: str | Sequence[str] | None = None,
    form: str = "linear",
    df: int | None = None,
    weights: Any = None,
    subset: Any = None,
    **fit_options: Any,
) -> NPIVResults:
    """The average effect of a binary treatment, from two sets of proxies of a hidden confounder.

    The outcome bridge h solves E[y − h(w, a, covariates) | z, a, covariates] = 0, and the effect
    is the mean of h(w, 1, ·) − h(w, 0, ·).

    Parameters
    ----------
    data : DataFrame
    outcome, treatment : str
        Column names. The treatment is 0 or 1.
    treatment_proxies : str or list of str
        z, which may affect the treatment but not the outcome. They are the instruments.
    outcome_proxies : str or list of str
        w, which neither the treatment nor z affects. They are the endogenous regressors.
    covariates : str or list of str, optional
        The confounders that are seen.
    form : {"linear", "sieve", "smooth", "constant"}
        ``"linear"`` fits one linear bridge for the treated and one for the untreated, so the
        effect may vary with the covariates and the confounder. ``"sieve"`` also gives each numeric
        proxy and covariate a spline, and ``"smooth"`` lets the data choose the bridge's bends and
        interactions. ``"constant"`` is proximal two-stage least squares, which gives the average
        effect only if the effect is the same for everyone.
    df : int, optional
        The size of the outcome proxies' splines; the treatment proxies' get half as many again.
    weights, subset
        As for `NPIV.from_formula`.
    **fit_options
        Passed to `NPIV.fit`.

    Returns
    -------
    NPIVResults
        With one target, ``effect(<treatment>)``. ``model.formula`` shows what was fitted.
    """
    check_choice("form", form, ["linear", "sieve", "smooth", "constant"])
    if form == "smooth" and df is not None:
        raise OptionError("form='smooth' has nothing to tune. Leave out df=.")
    if is_partitioned(data):
        raise unsupported("nb.proximal", "Write its formula for NPIV.from_formula.")
    frame, z, w = as_table(data), _names(treatment_proxies), _names(outcome_proxies)
    everything = [outcome, treatment, *z, *w, *_names(covariates)]
    if repeated := {name for name in everything if everything.count(name) > 1}:
        raise OptionError(f"{listing(sorted(repeated))} has two roles. Give each column one.")
    if not z or not w:
        raise OptionError("Proximal inference needs a treatment proxy and an outcome proxy.")
    if not frame.column(treatment).dropna().isin([0, 1]).all():
        raise DataError(
            f"The treatment {treatment!r} must be 0 or 1. Recode it, or write a formula."
        )
    a, x = _quoted(treatment), _names(covariates)
    sides = [list(map(_quoted, names)) for names in (x, w, z)]
    if form == "sieve":
        sizes = (x, None), (w, df), (z, df and -(-3 * df // 2))
        sides = [_sieves(frame, names, size) for names, size in sizes]
    if form == "smooth":
        # Every line has a slope for each arm, unpenalised, as the linear form has.
        bridges = (f"smooth({', '.join([*proxies, a, *sides[0]])})" for proxies in sides[1:])
        terms = [[*own, *(f"{a}:{term}" for term in own)] for own in sides]
        sides = [
            terms[0],
            *([bridge, *own] for bridge, own in zip(bridges, terms[1:], strict=True)),
        ]
    elif form != "constant":
        sides = [[*terms, *(f"{a}:{term}" for term in terms)] for terms in sides]
    controls, regressors, instruments = map(" + ".join, ([a, *sides[0]], *sides[1:]))
    formula = f"{_quoted(outcome)} ~ {controls} + [{regressors} ~ {instruments}]"
    effect = Contrast({treatment: 1}, {treatment: 0})
    model = NPIV.from_formula(formula, frame, targets=[effect], weights=weights, subset=subset)
    return model.fit(**fit_options)
