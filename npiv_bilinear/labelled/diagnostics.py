"""The diagnostics of a fit, labelled."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from ..covariance.statistics import Pending
from ..diagnostics import classical, first_stage, rank, reach, solvability, strength
from ..diagnostics.endogeneity import endogeneity
from ..diagnostics.first_stage_of_judges import JudgeStages
from ..diagnostics.functional_form import FunctionalForm, functional_form
from ..diagnostics.hypothesis import HypothesisTest
from ..diagnostics.linearity import linearity_test
from ..errors import OptionError, UnavailableError, suggestion
from ..estimation import Estimation
from ..estimators.tuning import noise_level
from ..formula import spelt_as
from ..inference.intervals import Interval
from ..linalg.equations import Equations
from ..smoothing.choice import Finding

# Past this many endogenous columns, robust first stages wait until they are asked for.
_EAGER_FIRST_STAGES = 12


def diagnose(run: Estimation) -> Pending[Diagnostics]:
    """The diagnostics that every fit needs, for its warnings and its summary."""
    equations, covariance, kept = run.equations, run.covariance, run.tuning.rank
    parts: list[Pending] = [
        solvability.primary_test(equations, kept, covariance),
        solvability.secondary_tests(equations, kept, run.problem.vectors, covariance),
    ]
    if 0 < equations.linear.x_basis.size <= _EAGER_FIRST_STAGES:
        parts.append(_strength(run, in_full=False))
    return Pending.all(parts).then(lambda tests: Diagnostics(run, *tests))


def _strength(run: Estimation, in_full: bool) -> Pending[strength.Strength]:
    """For judges, the Wald test waits until it is asked for, unless the verdict rests on it."""
    equations, judges = run.equations, run.problem.judges
    if judges is None:
        return strength.strength(equations, run.covariance)
    stages = JudgeStages(judges, in_full or equations.operator.x_basis.size > 1)
    return strength.strength(equations, run.covariance, stages)


class Diagnostics:
    """The evidence on solvability, reach and instrument strength.

    Tests have ``statistic``, ``df``, ``pvalue`` and ``distribution``. One that is undefined is
    NaN, and has a ``reason``. Under sample splitting they are those of the whole sample.
    """

    def __init__(
        self,
        run: Estimation,
        primary: HypothesisTest,
        secondary_tests: Sequence[HypothesisTest],
        eager_strength: strength.Strength | None = None,
    ) -> None:
        self._run, self._primary = run, primary
        self._secondary_tests, self._eager_strength = secondary_tests, eager_strength

    @property
    def _equations(self) -> Equations:
        if not self._run.equations.instrumented:
            raise UnavailableError("A regression has no instruments, and so no such diagnostic.")
        return self._run.equations

    @cached_property
    def _strength(self) -> strength.Strength:
        has_judges = self._equations.projected
        if self._eager_strength and not has_judges:
            return self._eager_strength
        return self._run.covariance.run(_strength(self._run, in_full=True))

    @cached_property
    def _reach(self) -> np.ndarray:
        run = self._run
        return reach.reach(run.equations, run.tuning.filter, run.problem.vectors.means)

    @cached_property
    def _partial(self) -> np.ndarray:
        run, means = self._run, self._run.problem.vectors.means
        if run.smoothed:
            return np.zeros(means.shape[1], dtype=bool)
        return reach.is_partial(run.equations, run.tuning, means, self._secondary_tests)

    def _release(self, run: Estimation) -> None:
        """Compute what needs the rows, and then go on with a `run` that has none."""
        for name in ("_strength", "linearity", "endogeneity", "underidentification"):
            getattr(self, name, None)
        self._run = run

    @cached_property
    def _verdict(self) -> strength.Verdict:
        if not self._run.equations.operator.x_basis.size:
            return strength.Verdict(np.nan, np.nan)
        strong = self._eager_strength
        return strong.verdict if strong else strength.quick_verdict(self._run.equations)

    @property
    def least_f(self) -> float:
        """The F that decides `weak`, which is the effective or the least Sanderson-Windmeijer F."""
        return self._verdict.statistic

    @property
    def critical_f(self) -> float:
        """The value that `least_f` must reach for the instruments not to be called `weak`."""
        return self._verdict.critical

    @property
    def unjudged(self) -> str:
        """Why the data cannot show how strong the instruments are; empty if they can."""
        return self._verdict.fault

    @property
    def weak(self) -> bool:
        """Whether the data fail to show that the instruments are strong."""
        return self._verdict.weak

    @property
    def copied_columns(self) -> list[str]:
        """The endogenous columns that the instruments predict exactly, so that 2SLS is OLS."""
        copied = first_stage.copied(self._run.equations)
        return [name for name, same in zip(self.endogenous_columns, copied, strict=True) if same]

    @property
    def primary(self) -> HypothesisTest:
        """The test that one function fits all the instruments, which for a line is Hansen's J.

        It tests r⊥ = 0, and ``norm`` is ‖r⊥‖, in units of y.
        """
        return self._primary

    @property
    def secondary(self) -> pd.DataFrame:
        """For each target, the test that the instruments reach all of it. ``norm`` is ‖a⊥‖."""
        fields = ["statistic", "df", "pvalue", "norm", "reason"]
        rows = [[getattr(test, name) for name in fields] for test in self._secondary_tests]
        return pd.DataFrame(rows, self._run.problem.names, fields)

    @property
    def reach(self) -> pd.Series:
        """The share of each target that the instruments reach, 1 − ‖a⊥‖²/‖a‖²."""
        return pd.Series(self._reach, self._run.problem.names, name="reach", copy=True)

    @property
    def partial(self) -> pd.Series:
        """Whether each target is marked as not the structural value."""
        return pd.Series(self._partial, self._run.problem.names, name="partial", copy=True)

    @property
    def rank(self) -> int:
        """The directions kept, controls left out. Under Tikhonov, the rank that the tests use."""
        return self._run.tuning.rank

    @property
    def singular_values(self) -> np.ndarray:
        """The canonical correlations σ, controls left out."""
        return self._run.equations.operator.correlations.copy()

    @property
    def noise_level(self) -> float:
        """About the largest canonical correlation that pure noise gives, (√J + √K)/√n."""
        return noise_level(self._run.equations)

    @property
    def endogenous_columns(self) -> list[str]:
        """The linear model's endogenous columns, which have a first stage each."""
        return self._run.problem.column_names(self._run.equations.first_stage.x_basis.kept)

    @property
    def first_stage(self) -> pd.DataFrame:
        """The strength of all the instruments for each endogenous column of the linear model.

        ``f`` is the Wald statistic under the fit's covariance, as an F. It allows for leverage if
        the fit's errors do, and otherwise has Stata's small-sample factor. ``effective_f`` is that
        of Montiel Olea and Pflueger, for one endogenous column, with their 5% critical value for a
        bias of 10% of the worst case. ``sanderson_windmeijer`` is the F given the other columns.
        """
        strong, rows = self._strength, []
        for stage, given in zip(strong.columns, strong.conditional, strict=True):
            rows.append(
                {
                    "partial_r2": stage.partial_r2,
                    "f": stage.test.statistic,
                    "pvalue": stage.test.pvalue,
                    "distribution": stage.test.distribution,
                    "effective_f": stage.effective_f,
                    "effective_f_critical": stage.effective.critical,
                    "sanderson_windmeijer": given.statistic,
                    "sw_pvalue": given.pvalue,
                    "sw_distribution": given.distribution,
                    "reason": stage.test.reason or given.reason or stage.fault,
                }
            )
        return pd.DataFrame(rows, self.endogenous_columns)

    def first_stage_table(self, name: str | None = None) -> pd.DataFrame:
        """The instruments' coefficients in the first stage of one column; by default the first."""
        names = self.endogenous_columns
        equations, covariance = self._equations, self._run.covariance
        name = spelt_as(name, names)
        if name is not None and name not in names:
            raise OptionError(f"There is no first stage for {name!r}. {suggestion(name, names)}")
        column = 0 if name is None else names.index(name)
        values, variance = covariance.run(
            first_stage.first_stage_table(equations, covariance, column)
        )
        errors, usual = variance.errors, variance.count.df(equations.free_rows - len(values))
        df = usual if variance.effective_df is None else np.minimum(variance.effective_df, usual)
        wald = Interval(values, errors, df)
        columns = {"estimate": values, "se": errors, "t": wald.ratios(), "pvalue": wald.pvalues()}
        return pd.DataFrame(
            columns, self._run.problem.column_names(equations.first_stage.z_basis.kept)
        )

    @property
    def cragg_donald(self) -> HypothesisTest:
        """The Cragg-Donald F, as Stock and Yogo tabulate it. It assumes homoskedasticity.

        The p-value is for underidentification: it refers the statistic times K/df to its F.
        """
        return rank.stock_yogo_form(rank.cragg_donald(self._equations), self._equations)

    @property
    def kleibergen_paap(self) -> HypothesisTest:
        """The Kleibergen-Paap rk Wald F, which is `cragg_donald` under the fit's covariance."""
        return rank.stock_yogo_form(self._strength.kleibergen_paap, self._run.equations)

    @cached_property
    def underidentification(self) -> HypothesisTest:
        """Kleibergen and Paap's rk LM test that the instruments leave some regressor unmoved.

        It is ivreg2's, under the fit's covariance. With ``"nonrobust"`` it is Anderson's LM test.
        """
        equations, covariance = self._equations, self._run.covariance
        return covariance.run(rank.underidentification(equations, covariance))

    def _with_outcome(self, name: str) -> Equations:
        if not self._equations.has_y:
            raise UnavailableError(f"{name} needs an outcome y, and this model has a functional.")
        return self._run.equations

    @property
    def sargan(self) -> HypothesisTest:
        """Sargan's test of the unregularized fit. It assumes homoskedasticity; see `primary`."""
        return classical.sargan(self._with_outcome("sargan"))

    @property
    def wu_hausman(self) -> HypothesisTest:
        """The Wu-Hausman test that the endogenous columns are exogenous, under homoskedasticity."""
        return classical.wu_hausman(self._with_outcome("wu_hausman"))

    @cached_property
    def endogeneity(self) -> HypothesisTest:
        """The test that the endogenous columns are exogenous, under the fit's covariance.

        It is the C statistic of ivreg2's ``endog()``, for the unregularized model.
        """
        equations, covariance = self._with_outcome("endogeneity"), self._run.covariance
        return covariance.run(endogeneity(equations, covariance))

    @cached_property
    def linearity(self) -> HypothesisTest:
        """The test that h is linear, so that the sieve says no more than linear IV."""
        equations, covariance = self._with_outcome("linearity"), self._run.covariance
        return covariance.run(linearity_test(equations, self.rank, covariance))

    @cached_property
    def _functional_form(self) -> FunctionalForm:
        return functional_form(self._run.with_copies())

    @property
    def functional_form(self) -> pd.DataFrame:
        """How far powers and products of the controls move each endogenous coefficient.

        ``refit`` is the estimate with the ``columns`` that a search adds, and ``t`` is that of the
        ``shift``. ``instrument_left`` is the share of the fitted instrument that they leave. A row
        that is not ``flagged`` is no evidence that the form is right. A sieve has a row for each
        headline target.
        """
        found = self._functional_form
        table = pd.DataFrame({"estimate": found.estimates}, found.names)
        if (refit := found.refit) is None:
            same = {"refit_se": np.nan, "shift": 0.0, "t": np.nan, "instrument_left": 1.0}
            return table.assign(refit=found.estimates, **same, flagged=False, columns="")
        return table.assign(
            refit=found.estimates + refit.shifts,
            refit_se=refit.after,
            shift=refit.shifts,
            t=Interval(refit.shifts, refit.shift_errors, np.inf).ratios(),
            instrument_left=refit.left,
            flagged=refit.flagged,
            columns=", ".join(found.columns),
        )

    @property
    def smooth_terms(self) -> pd.DataFrame:
        """What the search of ``smooth`` chose beyond each variable's line.

        There is a row for each ``step`` and each set of ``variables`` that has some ``columns``.
        The steps search for what predicts the ``"outcome"``, for ``"controls"`` that predict the
        endogenous variables or their first stage, and for ``"instruments"``. ``evidence`` is the
        largest squared t-ratio over its threshold. Chance often gives 1 to 2.
        """
        if (form := self._run.problem.form) is None:
            raise UnavailableError("smooth_terms needs a formula with smooth(...).")
        return pd.DataFrame(form.findings, columns=Finding._fields)

    def __repr__(self) -> str:
        """The statistics that bear on this fit. It takes no pass over the rows."""
        equations, strong = self._run.equations, self._eager_strength
        if not equations.instrumented:
            return "A regression has no instruments, and so no diagnostics."
        kinds = ["Effective F", "Least Sanderson-Windmeijer F", "Cragg-Donald F"]
        kind = kinds[2 if strong is None else len(strong.columns) > 1]
        verdict = f"{self.least_f:.2f}, against a critical value of {self.critical_f:.1f}"
        lines = {kind: f"undefined: {self.unjudged}" if self.unjudged else verdict}
        lines["Weak instruments"] = "yes" if self.weak else "no"
        if self.primary.df:
            lines["Overidentification" if equations.has_sieve else "Hansen's J"] = str(self.primary)
        if equations.has_sieve or self._secondary_tests[0].df:
            lines["Rank kept"] = f"{self.rank} of {equations.operator.x_basis.size}"
        width = max(map(len, lines)) + 3
        text = [f"{label + ':':{width}}{value}" for label, value in lines.items()]
        if self._secondary_tests[0].df:
            tests = self.secondary[["statistic", "df", "pvalue"]].dropna(axis=1, how="all")
            table = tests.assign(reach=self.reach, partial=self.partial)
            text += ["Secondary equation, by target:", table.round(3).to_string(max_rows=20)]
        return "\n".join(text)
