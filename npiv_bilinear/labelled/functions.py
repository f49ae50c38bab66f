"""Fitted functions that can be called on a frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import check_choice
from ..estimators.debiased import Nuisances
from ..inference.infer import Inference
from ..inference.intervals import Hull
from ..problem import Problem


@dataclass(frozen=True, repr=False)
class NuisanceFunctions:
    """The six fitted functions behind an estimate, each of which can be called on a frame.

    They are the η of (12). Those that depend on the target give a column for each.
    Under the linear completion they are those of the outcome y − ℓ(X).
    """

    _problem: Problem
    _functions: Nuisances

    def _on(self, frame: Any, name: str, of_instruments: bool) -> Any:
        design = self._problem.design
        subterms = design.instrument_side if of_instruments else design.regressor_side
        values, index = self._problem.evaluate(subterms, getattr(self._functions, name), frame)
        if values.ndim == 1:
            return pd.Series(values, index, name=name)
        return pd.DataFrame(values, index, self._problem.names)

    def primary(self, frame: Any) -> pd.Series:
        """The regularized solution of the primary equation: h(X), from (14)."""
        return self._on(frame, "primary", False)

    def secondary(self, frame: Any) -> pd.DataFrame:
        """The regularized solution of the secondary equation: g(Z), from (14)."""
        return self._on(frame, "secondary", True)

    def primary_riesz(self, frame: Any) -> pd.DataFrame:
        """The function of X whose best predictor is g: αʰ(X), from (15)."""
        return self._on(frame, "primary_riesz", False)

    def secondary_riesz(self, frame: Any) -> pd.Series:
        """The function of Z whose best predictor is h: αᵍ(Z), from the mirror image of (15)."""
        return self._on(frame, "secondary_riesz", True)

    def primary_residual(self, frame: Any) -> pd.Series:
        """What the instruments say about y that no h explains: r⊥(Z), from (16)."""
        return self._on(frame, "primary_residual", True)

    def secondary_residual(self, frame: Any) -> pd.DataFrame:
        """The part of each target that the instruments do not reach: a⊥(X), from (16)."""
        return self._on(frame, "secondary_residual", False)


@dataclass(frozen=True, repr=False)
class Prediction:
    """The fitted h on some rows, with its pointwise error.

    Attributes
    ----------
    predicted_mean : Series
        The fitted h on each row.
    se_mean : Series
        Its standard error.
    """

    predicted_mean: pd.Series
    se_mean: pd.Series
    _intervals: Sequence[Hull]

    @classmethod
    def of(cls, means: pd.Series, batches: Sequence[Inference]) -> Prediction:
        errors = np.concatenate([np.zeros(0), *(each.estimates.errors for each in batches)])
        errors = np.where(means.isna(), np.nan, errors)
        return cls(means, pd.Series(errors, means.index), [each.intervals for each in batches])

    def conf_int(self, alpha: float = 0.05, method: str = "default") -> pd.DataFrame:
        """The intervals, in columns 0 and 1. `method` is as for the results' ``conf_int``."""
        check_choice("method", method, ["default", "wald"])
        bounds = [(own.wald if method == "wald" else own).bounds(alpha) for own in self._intervals]
        ends = np.where(self.predicted_mean.isna(), np.nan, np.hstack([np.zeros((2, 0)), *bounds]))
        return pd.DataFrame(ends.T, self.predicted_mean.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The predictions, their errors and their intervals, as statsmodels names them."""
        frame = pd.concat([self.predicted_mean, self.se_mean, self.conf_int(alpha)], axis=1)
        return frame.set_axis(["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"], axis=1)
