"""The numbers of a fit, in the style of statsmodels."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats.contrast import ContrastResults

from ..blocks import Array, by_rows
from ..covariance.options import choose_covariance
from ..covariance.statistics import Pending
from ..curves import curve, path, weights
from ..curves.bands import Selection
from ..diagnostics.anderson_rubin import Intervals, anderson_rubin
from ..diagnostics.hypothesis import quadratic_form
from ..diagnostics.reach import unreached
from ..errors import IdentificationError, OptionError, UnavailableError, check_alpha, suggestion
from ..estimation import Estimation
from ..estimators.splitting import SplitFit
from ..formula.constraints import restrictions
from ..inference.comparison import compare
from ..inference.errors import Estimates, estimates, textbook_score
from ..inference.intervals import Reference, breakdown
from ..inference.prediction import function_covariance
from ..problem import Problem
from .diagnostics import Diagnostics, diagnose
from .functions import NuisanceFunctions, Prediction


class Results(ResultsWrapper):
    """Everything of `NPIVResults` but the summary and the plots, which are made from it."""

    # Table makers look for statsmodels' wrapper. These results label themselves, and wrap nothing.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def __init__(
        self,
        model: Any,
        run: Estimation,
        found: Estimates,
        diagnostics: Diagnostics,
        use_t: bool | None,
        selection: Selection | None,
    ) -> None:
        self.model, self.run, self.estimates, self.diagnostics = model, run, found, diagnostics
        self.use_t = run.covariance.prefers_t if use_t is None else bool(use_t)
        self.selection = selection
        self._comparisons: dict[tuple[int, ...] | None, dict[str, Estimates]] = {}

    @classmethod
    def _of(
        cls, model: Any, run: Estimation, use_t: bool | None, selection: Selection | None = None
    ) -> Self:
        """Take the one pass that the errors and the diagnostics share."""
        pending = Pending.all([estimates(run.fit, run.covariance), diagnose(run)])
        found, diagnostics = run.covariance.run(pending)
        results = cls(model, run, found, diagnostics, use_t, selection)
        if run.covariance.rows.whole is None:
            # The partitions, or the cluster, may be gone by the time the summary is asked for.
            results._prepare_summary()
        results._announce()
        return results

    def _announce(self) -> None:
        """Raise the fit's warnings."""

    def _prepare_summary(self) -> None:
        """Compute all that the summary needs from the rows."""

    def __repr__(self) -> str:
        return f"<NPIVResults of {self.model!r}>\n{self.to_frame()}"

    @property
    def _problem(self) -> Problem:
        return self.run.problem

    @property
    def reference(self) -> Reference:
        return Reference(self.df_resid_inference if self.use_t else None)

    @property
    def cov_type(self) -> str:
        return self.run.covariance.name

    def place_of(self, target: str | None) -> int:
        """A target's position in `params`; by default, that of the first headline target."""
        names = self._problem.names
        if target is not None and target not in names:
            raise OptionError(f"There is no target {target!r}. {suggestion(target, names)}")
        return names.index(target or (self.headline or names)[0])

    def rivals(self, which: Sequence[int] | None = None) -> dict[str, Estimates]:
        """`compare` as arrays; for some targets alone, without the slow classical estimators."""
        key = None if which is None else tuple(which)
        if key not in self._comparisons:
            chosen = None if which is None else np.array(which, dtype=int)
            self._comparisons[key] = compare(self.run, self.estimates, chosen)
        return self._comparisons[key]

    def _by_target(self, values: Array) -> pd.Series:
        return pd.Series(values, self._problem.names, copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates of the targets."""
        return self._by_target(self.estimates.values)

    @property
    def bse(self) -> pd.Series:
        return self._by_target(self.estimates.errors)

    @property
    def tvalues(self) -> pd.Series:
        return self._by_target(self.reference.test(self.estimates.values, self.estimates.errors)[0])

    @property
    def pvalues(self) -> pd.Series:
        return self._by_target(self.reference.test(self.estimates.values, self.estimates.errors)[1])

    @property
    def headline(self) -> list[str]:
        """The targets that the user named, or by default those of the endogenous variables."""
        return [target.name for target in self._problem.targets if target.headline]

    @property
    def nobs(self) -> int:
        return self.run.equations.moments.nobs

    @property
    def df_resid(self) -> int:
        """The rows, less the rank of X and of any absorbed effects."""
        return self.run.equations.df_resid

    @property
    def df_resid_inference(self) -> int:
        """The degrees of freedom of t and F: `df_resid`, or the clusters less one."""
        return self.estimates.variance.df(self.df_resid)

    @property
    def crossfit(self) -> Any:
        """The `CrossFit` or `FourWaySplit` that was used, or None."""
        return self.run.plan

    @property
    def seed(self) -> int | None:
        """The seed of the sample split. A whole-sample fit has none."""
        return None if self.crossfit is None else self.crossfit.seed

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The 1 − `alpha` intervals, in columns 0 and 1."""
        bounds = self.reference.interval(self.estimates.values, self.estimates.errors, alpha)
        return pd.DataFrame(np.column_stack(bounds), self._problem.names)

    def cov_params(self) -> pd.DataFrame:
        names = self._problem.names
        return pd.DataFrame(self.estimates.variance.matrix, names, names, copy=True)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row for each target: the table to keep."""
        bounds, diagnostics = self.conf_int(alpha), self.diagnostics
        columns = {"estimate": self.params, "se": self.bse, "statistic": self.tvalues}
        columns |= {"pvalue": self.pvalues, "lower": bounds[0], "upper": bounds[1]}
        columns |= {"reach": diagnostics.reach, "partial": diagnostics.partial}
        return pd.DataFrame(columns).rename_axis("target")

    def compare(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each target under each estimator.

        ``ols``, ``linear_2sls``, ``sieve_2sls`` (no filter, textbook error), ``plugin`` (h taken
        as known), ``doubly_robust`` and ``debiased``; for sieves ``linear_completion``; where
        instruments are left over ``bias_corrected``; and for linear regressors ``liml`` and
        ``ujive``. UJIVE is absent under clusters, HAC and absorbed effects.
        """
        check_alpha(alpha)
        found = self.rivals()
        values = np.array([each.values for each in found.values()]).T.ravel()
        errors = np.array([each.errors for each in found.values()]).T.ravel()
        lower, upper = self.reference.interval(values, errors, alpha)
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
        used, main = matrix.any(axis=0), self.estimates
        matrix = matrix[:, used]
        return (
            matrix @ main.values[used],
            constants,
            matrix @ main.variance.matrix[np.ix_(used, used)] @ matrix.T,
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
    ) -> Self:
        """The same estimates with another covariance; its options are given as keywords."""
        covariance = choose_covariance(self._problem, cov_type, {**(cov_kwds or {}), **options})
        return self._of(self.model, self.run.under(covariance), use_t, self.selection)

    def _by_row(self, functions: Array, purpose: str) -> tuple[Array, pd.Index]:
        index = self._problem.sample(purpose).index
        return by_rows(self._problem.rows(), lambda block: block.values(functions)).T, index

    @property
    def resid(self) -> pd.Series:
        """y − h(X), net of any absorbed effects."""
        if not self.run.equations.has_y:
            raise UnavailableError("A model with an outcome functional has no residuals.")
        return pd.Series(*self._by_row(self.run.equations.y - self.run.fit.function, "resid"))

    @property
    def fittedvalues(self) -> pd.Series:
        """h(X) on the sample, with any absorbed effects."""
        if not self._problem.absorbed:
            return pd.Series(*self._by_row(self.run.fit.function, "fittedvalues"))
        outcome = self._problem.design.matrix.factors[self._problem.outcome_name]
        return outcome.numbers(self._problem.sample("fittedvalues").data)[0] - self.resid

    @property
    def influence(self) -> pd.DataFrame:
        """Each row's influence value, n·∂Ψ̂/∂log w, or its centred score where (19) is the error."""
        index = self._problem.sample("influence").index
        fit = self.run.fit
        score = textbook_score(fit) if self.run.covariance.textbook else fit.influence
        values = by_rows(self._problem.rows(), lambda block: block.weighted(score(block)))
        return pd.DataFrame(values.reshape(-1, len(index)).T, index, self._problem.names)

    @property
    def folds(self) -> pd.DataFrame:
        """The fold of each row under sample splitting, with a column for each repeat."""
        if not isinstance(fit := self.run.fit, SplitFit):
            raise UnavailableError("This fit has no folds. Pass crossfit= to fit().")
        index = self._problem.sample("folds").index
        return pd.DataFrame(np.array([split.labels for split in fit.splits], dtype=int).T, index)

    @property
    def nuisances(self) -> Any:
        """The six fitted functions, as `NuisanceFunctions`.

        Under sample splitting, a dict of those that score each fold; with repeats, a list of dicts.
        """
        problem, fit = self._problem, self.run.fit
        problem.require_levels("nuisances")
        if not isinstance(fit, SplitFit):
            return NuisanceFunctions(problem, fit.nuisances)
        repeats = [
            {held: NuisanceFunctions(problem, own.nuisances) for held, own in split.fits.items()}
            for split in fit.splits
        ]
        return repeats if len(repeats) > 1 else repeats[0]

    @cached_property
    def _function_covariance(self) -> tuple[Array, Array]:
        return function_covariance(self.run)

    def predict(self, exog: Any = None) -> pd.Series:
        """h on the rows of a frame; NaN where a term is missing or undefined.

        It is the function whose functionals are `params`. Under sample splitting it is fitted on
        the whole sample.
        """
        if exog is None:
            return self.fittedvalues
        self._problem.require_levels("predict")
        return pd.Series(*self._problem.predictions(self.run.fit.function, exog))

    def get_prediction(self, exog: Any = None) -> Prediction:
        """`predict` with pointwise errors, which are for the part of h that is within reach."""
        self._problem.require_levels("get_prediction")
        functions, covariance = self._function_covariance
        if exog is None:
            values, index = self._by_row(functions, "get_prediction without a frame")
        else:
            values, index = self._problem.predictions(functions, exog)
        variances = np.einsum("ij,ij->i", values @ covariance, values)
        errors = pd.Series(np.sqrt(np.where(variances >= 0, variances, np.nan)), index)
        return Prediction(self.predict(exog), errors, self.reference)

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
        run, main = self.run, self.estimates
        missing = unreached(run.equations, run.tuning.filter, self._problem.vectors.means)
        (lower, upper), bias = (
            self.reference.interval(main.values, main.errors, alpha),
            missing * float(bound),
        )
        columns = {
            "estimate": main.values,
            "max_bias": bias,
            "lower": lower - bias,
            "upper": upper + bias,
        }
        columns["breakdown"] = breakdown(lower, upper, missing)
        return pd.DataFrame(columns, pd.Index(self._problem.names, name="target"))

    def implied_weights(
        self, variable: str, target: str | None = None, grid: Any = None
    ) -> pd.DataFrame:
        """The weights w(t) = E[g(Z)·1{x > t}] that an estimate puts on the slopes h₀'(t).

        An average derivative asks for the ``density`` of x. ``attrs["total"]`` is E[g(Z)·x], what
        a true slope of 1 would be estimated as. For linear IV the weights are Angrist-Imbens'.
        """
        return weights.implied_weights(self.run, variable, target, grid)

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
        return curve.curve(self.run, self.reference, variable, grid, alpha, allowance)

    def regularization_path(self, target: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """One whole-sample estimate at each rank, or for a Tikhonov fit at a range of penalties."""
        return path.regularization_path(self.run, self.place_of(target), self.reference, alpha)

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

    def remove_data(self) -> None:
        """Drop everything as long as the data. The tables, tests and predictions still work."""
        if self._problem.source is None:
            return
        self._prepare_summary()
        self.rivals()
        _ = self._function_covariance
        self.run, self.model = self.run.without_rows(), self.model._without_data()
        self.diagnostics._release(self.run)
