"""Tests of some endogenous coefficients, with the others free, that survive weak instruments.

They are the subvector Anderson-Rubin test, and Moreira's conditional likelihood ratio (CLR). Each
works with mixes θ of the outcomes of `standard_regression`. A null hypothesis is a subspace of
those, which holds the infinite values of the free coefficients too.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from scipy import optimize, special

from ..blocks import Array, Indices, Mask, ratio
from ..covariance.kinds import Homoskedastic
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending, UnitCount
from ..covariance.variance import Variance
from ..estimation import Estimation
from ..inference.inversion import Intervals, inverted
from ..linalg.equations import Equations
from ..tolerances import SINGULAR
from .anderson_rubin import standard_regression
from .hypothesis import HypothesisTest
from .instrument_regression import Regression

_NODES, _BISECTIONS = 128, 24
# The least statistic is sought from the best few of this many mixes for each free coefficient.
_MIXES, _STARTS, _STEPS, _STEP_LENGTHS = 48, 4, 8, (0, 0.1, 0.4, 1, 2.5)


@cache
def _quadrature() -> tuple[Array, Array]:
    nodes, weights = special.roots_legendre(_NODES)
    return (nodes + 1) * math.pi / 4, weights


def clr_pvalue(statistic: Array, strength: Array, df: int) -> Array:
    """Given the `strength` of the first stage under the null, with `df` spare instruments."""
    statistic = np.maximum(statistic, np.finfo(float).tiny)
    if df == 1:
        return special.chdtrc(1, statistic)
    (angles, weights), top = _quadrature(), (statistic * (statistic + strength))[..., None]
    tails = special.chdtrc(
        df, top / (statistic[..., None] + strength[..., None] * np.sin(angles) ** 2)
    )
    weights = weights * np.cos(angles) ** (df - 2)
    return tails @ weights / weights.sum()


@dataclass(frozen=True)
class ScoreTests:
    """What both kinds of test share. `origin` and `unit` are as `standard_regression` has them."""

    slopes: Array
    origin: Array
    unit: Array

    def _df(self, tested: int) -> int:
        return len(self.slopes) - (len(self.origin) - tested)

    def _null(self, places: Indices, values: Array) -> Array:
        """For each row of `values`, an orthonormal basis of the mixes at which they hold."""
        units = np.broadcast_to(self.unit[places], (*values.shape, len(self.unit)))
        normals = np.concatenate([(values - self.origin[places])[..., None], units], axis=-1)
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        return np.linalg.svd(normals)[2][..., len(places) :, :].swapaxes(-1, -2)

    def _least(self, bases: Array) -> Array:
        raise NotImplementedError

    def anderson_rubin(self, places: Indices, values: Array) -> HypothesisTest:
        return HypothesisTest.chi2(
            self._least(self._null(places, values[None]))[0], self._df(len(places))
        )

    def anderson_rubin_set(self, place: int, alpha: float) -> Intervals:
        raise NotImplementedError

    def _clr(self, place: int, values: Array) -> tuple[Array, Array]:
        """The statistic and its p-value."""
        raise NotImplementedError

    def clr(self, place: int, value: float) -> HypothesisTest:
        statistic, pvalue = self._clr(place, np.array([value]))
        return HypothesisTest(float(statistic[0]), self._df(1), float(pvalue[0]), family="CLR")

    def clr_set(self, place: int, alpha: float) -> Intervals:
        raise NotImplementedError


@dataclass(frozen=True)
class HomoskedasticTests(ScoreTests):
    """A mix's statistic is `free` times its explained squares over its residual ones."""

    free: int

    def _roots(self, slopes: Array) -> Array:
        shares = np.clip(np.linalg.eigvalsh(slopes.swapaxes(-1, -2) @ slopes), 0, 1 - SINGULAR)
        return self.free * shares / (1 - shares)

    def _least(self, bases: Array) -> Array:
        return self._roots(self.slopes @ bases)[:, 0]

    def _at_most(self, place: int, critical: float) -> Intervals:
        """The values whose least statistic is at most `critical`: a quadratic inequality."""
        form = self.slopes.T @ self.slopes - critical / (self.free + critical) * np.eye(
            len(self.unit) + 1
        )
        if (negative := np.count_nonzero(np.linalg.eigvalsh(form) <= 0)) != 1:
            return [(-math.inf, math.inf)] if negative else []
        # A plane meets the cone θ'Qθ ≤ 0 if and only if its normal n has n'Q⁻¹n ≥ 0.
        inverse, unit = np.linalg.inv(form), self.unit[place]
        square, linear, constant = (
            inverse[0, 0],
            inverse[0, 1:] @ unit,
            unit @ inverse[1:, 1:] @ unit,
        )
        if (discriminant := linear**2 - square * constant) <= 0:
            return [(-math.inf, math.inf)]
        ends = self.origin[place] + (np.array([-1, 1]) * discriminant**0.5 - linear) / square
        low, high = sorted(ends.tolist())
        return [(low, high)] if square < 0 else [(-math.inf, low), (high, math.inf)]

    def anderson_rubin_set(self, place: int, alpha: float) -> Intervals:
        return self._at_most(place, special.chdtri(self._df(1), alpha))

    def _of_root(self, root: Array) -> tuple[Array, Array]:
        first, second = self._roots(self.slopes)[:2]
        statistic = np.maximum(root - first, 0)
        return statistic, clr_pvalue(statistic, np.maximum(second - statistic, 0), self._df(1))

    def _clr(self, place: int, values: Array) -> tuple[Array, Array]:
        return self._of_root(self._least(self._null(np.array([place]), values[:, None])))

    def clr_set(self, place: int, alpha: float) -> Intervals:
        """The p-value falls as the least root grows, and that lies between the first two."""
        first, second = self._roots(self.slopes)[:2]

        def excess(root: float) -> float:
            return float(self._of_root(np.array([root]))[1][0]) - alpha

        if excess(second) >= 0:
            return [(-math.inf, math.inf)]
        return self._at_most(place, optimize.brentq(excess, first, second))


