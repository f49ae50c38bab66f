"""Designs in several variables: a family drawn at random, and named ones from the field."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special

import npiv_bilinear as nb

from .families import Sample, clustered

Function = Callable[..., np.ndarray]


class Surfaces:
    """y = h(x, w) + u, with bends, interactions, and confounding that varies with a control."""

    bends: tuple[Function, ...] = (
        lambda t: t,
        lambda t: np.hypot(t, 0.7),
        lambda t: 2 * special.expit(3 * t),
        lambda t: np.sin(1.3 * t + 0.5),
        lambda t: 2 * np.exp(-((t - 0.3) ** 2)),
    )
    products: tuple[Function, ...] = (
        lambda a, b: 0 * a,
        lambda a, b: a * np.tanh(b),
        lambda a, b: np.hypot(a - b, 1),
        lambda a, b: np.arcsinh(a) * np.maximum(b, 0),
        lambda a, b: np.cos(a - b / 2),
    )
    scales: tuple[Function, ...] = (
        lambda s: s,
        lambda s: np.sinh(0.7 * s),
        lambda s: 4 * special.expit(s) - 2,
        lambda s: np.round(1.5 * s) / 1.5,
        lambda s: 1.0 * (s > -0.3),
    )

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([4, seed])
        self.names = [f"w{i}" for i in range(rng.choice([1, 2, 3, 5]))]
        self.scale = {name: self.scales[rng.integers(5)] for name in self.names}
        self.bend = {name: self.bends[rng.integers(5)] for name in ("x", *self.names)}
        self.size = {name: rng.normal(0, 0.7) for name in self.bend}
        self.with_x, self.among = (self.products[i] for i in rng.integers(5, size=2))
        self.interaction, self.strength = rng.normal(0, 0.5), rng.uniform(0.4, 0.8)
        self.confounding = rng.uniform(-0.8, 0.8), rng.choice([0, 0.3]), rng.choice([0, 0.3])
        self.binary, self.cluster = rng.random() < 0.25, rng.choice([1, 1, 15])

    def h(self, rows: pd.DataFrame) -> np.ndarray:
        main = sum(self.size[name] * bend(rows[name]) for name, bend in self.bend.items())
        pairs = self.with_x(rows.x, rows.w0) + self.among(rows.w0, rows[self.names[-1]])
        return np.asarray(main + self.interaction * pairs)

    def rows(self, rng: Generator, n: int) -> pd.DataFrame:
        group, shape = np.arange(n) // self.cluster, (4 + len(self.names), n)
        shocks = 0.5 * rng.normal(size=shape)[:, group] + np.sqrt(0.75) * rng.normal(size=shape)
        (z, v, e, common), own = shocks[:4], 0.4 * shocks[3] + 0.9 * shocks[4:]
        data = pd.DataFrame({k: self.scale[k](s) for k, s in zip(self.names, own, strict=True)})
        z = z + 0.3 * np.cos(2 * data.w0)
        x = self.strength * z + np.sqrt(1 - self.strength**2) * v + 0.2 * common
        data = data.assign(
            z=z, x=1.0 * (x > 0) if self.binary else x, group=group, high=own[0] > 0.4
        )
        line, bend, varying = self.confounding
        u = (line + varying * np.tanh(own[0])) * v + bend * (v**2 - 1) / np.sqrt(2) + 0.6 * e
        return data.assign(y=self.h(data) + u)

    def draw(self, rng: Generator, n: int, term: str) -> Sample:
        """With ``smooth`` of all the variables, or with a ``spline`` of each."""
        data, many = self.rows(rng, n), self.rows(np.random.default_rng(0), 100_000)
        high, low = (1.0, 0.0) if self.binary else (many.x + 1e-5, many.x - 1e-5)
        effects = (self.h(many.assign(x=high)) - self.h(many.assign(x=low))) / np.mean(high - low)
        kind = partial(nb.AverageDerivative, "x")
        if self.binary:
            kind = partial(nb.Contrast, {"x": 1}, {"x": 0})
        # Additive splines give a binary treatment one effect, and refuse a subgroup.
        where = None if self.binary and term == "spline" else "high"
        targets = {"average": kind(), "subgroup": kind(where=where)}
        truths = {"average": effects.mean(), "subgroup": effects[many.high].mean()}
        w = ", ".join(self.names)
        formula = f"y ~ [smooth(x, {w}) ~ smooth(z, {w})]"
        if term == "spline":
            *w, x, z = (
                f"spline({k})" if data[k].nunique() > 2 else k for k in (*self.names, "x", "z")
            )
            formula = f"y ~ {' + '.join(w)} + [{x} ~ {z}]"
        options = clustered("group") if self.cluster > 1 else {}
        return Sample(data, formula, targets, truths, {}, options)


@dataclass(frozen=True)
class Named:
    """A sample with the regressor x, instruments z... and controls w..., and `new` rows with h."""

    data: pd.DataFrame
    slope: float
    new: pd.DataFrame | None = None

    def columns(self, letter: str) -> list[str]:
        return [name for name in self.data if name.startswith(letter)]


def demand(rng: Generator, n: int = 1000, noise: float = 1) -> Named:
    """Hartford et al. (2017): x is the price, w0 the time of year, and w1 the type of customer."""

    def season(t: np.ndarray) -> np.ndarray:
        return (t - 5) ** 4 / 300 + 2 * np.exp(-4 * (t - 5) ** 2) + t / 5 - 4

    def sales(rows: pd.DataFrame) -> np.ndarray:
        return 100 - 2 * rows.x + (10 + rows.x) * rows.w1 * season(rows.w0)

    z, v, e = rng.normal(size=(3, n))
    data = pd.DataFrame({"z": z, "w0": rng.uniform(0, 10, n), "w1": rng.integers(1, 8, n)})
    data["x"] = 25 + (z + 3) * season(data.w0) + v
    axes = {"x": np.linspace(10, 25, 20), "w0": np.linspace(0, 10, 20), "w1": range(1, 8)}
    new = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    slope = 4 * season(np.linspace(0, 10, 100_001)).mean() - 2
    y = sales(data) + noise * (v + np.sqrt(3) * e) / 2
    return Named(data.assign(y=y), slope, new.assign(h=sales))


def absolute_value(rng: Generator, n: int = 2000) -> Named:
    """Bennett, Kallus and Schnabel (2019)."""
    (z0, z1), (u, v, e) = rng.uniform(-3, 3, (2, 2 * n)), rng.normal(size=(3, 2 * n))
    x = z0 + u + v / 10
    data = pd.DataFrame({"y": np.abs(x) + 2 * u + e / 10, "x": x, "z0": z0, "z1": z1})
    return Named(data[:n], 0.0, data[n:].assign(h=np.abs(x[n:])))


def signed_log(rng: Generator, n: int = 400) -> Named:
    z, v, e = rng.normal(size=(3, 100_000))
    h = np.sign(z + v - 1) * np.log1p(np.abs(z + v - 1))
    data = pd.DataFrame({"y": h + (v + np.sqrt(3) * e) / 2, "x": z + v, "z": z})
    return Named(data[:n], np.mean(1 / (1 + np.abs(z + v - 1))), data.assign(h=h)[-2000:])


def cubic(rng: Generator, n: int = 2000) -> Named:
    """A polynomial, which a sieve of polynomials holds exactly."""
    z, v, e = rng.normal(size=(3, 2 * n))
    x = 0.8 * z + 0.6 * v
    data = pd.DataFrame({"y": x**3 / 3 - x + 0.5 * (v + e), "x": x, "z": z})
    return Named(data[:n], 0.0, data.assign(h=x**3 / 3 - x)[n:])


def partially_linear(rng: Generator, f: Function, count: int = 4, n: int = 2000) -> Named:
    """A binary instrument that is valid only given `f` of the controls. The effect is 1."""
    w, (v, e) = rng.normal(size=(count, n)), rng.normal(size=(2, n))
    z = 1.0 * (rng.logistic(size=n) < f(w))
    x = 1.0 * (v + w[0] / 4 + 1.6 * z > 0.8)
    y = x + f(w) / 2 + w[:3].sum(axis=0) / 2 + (v + e) / np.sqrt(2)
    return Named(pd.DataFrame(w.T).add_prefix("w").assign(y=y, x=x, z=z), 1.0)


CURVES: dict[str, Callable[[Generator], Named]] = {
    "demand, n = 1,000": demand,
    "demand with noise, n = 5,000": partial(demand, n=5000, noise=158),
    "absolute value, n = 2,000": absolute_value,
    "signed logarithm, n = 400": signed_log,
    "cubic, n = 2,000": cubic,
}
EFFECTS: dict[str, Callable[[Generator], Named]] = {
    "linear controls": partial(partially_linear, f=lambda w: w[1] - w[2] / 2),
    "a product": partial(partially_linear, f=lambda w: w[0] * w[1]),
    "bends in 3 of 20 controls": partial(
        partially_linear, f=lambda w: np.abs(w[0]) + np.sin(2 * w[1]) - w[2] ** 2 / 2, count=20
    ),
    "a tree of steps": partial(
        partially_linear, f=lambda w: 3.0 * np.where(w[0] > 0, w[1] > 0.5, w[2] < -0.3) - 1
    ),
    "a dense index": partial(partially_linear, f=lambda w: 1.5 * np.cos(w.sum(axis=0))),
}
