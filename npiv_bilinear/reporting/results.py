"""The results of a fit, in the style of statsmodels."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats.contrast import ContrastResults

from ..blocks import Array
from ..data.memory import MemorySource
from ..data.partitions import PartitionSource
from ..errors import IdentificationError, OptionError, UnavailableError, check_alpha, warn
from ..estimation.estimators import Completion, Scored
from ..formula.constraints import restrictions
from ..inference.analysis import Analysis
from ..inference.anderson_rubin import anderson_rubin
from ..inference.bands import Selection
from ..inference.covariance import Covariance
from ..inference.fitting import Solution
from ..inference.hypothesis import quadratic_form
from ..inference.intervals import Reference, breakdown
from ..problem import Problem
from . import curve, wording
from .diagnostics import Diagnostics
from .functions import NuisanceFunctions, Prediction
from .plots import Plots
from .rows import summed_rows
from .summary import summarise
from .tables import Summary


class NPIVResults(Plots, ResultsWrapper):
    """The results of `NPIV.fit`.

    They can be pickled and copied, for the same version of the package. `to_frame` is the
    lasting output.

    Attributes
    ----------
    model : NPIV
    cov_type : str
    use_t : bool
    selection : Selection or None
        The sizes that `NPIV.select_sieve` tried and chose.
    """

    # Table makers look for statsmodels' wrapper. These results label themselves, and wrap nothing.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def __init__(
        self,
        model: Any,
        problem: Problem,
        solution: Solution,
        source: MemorySource | PartitionSource,
        covariance: Covariance,
        use_t: bool | None,
    ) -> None:
        self.model, self.cov_type = model, covariance.kind
        self.use_t = covariance.kind == "nonrobust" if use_t is None else bool(use_t)
        self.selection: Selection | None = None
        self._problem, self._analysis = problem, Analysis(solution, source, covariance)
        self._reference = Reference(self.df_resid_inference if self.use_t else None)
        if isinstance(source, PartitionSource):
            # The partitions, or the cluster, may be gone by the time the summary is asked for.
            self.summary()
        for message, category in wording.cautions(problem, self._analysis):
            warn(message, category)

    def __repr__(self) -> str:
        return f"<NPIVResults of {self.model!r}>\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _by_target(self, values: Array) -> pd.Series:
        return pd.Series(values, self._problem.names, copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates of the targets."""
        return self._by_target(self._analysis.main.values)

    @property
    def bse(self) -> pd.Series:
        return self._by_target(self._analysis.main.errors)

    @property
    def tvalues(self) -> pd.Series:
        return self._by_target(
            self._reference.test(self._analysis.main.values, self._analysis.main.errors)[0]
        )

    @property
    def pvalues(self) -> pd.Series:
        return self._by_target(
            self._reference.test(self._analysis.main.values, self._analysis.main.errors)[1]
        )

    @property
    def headline(self) -> list[str]:
        """The targets that the user named, or by default those of the endogenous variables."""
        return [target.name for target in self._problem.targets if target.headline]

    @property
    def nobs(self) -> int:
        return self._analysis.system.moments.nobs

    @property
    def df_resid(self) -> int:
        """The rows, less the rank of X and of any absorbed effects."""
        return self._analysis.system.df_resid

    @property
    def df_resid_inference(self) -> int:
        """The degrees of freedom of t and F: `df_resid`, or the clusters less one."""
        clusters = self._analysis.main.clusters
        return min(clusters) - 1 if clusters else self.df_resid

    @property
    def crossfit(self) -> Any:
        """The `CrossFit` or `FourWaySplit` that was used, or None."""
        return self._analysis.solution.settings.crossfit

    @property
    def seed(self) -> int | None:
        """The seed of the sample split. A whole-sample fit has none."""
        return None if self.crossfit is None else self.crossfit.seed

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(self._problem, self._analysis)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The 1 − `alpha` intervals, in columns 0 and 1."""
        bounds = self._reference.interval(
            self._analysis.main.values, self._analysis.main.errors, alpha
        )
        return pd.DataFrame(np.column_stack(bounds), self._problem.names)

    def cov_params(self) -> pd.DataFrame:
        names = self._problem.names
        return pd.DataFrame(self._analysis.main.covariance, names, names, copy=True)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row for each target: the table to keep."""
        bounds, diagnostics = self.conf_int(alpha), self.diagnostics
        columns = {"estimate": self.params, "se": self.bse, "statistic": self.tvalues}
        columns |= {"pvalue": self.pvalues, "lower": bounds[0], "upper": bounds[1]}
        columns |= {"reach": diagnostics.reach, "partial": diagnostics.partial}
        return pd.DataFrame(columns).rename_axis("target")

    def summary(self, alpha: float = 0.05) -> Summary:
        """The estimates, the diagnostics in words, and the comparison with other estimators."""
        check_alpha(alpha)
        return summarise(self._problem, self._analysis, self._reference, alpha)

    def compare(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each target under each estimator.

        ``ols``, ``linear_2sls``, ``sieve_2sls`` (no filter, textbook error), ``plugin`` (h taken
        as known), ``doubly_robust`` and ``debiased``; for sieves ``linear_completion``; where
        instruments are left over ``bias_corrected``; and for linear regressors ``liml`` and
        ``ujive``. UJIVE is absent under clusters, HAC and absorbed effects.
        """
        check_alpha(alpha)
        found = self._analysis.comparison()
        values = np.array([measured.values for measured in found.values()]).T.ravel()
        errors = np.array([measured.errors for measured in found.values()]).T.ravel()
        lower, upper = self._reference.interval(values, errors, alpha)
        index = pd.MultiIndex(
            [self._problem.names, list(found)],
            np.divmod(np.arange(len(values)), len(found)),
            names=["target", "estimator"],
        )
        return pd.DataFrame(
            {"estimate": values, "se": errors, "lower": lower, "upper": upper}, index
        )

    def _restricted(self, hypothesis: Any) -> tuple[Array, Array, Array]:
        matrix, constants = restrictions(hypothesis, self._problem.names)
        used, main = matrix.any(axis=0), self._analysis.main
        matrix = matrix[:, used]
        return (
            matrix @ main.values[used],
            constants,
            matrix @ main.covariance[np.ix_(used, used)] @ matrix.T,
        )

    def t_test(self, r_matrix: Any, use_t: bool | None = None) -> ContrastResults:
        """Test each linear restriction, given as in statsmodels: ``"educ = 0.1"``, or a matrix."""
        effect, constants, covariance = self._restricted(r_matrix)
        errors = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), np.nan))
        common = {"effect": effect, "sd": errors, "df_denom": self.df_resid_inference}
        if self.use_t if use_t is None else use_t:
            return ContrastResults(t=(effect - constants) / errors, **common)
        return ContrastResults(
            statistic=(effect - constants) / errors, distribution="norm", **common
        )

    def wald_test(
        self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True
    ) -> ContrastResults:
        """Test linear restrictions jointly, against χ², or against F if `use_f`."""
        effect, constants, covariance = self._restricted(r_matrix)
        with np.errstate(invalid="ignore", divide="ignore"):
            scale, count = 1 / np.sqrt(np.diag(covariance)), len(effect)
        statistic: Any = math.nan
        if np.isfinite(scale).all():
            statistic = quadratic_form(
                (effect - constants) * scale, covariance * np.outer(scale, scale)
            )
        if math.isnan(statistic):
            raise IdentificationError(
                "The covariance of these restrictions is singular: one repeats the others, or they "
                "outnumber the clusters. Test fewer."
            )
        statistic = statistic if scalar else np.array([[statistic]])
        if self.use_t if use_f is None else use_f:
            return ContrastResults(
                F=statistic / count, df_denom=self.df_resid_inference, df_num=count
            )
        return ContrastResults(
            statistic=statistic, df_denom=count, distribution="chi2", dist_args=(count,)
        )

    def f_test(self, r_matrix: Any) -> ContrastResults:
        """`wald_test` against F."""
        return self.wald_test(r_matrix, use_f=True)

    def get_robustcov_results(
        self,
        cov_type: str = "robust",
        use_t: bool | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> NPIVResults:
        """The same estimates with another covariance; its options are given as keywords."""
        solution = self._analysis.solution
        source, covariance = summed_rows(self._problem, cov_type, {**(cov_kwds or {}), **options})
        solution.check_covariance(
            covariance,
            list(
                covariance.clusters.of(source.whole) if covariance.clusters and source.whole else ()
            ),
        )
        results = NPIVResults(self.model, self._problem, solution, source, covariance, use_t)
        results.selection = self.selection
        return results

    def _by_row(self, function: Array, purpose: str) -> pd.Series:
        index = self._problem.sample(purpose).index
        return pd.Series(self._analysis.per_row(lambda block: block.values(function)), index)

    @property
    def resid(self) -> pd.Series:
        """y − h(X), net of any absorbed effects."""
        system = self._analysis.system
        if system.outcome.function is None:
            raise UnavailableError("A model with an outcome functional has no residuals.")
        return self._by_row(system.outcome.function - self._analysis.estimator.fitted, "resid")

    @property
    def fittedvalues(self) -> pd.Series:
        """h(X) on the sample, with any absorbed effects."""
        if not self._problem.absorbed:
            return self._by_row(self._analysis.estimator.fitted, "fittedvalues")
        outcome = self._problem.design.matrix.factors[self._problem.outcome_name]
        return outcome.numbers(self._problem.sample("fittedvalues").data)[0] - self.resid

    @property
    def influence(self) -> pd.DataFrame:
        """Each row's influence value, n·∂Ψ̂/∂log w, or its centred score where (19) is the error."""
        index = self._problem.sample("influence").index
        return pd.DataFrame(self._analysis.influence().T, index, self._problem.names)

    @property
    def folds(self) -> pd.DataFrame:
        """The fold of each row under sample splitting, with a column for each repeat."""
        if not (splits := self._analysis.solution.splits):
            raise UnavailableError("This fit has no folds. Pass crossfit= to fit().")
        index = self._problem.sample("folds").index
        return pd.DataFrame(np.array([split.labels for split, _ in splits], dtype=int).T, index)

    @property
    def nuisances(self) -> Any:
        """The six fitted functions, as `NuisanceFunctions`.

        Under sample splitting, a dict of those that score each fold; with repeats, a list of dicts.
        """
        self._problem.require_levels("nuisances")
        solution, problem = self._analysis.solution, self._problem
        if solution.splits:
            repeats = [
                {held: NuisanceFunctions(problem, fold.nuisances) for held, fold in folds.items()}
                for _, folds in solution.splits
            ]
            return repeats if len(repeats) > 1 else repeats[0]
        return self._whole_sample_nuisances()

    def _whole_sample_nuisances(self) -> NuisanceFunctions:
        solution = self._analysis.solution
        system = solution.system
        estimator = Scored(
            system.operator, solution.filter, system.outcome, solution.settings.assumed
        )
        if solution.settings.baseline:
            estimator = replace(estimator, outcome=Completion.of(system, estimator).rest.outcome)
        return NuisanceFunctions(self._problem, estimator.nuisances(solution.targets.means))

    def predict(self, exog: Any = None) -> pd.Series:
        """h on the rows of a frame; NaN where a term is missing or undefined.

        It is the function whose functionals are `params`. Under sample splitting it is fitted on
        the whole sample.
        """
        if exog is None:
            return self.fittedvalues
        self._problem.require_levels("predict")
        return pd.Series(*self._problem.predictions(self._analysis.estimator.fitted, exog))

    def get_prediction(self, exog: Any = None) -> Prediction:
        """`predict` with pointwise errors, which are for the part of h that is within reach."""
        self._problem.require_levels("get_prediction")
        functions, covariance = self._analysis.prediction
        if exog is None:
            values = self._analysis.per_row(lambda block: block.values(functions)).T
            index = self._problem.sample("get_prediction without a frame").index
        else:
            values, index = self._problem.predictions(functions, exog)
        variances = np.einsum("ij,ij->i", values @ covariance, values)
        errors = pd.Series(np.sqrt(np.where(variances >= 0, variances, np.nan)), index)
        return Prediction(self.predict(exog), errors, self._reference)

    def sensitivity(self, bound: float, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the structural values, given a bound on what the instruments cannot see.

        Parameters
        ----------
        bound : float
            M, the most that the root mean square of the unseen part of h may be, in units of y.

        Returns
        -------
        DataFrame
            ``max_bias`` is ‖a⊥‖·M, by which ``lower`` and ``upper`` are widened. ``breakdown``
            is the M at which the interval touches zero.
        """
        if not isinstance(bound, numbers.Real) or not 0 <= float(bound) < math.inf:
            raise OptionError(f"bound must be a finite number, 0 or more, not {bound!r}.")
        main, unreached = self._analysis.main, self._analysis.unreached
        (lower, upper), bias = (
            self._reference.interval(main.values, main.errors, alpha),
            unreached * float(bound),
        )
        columns = {
            "estimate": main.values,
            "max_bias": bias,
            "lower": lower - bias,
            "upper": upper + bias,
        }
        columns["breakdown"] = breakdown(lower, upper, unreached)
        return pd.DataFrame(columns, pd.Index(self._problem.names, name="target"))

    def implied_weights(
        self, variable: str, target: str | None = None, grid: Any = None
    ) -> pd.DataFrame:
        """The weights w(t) = E[g(Z)·1{x > t}] that an estimate puts on the slopes h₀'(t).

        An average derivative asks for the ``density`` of x. ``attrs["total"]`` is E[g(Z)·x], what
        a true slope of 1 would be estimated as. For linear IV the weights are Angrist-Imbens'.
        """
        return curve.implied_weights(self._problem, self._analysis, variable, target, grid)

    def curve(self, variable: str, grid: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """h and its derivative along one variable, with the others averaged.

        Parameters
        ----------
        variable : str
        grid : array_like or int, optional
            The values, or how many to spread over the central 90% of the variable; 100 by default.

        Returns
        -------
        DataFrame
            Indexed by the grid: ``estimate``, ``se``, the pointwise ``lower`` and ``upper``, and
            the uniform ``band_lower`` and ``band_upper``; the same for the ``derivative``; and
            the ``reach`` at each point, with a ``partial`` mark where it is low.
        """
        allowance = 0.0 if self.selection is None else self.selection.allowance
        return curve.curve(
            self._problem, self._analysis, self._reference, variable, grid, alpha, allowance
        )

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
        analysis = self._analysis
        if not analysis.linear_regressors or analysis.system.operator.right.size != 1:
            raise OptionError(
                "The Anderson-Rubin set needs one endogenous column and an outcome y. Fit the "
                "linear model with one endogenous regressor."
            )
        covariance = analysis.covariance
        if robust is not None and robust == (covariance.kind == "nonrobust"):
            covariance = Covariance("robust" if robust else "nonrobust")
        if alpha == 0.05 and covariance is analysis.covariance:
            found = analysis.default_anderson_rubin
        else:
            found = analysis.run(anderson_rubin(analysis.system, covariance, alpha))
        if isinstance(found, str):
            raise IdentificationError(f"The Anderson-Rubin set is undefined: {found}.")
        return pd.DataFrame(found, columns=["lower", "upper"], dtype=float)

    def remove_data(self) -> None:
        """Drop everything as long as the data. The tables, tests and predictions still work."""
        if self._problem.source is None:
            return
        self.summary()
        self._analysis.release()
        self._problem, self.model = replace(self._problem, source=None), self.model._without_data()
