"""From ``cov_type`` and ``cov_kwds`` to a covariance."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

import numpy as np

from ..blocks import Indices
from ..data.memory import MemorySource
from ..errors import CovarianceWarning, OptionError, check_choice, check_count, listing, warn
from ..identification import fixed_cells
from ..inputs import name_of, ways
from ..problem import Problem
from .cells import Cells
from .dependence import Dependence
from .kinds import Clustered, Homoskedastic, Independent, Serial
from .rule import Covariance, ErrorRule, InferenceKind
from .shift_share import shift_share
from .shocks import Shocks
from .spatial import spatial


def _cells(problem: Problem) -> Cells | None:
    return Cells(problem.effects.distinct()) if problem.effects else None


def _independent(problem: Problem) -> Dependence:
    return Independent(source=problem.rows(), cells=_cells(problem))


def _homoskedastic(problem: Problem) -> Dependence:
    absorbed = problem.equations.absorbed
    return Homoskedastic(source=problem.rows(), cells=_cells(problem), absorbed=absorbed)


def _clustered(problem: Problem, groups: Any) -> Dependence:
    rows, effects, design = problem.rows(), problem.effects, problem.design
    levels = effects.levels if effects else []

    on_sample = partial(fixed_cells, levels, design)
    clusters, survey = rows.clusters(groups, on_sample)
    plain = [i for i, own in enumerate(levels) if own.term.intercept and own.term.grouping]
    places = [*plain, *range(len(levels), len(survey.weights))]
    shocks, cells, uncounted = Shocks.of(rows, clusters, survey, on_sample, places), None, 0
    if effects:
        nested = [survey.nested(way) for way in range(len(survey.clusters))]
        # The intercept counts in the small-sample factor, even if every effect is nested.
        inside = set.union(*nested)
        has_intercept = any(own.term.intercept for i, own in enumerate(levels) if i not in inside)
        uncounted = problem.equations.absorbed - effects.rank(but=inside) - (not has_intercept)
        # An effect that is nested in one way may still fit much of a cluster of the other.
        nested += [set.intersection(*nested)] * (len(nested) - 1)
        cells = Cells(crossing, nested) if (crossing := effects.distinct(nested[-1])) else None
    table = rows.sample.table if isinstance(rows, MemorySource) else None
    names = [name_of(way, table) for way in ways(groups)]
    return Clustered(
        source=rows, cells=cells, shocks=shocks, clusters=clusters, nested=uncounted, names=names
    )


def _gaps(dates: Indices) -> Indices:
    """Those between the distinct dates."""
    gaps: Any = np.diff(np.sort(dates))
    return gaps[gaps > 0]


def _default_lags(dates: Indices) -> int:
    """Bartlett weights that reach zero after 1.3√T of the T distinct dates, at their usual gap."""
    gaps = _gaps(dates)
    if not len(gaps):
        return 0
    periods = math.ceil(1.3 * math.sqrt(len(gaps) + 1))
    return min(periods * int(np.sort(gaps)[len(gaps) // 2]) - 1, int(dates.max()))


def _serial(problem: Problem, maxlags: int | None = None, time: Any = None) -> Dependence:
    problem.equations.require_columns("cov_type='HAC'")
    dates = problem.sample("cov_type='HAC'").dates(time)
    maxlags = _default_lags(dates) if maxlags is None else maxlags
    check_count("maxlags", maxlags, 0)
    if max(maxlags, 1) > (span := int(dates.max())):
        raise OptionError(
            f"HAC needs several periods, and maxlags must be less than the {span + 1:,} that the "
            "sample spans."
        )
    gaps = _gaps(dates)
    if 0 < maxlags < gaps.min():
        warn(
            f"The closest times are {gaps.min():,} apart, so maxlags={maxlags} allows for no "
            "serial correlation. Raise it, or number the periods 0, 1, 2 and so on.",
            CovarianceWarning,
        )
    return Serial(source=problem.rows(), cells=_cells(problem), maxlags=int(maxlags), dates=dates)


@dataclass(frozen=True)
class CovarianceType:
    """One choice of ``cov_type``.

    Attributes
    ----------
    build : callable
        It takes the problem, and the `needed` and `optional` entries of ``cov_kwds``.
    textbook : bool
        Whether the name itself asks for the textbook's errors.
    correction : bool or None
        The ``use_correction`` that the name implies, and which is then no option.
    has_own_textbook : bool
        Whether `build` also takes ``textbook``, since it differs by more than the rule.
    """

    build: Callable[..., Dependence]
    needed: Sequence[str] = ()
    optional: Sequence[str] = ()
    textbook: bool = False
    correction: bool | None = None
    has_own_textbook: bool = False


COVARIANCES = {
    "robust": CovarianceType(_independent),
    "cluster": CovarianceType(_clustered, ["groups"]),
    "HAC": CovarianceType(_serial, optional=["maxlags", "time"]),
    "spatial": CovarianceType(
        spatial, ["cutoff"], ["latitude", "longitude", "coordinates", "kernel", "time", "maxlags"]
    ),
    "shift_share": CovarianceType(
        shift_share,
        ["shares"],
        ["shocks", "shock_controls", "groups", "variable"],
        has_own_textbook=True,
    ),
    "nonrobust": CovarianceType(_homoskedastic, textbook=True),
    "HC0": CovarianceType(_independent, textbook=True, correction=False),
    "HC1": CovarianceType(_independent, textbook=True, correction=True),
}


def choose_covariance(
    problem: Problem,
    cov_type: str,
    cov_kwds: Mapping[str, Any] | None,
    use_t: bool | None = None,
    inference: InferenceKind = "default",
) -> Covariance:
    check_choice("inference", inference, get_args(InferenceKind))
    if not isinstance(given := {} if cov_kwds is None else cov_kwds, Mapping):
        raise TypeError(f"cov_kwds must be a dict, not {type(cov_kwds).__name__}.")
    name = {name.lower(): name for name in COVARIANCES}.get(str(cov_type).lower(), cov_type)
    check_choice("cov_type", name, list(COVARIANCES))
    kind, options = COVARIANCES[name], dict(given)
    known = {*kind.needed, *kind.optional, *["use_correction"] * (kind.correction is None)}
    if unknown := set(options) - known:
        raise OptionError(
            f"cov_type={name!r} has no option {listing(sorted(unknown))}; it takes "
            f"{listing(sorted(known)) or 'none'}. 'groups' goes with cov_type='cluster', and "
            "'maxlags' and 'time' with 'HAC'."
        )
    for option in kind.needed:
        if options.get(option) is None:
            raise OptionError(f"cov_type={name!r} needs cov_kwds={{{option!r}: ...}}.")
    correction = options.pop("use_correction", kind.correction)
    rule = ErrorRule(
        small_sample="leverage" if correction is None else "factor" if correction else "none",
        interval=inference,
        use_t=None if use_t is None else bool(use_t),
    )
    options |= {"textbook": inference == "textbook"} if kind.has_own_textbook else {}
    covariance = Covariance(replace(kind.build(problem, **options), name=name), rule)
    if not (kind.textbook or inference == "textbook"):
        return covariance
    if not problem.equations.has_y:
        raise OptionError(
            "The textbook errors need a residual y - h(X), which an outcome functional does not "
            "have. Use cov_type='robust' with the default inference."
        )
    return covariance.as_textbook()
