"""The evidence against each equation having a solution, and the reach of each target."""

from __future__ import annotations

import numpy as np
from scipy import special

from ..blocks import Array, Block, Mask
from ..estimation.estimators import Spectral
from ..estimation.filters import Filter
from ..estimation.nuisances import outcome_scores
from ..estimation.system import System, Targets
from ..linalg.spaces import RightHandSide
from .covariance import Pending
from .hypothesis import SINGULAR, HypothesisTest, quadratic_form, too_few_clusters
from .sums import MOST_ENTRIES, Meat, Products, Request


def _test(mean: Array, moment: Array, meat: Meat, nobs: int) -> HypothesisTest:
    df, norm = len(mean), float(np.linalg.norm(mean))
    if reason := too_few_clusters(meat, df):
        return HypothesisTest.undefined(df, reason, norm)
    statistic = nobs * quadratic_form(mean, moment)
    if np.isnan(statistic):
        return HypothesisTest.undefined(df, SINGULAR, norm)
    return HypothesisTest.chi2(statistic, df, norm)


def primary_test(system: System, rank: int, outcome: RightHandSide) -> Pending[HypothesisTest]:
    """Is r⊥ = 0? Hansen's J in the linear case."""
    operator = system.operator
    beyond = operator.left.functions[:, rank:]
    if not beyond.shape[1]:
        reason = "no instrument is left over to test with"
        return Pending.ready(HypothesisTest.undefined(0, reason, 0.0))
    mean = operator.left.coordinates(outcome)[rank:]
    residual = outcome.less(Spectral(operator, Filter(rank), outcome).fitted)
    assert residual.function is not None
    if residual.raw is not None:
        request = Request(lambda block: outcome_scores(block, residual, beyond))
    elif system.moments.vanishes(residual.function):
        reason = "the model fits the outcome exactly"
        return Pending.ready(HypothesisTest.undefined(len(mean), reason, 0.0))
    else:
        request = Request(Products.of(system.moments, beyond, residual.function))
    nobs = system.moments.nobs
    return Pending([request], lambda meats: _test(mean, meats[0].plain, meats[0], nobs))


def secondary_tests(system: System, rank: int, targets: Targets) -> Pending[list[HypothesisTest]]:
    """Is a⊥ = 0, for each target?"""
    operator = system.operator
    beyond = operator.right.functions[:, rank:]
    if not beyond.shape[1]:
        reason = "the instruments reach every direction"
        return Pending.ready([HypothesisTest.undefined(0, reason, 0.0)] * len(targets))
    means = targets.means.T @ beyond
    if means.size > MOST_ENTRIES:
        reason = "there are too many targets to test at once; name fewer"
        norms = np.linalg.norm(means, axis=1)
        return Pending.ready([HypothesisTest.undefined(means.shape[1], reason, n) for n in norms])
    dual = Spectral(operator, Filter(rank), system.outcome).dual(targets.means)
    products = Products(beyond, -dual)

    def score(block: Block) -> Array:
        scores = products(block)
        for target, place in enumerate(targets.rows):
            if place < 0:
                scores[target] += means[target][:, None]
            else:
                scores[target] += block.functionals[place].apply(beyond) / targets.shares[target]
        return scores

    def finish(meats: list[Meat]) -> list[HypothesisTest]:
        pairs = zip(means, meats[0].plain, strict=True)
        return [_test(mean, moment, meats[0], system.moments.nobs) for mean, moment in pairs]

    return Pending([Request(score, "blocks")], finish)


def unreached(system: System, spectral: Filter, functionals: Array) -> Array:
    """‖a⊥‖ for each functional."""
    coordinates = system.operator.right.coordinates(RightHandSide(functionals))
    shares = spectral.shares(system.operator.singular_values)[0]
    coordinates[: len(shares)] *= 1 - shares[:, None]
    return np.linalg.norm(coordinates, axis=0)


def _sizes(system: System, functionals: Array) -> tuple[Array, Array]:
    """‖a‖² net of the controls, and whole."""
    operator, load = system.operator, RightHandSide(functionals)
    net = np.sum(operator.right.coordinates(load) ** 2, axis=0)
    return net, net + np.sum(operator.controls.coordinates(load) ** 2, axis=0)


def needs_instruments(system: System, functionals: Array) -> Mask:
    """Whether each functional leans on the endogenous terms more than chance explains."""
    net, whole = _sizes(system, functionals)
    return net * system.free_rows > special.chdtri(system.operator.right.size, 0.01) * whole


def reach(system: System, spectral: Filter, functionals: Array) -> Array:
    """1 − ‖a⊥‖²/‖a‖² for each functional.

    The controls' share of a is always reached and could hide the rest. So it leaves the
    denominator of every functional that `needs_instruments`.
    """
    size = np.where(needs_instruments(system, functionals), *_sizes(system, functionals))
    missing = unreached(system, spectral, functionals) ** 2
    return np.clip(1 - missing / np.where(size > 0, size, 1), 0, 1)
