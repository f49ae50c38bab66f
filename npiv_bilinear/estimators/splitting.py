"""Sample splitting: nuisances learnt on some rows, and the score averaged on others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..blocks import Array, Block, Indices, Mask, Score
from ..covariance.dependence import in_memory
from ..covariance.rule import Covariance
from ..errors import IdentificationError, OptionError, check_count, listing
from ..linalg.equations import Equations
from ..linalg.moments import Moments, by_fold, gather, pool
from ..linalg.vectors import TargetVectors
from .completion import Completion
from .debiased import Debiased, DebiasedFit, Stage
from .filters import Regularization
from .fit import Fit, added
from .tuning import RankTest, choose_filter

# For each fold that is scored, the folds behind each of the three stages of learning.
Schedule = dict[int, list[tuple[int, ...]]]
# Training folds must hold this much of the rows that they would hold if all folds were equal.
_LEAST_TRAINING = 0.5


@dataclass(frozen=True)
class CrossFit:
    """K-fold cross-fitting: each fold is scored with nuisances learnt on the others.

    Parameters
    ----------
    folds : int
        The number of folds. Clusters stay whole, and under HAC the folds are contiguous.
    repeats : int
        How often to split anew. The repeats are combined by their median, and the variance by
        the median of the variance plus the squared distance from that median.
    seed : int
        The same seed gives the same folds.
    """

    folds: int = 5
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 2)
        check_count("repeats", self.repeats, 1)
        check_count("seed", self.seed, 0)

    def schedule(self) -> Schedule:
        folds = range(self.folds)
        return {held: [tuple(f for f in folds if f != held)] * 3 for held in folds}


@dataclass(frozen=True)
class FourWaySplit:
    """The paper's split into four parts: for h and g, the α, the residuals, and the mean (18).

    Parameters
    ----------
    rotate : bool
        Let each part take each role in turn. False is the split as printed, which averages the
        score over a quarter of the rows.
    seed : int
        The same seed gives the same parts.
    repeats : int
        As for `CrossFit`.
    """

    rotate: bool = True
    seed: int = 0
    repeats: int = 1

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, 1)
        check_count("seed", self.seed, 0)

    @property
    def folds(self) -> int:
        return 4

    def schedule(self) -> Schedule:
        scored = range(4) if self.rotate else [3]
        return {held: [((held + i) % 4,) for i in (1, 2, 3)] for held in scored}


Plan = CrossFit | FourWaySplit


@dataclass(frozen=True)
class Split:
    """One division of the rows into folds.

    Attributes
    ----------
    labels : ndarray
        The fold of each row.
    fits : mapping
        For each fold that is scored, what was learnt on the other rows.
    targets : TargetVectors
        Averaged over the scored rows, which hold `share` of the weight.
    """

    labels: Indices
    fits: Mapping[int, DebiasedFit]
    targets: TargetVectors
    estimates: Array
    share: float

    def influence(self, block: Block) -> Array:
        """The held-out scores less their mean, and zero on rows that are never scored."""
        scores = np.zeros((len(self.targets), block.size))
        for held, rows in by_fold(block, self.labels):
            if held in self.fits:
                values = added(self.fits[held].terms, rows)
                self.targets.add_values(values, rows, self.fits[held].plugged, self.estimates)
                scores[:, rows.rows] = values / self.share
        return scores


@dataclass(frozen=True, kw_only=True)
class SplitFit(DebiasedFit):
    """The estimates and influence values of some splits. All else is the whole sample's."""

    plan: Plan
    splits: Sequence[Split]

    def influence(self, block: Block) -> Array:
        return np.mean([split.influence(block) for split in self.splits], axis=0)

    def repeats(self) -> Sequence[tuple[Array, Score]]:
        return [(split.estimates, split.influence) for split in self.splits]

    def mixed(self, matrix: Array) -> Fit:
        whole = vars(replace(super().mixed(matrix), estimates=matrix @ self.estimates))
        return _MixedSplits(**whole, matrix=matrix, original=self)

    def without_rows(self) -> SplitFit:
        return replace(self, splits=[replace(s, labels=s.labels[:0].copy()) for s in self.splits])

    def check(self, covariance: Covariance) -> None:
        """Refuse a covariance that does not go with these folds."""
        _check(self.equations, covariance)
        if not all(covariance.dependence.respects(split.labels) for split in self.splits):
            raise OptionError(
                f"The folds of this fit do not respect cov_type={covariance.dependence.name!r}. "
                "Pass it to fit(), so that they are drawn for it."
            )


@dataclass(frozen=True, kw_only=True)
class _MixedSplits(DebiasedFit):
    """`matrix` times the targets of a split fit, with the same folds."""

    matrix: Array
    original: SplitFit

    def repeats(self) -> Sequence[tuple[Array, Score]]:
        def mixed(score: Score) -> Score:
            return lambda block: self.matrix @ score(block)

        return [(self.matrix @ values, mixed(score)) for values, score in self.original.repeats()]


