"""Settle a fit's filter and folds, and so its estimates."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from ..blocks import Grouping, Source
from ..errors import OptionError, check_choice
from ..estimation.estimators import Completion, Estimator, Scored, Spectral
from ..estimation.filters import Filter, Regularization
from ..estimation.nuisances import Assumed
from ..estimation.splitting import CrossFit, Fold, FourWaySplit, Split, Splitting, draw_folds
from ..estimation.system import System, Targets
from ..estimation.tuning import choose_filter, default_rank, looks_like_noise
from ..linalg.moments import gather
from .covariance import Covariance, design_effects


@dataclass(frozen=True)
class Settings:
    """The options of `fit` that shape the estimate."""

    regularization: Regularization = "auto"
    baseline: str | None = None
    crossfit: Splitting | None = None
    assume_solvable: str | None = None

    def __post_init__(self) -> None:
        check_choice("baseline", self.baseline, [None, "linear"])
        check_choice(
            "assume_solvable", self.assume_solvable, [None, "primary", "secondary", "both"]
        )
        if not isinstance(self.crossfit, CrossFit | FourWaySplit | None):
            raise OptionError(
                "crossfit must be None, nb.CrossFit(...) or nb.FourWaySplit(...), "
                f"not {self.crossfit!r}."
            )

    @property
    def assumed(self) -> Assumed:
        return Assumed.named(self.assume_solvable)


@dataclass(frozen=True)
class Solution:
    """A solved model. Nothing here changes with the kind of error that is reported.

    Attributes
    ----------
    filter : Filter
        The whole sample's.
    rank : int
        The rank that the tests use: the cutoff's, or under Tikhonov the default rule's.
    cut_in_noise : bool
        Whether directions were cut although the last one kept is no stronger than noise.
    splits : list
        For each repeat of a sample split, its folds and the nuisances that score each.
    """

    system: System
    targets: Targets
    settings: Settings
    filter: Filter
    rank: int
    cut_in_noise: bool
    splits: list[tuple[Split, dict[int, Fold]]] = field(default_factory=list)

    def spectral(self) -> Spectral:
        """The whole-sample estimator of the paper's estimand."""
        kind = Scored if self.settings.assume_solvable else Spectral
        return kind(self.system.operator, self.filter, self.system.outcome, self.settings.assumed)

    def estimator(self) -> Estimator:
        """The whole-sample estimator that the settings ask for."""
        spectral = self.spectral()
        return Completion.of(self.system, spectral) if self.settings.baseline else spectral

    def check_covariance(self, covariance: Covariance, clusters: list[Grouping]) -> None:
        """Refuse another covariance if the folds split its clusters, or are not contiguous."""
        _check(self.system, self.settings, covariance)
        for split, _ in self.splits:
            cut = any(
                len(np.unique([way.codes, split.labels], axis=1).T) > len(way.ids)
                for way in clusters
            )
            if cut or (covariance.maxlags and np.any(split.labels[1:] < split.labels[:-1])):
                raise OptionError(
                    f"The folds of this fit do not respect cov_type={covariance.kind!r}. Pass it "
                    "to fit(), so that they are drawn for it."
                )


def solve(
    system: System,
    targets: Targets,
    settings: Settings,
    source: Source,
    covariance: Covariance,
    clusters: list[Grouping],
) -> Solution:
    """Tune the filter, and under sample splitting learn every fold's nuisances."""
    _check(system, settings, covariance)

    once = cache(lambda: design_effects(system, source, covariance))

    def effects(part: System, rows: Any = None) -> Any:
        return once() if rows is None else design_effects(part, source, covariance, rows)

    spectral = choose_filter(system, settings.regularization, effects)
    rank = spectral.whole if spectral.penalty is None else default_rank(system, effects)
    in_noise = rank < system.operator.right.size and looks_like_noise(system, effects)[rank - 1]
    solution = Solution(system, targets, settings, spectral, rank, bool(in_noise))
    if (plan := settings.crossfit) is None:
        return solution
    for labels in draw_folds(plan, source.nobs, clusters, covariance.kind == "HAC"):

        def choose(part: System, folds: tuple[int, ...], labels: Any = labels) -> Filter:
            return choose_filter(
                part, settings.regularization, lambda s: effects(s, (labels, folds))
            )

        moments = gather(source, len(system.moments.noise), labels)
        split = Split(system, labels, moments, plan.roles())
        folds = split.learn(targets, choose, settings.assumed, bool(settings.baseline))
        solution.splits.append((split, folds))
    return solution


def _check(system: System, settings: Settings, covariance: Covariance) -> None:
    structure = system.structure
    if structure.outcome is None and (settings.baseline or covariance.textbook):
        raise OptionError(
            "The linear completion and the textbook errors need a residual y − h(X), which an "
            "outcome functional does not have. Use baseline=None and cov_type='robust'."
        )
    if settings.crossfit is None:
        if structure.residual is not None:
            raise OptionError(
                "A richer class for the residuals needs sample splitting, since on the whole "
                "sample it would fit the rows that it scores. Pass crossfit=nb.CrossFit()."
            )
    elif structure.absorbed:
        raise OptionError(
            "Sample splitting is not valid with absorb=, since the demeaning uses the held-out "
            "rows. Use crossfit=None, or enter the effects as C(...) controls."
        )
    elif covariance.textbook:
        raise OptionError(
            f"cov_type={covariance.kind!r} is the error of whole-sample 2SLS, and does not apply "
            "under sample splitting. Use cov_type='robust'."
        )
