"""Inference that holds however weak the instruments are."""

from __future__ import annotations

import math
import numbers

import pandas as pd

from ..diagnostics.anderson_rubin import AndersonRubin, anderson_rubin, own_anderson_rubin
from ..diagnostics.hypothesis import HypothesisTest
from ..errors import IdentificationError, OptionError, check_alpha
from .results import Results


class WeakInstrumentResults(Results):
    def _anderson_rubin(self, robust: bool | None) -> AndersonRubin | str:
        if not self._run.equations.has_one_regressor:
            raise OptionError(
                "The Anderson-Rubin test needs one endogenous column and an outcome y. Fit the "
                "linear model with one endogenous regressor."
            )
        covariance = self._run.covariance
        if robust is not None:
            covariance = covariance.robust() if robust else covariance.homoskedastic()
        if covariance is self._run.covariance:
            return self._cache.get(self._run, own_anderson_rubin)
        return covariance.run(anderson_rubin(self._run.equations, covariance))

    def anderson_rubin_test(self, value: float = 0.0, robust: bool | None = None) -> HypothesisTest:
        """The Anderson-Rubin test that the one endogenous coefficient is `value`.

        Its p-value is at least `alpha` exactly where `value` is in `anderson_rubin(alpha)`, and
        `robust` is as there.
        """
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise OptionError(f"value must be a finite number, not {value!r}.")
        if isinstance(test := self._anderson_rubin(robust), str):
            return HypothesisTest.undefined(self._run.equations.instrument_count, test)
        return test.test(float(value))

    def anderson_rubin(self, alpha: float = 0.05, robust: bool | None = None) -> pd.DataFrame:
        """The Anderson-Rubin set for the one endogenous coefficient.

        It is valid however weak the instruments are, but assumes that they are valid.

        Parameters
        ----------
        robust : bool, optional
            False assumes homoskedasticity, and uses the exact F.
            By default the fit's covariance is followed. Textbook inference gives ivreg2's F,
            and the others a test that also keeps its size with few or uneven clusters.

        Returns
        -------
        DataFrame
            A row of ``lower`` and ``upper`` for each interval. An end may be infinite, and an
            empty set has no rows.
        """
        check_alpha(alpha)
        test = self._anderson_rubin(robust)
        pieces = test if isinstance(test, str) else test.accepted(alpha)
        if isinstance(pieces, str):
            raise IdentificationError(f"The Anderson-Rubin set is undefined: {pieces}.")
        return pd.DataFrame(pieces, columns=["lower", "upper"], dtype=float)