@dataclass(frozen=True)
class RobustTests(ScoreTests):
    """A mix's statistic is j'V⁻¹j for its slopes j, where V takes the mix itself for residual."""

    variance: Array
    count: UnitCount

    @cached_property
    def _blocks(self) -> Array:
        """By outcome, instrument, outcome and instrument. Any negative part is taken for zero."""
        values, vectors = np.linalg.eigh(self.variance)
        matrix = vectors * np.maximum(values, SINGULAR * values[-1]) @ vectors.T
        return matrix.reshape(self.slopes.shape[::-1] * 2)

    def _moments(self, mixes: Array) -> tuple[Array, Array, Array]:
        """j, its covariance with each outcome's slopes, and V."""
        crosses = np.tensordot(mixes, self._blocks, (-1, 2))
        return mixes @ self.slopes.T, crosses, np.einsum("...a,...aij->...ij", mixes, crosses)

    def _statistic(self, mixes: Array) -> Array:
        means, _, variances = self._moments(mixes)
        return np.sum(means * np.linalg.solve(variances, means[..., None])[..., 0], axis=-1)

    def _minimised(self, bases: Array) -> tuple[Array, Array]:
        """The least statistic in each subspace, with its mix. A local minimum would over-reject."""
        size = bases.shape[-1]
        draws = np.random.default_rng(0).standard_normal((_MIXES * size * (size - 1), size))
        explained = self.slopes @ bases
        homoskedastic = np.linalg.eigh(explained.swapaxes(1, 2) @ explained)[1].swapaxes(1, 2)
        points = np.concatenate(
            [np.broadcast_to(draws, (len(bases), *draws.shape)), homoskedastic], 1
        )
        points /= np.linalg.norm(points, axis=-1, keepdims=True)
        best = np.argsort(self._statistic(points @ bases.swapaxes(1, 2)), axis=1)[:, :_STARTS]
        points = np.take_along_axis(points, best[..., None], 1)
        for _ in range(_STEPS if size > 1 else 0):
            points = self._step(points, bases)
        mixes = points @ bases.swapaxes(1, 2)
        statistics = self._statistic(mixes)
        return statistics.min(axis=1), mixes[np.arange(len(bases)), statistics.argmin(axis=1)]

    def _step(self, points: Array, bases: Array) -> Array:
        """Gauss and Newton's on the sphere, at the best of a few lengths."""
        means, crosses, variances = self._moments(points @ bases.swapaxes(1, 2))
        weights = np.linalg.solve(variances, means[..., None])
        slopes = (self.slopes.T - (crosses @ weights[:, :, None])[..., 0]).swapaxes(-1, -2) @ bases[
            :, None
        ]
        curvature = slopes.swapaxes(-1, -2) @ np.linalg.solve(variances, slopes)
        size = np.einsum("...ii", curvature)[..., None, None] + SINGULAR
        curvature += size * (
            points[..., None] * points[..., None, :] + SINGULAR * np.eye(points.shape[-1])
        )
        step = np.linalg.solve(curvature, slopes.swapaxes(-1, -2) @ weights)[..., 0]
        trials = points - np.reshape(_STEP_LENGTHS, (-1, 1, 1, 1)) * step
        trials /= np.linalg.norm(trials, axis=-1, keepdims=True)
        best = self._statistic(trials @ bases.swapaxes(1, 2)).argmin(axis=0)
        return np.take_along_axis(trials, best[None, ..., None], 0)[0]

    def _least(self, bases: Array) -> Array:
        return self._minimised(bases)[0]

    def _inverted(self, place: int, accepts: partial[Mask]) -> Intervals:
        """On a grid about the best mix, in units of its error, and on one in the data's units."""
        (mix,), unit = self._minimised(np.eye(len(self.unit) + 1)[None])[1], self.unit[place]
        centre = self.origin[place] - unit @ mix[1:] / (mix[0] or SINGULAR)
        dual = np.linalg.pinv(self.slopes[:, 1:]).T @ unit
        error = np.sqrt(dual @ self._moments(mix)[2] @ dual) / max(abs(mix[0]), SINGULAR)
        scales = [float(error), float(np.linalg.norm(unit))]
        return inverted(accepts, [centre, self.origin[place]], scales, _BISECTIONS)

    def _accepts(self, place: int, alpha: float, values: Array) -> Mask:
        least = self._least(self._null(np.array([place]), values[:, None]))
        return least <= special.chdtri(self._df(1), alpha)

    def anderson_rubin_set(self, place: int, alpha: float) -> Intervals:
        return self._inverted(place, partial(self._accepts, place, alpha))

    def _clr(self, place: int, values: Array) -> tuple[Array, Array]:
        """Kleibergen's, for one regressor. Any mix but the null's serves for x."""
        mixes = self._null(np.array([place]), values[:, None])[..., 0]
        others = mixes[:, ::-1] * (1, -1)
        (means, crosses, variances), (slopes, _, own) = self._moments(mixes), self._moments(others)
        cross, inverse = np.einsum("na,naij->nij", others, crosses), np.linalg.inv(variances)
        net = slopes - np.einsum("nij,nj->ni", cross @ inverse, means)

        def form(left: Array, matrix: Array, right: Array) -> Array:
            return np.einsum("ni,nij,nj->n", left, matrix, right)

        whole, score = (
            form(means, inverse, means),
            ratio(form(means, inverse, net) ** 2, form(net, inverse, net)),
        )
        strength = np.abs(
            form(net, np.linalg.pinv(own - cross @ inverse @ cross.swapaxes(1, 2)), net)
        )
        gap = whole - strength
        root = np.sqrt(gap**2 + 4 * score * strength)
        # The second form is the first without its cancellation under a strong first stage.
        statistic = np.where(gap > 0, (gap + root) / 2, ratio(2 * score * strength, root - gap))
        return statistic, clr_pvalue(statistic, strength, len(self.slopes))

    def _clr_accepts(self, place: int, alpha: float, values: Array) -> Mask:
        return self._clr(place, values)[1] >= alpha

    def clr_set(self, place: int, alpha: float) -> Intervals:
        return self._inverted(place, partial(self._clr_accepts, place, alpha))


def score_tests(equations: Equations, covariance: Covariance) -> Pending[ScoreTests | str]:
    """The answer is a reason in words where they are undefined."""
    if isinstance(standard := standard_regression(equations), str):
        return Pending.ready(standard)
    (regression, origin, unit), dependence = standard, covariance.dependence
    if isinstance(dependence, Homoskedastic):
        return Pending.ready(
            HomoskedasticTests(regression.slopes, origin, unit, regression.df_resid)
        )
    imposed = Regression(equations, regression.instruments, regression.outcomes, imposed=True)

    def finish(variance: Variance) -> ScoreTests | str:
        if variance.count.least <= (count := len(imposed.slopes)):
            return variance.count.too_few(f"{count} instrument(s)")
        return RobustTests(imposed.slopes, origin, unit, variance.matrix, variance.count)

    if covariance.rule.allows_for_leverage:
        return imposed.with_leverage(covariance).then(lambda pair: finish(pair[0]))
    return dependence.meat(imposed.score).then(finish)


def own_score_tests(run: Estimation) -> Pending[ScoreTests | str]:
    return score_tests(run.equations, run.covariance)
