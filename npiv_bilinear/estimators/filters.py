"""Spectral filters, and the options that ask for them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from ..blocks import Array
from ..errors import OptionError, check_count
from ..linalg.operator import Operator


@dataclass(frozen=True)
class Cutoff:
    """Keep the strongest canonical directions whole, and drop the rest.

    Parameters
    ----------
    rank : int or "auto"
        How many to keep, controls not counted. ``"auto"`` runs the rank test upward from 1,
        also for a linear formula.
    """

    rank: int | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        if self.rank != "auto":
            check_count("rank, if not 'auto',", self.rank, 1)


@dataclass(frozen=True)
class Tikhonov:
    """Shrink the weak canonical directions smoothly, by a ridge penalty.

    This is the paper's saddle point (14), with the filter f = 1 − (λ/(σ² + λ))ᵗ.

    Parameters
    ----------
    penalty : float or "auto"
        λ, on the scale of a squared canonical correlation. ``"auto"`` is (√J + √K)²/n, and
        leaves unpenalised the leading directions that the linear model's coefficients need.
    iterations : int
        t, for the iterated form of Remark 10.
    riesz_penalty : float, optional
        The λ of the Riesz problems (15). By default, `penalty`.
    """

    penalty: float | Literal["auto"] = "auto"
    iterations: int = 1
    riesz_penalty: float | None = None

    def __post_init__(self) -> None:
        check_count("iterations", self.iterations, 1)
        for name, value, default in (
            ("penalty", self.penalty, "auto"),
            ("riesz_penalty", self.riesz_penalty, None),
        ):
            if value != default and not (
                isinstance(value, numbers.Real) and math.isfinite(value) and float(value) >= 0
            ):
                raise OptionError(f"{name} must be {default!r} or at least 0, not {value!r}.")


Regularization = Cutoff | Tikhonov | Literal["auto"] | None


@dataclass(frozen=True)
class Truncation:
    """The filter f that keeps the first `rank` directions whole, and drops the others."""

    rank: int
    shrinks: ClassVar[bool] = False

    def keeps_all(self, operator: Operator) -> bool:
        return self.rank >= operator.rank

    def shares(self, correlations: Array) -> Array:
        """f(σ)."""
        return ((np.arange(len(correlations)) < self.rank) & (correlations > 0)).astype(float)

    def riesz_shares(self, correlations: Array) -> Array:
        return self.shares(correlations)

    def debiased(self, correlations: Array, residual_terms: int) -> tuple[Array, Array]:
        """F(σ) and F'(σ), where the mean of the score is Σ F(σⱼ) aⱼ rⱼ / σⱼ."""
        return self.shares(correlations), np.zeros(len(correlations))

    def path(self, operator: Operator) -> Path:
        ranks = range(1, min(operator.rank, 50) + 1)
        return Path("rank", self.rank, {rank: Truncation(rank) for rank in ranks})


@dataclass(frozen=True)
class Shrinkage:
    """Tikhonov's filter with its numbers settled. The first `spared` directions pass whole."""

    spared: int
    penalty: float
    riesz_penalty: float
    iterations: int

    @property
    def shrinks(self) -> bool:
        return self.penalty > 0

    def keeps_all(self, operator: Operator) -> bool:
        return self.spared >= operator.rank or self.penalty == self.riesz_penalty == 0

    def _filter(self, values: Array, penalty: float) -> tuple[Array, Array]:
        """f(σ) and f'(σ)."""
        share, slope = np.ones(len(values)), np.zeros(len(values))
        if penalty:
            logarithm = -self.iterations * np.log1p(values**2 / penalty)
            share = -np.expm1(logarithm)
            slope = 2 * self.iterations * values / (values**2 + penalty) * np.exp(logarithm)
        share[: self.spared], slope[: self.spared] = 1, 0
        return share * (values > 0), slope

    def shares(self, correlations: Array) -> Array:
        return self._filter(correlations, self.penalty)[0]

    def riesz_shares(self, correlations: Array) -> Array:
        return self._filter(correlations, self.riesz_penalty)[0]

    def debiased(self, correlations: Array, residual_terms: int) -> tuple[Array, Array]:
        """F = 2f − f² − c·f(1 − f)(1 − f_α) and F', with c the residual terms in the score."""
        f, df = self._filter(correlations, self.penalty)
        riesz, d_riesz = self._filter(correlations, self.riesz_penalty)
        share = 2 * f - f**2 - residual_terms * f * (1 - f) * (1 - riesz)
        change = (1 - 2 * f) * df * (1 - riesz) - f * (1 - f) * d_riesz
        return share, 2 * (1 - f) * df - residual_terms * change

    def path(self, operator: Operator) -> Path:
        """The Riesz penalty keeps its ratio to the penalty, and this filter is among the steps."""
        ratio = self.riesz_penalty / self.penalty if self.shrinks else 1
        steps = {
            penalty: replace(self, penalty=penalty, riesz_penalty=ratio * penalty)
            for penalty in np.geomspace(1e-6, 1, 31).tolist()
        }
        return Path("penalty", self.penalty, dict(sorted((steps | {self.penalty: self}).items())))


Filter = Truncation | Shrinkage


@dataclass(frozen=True)
class Path:
    """Filters of one kind, by their rank or penalty; `own` is the fit's."""

    step: str
    own: float
    filters: Mapping[float, Filter]
