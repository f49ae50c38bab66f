"""Linear designs whose layout strains the error. The one instrument is strong in all of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import signal

import npiv_bilinear as nb

from .families import Sample, clustered


def _sample(
    z: np.ndarray,
    shocks: np.ndarray,
    options: dict[str, Any],
    absorb: list[str] | None = None,
    **columns: np.ndarray,
) -> Sample:
    v, e = shocks
    data = pd.DataFrame({"y": z + 1.6 * v + 0.8 * e, "x": z + v, "z": z, **columns})
    targets = {"coefficient": nb.Coefficient("x")}
    return Sample(data, "y ~ [x ~ z]", targets, {"coefficient": 1.0}, {"absorb": absorb}, options)


def _by_cluster(rng: Generator, cluster: np.ndarray) -> np.ndarray:
    """Two shocks, of whose variance half is the cluster's."""
    common = rng.normal(size=(2, cluster.max() + 1))[:, cluster]
    return (common + rng.normal(size=common.shape)) / np.sqrt(2)


def _pairs(rng: Generator) -> Sample:
    school = np.repeat(np.arange(40), 20)
    z, shocks = 3.0 * (school % 2), _by_cluster(rng, school)
    return _sample(z, shocks, clustered("school"), ["pair"], school=school, pair=school // 2)


def _reform(rng: Generator, states: int, spread: float) -> Sample:
    """A third of the states adopt a reform, whose effect differs between them by `spread`."""
    sizes = np.ceil(rng.lognormal(1.5, 0.7, states)).astype(int)
    state = np.repeat(np.arange(states), 6 * sizes)
    year = np.arange(len(state)) % 6
    reformed, shocks = (state % 3 == 0) & (year >= 3), rng.normal(size=(2, len(state)))
    shocks[1] += spread * rng.normal(size=states)[state] * reformed
    options, effects = clustered("state"), ["state", "year"]
    return _sample(3.0 * reformed, shocks, options, effects, state=state, year=year)


def _movers(rng: Generator) -> Sample:
    """With workers' effects, only those who move compare firms, and they tie firms together."""
    worker = np.repeat(np.arange(600), 3)
    firm = np.where(rng.random(1800) < 0.1, rng.integers(40, size=1800), worker % 40)
    z, shocks = 2 * rng.normal(size=40)[firm], _by_cluster(rng, firm)
    return _sample(z, shocks, clustered("firm"), ["worker"], worker=worker, firm=firm)


def _persistent(rng: Generator) -> Sample:
    series = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(3, 150)))[:, 50:]
    return _sample(3 * series[0], series[1:], {"cov_type": "HAC"})


def _news(rng: Generator) -> Sample:
    """A local projection over eight quarters, on news that comes in a few wars."""
    z, wars = np.zeros(500), rng.choice(np.arange(20, 460), 3)
    for start in wars:
        z[start + rng.choice(20, 5)] += rng.normal(size=5) * rng.lognormal(3, 0.5, 5)
    shocks = signal.lfilter(np.ones(8) / 5, [1, -0.5], rng.normal(size=(2, 540)))[:, 40:]
    return _sample(z + rng.normal(size=500), shocks, {"cov_type": "HAC"})


def _borders(rng: Generator) -> Sample:
    """Pairs of counties face each other across the borders of 24 states in a ring."""
    pair, side = np.divmod(np.arange(240), 2)
    state = (pair + side) % 24
    z, shocks = 3 * rng.normal(size=24)[state], _by_cluster(rng, state)
    return _sample(z, shocks, clustered("state"), ["pair"], pair=pair, state=state)


def _referrals(rng: Generator) -> Sample:
    """Most of each town's patients go to its own hospital."""
    town = np.repeat(np.arange(30), 25)
    hospital = np.where(rng.random(750) < 0.2, rng.integers(30, size=750), town)
    z, shocks = 3 * rng.normal(size=30)[hospital], _by_cluster(rng, hospital)
    return _sample(z, shocks, clustered("hospital"), ["town"], town=town, hospital=hospital)


def _villages(rng: Generator) -> Sample:
    """Five of 30 villages of unequal sizes are treated, each with its own effect."""
    village = np.repeat(np.arange(30), np.ceil(rng.lognormal(2.5, 0.6, 30)).astype(int))
    treated, shocks = village < 5, _by_cluster(rng, village)
    shocks[1] += rng.normal(size=30)[village] * treated
    return _sample(5.0 * treated, shocks, clustered("village"), village=village)


LAYOUTS: dict[str, Callable[[Generator], Sample]] = {
    "20 pairs of schools, with the pairs absorbed": _pairs,
    "a reform in 3 of 9 states": partial(_reform, states=9, spread=0),
    "the same, with an effect that differs by state": partial(_reform, states=9, spread=1),
    "a reform in 15 of 45 states": partial(_reform, states=45, spread=0),
    "the same, with an effect that differs": partial(_reform, states=45, spread=1),
    "40 firms as clusters, with workers absorbed": _movers,
    "100 periods with autocorrelation 0.8, and the default lags": _persistent,
    "500 quarters, of which a few carry the instrument": _news,
    "pairs of counties across the borders of 24 states": _borders,
    "30 hospitals as clusters, with towns absorbed": _referrals,
    "5 treated villages of 30, whose effects differ": _villages,
}
