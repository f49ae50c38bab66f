"""The wild bootstrap of one coefficient."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ..covariance.statistics import UnitCount
from ..errors import OptionError, check_alpha, check_choice, check_count
from ..inference.bootstrap import LEAST_FOR_SIGNS, WEIGHTS, Bootstrap, ClusterSums, draw_weights
from .checks import CheckResults
from .weak import as_frame, finite


@dataclass(frozen=True, repr=False)
class WildBootstrap:
    """The wild bootstrap's test that a coefficient has some value.

    Attributes
    ----------
    target : str
    value : float
    statistic : float
        The t-ratio with the textbook's error.
    pvalue : float
    draws : int
        How many were made, which is fewer than were asked for if every pattern of signs was taken.
    weights : str
    """

    target: str
    value: float
    statistic: float
    pvalue: float
    draws: int
    weights: str
    _test: Bootstrap

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The values that the same draws do not reject, with a row for each piece of that set."""
        check_alpha(alpha)
        return as_frame(self._test.accepted(alpha), "bootstrap's")

    def __repr__(self) -> str:
        return (
            f"Wild bootstrap of {self.target} = {self.value:g}: t = {self.statistic:.2f}, p = "
            f"{self.pvalue:.4f} ({self.draws:,} draws, {self.weights.capitalize()} weights)"
        )


class BootstrapResults(CheckResults):
    def wild_bootstrap(
        self,
        target: str | None = None,
        value: float = 0.0,
        *,
        draws: int = 9999,
        weights: Literal["rademacher", "webb"] | None = None,
        symmetric: bool = False,
        seed: int = 0,
    ) -> WildBootstrap:
        """The wild bootstrap with the null imposed, as Stata's ``boottest`` has it.

        There is one weight for each of the fit's clusters, or for each row if it has none.

        Parameters
        ----------
        target : str, optional
            The coefficient of the one endogenous column of 2SLS, or any of a regression.
        value : float
            Its value under the null.
        weights : {"rademacher", "webb"}, optional
            By default Webb's six values below 12 clusters, and otherwise signs.
        symmetric : bool
            The p-value is the share of draws with a larger absolute t. By default it is twice the
            smaller tail, which allows for the skewness of IV.
        """
        check_choice("weights", weights, [None, *WEIGHTS])
        check_count("draws", draws, 1)
        check_count("seed", seed, 0)
        self._need_rows()
        run, null, own = self._run, finite(value), self._problem.targets[self._place_of(target)]
        endogenous, dependence = (
            run.equations.operator.x_basis.kept.tolist(),
            run.covariance.dependence,
        )
        is_iv = run.method == "2SLS" and endogenous == [own.column]
        if not (is_iv or (run.method == "OLS" and own.column is not None)):
            raise OptionError(
                "wild_bootstrap is for the coefficient of the one endogenous column of 2SLS, or "
                f"for any coefficient of OLS, and not for {own.name} in this fit by {run.method}."
            )
        run.equations.require_columns("wild_bootstrap")
        by_cluster = dependence.partition("wild_bootstrap") is not None
        clusters = self._units(None, "wild_bootstrap")[0]
        count = int(clusters.max()) + 1
        kind = weights or ("webb" if count < LEAST_FOR_SIGNS else "rademacher")
        drawn = draw_weights(kind, count, draws, seed)
        assert own.column is not None
        test = Bootstrap(
            ClusterSums.of(run, own.column, clusters), WEIGHTS[kind], drawn, bool(symmetric)
        )
        factor = dependence.small_sample_factor(UnitCount((count,) * by_cluster), self.df_resid)
        statistic = test.statistic(null) / np.sqrt(factor)
        return WildBootstrap(
            own.name, null, float(statistic), test.pvalue(null), len(drawn), kind, test
        )
