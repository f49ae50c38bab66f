"""Families of designs, in which each seed draws another design.

A rule can be fitted to a list of designs, but hardly to a family that it has not seen.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import signal, special

import npiv_bilinear as nb


@dataclass(frozen=True)
class Sample:
    """Data, how to fit them, and the structural value of each target."""

    data: pd.DataFrame
    formula: str
    targets: dict[str, Any]
    truths: dict[str, float]
    model_options: dict[str, Any] = field(default_factory=dict)
    fit_options: dict[str, Any] = field(default_factory=dict)

    def model(self) -> nb.NPIV:
        return nb.NPIV.from_formula(
            self.formula, self.data, targets=self.targets, **self.model_options
        )


def _one_of(rng: Generator, options: Sequence[Any]) -> Any:
    return options[rng.integers(len(options))]


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def clustered(groups: str | list[str]) -> dict[str, Any]:
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


class Lines:
    """A slope of 1, in a survey, among judges, in a panel, by region, over time or in a grid."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([1, seed])
        self.setting = _one_of(rng, ["survey", "judges", "panel", "regions", "series", "grid"])
        self.units, self.periods = {
            "survey": (_one_of(rng, [60, 200, 1000]), 1),
            "judges": (_one_of(rng, [15, 40, 80]), _one_of(rng, [4, 12])),
            "panel": (_one_of(rng, [30, 120]), _one_of(rng, [2, 3, 8])),
            "regions": (_one_of(rng, [12, 25, 50]), _one_of(rng, [6, 25])),
            "series": (1, _one_of(rng, [80, 300])),
            "grid": (_one_of(rng, [20, 50]), _one_of(rng, [12, 25])),
        }[self.setting]
        self.count = self.units - 1 if self.setting == "judges" else _one_of(rng, [1, 1, 2, 6])
        self.expected_f = _one_of(rng, [4, 10, 25, 80, 300]) / np.sqrt(self.count)
        self.endogeneity, self.tails = rng.uniform(-0.85, 0.85), _one_of(rng, [5, 50])
        self.binary, self.fanning = rng.random(2) < 0.35
        self.weight_spread = _one_of(rng, [0, 1.0]) if self.setting in ("survey", "regions") else 0
        self.by_unit = self.setting in ("regions", "grid") or (
            self.setting == "panel" and rng.random() < 0.5
        )

    def _shocks(self, rng: Generator, count: int) -> np.ndarray:
        """Of variance 1, and dependent as the setting has it."""
        own = rng.standard_t(self.tails, (count, self.units, self.periods))
        own *= np.sqrt(1 - 2 / self.tails)
        if self.setting == "series" or (self.setting == "panel" and self.by_unit):
            own = signal.lfilter([np.sqrt(0.75)], [1, -0.5], own)
        if self.setting in ("regions", "grid"):
            own = np.sqrt(0.8) * own + np.sqrt(0.2) * rng.normal(size=(count, self.units, 1))
        if self.setting == "grid":
            own = np.sqrt(0.9) * own + np.sqrt(0.1) * rng.normal(size=(count, 1, self.periods))
        return own.reshape(count, -1)

    def draw(self, rng: Generator) -> Sample:
        n = self.units * self.periods
        unit, period = np.divmod(np.arange(n), self.periods)
        (w, v, e), columns = self._shocks(rng, 3), {"unit": unit, "period": period}
        if self.setting == "judges":
            index, instruments = _standard(rng.normal(size=self.units))[unit], "C(unit)"
        else:
            z = self._shocks(rng, self.count)
            z = (z > 0.5) / 0.46 if self.binary else z
            index = _standard(z.sum(axis=0))
            columns |= {f"z{i}": values for i, values in enumerate(z)}
            instruments = " + ".join(f"z{i}" for i in range(self.count))
        free = n - self.units if self.setting == "panel" else n
        x = np.sqrt(self.expected_f * self.count / free) * index + w / 2 + v
        e = e * (0.5 + np.abs(index) / 2) if self.fanning else e
        y = x - w + self.endogeneity * v + np.sqrt(1 - self.endogeneity**2) * e
        weights = rng.lognormal(0, self.weight_spread, self.units)[unit]
        options = clustered("unit") if self.by_unit else {}
        if self.setting == "grid":
            options = clustered(["unit", "period"])
        if self.setting == "series":
            options = {"cov_type": "HAC", "cov_kwds": {"maxlags": round(1.3 * np.sqrt(n) / 2)}}
        return Sample(
            pd.DataFrame({"y": y, "x": x, "w": w, "weight": weights, **columns}),
            f"y ~ w + [x ~ {instruments}]",
            {"coefficient": nb.Coefficient("x")},
            {"coefficient": 1.0},
            {"weights": "weight", "absorb": "unit" if self.setting == "panel" else None},
            options,
        )


