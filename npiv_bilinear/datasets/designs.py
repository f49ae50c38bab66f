"""Data-generating processes whose targets are known.

Each takes the number of rows, a generator and the size of its violation, and gives the columns
and the target's true values. z is an instrument, x a regressor, and v the noise in x that also
enters y.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import signal, special

from ..blocks import Array
from ..functionals import AverageDerivative, Contrast, LinearFunctional, Mean, Shift


class Truths(NamedTuple):
    """The paper's Ψ, and the target's value for the causal response that made the outcome."""

    estimand: float
    structural: float


Draw = tuple[dict[str, Any], Truths]


@dataclass(frozen=True)
class SimulationDesign:
    """A simulated design.

    Attributes
    ----------
    description : str
    kind : {"strong", "weak", "many"}
        Whether the instruments reach the target, leave part of it below the noise, or are many.
    violates : bool
        Whether the design has a violation of its own, which the dial then scales.
    curve : callable, optional
        The structural function of x, at the default violation.
    """

    description: str
    draw: Callable[[int, Generator, float], Draw]
    formula: str
    target: LinearFunctional
    kind: str = "strong"
    violates: bool = False
    weights: str | None = None
    fit_options: Mapping[str, Any] = field(default_factory=dict)
    curve: Callable[[Array], Array] | None = None


def _both(value: float) -> Truths:
    """The truths of a design whose instruments identify the structural value."""
    return Truths(value, value)


def _wave(x: Array) -> Array:
    return np.sin(x) + x * x / 4


def _cosines(x: Array, sizes: tuple[float, ...] = (1, 1 / 2, 1 / 4)) -> Array:
    return np.cos(np.pi * np.outer(x, [1, 2, 3])) @ sizes


def _wiggle(x: Array) -> Array:
    return np.sin(1.5 * x)


def _logarithm(x: Array) -> Array:
    return 1000 + 2 * np.log(x)


def _mix(z: Array, v: Array, correlation: float) -> Array:
    return correlation * z + np.sqrt(1 - correlation**2) * v


def _normal_density(x: Array, mean: float = 0, sd: float = 1) -> Array:
    return np.exp(-(((x - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))


# E[wave(x + 1/2) − wave(x)] for a standard normal x.
_WAVE_SHIFT = _both(np.sin(0.5) / np.sqrt(np.e) + 1 / 16)


@cache
def _two_classes(gap: float, first_sd: float, second_sd: float) -> tuple[float, float]:
    """For x normal at ±gap in two equal classes, the least-norm h is linear in p = P(class | x).

    Gives the mean slope of the h whose class means differ by 1, and how much those of wave differ.
    """
    x, step = np.linspace(-10, 10, 40_001, retstep=True)
    low, high = _normal_density(x, -gap, first_sd), _normal_density(x, gap, second_sd)
    p = high / (low + high)
    slope = np.sum(np.gradient(p, step) * (low + high) / 2) / np.sum(p * (high - low))
    return float(slope), float(np.sum(_wave(x) * (high - low)) * step)


def _several_lates(n: int, rng: Generator, size: float) -> Draw:
    z, resistance = rng.integers(4, size=n), rng.random(n)
    x = (resistance < np.take([0.2, 0.3, 0.5, 0.6], z)).astype(float)
    effect = np.take([0, 12, -12, 12, 0], np.searchsorted([0.2, 0.3, 0.5, 0.6], resistance))
    y = size * effect * x + resistance + rng.normal(0, 0.5, n)
    # The effects average to zero, but 2SLS gives the middle group 0.6 of the weight.
    return {"y": y, "x": x, "z": z}, Truths(-2.4 * size, 0)


def _direct_effects(n: int, rng: Generator, size: float) -> Draw:
    z, (v, e) = rng.standard_normal((3, n)), rng.standard_normal((2, n))
    x = z.sum(axis=0) / 5 + v
    y = x + (size * (z[0] - z[1]) + v + e) / 2
    return {"y": y, "x": x, "z1": z[0], "z2": z[1], "z3": z[2]}, _both(1)


def _gaussian(n: int, rng: Generator, size: float, correlation: float = 0.7) -> Draw:
    z, v, e = rng.standard_normal((3, n))
    x = _mix(z, v, correlation)
    return {"y": _wave(x) + 0.6 * (v + e), "x": x, "z": z}, _WAVE_SHIFT


def _skewed(n: int, rng: Generator, size: float) -> Draw:
    z, v, e, w = rng.standard_normal((4, n))
    x = np.exp(0.4 * _mix(z, v, 0.7))
    y = _logarithm(x) + 3 * w + 0.6 * (v + e)
    return {"y": y, "x": x, "z": z, "w": w}, _both(2 * np.exp(0.08))


def _mildly_ill_posed(n: int, rng: Generator, size: float) -> Draw:
    z, v = rng.random(n), rng.laplace(size=n)
    x = np.arccos(np.cos(np.pi * (z + 0.12 * v))) / np.pi  # reflected into [0, 1]
    y = _cosines(x) + 0.4 * (v + rng.standard_normal(n))
    return {"y": y, "x": x, "z": z, "weight": _cosines(x, (1, 1, 1 / 2))}, _both(13 / 16)


def _no_primary(n: int, rng: Generator, size: float) -> Draw:
    z1, z2, v, e = rng.standard_normal((4, n))
    x = _mix((z1 + z2) / np.sqrt(2), v, 0.6)
    y = _wave(x) + 0.6 * size * (z1 - z2) + 0.4 * (v + e)
    return {"y": y, "x": x, "z1": z1, "z2": z2}, _WAVE_SHIFT


def _no_secondary(n: int, rng: Generator, size: float) -> Draw:
    z, (v, e) = rng.integers(2, size=n), rng.standard_normal((2, n))
    x = np.where(z, 0.6 + v, 0.6 * (v - 1))
    slope, gap = _two_classes(0.6, 0.6, 1)
    mean_slope = np.cos(0.6) * (np.exp(-0.5) + np.exp(-0.18)) / 2
    y = size * _wave(x) + 0.4 * (v + e)
    return {"y": y, "x": x, "z": z}, Truths(size * slope * gap, size * mean_slope)


def _neither(n: int, rng: Generator, size: float, cluster: int = 1) -> Draw:
    group = np.arange(n) // cluster
    common = rng.standard_normal((3, -(-n // cluster)))
    v, w, e = (common[:, group] + rng.standard_normal((3, n))) / np.sqrt(2)
    latent, leak = 2.0 * rng.integers(2, size=n) - 1, 0.8 * size
    columns = {"x": latent + v, "z": latent + w, "group": group}
    columns["y"] = _wave(latent + v) + leak * w + 0.4 * (v + e)
    # The leak is correlated with the best instrument, p(z), and so moves the least-squares h.
    slope, gap = _two_classes(1, 1, 1)
    return columns, Truths(slope * (gap + 4 * leak * slope), np.cos(1) * np.exp(-0.5))


def _proximal(n: int, rng: Generator, size: float, noise: float = 0.7) -> Draw:
    u, errors = rng.standard_normal(n), rng.standard_normal((3, n))
    a = (rng.random(n) < special.expit(u)).astype(float)
    y = a + a * u / 2 + u + 0.4 * u**2 + errors[0] / 2
    z, w = u + 0.3 * a + noise * errors[1], u + noise * errors[2]
    return {"y": y, "a": a, "z": z, "w": w}, _both(1)


def _weak_treatment(n: int, rng: Generator, size: float) -> Draw:
    q, (z, v, u, e) = rng.integers(2, size=n), rng.standard_normal((4, n))
    x = 0.85 * z + 0.53 * v
    t = (0.2 * q + 0.3 * x + u > 0.1).astype(float)
    return {"y": _wave(x) + t + 0.4 * (v + u) + e / 2, "x": x, "z": z, "t": t, "q": q}, _both(1)


def _schooling(n: int, rng: Generator, size: float) -> Draw:
    z, v, e = rng.standard_normal((3, n))
    thresholds = [-1.8, -1.5, -1.25, -1, 0.1, 0.3, 0.55, 0.7, 1.3, 1.55]
    x = 8 + np.digitize(0.4 * z + 0.92 * v, thresholds)
    return {"y": x / 10 + 0.15 * v + 0.35 * e, "x": x, "z": z}, _both(0.1)


def _out_of_reach(n: int, rng: Generator, size: float) -> Draw:
    z, v, e = rng.standard_normal((3, n))
    x = _mix(z, v, 0.45)
    nodes, masses = special.roots_legendre(32)
    truth = masses @ (1.5 * np.cos(1.5 * nodes) * _normal_density(nodes))
    columns = {"y": size * _wiggle(x) + 0.6 * (v + e), "x": x, "z": z}
    return columns | {"middle": (np.abs(x) < 1).astype(float)}, _both(size * truth)


def _heteroskedastic(n: int, rng: Generator, size: float) -> Draw:
    z, v, e = rng.standard_normal((3, n))
    x = _mix(z, v, 0.7)
    return {"y": _wave(x) + 0.6 * (v + e) * (0.3 + np.abs(z)), "x": x, "z": z}, _WAVE_SHIFT


def _heavy_tailed(n: int, rng: Generator, size: float) -> Draw:
    z, v = rng.standard_normal((2, n))
    x = _mix(z, v, 0.7)
    return {"y": _wave(x) + 0.6 * (v + rng.standard_t(3, n)), "x": x, "z": z}, _WAVE_SHIFT


def _weighted(n: int, rng: Generator, size: float) -> Draw:
    z, v, e = rng.standard_normal((3, n))
    # High v is oversampled; the weights, a ratio of densities, undo that.
    v += 0.5
    x = _mix(z, v, 0.7)
    return {"y": _wave(x) + 0.6 * (v + e), "x": x, "z": z, "weight": np.exp(-v / 2)}, _WAVE_SHIFT


def _serial(n: int, rng: Generator, size: float) -> Draw:
    shocks = np.sqrt(0.75) * rng.standard_normal((3, n + 50))
    z, v, e = signal.lfilter([1], [1, -0.5], shocks)[:, 50:]
    x = _mix(z, v, 0.7)
    return {"y": _wave(x) + 0.6 * (v + e), "x": x, "z": z}, _WAVE_SHIFT


def _many_controls(n: int, rng: Generator, size: float) -> Draw:
    w, (noise, v, e) = rng.standard_normal((30, n)), rng.standard_normal((3, n))
    index = w.sum(axis=0) / np.sqrt(30)
    z = _mix(index, noise, 0.4)
    x = _mix(z, v, 0.7)
    columns = {"y": _wave(x) + index + 0.6 * (v + e), "x": x, "z": z}
    return columns | {f"w{i}": column for i, column in enumerate(w)}, _WAVE_SHIFT


def _several_regressors(n: int, rng: Generator, size: float, count: int, product: float) -> Draw:
    z, v = rng.standard_normal((2, count, n))
    x = _mix(z, v, 0.8)
    y = _wave(x[0]) + np.tanh(x[1:]).sum(axis=0) + product * x[0] * x[1]
    y += 0.4 * v.sum(axis=0) + 0.6 * rng.standard_normal(n)
    columns = {
        f"{letter}{i}": c
        for letter, block in zip("xz", (x, z), strict=True)
        for i, c in enumerate(block, 1)
    }
    return {"y": y} | columns, _WAVE_SHIFT


def _missing_outcome(n: int, rng: Generator, size: float) -> Draw:
    z, v = rng.standard_normal((2, n))
    y = 1 + _mix(z, v, 0.7)
    d = (rng.random(n) < special.expit(0.3 + 0.8 * y)).astype(float)
    return {"one": np.ones(n), "d": d, "seen": d * y, "z": z}, _both(1)


def _many_instruments(n: int, rng: Generator, size: float) -> Draw:
    z, (v, e) = rng.standard_normal((40, n)), rng.standard_normal((2, n))
    x = np.sqrt(200 / n / 40) * z.sum(axis=0) + v
    instruments = {f"z{i}": column for i, column in enumerate(z)}
    return {"y": x + _mix(v, e, 0.8), "x": x} | instruments, _both(1)


def _many_knots(
    n: int, rng: Generator, size: float, correlation: float, curved: bool = False
) -> Draw:
    z, v, e = rng.standard_normal((3, n))
    x = np.sqrt(200 / n) * z + v
    truth = np.sin(0.5) * np.exp(-0.5 - 100 / n) + 1 / 16 if curved else 1.0
    y = (_wave(x) if curved else x) + _mix(v, e, correlation)
    return {"y": y, "x": x, "z": z}, _both(truth)


def _sieves(regressor: int, instrument: int, controls: str = "") -> str:
    return f"y ~ {controls}[spline(x, df={regressor}) ~ spline(z, df={instrument})]"


def _sum(stem: str, count: int) -> str:
    return " + ".join(f"{stem}{i}" for i in range(count))


_SLOPE, _SHIFT, _EFFECT = AverageDerivative("x"), Shift("x", 0.5), Contrast({"a": 1}, {"a": 0})
_BRIDGE = "y ~ a + [spline(w, df=4) + a:spline(w, df=4) ~ spline(z, df=5) + a:spline(z, df=5)]"
_SMOOTH = partial(SimulationDesign, formula=_sieves(5, 8), target=_SHIFT, curve=_wave)

DESIGNS: dict[str, SimulationDesign] = {
    "several_lates": SimulationDesign(
        "A valid instrument; the effect differs between complier groups.",
        _several_lates,
        "y ~ [x ~ C(z)]",
        _SLOPE,
        violates=True,
    ),
    "direct_effects": SimulationDesign(
        "Linear; two instruments move y directly, orthogonally to the first stage.",
        _direct_effects,
        "y ~ [x ~ z1 + z2 + z3]",
        _SLOPE,
        violates=True,
    ),
    "smooth": _SMOOTH("Normal x and z of correlation 0.7: severely ill-posed.", _gaussian),
    "automatic": _SMOOTH(
        "Correlation 0.6, and splines of the default size.",
        partial(_gaussian, correlation=0.6),
        formula="y ~ [spline(x) ~ spline(z)]",
    ),
    "smooth_weak": _SMOOTH("Correlation 0.4.", partial(_gaussian, correlation=0.4)),
    "large_basis": _SMOOTH("Splines of 10 and 14 columns.", _gaussian, formula=_sieves(10, 14)),
    "skewed": SimulationDesign(
        "A log-normal x, a control, and y near 1,000.",
        _skewed,
        _sieves(5, 8, "w + "),
        _SLOPE,
        curve=_logarithm,
    ),
    "mildly_ill_posed": SimulationDesign(
        "Singular values that fall polynomially.",
        _mildly_ill_posed,
        _sieves(7, 10),
        Mean(weight="weight"),
        curve=_cosines,
    ),
    "no_primary": _SMOOTH(
        "A curve, and instruments with direct effects.",
        _no_primary,
        formula="y ~ [spline(x, df=5) ~ spline(z1, df=3) * spline(z2, df=3)]",
        violates=True,
    ),
    "no_secondary": SimulationDesign(
        "One binary instrument for a curve; the dial scales the curve.",
        _no_secondary,
        "y ~ [spline(x, df=8) ~ z]",
        _SLOPE,
        violates=True,
        curve=_wave,
    ),
    "neither": SimulationDesign(
        "x and z share only a binary class, and z moves y directly.",
        _neither,
        _sieves(6, 6),
        _SLOPE,
        violates=True,
        curve=_wave,
    ),
    "neither_clustered": SimulationDesign(
        "The same in clusters of 10.",
        partial(_neither, cluster=10),
        _sieves(6, 6),
        _SLOPE,
        violates=True,
        curve=_wave,
        fit_options={"cov_type": "cluster", "cov_kwds": {"groups": "group"}},
    ),
    "proximal": SimulationDesign(
        "A treatment, a hidden confounder and two proxies.", _proximal, _BRIDGE, _EFFECT
    ),
    "weak_treatment": SimulationDesign(
        "A weakly instrumented treatment beside a well instrumented curve.",
        _weak_treatment,
        "y ~ [t + spline(x, df=5) ~ q + spline(z, df=8)]",
        Contrast({"t": 1}, {"t": 0}),
    ),
    "heteroskedastic": _SMOOTH("The error's spread grows with |z|.", _heteroskedastic),
    "heavy_tailed": _SMOOTH("Errors from Student's t with 3 degrees of freedom.", _heavy_tailed),
    "weighted": _SMOOTH("Endogenous sampling, undone by weights.", _weighted, weights="weight"),
    "serial": _SMOOTH(
        "Every shock is autoregressive, with coefficient 0.5.",
        _serial,
        fit_options={"cov_type": "HAC", "cov_kwds": {"maxlags": 10}},
    ),
    "many_controls": _SMOOTH(
        "Thirty controls that move z and y.",
        _many_controls,
        formula=_sieves(5, 8, _sum("w", 30) + " + "),
    ),
    "rbf": SimulationDesign(
        "Three endogenous regressors with an interaction, in kernel features.",
        partial(_several_regressors, count=3, product=0.5),
        "y ~ [rbf(x1, x2, x3, df=20) ~ rbf(z1, z2, z3, df=30)]",
        Shift("x1", 0.5),
    ),
    "two_splines": SimulationDesign(
        "Two endogenous regressors, each with a spline.",
        partial(_several_regressors, count=2, product=0),
        "y ~ [spline(x1) + spline(x2) ~ spline(z1) + spline(z2)]",
        Shift("x1", 0.5),
    ),
    "missing_outcome": SimulationDesign(
        "The mean of an outcome that is missing not at random, with a shadow variable.",
        _missing_outcome,
        "one ~ 0 + [d + d:spline(seen, knots=[-1, 0.5, 1.5, 3]) ~ I(0 * z + 1) + spline(z, df=5)]",
        Mean(weight="seen"),
    ),
    "weak_proxies": SimulationDesign(
        "Proxies with twice the confounder's spread in noise.",
        partial(_proximal, noise=2),
        _BRIDGE,
        _EFFECT,
        "weak",
    ),
    "schooling": SimulationDesign(
        "A linear effect of whole years, massed at 12 and 16.",
        _schooling,
        _sieves(5, 8),
        _SLOPE,
        "weak",
    ),
    "out_of_reach": SimulationDesign(
        "A local slope of a wiggly curve; the dial scales the curve.",
        _out_of_reach,
        _sieves(6, 8),
        AverageDerivative("x", weight="middle"),
        "weak",
        violates=True,
        curve=_wiggle,
    ),
    "many_instruments": SimulationDesign(
        "Linear, with 40 instruments, concentration 200 and error correlation 0.8.",
        _many_instruments,
        f"y ~ [x ~ {_sum('z', 40)}]",
        _SLOPE,
        "many",
    ),
    "many_knots": SimulationDesign(
        "A line; an instrument spline of 40 columns, concentration 200, error correlation 0.9.",
        partial(_many_knots, correlation=0.9),
        _sieves(5, 40),
        _SLOPE,
        "many",
    ),
    "many_knots_negative": SimulationDesign(
        "The same with error correlation -0.9.",
        partial(_many_knots, correlation=-0.9),
        _sieves(5, 40),
        _SLOPE,
        "many",
    ),
    "many_knots_curved": SimulationDesign(
        "The same again, for the shift of a curve whose bend is below the noise.",
        partial(_many_knots, correlation=-0.9, curved=True),
        _sieves(5, 40),
        _SHIFT,
        "many",
        curve=_wave,
    ),
}