@dataclass(frozen=True)
class Splitting:
    """The `inner` estimator, with `regularization` tuned anew on the rows that learn h and g.

    The `columns` of the model matrix are named for messages.
    """

    inner: Debiased | Completion
    plan: Plan
    regularization: Regularization
    covariance: Covariance
    columns: Sequence[str]

    def fit(self, equations: Equations, targets: TargetVectors) -> SplitFit:
        if not isinstance(self.plan, Plan):
            raise OptionError(
                "crossfit must be None, nb.CrossFit(...) or nb.FourWaySplit(...), "
                f"not {self.plan!r}."
            )
        _check(equations, self.covariance)
        rng = np.random.default_rng(self.plan.seed)
        draws = [
            self.covariance.dependence.draw_folds(self.plan.folds, rng)
            for _ in range(self.plan.repeats)
        ]
        splits = [self._split(equations, targets, labels) for labels in draws]
        estimates = np.median([split.estimates for split in splits], axis=0)
        whole = vars(replace(self.inner.fit(equations, targets), estimates=estimates))
        return SplitFit(**whole, plan=self.plan, splits=splits)

    def _split(self, equations: Equations, targets: TargetVectors, labels: Indices) -> Split:
        moments = gather(self.covariance.rows, len(equations.moments.noise), labels)
        schedule = self.plan.schedule()
        training = sorted({folds for own in schedule.values() for folds in own})
        _check_balance(np.array([own.nobs for own in moments]), training)
        stages = {
            folds: self._stage(equations, targets, pool([moments[fold] for fold in folds]))
            for folds in training
        }
        fits = {
            held: self._learn([stages[folds] for folds in own], labels, own[0])
            for held, own in schedule.items()
        }
        scored = pool([moments[held] for held in fits])
        overall, estimates = targets.on(scored), np.zeros(len(targets))
        if not overall.subgroup_shares.all():
            raise IdentificationError("A subgroup has no row in the scored part. Use rotate=True.")
        for held, fit in fits.items():
            local = targets.on(moments[held])
            mean = local.values(fit.plugged) * local.subgroup_shares / overall.subgroup_shares
            mean += sum(term.mean(moments[held]) for term in fit.terms)
            estimates += mean * moments[held].weight / scored.weight
        return Split(labels, fits, overall, estimates, scored.weight / equations.moments.weight)

    def _learn(self, stages: Sequence[Stage], labels: Indices, folds: Sequence[int]) -> DebiasedFit:
        def inside(block: Block) -> Mask:
            return np.isin(labels[block.rows], folds)

        test = RankTest(stages[0].equations, self.covariance, inside)
        return self.inner.refiltered(choose_filter(test, self.regularization)).learn(stages)

    def _stage(self, whole: Equations, targets: TargetVectors, moments: Moments) -> Stage:
        equations, local = whole.on(moments), targets.on(moments)
        operator = equations.operator
        if (
            equations.free_rows <= max(operator.z_basis.size, operator.x_basis.size)
            or not operator.rank
            or not local.subgroup_shares.all()
        ):
            raise IdentificationError(
                "A training fold is too small for this model, or lacks a subgroup that a target "
                "needs. Name fewer targets, use a smaller model, or use crossfit=None."
            )
        # On the rows of a level that training never saw, h and g would be arbitrary.
        if lost := np.setdiff1d(_kept(whole), _kept(equations)).tolist():
            raise IdentificationError(
                "A training fold lacks a level that other rows have, and so cannot predict them: "
                f"it does not determine {listing(self.columns[column] for column in lost)}. That "
                "happens when a level is rare, or lies within one cluster. Merge or drop such "
                "levels, or use crossfit=None."
            )
        return Stage(equations, local)


def _kept(equations: Equations) -> Indices:
    """The columns of X and Z that add a direction on these rows."""
    return np.union1d(equations.operator.regressors.kept, equations.operator.z_basis.kept)


def _check_balance(sizes: Indices, training: Sequence[Sequence[int]]) -> None:
    if any(sizes[list(folds)].mean() < _LEAST_TRAINING * sizes.mean() for folds in training):
        raise IdentificationError(
            f"The folds are too uneven to learn from: they hold from {sizes.min():,} to "
            f"{sizes.max():,} rows. Clusters stay whole, and under two-way clustering those that "
            "share a row stay together. Cluster at a finer level, or use crossfit=None."
        )


def _check(equations: Equations, covariance: Covariance) -> None:
    in_memory(covariance.rows, "crossfit")
    if equations.absorbed:
        raise OptionError(
            "Sample splitting is not valid with absorb=, since the demeaning uses the held-out "
            "rows. Use crossfit=None, or enter the effects as C(...) controls."
        )
    if covariance.rule.score == "textbook":
        raise OptionError(
            "The textbook errors are those of whole-sample 2SLS, and do not apply under sample "
            "splitting. Use cov_type='robust', with inference='default' or 'wald'."
        )
