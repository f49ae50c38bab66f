"""Inference that holds however weak the instruments are."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Indices, T
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending
from ..diagnostics.anderson_rubin import AndersonRubin, anderson_rubin, own_anderson_rubin
from ..diagnostics.hypothesis import HypothesisTest
from ..diagnostics.score_tests import RobustTests, ScoreTests, own_score_tests, score_tests
from ..errors import (
    CovarianceWarning,
    IdentificationError,
    OptionError,
    check_alpha,
    listing,
    suggestion,
    warn,
)
from ..formula import spelt_as
from ..inference.inversion import Intervals
from ..linalg.equations import Equations
from .cache import Computation
from .results import Results

# With fewer clusters than this for each instrument, a score test had a power of about 20%.
_CLUSTERS_FOR_EACH = 5


def as_frame(pieces: Intervals | str, name: str) -> pd.DataFrame:
    if isinstance(pieces, str):
        raise IdentificationError(f"The {name} set is undefined: {pieces}.")
    return pd.DataFrame(pieces, columns=["lower", "upper"], dtype=float)


def finite(value: Any, what: str = "value") -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise OptionError(f"{what} must be a finite number, not {value!r}.")
    return float(value)


class WeakInstrumentResults(Results):
    def _endogenous_place(self, variable: str | None) -> int:
        if not self._run.equations.linear_regressors:
            raise OptionError(
                "The Anderson-Rubin and conditional likelihood ratio tests need an outcome y, and "
                "endogenous terms that are linear and identified. Fit the model without a sieve."
            )
        names = self.diagnostics.endogenous_columns
        if variable is None and len(names) > 1:
            raise OptionError(
                f"The endogenous columns are {listing(names)}. Name one as variable=."
            )
        if (variable := spelt_as(variable, names) or names[0]) not in names:
            raise OptionError(
                f"{variable!r} is no endogenous column. {suggestion(variable, names)}"
            )
        return names.index(variable)

    def _null(self, value: Any, variable: str | None) -> tuple[Indices, Array]:
        """The places and the values of the coefficients under test, in order."""
        given = dict(value) if isinstance(value, Mapping | pd.Series) else {variable: value}
        if not given or (variable is not None and list(given) != [variable]):
            raise OptionError(
                "Give a dict of values by endogenous column, or one value and its variable."
            )
        pairs = {self._endogenous_place(name): finite(own) for name, own in given.items()}
        return np.array(sorted(pairs)), np.array([pairs[place] for place in sorted(pairs)])

    def _under(
        self,
        robust: bool | None,
        own: Computation[T],
        other: Callable[[Equations, Covariance], Pending[T]],
    ) -> T:
        covariance = self._run.covariance
        if robust is not None:
            covariance = covariance.robust() if robust else covariance.homoskedastic()
        if covariance is self._run.covariance:
            return self._cache.get(self._run, own)
        return covariance.run(other(self._run.equations, covariance))

    def _joint_test(self, robust: bool | None) -> AndersonRubin | str:
        return self._under(robust, own_anderson_rubin, anderson_rubin)

    def _score_tests(self, robust: bool | None, is_clr: bool = False) -> ScoreTests | str:
        tests = self._under(robust, own_score_tests, score_tests)
        if not isinstance(tests, RobustTests):
            return tests
        if is_clr and len(tests.origin) > 1:
            raise OptionError(
                "With several endogenous regressors, the conditional likelihood ratio is valid "
                "only under homoskedasticity. Pass robust=False, or use anderson_rubin."
            )
        if tests.count.least < _CLUSTERS_FOR_EACH * len(tests.slopes):
            warn(
                f"{tests.count.too_few(f'{len(tests.slopes)} instrument(s)')}, so this test has "
                "little power, and its set is wide.",
                CovarianceWarning,
            )
        return tests

    def anderson_rubin_test(
        self,
        value: float | Mapping[str, float] = 0.0,
        robust: bool | None = None,
        variable: str | None = None,
    ) -> HypothesisTest:
        """The Anderson-Rubin test that endogenous coefficients have the given values.

        Its p-value is at least `alpha` exactly where a value is in `anderson_rubin(alpha)`, and
        `robust` and `variable` are as there.

        Parameters
        ----------
        value : float or dict
            A dict has a value for each of some endogenous columns, which are tested jointly. Any
            others are left free.
        """
        places, values = self._null(value, variable)
        is_joint = len(places) == len(self.diagnostics.endogenous_columns)
        test = self._joint_test(robust) if is_joint else self._score_tests(robust)
        if isinstance(test, str):
            return HypothesisTest.undefined(self._run.equations.instrument_count, test)
        return (
            test.test(values)
            if isinstance(test, AndersonRubin)
            else test.anderson_rubin(places, values)
        )

    def anderson_rubin(
        self, alpha: float = 0.05, robust: bool | None = None, variable: str | None = None
    ) -> pd.DataFrame:
        """The Anderson-Rubin set for one endogenous coefficient.

        It is valid however weak the instruments are, but assumes that they are valid.

        Parameters
        ----------
        robust : bool, optional
            False assumes homoskedasticity, and uses the exact F.
            By default the fit's covariance is followed. Textbook inference gives ivreg2's F,
            and the others a test that also keeps its size with few or uneven clusters.
        variable : str, optional
            Needed if there are several endogenous columns. The statistic is then the least over
            the other coefficients, and is referred to χ². If robust, it has the score form.

        Returns
        -------
        DataFrame
            A row of ``lower`` and ``upper`` for each interval. An end may be infinite, and an
            empty set has no rows.
        """
        check_alpha(alpha)
        place = self._endogenous_place(variable)
        if self._run.equations.has_one_regressor:
            test = self._joint_test(robust)
            return as_frame(
                test if isinstance(test, str) else test.accepted(alpha), "Anderson-Rubin"
            )
        tests = self._score_tests(robust)
        return as_frame(
            tests if isinstance(tests, str) else tests.anderson_rubin_set(place, alpha),
            "Anderson-Rubin",
        )

    def conditional_lr_test(
        self, value: float = 0.0, robust: bool | None = None, variable: str | None = None
    ) -> HypothesisTest:
        """The test that `conditional_lr` inverts, that one endogenous coefficient is `value`."""
        places, values = self._null(value, variable)
        if len(places) > 1:
            raise OptionError(
                "conditional_lr_test takes one coefficient. For several, use anderson_rubin_test."
            )
        if isinstance(tests := self._score_tests(robust, is_clr=True), str):
            return HypothesisTest.undefined(self._run.equations.instrument_count, tests)
        return tests.clr(int(places[0]), float(values[0]))

    def conditional_lr(
        self, alpha: float = 0.05, robust: bool | None = None, variable: str | None = None
    ) -> pd.DataFrame:
        """Moreira's conditional likelihood ratio set, with the options of `anderson_rubin`.

        It is valid however weak the instruments are, and with several it is usually the shorter.
        It assumes that they all estimate the same effect, and can cover far too seldom if effects
        differ. With several endogenous columns it needs homoskedasticity.
        """
        check_alpha(alpha)
        place, tests = self._endogenous_place(variable), self._score_tests(robust, is_clr=True)
        return as_frame(
            tests if isinstance(tests, str) else tests.clr_set(place, alpha),
            "conditional likelihood ratio",
        )
