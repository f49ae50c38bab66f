"""The diagnostics of a fit, labelled."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from ..errors import OptionError, UnavailableError, suggestion
from ..inference import strength
from ..inference.analysis import Analysis
from ..inference.hypothesis import HypothesisTest
from ..inference.intervals import Reference
from ..problem import Problem


class Diagnostics:
    """The evidence on solvability, reach and instrument strength.

    Tests have ``statistic``, ``df``, ``pvalue`` and ``distribution``. One that is undefined is
    NaN, and has a ``reason``. Under sample splitting they are those of the whole sample.
    """

    def __init__(self, problem: Problem, analysis: Analysis) -> None:
        self._problem, self._analysis = problem, analysis

    @property
    def primary(self) -> HypothesisTest:
        """The test of r⊥ = 0; Hansen's J in the linear case. ``norm`` is ‖r⊥‖, in units of y."""
        return self._analysis.primary

    @property
    def secondary(self) -> pd.DataFrame:
        """The test of a⊥ = 0 for each target. ``norm`` is ‖a⊥‖."""
        fields = ["statistic", "df", "pvalue", "norm", "reason"]
        rows = [[getattr(test, name) for name in fields] for test in self._analysis.secondary]
        return pd.DataFrame(rows, self._problem.names, fields)

    @property
    def reach(self) -> pd.Series:
        """The share of each target that the instruments reach, 1 − ‖a⊥‖²/‖a‖²."""
        return pd.Series(self._analysis.reach, self._problem.names, name="reach", copy=True)

    @property
    def partial(self) -> pd.Series:
        """Whether each target is marked as not the structural value."""
        return pd.Series(self._analysis.partial, self._problem.names, name="partial", copy=True)

    @property
    def rank(self) -> int:
        """The directions kept, controls left out. Under Tikhonov, the rank that the tests use."""
        return self._analysis.solution.rank

    @property
    def singular_values(self) -> np.ndarray:
        """The canonical correlations σ, controls left out."""
        return self._analysis.system.operator.singular_values.copy()

    @property
    def noise_level(self) -> float:
        """(√J + √K)/√n, about the largest canonical correlation of independent noise."""
        system = self._analysis.system
        sizes = np.array([system.operator.right.size, system.operator.left.size])
        return float(np.sqrt(sizes / system.free_rows).sum())

    @property
    def _endogenous(self) -> list[str]:
        return self._problem.column_names(self._analysis.system.first_stage.right.kept)

    @property
    def first_stage(self) -> pd.DataFrame:
        """The strength of all the instruments for each endogenous column of the linear model.

        ``f`` is the Wald statistic under the fit's covariance, with the small-sample factor,
        divided by its degrees of freedom. ``effective_f`` is that of Montiel Olea and Pflueger,
        defined for one endogenous column, with their simplified 5% critical value for a bias of
        10% of the worst case. ``sanderson_windmeijer`` is the F given the other columns.
        """
        found, rows = self._analysis.strength, []
        alone = len(found.columns) == 1
        for stage, given in zip(found.columns, found.conditional, strict=True):
            df = stage.effective_df if alone else np.nan
            rows.append(
                {
                    "partial_r2": stage.partial_r2,
                    "f": stage.test.statistic,
                    "pvalue": stage.test.pvalue,
                    "distribution": stage.test.distribution,
                    "effective_f": stage.effective_f if alone else np.nan,
                    "effective_f_critical": special.chndtrix(0.95, df, 10 * df) / df,
                    "sanderson_windmeijer": given.statistic,
                    "sw_pvalue": given.pvalue,
                    "sw_distribution": given.distribution,
                    "reason": stage.test.reason or given.reason,
                }
            )
        return pd.DataFrame(rows, self._endogenous)

    def first_stage_table(self, name: str | None = None) -> pd.DataFrame:
        """The instruments' coefficients in the first stage of one column; by default the first."""
        names, analysis = self._endogenous, self._analysis
        if name is not None and name not in names:
            raise OptionError(f"There is no first stage for {name!r}. {suggestion(name, names)}")
        column = 0 if name is None else names.index(name)
        pending = strength.first_stage_table(analysis.system, analysis.covariance, column)
        values, covariance = analysis.run(pending)
        errors = np.sqrt(np.where(np.diag(covariance) >= 0, np.diag(covariance), np.nan))
        clusters = analysis.main.clusters
        free = analysis.system.free_rows - len(values)
        ratios, pvalues = Reference(min(clusters) - 1 if clusters else free).test(values, errors)
        columns = {"estimate": values, "se": errors, "t": ratios, "pvalue": pvalues}
        return pd.DataFrame(
            columns, self._problem.column_names(analysis.system.first_stage.left.kept)
        )

    @property
    def cragg_donald(self) -> HypothesisTest:
        """The Cragg-Donald F, as Stock and Yogo tabulate it. It assumes homoskedasticity.

        The p-value is for underidentification: it refers the statistic times K/df to its F.
        """
        return strength.cragg_donald(self._analysis.system)

    @property
    def kleibergen_paap(self) -> HypothesisTest:
        """The Kleibergen-Paap rk Wald F: `cragg_donald` under the fit's covariance."""
        return strength.stock_yogo_form(
            self._analysis.strength.kleibergen_paap, self._analysis.system
        )

    def _with_outcome(self, name: str) -> Analysis:
        if self._analysis.system.structure.outcome is None:
            raise UnavailableError(f"{name} needs an outcome y, and this model has a functional.")
        return self._analysis

    @property
    def sargan(self) -> HypothesisTest:
        """Sargan's test of the unregularized fit. It assumes homoskedasticity; see `primary`."""
        return strength.sargan(self._with_outcome("sargan").system)

    @property
    def wu_hausman(self) -> HypothesisTest:
        """The Wu-Hausman test that the endogenous columns are exogenous, under homoskedasticity."""
        return strength.wu_hausman(self._with_outcome("wu_hausman").system)

    @property
    def linearity(self) -> HypothesisTest:
        """The test that h is linear: does the sieve say more than linear IV?"""
        return self._with_outcome("linearity").linearity

    def __repr__(self) -> str:
        table = self.secondary.drop(columns="reason").assign(reach=self.reach, partial=self.partial)
        return f"rank {self.rank}\nprimary: {self.primary}\nsecondary:\n{table}"
