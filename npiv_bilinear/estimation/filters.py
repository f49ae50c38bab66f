"""Spectral filters, and the options that ask for them."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..blocks import Array
from ..errors import OptionError, check_count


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
    """The ridge-penalised saddle point (14): f = 1 − (λ/(σ² + λ))ᵗ.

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
class Filter:
    """A filter with its numbers settled.

    The first `whole` directions pass unchanged. The others are dropped if `penalty` is None,
    and shrunk otherwise.
    """

    whole: int
    penalty: float | None = None
    riesz_penalty: float | None = None
    iterations: int = 1

    def shares(self, values: Array, *, riesz: bool = False) -> tuple[Array, Array]:
        """f(σ) and f'(σ)."""
        penalty = self.riesz_penalty if riesz else self.penalty
        share, slope = np.zeros(len(values)), np.zeros(len(values))
        if penalty == 0:
            share += 1
        elif penalty is not None:
            total = values**2 + penalty
            logarithm = -np.log1p(values**2 / penalty)
            share = -np.expm1(self.iterations * logarithm)
            slope = 2 * self.iterations * values / total * np.exp(self.iterations * logarithm)
        share[: self.whole], slope[: self.whole] = 1, 0
        return share * (values > 0), slope

    def debiased(self, values: Array, residual_terms: int) -> tuple[Array, Array]:
        """F(σ) and F'(σ), where the mean of the score is Σ F(σⱼ) aⱼ rⱼ / σⱼ.

        F = 2f − f² − c·f(1 − f)(1 − f_α), with c the number of residual terms in the score.
        """
        f, df = self.shares(values)
        riesz, d_riesz = self.shares(values, riesz=True)
        share = 2 * f - f**2 - residual_terms * f * (1 - f) * (1 - riesz)
        change = (1 - 2 * f) * df * (1 - riesz) - f * (1 - f) * d_riesz
        return share, 2 * (1 - f) * df - residual_terms * change
