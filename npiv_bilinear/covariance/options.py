"""From ``cov_type`` and ``cov_kwds`` to a covariance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Grouping, Indices
from ..errors import (
    CovarianceWarning,
    OptionError,
    check_choice,
    check_count,
    listing,
    warn,
)
from ..inputs import name_of, ways
from ..problem import Problem
from .absorbed import counted_rank, crossing
from .cells import Cells
from .kinds import Clustered, Covariance, Homoskedastic, Serial


def _effects(problem: Problem, clusters: Sequence[Grouping] = ()) -> list[Indices]:
    return [] if problem.effects is None else crossing(problem.effects.codes, clusters)


def _shared(
    problem: Problem, effects: Sequence[Indices], correction: Any, usual: bool, *units: Indices
) -> dict[str, Any]:
    """By default errors allow for leverage, and all else has the factor if that is `usual`."""
    cells = None
    if effects:
        sample = problem.held_rows("absorb")
        cells = Cells(effects, sample.weights, sample.counts, units)
    return {
        "source": problem.rows(),
        "corrected": usual if correction is None else bool(correction),
        "leveraged": correction is None,
        "cells": cells,
    }


def _robust(problem: Problem, use_correction: bool | None = None) -> Covariance:
    return Covariance(**_shared(problem, _effects(problem), use_correction, False))


def _clustered(problem: Problem, groups: Any, use_correction: bool | None = None) -> Covariance:
    rows = problem.rows()
    clusters, effects, nested = rows.clusters(groups), list[Indices](), 0
    held = problem.held_rows("absorb").clusters(groups) if problem.effects else []
    if held:
        nested = problem.equations.absorbed - counted_rank(_effects(problem, held[:2]))
        # An effect that is nested in one way may still fit much of a cluster of the other.
        effects = _effects(problem, held[-1:])
    shared = _shared(problem, effects, use_correction, True, *(way.codes for way in held))
    names = [name_of(way) for way in ways(groups)]
    return Clustered(clusters=clusters, nested=nested, names=names, **shared)


def _serial(
    problem: Problem, maxlags: int, time: Any = None, use_correction: bool | None = None
) -> Covariance:
    problem.equations.require_columns("cov_type='HAC'")
    dates = problem.sample("cov_type='HAC'").dates(time)
    check_count("maxlags", maxlags, 0)
    if max(maxlags, 1) > (span := int(dates.max())):
        raise OptionError(
            f"HAC needs several periods, and maxlags must be less than the {span + 1:,} that the "
            "sample spans."
        )
    # For the leverage on effects, windows that do not overlap stand for those that do.
    windows = [pd.factorize(dates // (maxlags + 1))[0]] if problem.effects else []
    shared = _shared(problem, _effects(problem), use_correction, False, *windows)
    gaps = np.diff(np.unique(dates))
    if 0 < maxlags < gaps.min():
        warn(
            f"The closest times are {gaps.min():,} apart, so maxlags={maxlags} allows for no "
            "serial correlation. Raise it, or number the periods 0, 1, 2 and so on.",
            CovarianceWarning,
        )
    return Serial(maxlags=int(maxlags), dates=dates, periods=len(gaps) + 1, **shared)


def _nonrobust(problem: Problem, use_correction: bool | None = None) -> Covariance:
    corrected, absorbed = use_correction is None or bool(use_correction), problem.equations.absorbed
    return Homoskedastic(source=problem.rows(), corrected=corrected, absorbed=absorbed)


def _hc0(problem: Problem) -> Covariance:
    return Covariance(source=problem.rows(), name="HC0", conventional=True, textbook=True)


def _hc1(problem: Problem) -> Covariance:
    return replace(_hc0(problem), name="HC1", corrected=True)


# For each cov_type: what builds it, the options that it needs, and those that it may have.
_KINDS: dict[str, tuple[Any, set[str], set[str]]] = {
    "robust": (_robust, set(), {"use_correction"}),
    "cluster": (_clustered, {"groups"}, {"use_correction"}),
    "HAC": (_serial, {"maxlags"}, {"time", "use_correction"}),
    "nonrobust": (_nonrobust, set(), {"use_correction"}),
    "HC0": (_hc0, set(), set()),
    "HC1": (_hc1, set(), set()),
}


def choose_covariance(
    problem: Problem, cov_type: str, cov_kwds: Mapping[str, Any] | None, use_t: bool | None = None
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
            "'groups' goes with cov_type='cluster', and 'maxlags' and 'time' with 'HAC'."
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
    return covariance if use_t is None else replace(covariance, use_t=bool(use_t))
