"""The wild restricted efficient bootstrap of Davidson and MacKinnon, from sums by cluster.

Under the null β₀, u = y − β₀x. The regression of x on the instruments Z and on u has the part f in
Z. With one weight v for each cluster, x* = f + v(x − f) and y* = β₀x* + vu. Each draw is cleared of
the controls W again, and refitted. All of that is linear in the clusters' sums of Z and W times y,
x and Z, so the rows are read once. For least squares, x is its own instrument.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from ..blocks import Array, Effect, Indices, Mask, by_rows, ratio
from ..covariance.dependence import in_memory
from ..covariance.kinds import is_nested
from ..covariance.projected import Projected
from ..covariance.unit_rows import RowsByUnit
from ..errors import LimitError
from ..estimation import Estimation
from ..linalg.effects import NormalEquations
from ..linalg.keyed import Keyed
from ..linalg.spaces import RightHandSide
from ..tolerances import CANCELLED, SINGULAR
from .inversion import Intervals, inverted

WEIGHTS = {
    "rademacher": np.array([-1.0, 1.0]),
    "webb": np.array([-(1.5**0.5), -1, -(0.5**0.5), 0.5**0.5, 1, 1.5**0.5]),
}
# Signs give too few distinct draws with fewer clusters than this.
LEAST_FOR_SIGNS = 12
# The most weights that are held, the most sums with absorbed effects, and the numbers in a batch.
_MOST_WEIGHTS, _MOST_SUMS, _AT_ONCE = 2**27, 2**25, 2**18
_BISECTIONS = 14


def draw_weights(kind: str, clusters: int, draws: int, seed: int) -> Indices:
    """Places in `WEIGHTS`, with a row for each draw. Signs are enumerated if there are few."""
    if kind == "rademacher" and 2**clusters <= draws:
        return (np.arange(2**clusters)[:, None] >> np.arange(clusters) & 1).astype(np.int8)
    if clusters * draws > _MOST_WEIGHTS:
        raise LimitError(
            f"{draws:,} draws for {clusters:,} clusters or rows are too many. Take at most "
            f"{_MOST_WEIGHTS // clusters:,}. With so many units, conf_int() usually serves as well."
        )
    return np.random.default_rng(seed).integers(
        len(WEIGHTS[kind]), size=(draws, clusters), dtype=np.int8
    )


@dataclass(frozen=True)
class ClusterSums:
    """For the estimate's residual e, then x, then each of the orthonormal Z.

    Attributes
    ----------
    on_z, on_w : ndarray
        Their sums times Z and times W, by variable, cluster and column.
    z_on_w : ndarray
        Those of Z times W. With effects, W'W is no identity, and its inverse is in `on_w`.
    gram : ndarray
        The mean products of e and x.
    """

    estimate: float
    on_z: Array
    on_w: Array
    z_on_w: Array
    gram: Array

    @classmethod
    def of(cls, run: Estimation, column: int, clusters: Indices) -> ClusterSums:
        equations, operator, moments = run.equations, run.equations.operator, run.equations.moments
        z, w = operator.z_basis.functions, operator.controls.functions
        if not equations.instrumented:
            own = operator.regressors.coordinates(RightHandSide(moments.column(column)))
            z = operator.regressors.functions @ own[:, None] / np.linalg.norm(own)
            w = operator.regressors.functions @ linalg.null_space(own[None])
        x = moments.column(column) - w @ moments.inner(w, moments.column(column))
        variables = np.column_stack([equations.y - run.fit.function, x, z])
        summand = Projected("bootstrap", variables, np.hstack([z, w]))
        sums = np.zeros((variables.shape[1], summand.basis.shape[1], clusters.max() + 1))
        for block in in_memory(run.problem.rows(), "wild_bootstrap").blocks():
            rows = RowsByUnit(block, clusters[block.rows])
            sums[..., rows.present] += summand.sums(rows) / moments.nobs
        on_z, on_w = np.split(sums.swapaxes(1, 2), [z.shape[1]], axis=2)
        more, more_z = _on_effects(run, variables, clusters)
        gram, estimate = (
            moments.inner(variables[:, :2], variables[:, :2]),
            float(run.fit.function[column]),
        )
        return cls(estimate, on_z, np.dstack([on_w, more]), np.dstack([on_w[2:], more_z]), gram)

    def statistics(self, null: float, weights: Array) -> Array:
        """The t-ratio of each draw, with no small-sample factor."""
        mix, slopes = np.array([1, self.estimate - null]), self.on_z[:2].sum(axis=1)
        left = (self.gram - slopes @ slopes.T) @ mix
        first_stage = slopes[1] - ratio(left[1], mix @ left) * (mix @ slopes)
        mixes = np.array([np.append(mix, 0 * first_stage), np.append([0, 1], -first_stage)])
        # Each of these has u, and then x − f.
        on_z, on_w = (np.tensordot(mixes, sums, 1) for sums in (self.on_z, self.on_w))
        reduced, first = weights @ on_z
        first += first_stage
        change = (np.sum(first * reduced, axis=1) / (strength := np.sum(first**2, axis=1)))[:, None]
        own, fitted = first @ on_z.swapaxes(1, 2), weights @ on_w
        scores = weights * (own[0] - change * own[1])
        scores -= change * (first @ np.tensordot(first_stage, self.on_z[2:], 1).T)
        fitted = fitted[0] - change * fitted[1]
        for instrument, sums in zip(first.T, self.z_on_w, strict=True):
            scores -= (instrument[:, None] * fitted) @ sums.T
        return ratio(change[:, 0] * strength, np.linalg.norm(scores, axis=1))


def _on_effects(run: Estimation, variables: Array, clusters: Indices) -> tuple[Array, Array]:
    """Further columns of `on_w` and `z_on_w`, for absorbed effects that cut across the clusters."""
    problem, count = run.problem, int(clusters.max()) + 1
    effects = sorted(problem.absorbed_effects("wild_bootstrap"), key=lambda own: -own.size)
    crossing = [own for own in effects if not is_nested(own.codes, clusters)]
    if not crossing:
        return np.zeros((variables.shape[1], count, 0)), np.zeros(
            (variables.shape[1] - 2, count, 0)
        )
    if (size := sum(own.size for own in crossing)) * count * (variables.shape[1] - 2) > _MOST_SUMS:
        raise LimitError(
            f"wild_bootstrap cannot clear {size:,} absorbed effects that cut across {count:,} "
            "clusters or rows. Cluster so that the finest effect is nested in the clusters."
        )
    weights = problem.sample("wild_bootstrap").weights
    masses = np.ones(len(clusters)) if weights is None else weights
    dummies = sparse.hstack(
        [own.dummies(masses / masses.sum() ** 0.5) for own in crossing], format="csr"
    )
    values = by_rows(problem.rows(), lambda block: block.values(variables))
    sums = [Effect.of(clusters).dummies(own).T @ dummies for own in values]
    left, sizes, right = np.linalg.svd(sparse.vstack(sums[2:]).toarray(), full_matrices=False)
    used = sizes > CANCELLED
    solved = _solved(effects, crossing, weights, right[used].T)
    return np.array([own @ solved for own in sums]), (left * sizes)[:, used].reshape(
        len(sums) - 2, count, used.sum()
    )


def _solved(
    effects: Sequence[Effect], crossing: Sequence[Effect], weights: Array | None, right: Array
) -> Array:
    """The `crossing` effects' coefficients, if their sums are `right` and the others' zero."""
    normal = NormalEquations.of(effects, np.ones((len(effects[0].codes), 1)), weights)
    parts = dict(
        zip(crossing, np.split(right, np.cumsum([own.size for own in crossing])[:-1]), strict=True)
    )
    sums = []
    for effect, constant in zip(effects, normal.sums, strict=True):
        values = parts.get(effect, np.zeros((effect.size, right.shape[1])))
        values = values.reshape(*constant.values.shape[:2], right.shape[1])
        sums.append(Keyed(constant.ids, np.dstack([constant.values, values])))
    tables = replace(
        normal, sums=sums, squares=np.append(normal.squares, np.ones(right.shape[1]))
    ).solve()[0]
    pairs = zip(effects, tables, strict=True)
    return np.vstack(
        [t[..., 1:].reshape(own.size, right.shape[1]) for own, t in pairs if own in parts]
    )


@dataclass(frozen=True)
class Bootstrap:
    """The test of any null, with fixed `draws` of the `weights`."""

    sums: ClusterSums
    weights: Array
    draws: Indices
    symmetric: bool

    def statistic(self, null: float) -> float:
        return float(self.sums.statistics(null, np.ones((1, self.draws.shape[1])))[0])

    def pvalue(self, null: float) -> float:
        """Ties do not count, as in boottest."""
        width, observed = self.draws.shape[1] + self.sums.on_w.shape[2], self.statistic(null)
        batches = np.array_split(
            self.draws, min(1 + len(self.draws) * width // _AT_ONCE, len(self.draws))
        )
        drawn = np.concatenate([self.sums.statistics(null, self.weights[own]) for own in batches])
        tie = CANCELLED * max(abs(observed), 1)
        if self.symmetric:
            return float(np.mean(np.abs(drawn) > abs(observed) + tie))
        return 2 * float(min(np.mean(drawn > observed + tie), np.mean(drawn < observed - tie)))

    def accepted(self, alpha: float) -> Intervals:
        def accepts(nulls: Array) -> Mask:
            return np.array(list(map(self.pvalue, nulls))) > alpha

        # The t-ratio is linear in the null, with one over the error for slope.
        step = math.sqrt(self.sums.gram[0, 0] / self.sums.gram[1, 1]) or SINGULAR
        error = step / (abs(self.statistic(self.sums.estimate - step)) or 1)
        return inverted(accepts, [self.sums.estimate], [2 * error], _BISECTIONS)
