"""Sample splitting: nuisances learnt on some rows, and the score averaged on others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..blocks import Array, Block, Grouping, Indices
from ..errors import IdentificationError, OptionError, check_count
from ..linalg.moments import Moments, by_fold, pool
from ..linalg.spaces import RightHandSide
from .estimators import Estimate, Spectral
from .filters import Filter
from .nuisances import Assumed, Nuisances, Stage
from .system import System, Targets

# The fold that is scored, and the folds behind each of the three stages of learning.
Roles = tuple[int, tuple[tuple[int, ...], ...]]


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

    def roles(self) -> list[Roles]:
        folds = range(self.folds)
        return [(held, (tuple(f for f in folds if f != held),) * 3) for held in folds]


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

    def roles(self) -> list[Roles]:
        scored = range(4) if self.rotate else [3]
        return [(held, tuple(((held + i) % 4,) for i in (1, 2, 3))) for held in scored]


Splitting = CrossFit | FourWaySplit


def draw_folds(
    plan: Splitting, nobs: int, clusters: Sequence[Grouping], contiguous: bool
) -> list[Indices]:
    """The fold of each row, for each repeat."""
    units = _linked(clusters) if clusters else None
    count = nobs if units is None else int(units.max()) + 1
    if count < plan.folds:
        kind = "rows" if units is None else "separate clusters"
        raise OptionError(
            f"{plan.folds} folds need as many {kind}, and there are {count}. Use fewer folds, or "
            "crossfit=None. Under two-way clustering, clusters that share a row count as one."
        )
    labels = (np.arange(count) * plan.folds // count).astype(np.min_scalar_type(plan.folds))
    if contiguous:
        return [labels] * plan.repeats
    rng = np.random.default_rng(plan.seed)
    draws = [rng.permutation(labels) for _ in range(plan.repeats)]
    return draws if units is None else [draw[units] for draw in draws]


def _linked(clusters: Sequence[Grouping]) -> Indices:
    """The smallest units that split no cluster."""
    if len(clusters) == 1:
        return clusters[0].codes
    first, second = clusters[:2]
    size = len(first.ids) + len(second.ids)
    edges = (np.ones(len(first.codes)), (first.codes, len(first.ids) + second.codes))
    return connected_components(sparse.coo_array(edges, shape=(size, size)))[1][first.codes]


@dataclass(frozen=True)
class Fold:
    """The nuisances that score one fold.

    Under the linear completion they are those of y − ℓ(X), where ℓ is `baseline`, and `linear`
    holds the linear model's own, for the part of the targets that is left to it.
    """

    nuisances: Nuisances
    baseline: Array
    linear: Nuisances | None = None

    def terms(self, outcome: RightHandSide) -> list[tuple[Nuisances, RightHandSide]]:
        if self.linear is None:
            return [(self.nuisances, outcome)]
        return [(self.nuisances, outcome.less(self.baseline)), (self.linear, outcome)]

    @property
    def plugged(self) -> Array:
        return self.baseline + self.nuisances.primary


@dataclass(frozen=True)
class Split:
    """One division of the rows into folds, with the moments of each."""

    system: System
    labels: Indices
    moments: Sequence[Moments]
    roles: Sequence[Roles]

    def learn(
        self,
        targets: Targets,
        choose: Callable[[System, tuple[int, ...]], Filter],
        assumed: Assumed,
        completed: bool,
    ) -> dict[int, Fold]:
        """The nuisances for each scored fold. `choose` tunes on the first stage's rows alone."""
        training = {folds for _, stages in self.roles for folds in stages}
        systems = {f: self.system.on(pool([self.moments[i] for i in f])) for f in training}
        means = {folds: self._means(system, targets) for folds, system in systems.items()}
        return {
            held: _learn_fold(
                [systems[folds] for folds in stages],
                [means[folds] for folds in stages],
                choose(systems[stages[0]], stages[0]),
                assumed,
                completed,
            )
            for held, stages in self.roles
        }

    def _means(self, system: System, targets: Targets) -> Array:
        local = targets.on(system.moments)
        lost = ~np.isin(system.regressors.dropped, self.system.regressors.dropped)
        if (
            system.free_rows <= max(system.operator.left.size, system.operator.right.size)
            or not system.operator.rank
            or np.any(local.shares == 0)
            or system.undetermined(local.means, system.regressors.null[:, lost]).any()
        ):
            raise IdentificationError(
                "A training fold is too small for this model, or lacks a category or subgroup that "
                "a target needs. Name fewer targets, merge rare categories, or use crossfit=None."
            )
        return local.means

    def estimate(self, folds: dict[int, Fold], targets: Targets) -> Estimate:
        """The mean (18) of the held-out scores, which are zero on rows that are never scored."""
        scored = pool([self.moments[held] for held in folds])
        overall, values = targets.on(scored), np.zeros(len(targets))
        if np.any(overall.shares == 0):
            raise IdentificationError("A subgroup has no row in the scored part. Use rotate=True.")
        corrections = {}
        for held, fold in folds.items():
            moments = self.moments[held]
            local, terms = targets.on(moments), fold.terms(self.system.on(moments).outcome)
            mean = local.means.T @ fold.plugged * local.shares / overall.shares
            mean += np.sum([part.mean_correction(moments, load) for part, load in terms], axis=0)
            values += mean * moments.weight / scored.weight
            corrections[held] = [part.correction(load) for part, load in terms]
        scale = self.system.moments.weight / scored.weight

        def score(block: Block) -> Array:
            scores = np.zeros((len(targets), block.size))
            for held, rows in by_fold(block, self.labels):
                if held in folds:
                    found = corrections[held][0](rows)
                    for correction in corrections[held][1:]:
                        found += correction(rows)
                    overall.add_deviations(found, rows, folds[held].plugged, values)
                    scores[:, rows.rows] = scale * found
            return scores

        return Estimate(values, score)


def _learn_fold(
    systems: Sequence[System],
    means: Sequence[Array],
    spectral: Filter,
    assumed: Assumed,
    completed: bool,
) -> Fold:
    first = systems[0]
    pairs = list(zip(systems, means, strict=True))
    if not completed:
        stages = [Stage.of(system, a, system.outcome) for system, a in pairs]
        return Fold(Nuisances.learn(stages, spectral, assumed), np.zeros_like(first.moments.noise))
    baseline = Spectral.unfiltered(first.linear, first.outcome).fitted
    stages = [Stage.of(system, a, system.outcome.less(baseline)) for system, a in pairs]
    rest = Nuisances.learn(stages, spectral, assumed)
    linear, root = first.linear, first.moments.root
    unreached = RightHandSide(means[0] - root.T @ (root @ rest.secondary))
    spaces = linear.controls.plus(linear.left), linear.controls.plus(linear.right)
    stage = Stage(linear, first.outcome, unreached, spaces)
    own = Nuisances.learn([stage] * 3, Filter(linear.rank), Assumed())
    return Fold(rest, baseline, own)


def median_rule(values: Array, covariances: Array) -> tuple[Array, Array]:
    """Combine repeated splits. The variances are medians; the correlations come from the mean."""
    if len(values) == 1:
        return values[0], covariances[0]
    median = np.median(values, axis=0)
    gaps = values - median
    widened = covariances + gaps[:, :, None] * gaps[:, None, :]
    variances = np.diagonal(widened, axis1=1, axis2=2)
    with np.errstate(invalid="ignore", divide="ignore"):
        scale = np.sqrt(np.median(variances, axis=0) / variances.mean(axis=0))
    return median, widened.mean(axis=0) * np.outer(scale, scale)