class TwoLines(Lines):
    """The same settings with a second endogenous regressor, whose first stage may be much alike."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = np.random.default_rng([3, seed])
        self.own_f, self.shared = _one_of(rng, [1, 10, 50, 300]), rng.uniform(-1, 1)
        self.second_endogeneity = rng.uniform(-0.95, 0.95)

    def draw(self, rng: Generator) -> Sample:
        sample, (q, v) = super().draw(rng), self._shocks(rng, 2)
        data, rho = sample.data, self.second_endogeneity
        noise = rho * (data.y - data.x + data.w) + np.sqrt(1 - rho**2) * v
        second = self.shared * data.x + np.sqrt(self.own_f / len(data)) * q + noise
        formula = sample.formula.replace("[x ~ ", "[x + second ~ q + ")
        return replace(sample, data=data.assign(q=q, second=second), formula=formula)


class Curves:
    """y = h(x) + w + u with a valid instrument. h and E[u | x] bend independently of each other."""

    bends: Sequence[Callable[[np.ndarray], np.ndarray]] = (
        np.zeros_like,
        lambda t: np.hypot(t, 1),
        lambda t: np.logaddexp(0, 2 * t),
        lambda t: special.expit(2.5 * t),
        lambda t: 1 / (1 + t**2),
        np.arcsinh,
        np.cos,
    )
    scales: Sequence[Callable[[np.ndarray], np.ndarray]] = (
        lambda s: s,
        lambda s: np.exp(0.4 * s),
        lambda s: special.expit(1.2 * s),
        lambda s: np.sinh(0.6 * s),
        lambda s: np.round(12 + 2.5 * s),
    )
    instruments: Sequence[Callable[[np.ndarray], np.ndarray]] = (
        lambda z: z,
        lambda z: (np.exp(z / 2) - 1.133) / 0.604,
        lambda z: np.clip(np.round(z), -2, 2),
    )

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([2, seed])
        self.bend, self.scale = _one_of(rng, self.bends), _one_of(rng, self.scales)
        self.instrument, self.strength = _one_of(rng, self.instruments), rng.uniform(0.2, 0.8)
        self.slope, self.size, self.place = rng.normal(0, 0.6), rng.normal(0, 1), rng.uniform(-1, 1)
        self.confounding = rng.uniform(-0.8, 0.8), _one_of(rng, [0, 1]) * rng.normal(0, 0.3)
        self.tails, self.cluster = _one_of(rng, [5, 50]), _one_of(rng, [1, 1, 1, 10])
        x = self._first_stage(*np.random.default_rng(0).normal(size=(3, 100_000)))[1]
        self.mean, self.spread = x.mean(), x.std()
        first, self.low, self.median, self.high, last = np.quantile(x, [0.05, 0.2, 0.5, 0.8, 0.95])
        self.grid = np.linspace(first, last, 25)
        self.truths = {
            "slope": self.derivative(x).mean(),
            "upper slope": self.derivative(x[x > self.median]).mean(),
            "contrast": float(self.h(self.high) - self.h(self.low)),
        }

    def _first_stage(self, z: np.ndarray, v: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, ...]:
        z = self.instrument(z)
        return z, self.scale(
            self.strength * z + np.sqrt(1 - self.strength**2) * (0.96 * v + 0.28 * w)
        )

    def h(self, x: np.ndarray) -> np.ndarray:
        t = (x - self.mean) / self.spread
        return self.slope * t + self.size * self.bend(t - self.place)

    def derivative(self, x: np.ndarray) -> np.ndarray:
        step = 1e-5 * self.spread
        return (self.h(x + step) - self.h(x - step)) / (2 * step)

    def draw(self, rng: Generator, n: int) -> Sample:
        group = np.arange(n) // self.cluster
        z, v, w = 0.5 * rng.normal(size=(3, n))[:, group] + np.sqrt(0.75) * rng.normal(size=(3, n))
        z, x = self._first_stage(z, v, w)
        u = self.confounding[0] * v + self.confounding[1] * (np.abs(v) - np.sqrt(2 / np.pi)) / 0.6
        y = self.h(x) + w + u + 0.5 * rng.standard_t(self.tails, n)
        targets = {
            "slope": nb.AverageDerivative("x"),
            "upper slope": nb.AverageDerivative("x", where="upper"),
            "contrast": nb.Contrast({"x": self.high}, {"x": self.low}),
        }
        data = pd.DataFrame(
            {"y": y, "x": x, "z": z, "w": w, "group": group, "upper": x > self.median}
        )
        options = clustered("group") if self.cluster > 1 else {}
        return Sample(data, "y ~ w + [spline(x) ~ spline(z)]", targets, self.truths, {}, options)


def _lower_slope(x: np.ndarray, y: np.ndarray, z: np.ndarray, line: float, spread: float) -> Sample:
    """For h = line·x − x²/4 and a centred x of about normal shape: the mean slope where x < 0."""
    data = pd.DataFrame({"y": y, "x": x, "z": z, "low": x < 0})
    formula = f"y ~ [spline(x) ~ {'z' if len(np.unique(z)) == 2 else 'spline(z)'}]"
    return Sample(
        data,
        formula,
        {"lower slope": nb.AverageDerivative("x", where="low")},
        {"lower slope": line + spread / 2},
    )


def _mismeasured(
    rng: Generator, n: int, binary: bool = False, line: float = 1, strength: float = 0.4
) -> Sample:
    """Half the variance of x is noise."""

    def draw(rng: Generator, n: int) -> tuple[np.ndarray, ...]:
        z, v, noise = rng.normal(size=(3, n))
        z = np.sign(z) if binary else z
        true = strength * z + np.sqrt(1 - strength**2) * v
        return z, true, true + noise

    (z, true, x), many = draw(rng, n), draw(np.random.default_rng(0), 100_000)[2]
    y = line * true - true**2 / 4 + 0.7 * rng.normal(size=n)
    return _lower_slope(x, y, z, line, np.abs(many).mean())


def _selected(rng: Generator, n: int, binary: bool = False, gain: float = 0.3) -> Sample:
    """Those who gain more from x take more of it, which straightens the regression."""
    z, own, v, e = rng.normal(size=(4, n))
    z = np.sign(z) if binary else z
    x = 0.3 * z + np.sqrt(0.91 / 2) * (own + v)
    return _lower_slope(x, x - x**2 / 4 + gain * own * (x + 1) + 0.7 * e, z, 1, np.sqrt(2 / np.pi))


def _mean_reverting(rng: Generator, n: int) -> Sample:
    """The error in x falls with its true value, so the regression's line is not flattened."""
    z, v, noise, e = rng.normal(size=(4, n))
    true = 0.4 * z + np.sqrt(0.84) * v
    x = 0.4 * z + 0.4 * v + np.sqrt(0.68) * noise
    return _lower_slope(x, true - true**2 / 4 + 0.7 * e, z, 1, np.sqrt(2 / np.pi))


# Stories in which the regression hides the bend of h. The last five break the allowance.
STORIES: dict[str, Callable[[Generator, int], Sample]] = {
    "error in measuring x": _mismeasured,
    "the same, with a binary instrument": lambda rng, n: _mismeasured(rng, n, binary=True),
    "selection on returns": _selected,
    "selection on returns, with a binary instrument": lambda rng, n: _selected(rng, n, binary=True),
    "error in x, with a strong binary instrument": lambda rng, n: _mismeasured(
        rng, n, True, 1, 0.8
    ),
    "error in x, and a flat line": lambda rng, n: _mismeasured(rng, n, line=0),
    "error in x, a flat line and a binary instrument": lambda rng, n: _mismeasured(rng, n, True, 0),
    "mean-reverting error in x": _mean_reverting,
}
