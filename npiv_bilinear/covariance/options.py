"""From ``cov_type`` and ``cov_kwds`` to a covariance."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from ..blocks import Grouping, Indices
from ..data.effects import rank_of
from ..data.memory import KnownClusters
from ..data.repeats import RepeatedSource
from ..errors import CovarianceWarning, OptionError, check_choice, check_count, listing, warn
from ..identification import dummy_cells
from ..inputs import name_of, ways
from ..problem import Problem
from .cells import Cells, crossing
from .dependence import Dependence
from .kinds import Clustered, Homoskedastic, Independent, Serial
from .rule import Covariance, ErrorRule, InferenceKind
from .shocks import Shocks


def _effects(problem: Problem, clusters: Sequence[Grouping] = ()) -> list[Indices]:
    return [] if problem.effects is None else crossing(problem.effects.codes, clusters)


def _cells(problem: Problem, effects: Sequence[Indices], *units: Indices) -> Cells | None:
    if not effects:
        return None
    sample = problem.held_rows("absorb")
    return Cells(effects, sample.weights, sample.counts, units)


def _independent(problem: Problem) -> Dependence:
    return Independent(source=problem.rows(), cells=_cells(problem, _effects(problem)))


def _homoskedastic(problem: Problem) -> Dependence:
    cells = _cells(problem, _effects(problem))
    return Homoskedastic(source=problem.rows(), cells=cells, absorbed=problem.equations.absorbed)


def _clustered(problem: Problem, groups: Any) -> Dependence:
    rows = problem.rows()
    clusters, effects, nested = rows.clusters(groups), list[Indices](), 0
    held = clusters.groupings if isinstance(clusters, KnownClusters) else []
    shocks = _shocks(problem, held[:2]) if held else []
    if problem.effects:
        # The intercept counts in the small-sample factor, even if every effect is nested.
        nested = problem.equations.absorbed - max(rank_of(_effects(problem, held[:2])), 1)
        # An effect that is nested in one way may still fit much of a cluster of the other.
        effects = _effects(problem, held[-1:])
    cells = _cells(problem, effects, *(way.codes for way in held))
    names = [name_of(way) for way in ways(groups)]
    return Clustered(
        source=rows, cells=cells, shocks=shocks, clusters=clusters, nested=nested, names=names
    )


def _shocks(problem: Problem, ways: Sequence[Grouping]) -> list[Shocks]:
    rows, sample = problem.rows(), problem.held_rows("groups")
    part = rows.once if isinstance(rows, RepeatedSource) else rows.whole
    absorbed = problem.effects.codes if problem.effects else []
    effects = [*absorbed, *dummy_cells(problem.design, sample)]
    assert part is not None
    return Shocks.of(part, [way.codes for way in ways], effects, sample.total_weights)


def _default_lags(dates: Indices) -> int:
    """Bartlett weights that reach zero after 1.3√T of the T distinct dates, at their usual gap."""
    gaps = np.diff(np.unique(dates))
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
    gaps = np.diff(np.unique(dates))
    if 0 < maxlags < gaps.min():
        warn(
            f"The closest times are {gaps.min():,} apart, so maxlags={maxlags} allows for no "
            "serial correlation. Raise it, or number the periods 0, 1, 2 and so on.",
            CovarianceWarning,
        )
    # For the leverage on effects, windows that do not overlap stand for those that do.
    windows = [pd.factorize(dates // (maxlags + 1))[0]] if problem.effects else []
    cells = _cells(problem, _effects(problem), *windows)
    return Serial(source=problem.rows(), cells=cells, maxlags=int(maxlags), dates=dates)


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
    """

    build: Callable[..., Dependence]
    needed: Sequence[str] = ()
    optional: Sequence[str] = ()
    textbook: bool = False
    correction: bool | None = None


COVARIANCES = {
    "robust": CovarianceType(_independent),
    "cluster": CovarianceType(_clustered, ["groups"]),
    "HAC": CovarianceType(_serial, optional=["maxlags", "time"]),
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
    covariance = Covariance(replace(kind.build(problem, **options), name=name), rule)
    if not (kind.textbook or inference == "textbook"):
        return covariance
    if not problem.equations.has_y:
        raise OptionError(
            "The textbook errors need a residual y - h(X), which an outcome functional does not "
            "have. Use cov_type='robust' with the default inference."
        )
    return covariance.as_textbook()
