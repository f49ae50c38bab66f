"""Inference that holds however weak the instruments are."""

from __future__ import annotations

from functools import cached_property

import pandas as pd

from ..diagnostics.anderson_rubin import Intervals, anderson_rubin
from ..errors import IdentificationError, OptionError, check_alpha
from .results import Results


class WeakInstrumentResults(Results):
    @cached_property
    def default_anderson_rubin(self) -> Intervals | str:
        """The 95% set as a list of intervals, or the reason why it is undefined."""
        covariance = self.run.covariance
        return covariance.run(anderson_rubin(self.run.equations, covariance, 0.05))

    def anderson_rubin(self, alpha: float = 0.05, robust: bool | None = None) -> pd.DataFrame:
        """The Anderson-Rubin set for the one endogenous coefficient.

        It is valid however weak the instruments are, but assumes that they are valid.

        Parameters
        ----------
        robust : bool, optional
            False assumes homoskedasticity. By default the fit's covariance is followed.

        Returns
        -------
        DataFrame
            A row of ``lower`` and ``upper`` for each interval. An end may be infinite, and an
            empty set has no rows.
        """
        check_alpha(alpha)
        if not self.run.equations.has_one_regressor:
            raise OptionError(
                "The Anderson-Rubin set needs one endogenous column and an outcome y. Fit the "
                "linear model with one endogenous regressor."
            )
        covariance = self.run.covariance
        if robust is not None:
            covariance = covariance.robust() if robust else covariance.homoskedastic()
        if alpha == 0.05 and covariance is self.run.covariance:
            found = self.default_anderson_rubin
        else:
            found = covariance.run(anderson_rubin(self.run.equations, covariance, alpha))
        if isinstance(found, str):
            raise IdentificationError(f"The Anderson-Rubin set is undefined: {found}.")
        return pd.DataFrame(found, columns=["lower", "upper"], dtype=float)
