"""From ``cov_type`` and ``cov_kwds`` to a covariance."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import OptionError, check_choice, check_count, listing
from ..problem import Problem
from .kinds import Clustered, Covariance, Homoskedastic, Serial, in_memory


def _robust(problem: Problem, use_correction: bool = False) -> Covariance:
    return Covariance(source=problem.rows(), corrected=use_correction)


def _clustered(problem: Problem, groups: Any, use_correction: bool = True) -> Covariance:
    rows = problem.rows()
    return Clustered(source=rows, clusters=rows.clusters(groups), corrected=use_correction)


def _serial(problem: Problem, maxlags: int, use_correction: bool = False) -> Covariance:
    rows = problem.rows()
    in_memory(rows, "cov_type='HAC'")
    check_count("maxlags", maxlags, 0)
    if maxlags >= rows.nobs:
        raise OptionError(f"maxlags must be less than the {rows.nobs} rows of the sample.")
    dates = np.arange(rows.nobs)
    return Serial(source=rows, maxlags=int(maxlags), dates=dates, corrected=use_correction)


def _nonrobust(problem: Problem) -> Covariance:
    return Homoskedastic(source=problem.rows())


def _hc0(problem: Problem) -> Covariance:
    return Covariance(source=problem.rows(), name="HC0", textbook=True)


def _hc1(problem: Problem) -> Covariance:
    return Covariance(source=problem.rows(), name="HC1", textbook=True, corrected=True)


# For each cov_type: what builds it, the options that it needs, and those that it may have.
_KINDS: dict[str, tuple[Any, set[str], set[str]]] = {
    "robust": (_robust, set(), {"use_correction"}),
    "cluster": (_clustered, {"groups"}, {"use_correction"}),
    "HAC": (_serial, {"maxlags"}, {"use_correction"}),
    "nonrobust": (_nonrobust, set(), set()),
    "HC0": (_hc0, set(), set()),
    "HC1": (_hc1, set(), set()),
}


def choose_covariance(
    problem: Problem, cov_type: str, cov_kwds: Mapping[str, Any] | None
) -> Covariance:
    if not isinstance(options := {} if cov_kwds is None else cov_kwds, Mapping):
        raise TypeError(f"cov_kwds must be a dict, not {type(cov_kwds).__name__}.")
    name = {name.lower(): name for name in _KINDS}.get(str(cov_type).lower(), cov_type)
    check_choice("cov_type", name, list(_KINDS))
    build, needed, optional = _KINDS[name]
    if unknown := set(options) - needed - optional:
        takes = listing(sorted(needed | optional)) or "none"
        raise OptionError(
            f"cov_type={name!r} has no option {listing(sorted(unknown))}; it takes {takes}. "
            "'groups' goes with cov_type='cluster', and 'maxlags' with cov_type='HAC'."
        )
    for option in needed:
        if options.get(option) is None:
            raise OptionError(f"cov_type={name!r} needs cov_kwds={{{option!r}: ...}}.")
    covariance: Covariance = build(problem, **options)
    if covariance.textbook and not problem.equations.has_y:
        raise OptionError(
            "The textbook errors need a residual y − h(X), which an outcome functional does not "
            "have. Use cov_type='robust'."
        )
    return covariance
