"""The numbers of a fit, in the style of statsmodels."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats.contrast import ContrastResults

from .. import regressions
from ..blocks import Array, by_rows
from ..covariance.options import choose_covariance
from ..covariance.rule import InferenceKind
from ..covariance.statistics import Pending
from ..curves import path
from ..curves.selection import Selection
from ..diagnostics.anderson_rubin import own_anderson_rubin
from ..diagnostics.reach import unreached
from ..diagnostics.score_tests import own_score_tests
from ..errors import OptionError, UnavailableError, check_alpha, check_choice, suggestion
from ..estimation import Estimation
from ..estimators.splitting import SplitFit
from ..formula import restrictions, spelt_as
from ..inference.combinations import combine
from ..inference.companions import companions
from ..inference.comparison import Rivals, compare, own_row
from ..inference.estimates import Estimates
from ..inference.infer import Inference, Request, infer
from ..inference.intervals import breakdown
from ..inference.prediction import predictions, shared_predictions
from ..problem import Problem
from .cache import Cache, Computation
from .diagnostics import Diagnostics, diagnose
from .functions import NuisanceFunctions, Prediction
from .hypotheses import CombinationTest, wald_test, worst_combination


class Results(ResultsWrapper):
    """The core of `NPIVResults`: estimates, intervals, tests and predictions."""

    # Table makers look for statsmodels' wrapper. These results label themselves, and wrap nothing.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def __init__(
        self, model: Any, run: Estimation, asked: InferenceKind, selection: Selection | None = None
    ) -> None:
        run.covariance.run(self._start(model, run, asked, selection))
        self._finish()

    def _start(
        self,
        model: Any,
        run: Estimation,
        asked: InferenceKind,
        selection: Selection | None,
        alone: bool = True,
    ) -> Pending[None]:
        """The one pass that the errors, the intervals and the diagnostics share."""
        self.model, self.selection = model, selection
        self._run, self._asked, self._cache = run, asked, Cache()
        own = Pending.both(infer(run, Request.of_targets(run), "full"), diagnose(run))

        def keep(values: tuple[tuple[Inference, Diagnostics], None]) -> None:
            self._inference, self.diagnostics = values[0]

        return Pending.both(own, self._cache.fill(run, self._in_advance() if alone else [])).then(
            keep
        )

    def _finish(self) -> None:
        if self._run.covariance.rows.whole is None:
            # The partitions, or the cluster, may be gone by the time the summary is asked for.
            self._prepare_summary()
        self._announce()

    @classmethod
    def _together(cls, fits: Sequence[tuple[Any, Estimation]], asked: InferenceKind) -> list[Self]:
        """The results of some models and their runs. Those on the same rows share a pass."""
        every, passes = [cls.__new__(cls) for _ in fits], dict[int, list[Any]]()
        for results, (model, run) in zip(every, fits, strict=True):
            pending = results._start(model, run, asked, None, alone=len(fits) == 1)
            passes.setdefault(id(run.covariance.dependence), [run.covariance]).append(pending)
        for covariance, *pendings in passes.values():
            covariance.run(Pending.all(pendings))
        for results in every:
            results._finish()
        return every

    def _in_advance(self) -> list[Computation[Any]]:
        """What else is to share the fit's pass."""
        return []

    def _announce(self) -> None:
        """Raise the fit's warnings."""

    def _prepare_summary(self) -> None:
        """Compute all that the summary needs from the rows."""

    def __repr__(self) -> str:
        return f"<NPIVResults of {self.model!r}>\n{self.to_frame()}"

    @property
    def _problem(self) -> Problem:
        return self._run.problem

    def _need_rows(self) -> None:
        """Make the copies that frequency weights stand for, which a fit does without."""
        self._run = self._run.with_copies()

    @property
    def _estimates(self) -> Estimates:
        return self._inference.estimates

    @property
    def use_t(self) -> bool:
        """Whether the intervals use Student's t."""
        return bool(np.isfinite(self._estimates.df).all())

    @property
    def cov_type(self) -> str:
        """The kind of covariance, as `NPIV.fit` names it."""
        return self._run.covariance.dependence.name

    @property
    def inference(self) -> str:
        """The kind of interval, one of "default", "wald" and "textbook", as in `NPIV.fit`."""
        return self._run.covariance.rule.interval

    @property
    def method(self) -> str:
        """The kind of fit, one of "2SLS", "OLS", "LIML", "Fuller", "GMM", "UJIVE" or "Sieve IV".

        A linear model that is regularized or split, or has an outcome functional, is "Debiased IV".
        """
        return self._run.method

    @property
    def instrumented(self) -> bool:
        """False for `ols`, `first_stage` and `reduced_form`, which have no IV diagnostics."""
        return self._run.equations.instrumented

    def _auxiliary_regression(self, regression: Problem) -> Self:
        run = self._run.auxiliary_regression(regression)
        return type(self)(self.model._with(regression), run, self._asked)

    def ols(self) -> Self:
        """The same model by least squares, on the same rows, weights, effects and covariance."""
        run = self._run.auxiliary_regression(regressions.ols(self._problem))
        if (model := self.model._linearised(run)) is not self.model:
            run = replace(run, covariance=run.covariance.on(model._problem.rows()))
            run = run.auxiliary_regression(regressions.ols(model._problem))
        return type(self)(model._with(run.problem), run, self._asked)

    def first_stage(self, name: str | None = None) -> Self:
        """The regression of an endogenous column on the controls and the instruments.

        It has the rows, weights, effects and covariance of this fit.

        Parameters
        ----------
        name : str, optional
            Needed if there are several. For a sieve it is one of the variables, as in
            ``diagnostics.first_stage``.
        """
        return self._auxiliary_regression(regressions.first_stage(self._problem, name))

    def reduced_form(self) -> Self:
        """The regression of the outcome on the controls and the instruments, as `first_stage`."""
        return self._auxiliary_regression(regressions.reduced_form(self._problem))

    def _place_of(self, target: str | None) -> int:
        """A target's position in `params`; by default, that of the first headline target."""
        names = self._problem.names
        target = spelt_as(target, names)
        if target is not None and target not in names:
            raise OptionError(f"There is no target {target!r}. {suggestion(target, names)}")
        return names.index(target) if target else self._problem.default_target

    def _rivals(self, which: Sequence[int] | None = None) -> dict[str, Estimates]:
        """`compare` as arrays; for some targets alone, without the slow classical estimators."""
        others = self._cache.get(self._run, Rivals(None if which is None else tuple(which)))
        chosen = np.arange(len(self._problem.targets)) if which is None else np.array(which, int)
        return compare(self._run, self._inference, others, chosen)

    def _by_target(self, values: Array) -> pd.Series:
        return pd.Series(values, self._problem.names, copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates of the targets."""
        return self._by_target(self._estimates.values)

    @property
    def bse(self) -> pd.Series:
        """The standard errors. One is infinite if a single row or cluster decides its target."""
        return self._by_target(self._estimates.errors)

    @property
    def df(self) -> pd.Series:
        """The degrees of freedom of each target's t; infinite where the normal is used."""
        return self._by_target(self._estimates.df)

    @property
    def tvalues(self) -> pd.Series:
        """The t-ratios, `params` over `bse`."""
        return self._by_target(self._estimates.wald().ratios())

    @property
    def pvalues(self) -> pd.Series:
        """For each target, the least `alpha` at which `conf_int` leaves out zero."""
        return self._by_target(self._inference.intervals.pvalues())

    @property
    def headline(self) -> list[str]:
        """The targets that the user named, or by default those of the endogenous variables."""
        return [target.name for target in self._problem.targets if target.headline]

    @property
    def nobs(self) -> int:
        """The number of rows used, each counted as often as `freq_weights` says."""
        return self._run.equations.moments.nobs

    @property
    def df_resid(self) -> int:
        """The rows, less the rank of X and of any absorbed effects."""
        return self._run.equations.df_resid

    @property
    def df_resid_inference(self) -> int:
        """The degrees of freedom of t and F, `df_resid`, or the clusters or dates less one."""
        return self._estimates.variance.count.df(self.df_resid)

    @property
    def crossfit(self) -> Any:
        """The `CrossFit` or `FourWaySplit` that was used, or None."""
        return self._run.plan

    @property
    def seed(self) -> int | None:
        """The seed of the sample split. A whole-sample fit has none."""
        return None if self.crossfit is None else self.crossfit.seed

    def conf_int(self, alpha: float = 0.05, method: str = "default") -> pd.DataFrame:
        """The 1 − `alpha` intervals, in columns 0 and 1.

        Parameters
        ----------
        method : {"default", "wald"}
            ``"wald"`` is `params` ± t·`bse`, the paper's interval for Ψ. The default holds that
            one, and also allows for many or weak instruments and for what they cannot reach. It
            may be the whole line. If the fit has another `inference`, both are that one's.
        """
        check_choice("method", method, ["default", "wald"])
        intervals = self._inference.intervals
        bounds = intervals.wald.bounds(alpha) if method == "wald" else intervals.bounds(alpha)
        return pd.DataFrame(np.column_stack(bounds), self._problem.names)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, with the squares of `bse` on its diagonal."""
        names = self._problem.names
        return pd.DataFrame(self._estimates.variance.matrix, names, names, copy=True)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row for each target, at full precision. This is the table to keep.

        The columns are ``estimate``, ``se``, ``statistic``, the default interval's ``pvalue``,
        ``lower`` and ``upper``, and the diagnostics' ``reach`` and ``partial``.
        """
        bounds, diagnostics = self.conf_int(alpha), self.diagnostics
        columns = {"estimate": self.params, "se": self.bse, "statistic": self.tvalues}
        columns |= {"pvalue": self.pvalues, "lower": bounds[0], "upper": bounds[1]}
        columns |= {"reach": diagnostics.reach, "partial": diagnostics.partial}
        return pd.DataFrame(columns).rename_axis("target")

    def compare(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each target under each estimator.

        ``ols``, ``linear_2sls``, ``sieve_2sls`` (no filter, textbook error), ``plugin`` (h taken
        as known), ``doubly_robust`` and ``debiased``; for sieves ``linear_completion``; for an
        overidentified model ``bias_corrected``; and for linear regressors ``liml`` and
        ``ujive``. Under clusters, HAC and absorbed effects only judges get UJIVE. This fit's own
        row has the default interval, and the others have Wald's.
        """
        check_alpha(alpha)
        rivals = self._rivals()
        bounds = {name: each.wald().bounds(alpha) for name, each in rivals.items()}
        bounds[own_row(self._run)] = self._inference.intervals.bounds(alpha)
        rows = [[each.values, each.errors, *bounds[name]] for name, each in rivals.items()]
        values, errors, lower, upper = np.transpose(rows, (1, 2, 0)).reshape(4, -1)
        index = pd.MultiIndex(
            [self._problem.names, list(rivals)],
            np.divmod(np.arange(len(values)), len(rivals)),
            names=["target", "estimator"],
        )
        return pd.DataFrame(
            {"estimate": values, "se": errors, "lower": lower, "upper": upper}, index
        )

    def t_test(self, r_matrix: Any, use_t: bool | None = None) -> ContrastResults:
        """Test each linear restriction, given as in statsmodels: ``"educ = 0.1"``, or a matrix.

        Its p-value and interval are the default ones of that combination of the targets.
        """
        matrix, constants = restrictions(r_matrix, self._problem.names)
        run = self._run
        if use_t is not None:
            run = replace(run, covariance=run.covariance.with_rule(use_t=bool(use_t)))
        return CombinationTest(combine(run, self._inference, matrix).intervals, constants)

    def wald_test(
        self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True
    ) -> ContrastResults:
        """Test linear restrictions jointly, against χ², or against F if `use_f`.

        The statistic is Wald's. Under the default inference the p-value also allows for few
        degrees of freedom, and for what widens the default intervals.
        """
        matrix, constants = restrictions(r_matrix, self._problem.names)
        use_f = self._run.covariance.rule.student if use_f is None else use_f
        tested = combine(self._run.by_wald(), self._inference, matrix, "full").estimates
        test = wald_test(tested, constants, self.df_resid_inference, use_f, scalar)
        if self.inference == "default" and self._run.covariance.rule.allows_for_leverage:
            weights = worst_combination(tested, constants)
            worst = combine(self._run, self._inference, weights @ matrix).intervals
            test.allow_for(worst, weights @ constants, len(constants), tested.df.min())
        return test

    def f_test(self, r_matrix: Any) -> ContrastResults:
        """Test linear restrictions jointly against F, as ``wald_test(use_f=True)`` does."""
        return self.wald_test(r_matrix, use_f=True)

    def get_robustcov_results(
        self,
        cov_type: str = "robust",
        use_t: bool | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        inference: InferenceKind | None = None,
        **options: Any,
    ) -> Self:
        """The same estimates with another covariance; its options are given as keywords.

        `inference` is as for `NPIV.fit`, and by default what that was given.
        """
        if str(cov_type).upper() == "HAC":
            self._need_rows()
        asked, options = inference or self._asked, {**(cov_kwds or {}), **options}
        covariance = choose_covariance(self._problem, cov_type, options, use_t, asked)
        return type(self)(self.model, self._run.under(covariance), asked, self.selection)

    def _by_row(self, functions: Array, purpose: str) -> tuple[Array, pd.Index]:
        self._need_rows()
        index = self._problem.sample(purpose).index
        return by_rows(self._problem.rows(), lambda block: block.values(functions)).T, index

    @property
    def resid(self) -> pd.Series:
        """The residuals y − h(X), net of any absorbed effects."""
        if not self._run.equations.has_y:
            raise UnavailableError("A model with an outcome functional has no residuals.")
        return pd.Series(*self._by_row(self._run.equations.y - self._run.fit.function, "resid"))

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted h on the sample, with any absorbed effects."""
        if not self._problem.absorbed:
            return pd.Series(*self._by_row(self._run.fit.function, "fittedvalues"))
        residuals = self.resid
        return self._problem.raw_outcome("fittedvalues") - residuals

    @property
    def influence(self) -> pd.DataFrame:
        """How far each row moves each estimate, times the number of rows.

        It is n·∂Ψ̂/∂log w for the row's weight w, or the centred score where (19) is the error.
        """
        self._need_rows()
        index = self._problem.sample("influence").index
        fit = self._run.fit
        score = (
            fit.textbook_score() if self._run.covariance.rule.score == "textbook" else fit.influence
        )
        values = by_rows(self._problem.rows(), lambda block: block.weighted(score(block)))
        return pd.DataFrame(values.reshape(-1, len(index)).T, index, self._problem.names)

    @property
    def folds(self) -> pd.DataFrame:
        """The fold of each row under sample splitting, with a column for each repeat."""
        if not isinstance(fit := self._run.fit, SplitFit):
            raise UnavailableError("This fit has no folds. Pass crossfit= to fit().")
        index = self._problem.sample("folds").index
        return pd.DataFrame(np.array([split.labels for split in fit.splits], dtype=int).T, index)

    @property
    def nuisances(self) -> Any:
        """The six fitted functions, as `NuisanceFunctions`.

        Under sample splitting, a dict of those that score each fold; with repeats, a list of dicts.
        """
        problem, fit = self._problem, self._run.of_the_paper("nuisances")[1]
        problem.require_levels("nuisances")
        problem.equations.require_columns("nuisances")
        if not isinstance(fit, SplitFit):
            return NuisanceFunctions(problem, fit.nuisances)
        repeats = [
            {held: NuisanceFunctions(problem, own.nuisances) for held, own in split.fits.items()}
            for split in fit.splits
        ]
        return repeats if len(repeats) > 1 else repeats[0]

    def predict(self, exog: Any = None) -> pd.Series:
        """The fitted h on the rows of a frame; NaN where a term is missing or undefined.

        It is the function whose functionals are `params`. Under sample splitting it is fitted on
        the whole sample. Any absorbed effects are added. The answer is then NaN for a level that
        the fit has not seen, and for levels that no chain of rows in the sample links.
        """
        if exog is None:
            return self.fittedvalues
        return pd.Series(*self._problem.predictions(self._run.fit.function, exog))

    def fixed_effects(self) -> dict[str, pd.Series]:
        """The absorbed effects, by level. They are fitted to the residuals y − h(X).

        The slopes of ``"state[year]"`` are under ``"state[[year]]"``, as in fixest. With several
        effects only their sums are identified. The largest set of intercepts holds the constant,
        and each other set is zero at its first level. A slope that the rows of its level cannot
        show is given as zero.
        """
        if (effects := self._problem.effects) is None:
            raise UnavailableError(
                "This fit has no absorbed effects. Pass absorb= to from_formula."
            )
        found, residual = dict[str, pd.Series](), self._run.equations.y - self._run.fit.function
        for own, values in zip(effects.levels, effects.coefficients(residual), strict=True):
            term, order = own.term, own.order
            names = [term.grouping or "Intercept"] * term.intercept
            names += [f"{term.grouping}[[{slope}]]" for slope in term.slopes]
            index = own.labels[order]
            index = index.set_names(
                term.grouping.split(":") if index.nlevels > 1 else term.grouping
            )
            found |= {
                n: pd.Series(v, index, name=n) for n, v in zip(names, values[order].T, strict=True)
            }
        return found

    def get_prediction(self, exog: Any = None) -> Prediction:
        """The fitted h, with the error and the interval that each row would get as a target.

        More than 500 rows share a bound on the leverage and the degrees of freedom, which errs
        wide, and so do any after `remove_data`.
        """
        self._problem.require_levels("get_prediction")
        means, shared = self.predict(exog), partial(self._cache.get, self._run, shared_predictions)
        return Prediction.of(means, list(predictions(self._run, exog, len(means), shared)))

    def sensitivity(self, bound: float, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the structural values, given a bound on what the instruments cannot see.

        Parameters
        ----------
        bound : float
            M, the most that the root mean square of the unseen part of h may be, in units of y.
            What is unseen depends on the sieve: a richer one leaves more of a target out of
            reach, so the same M gives a wider interval. It bounds only what the sieve can draw.

        Returns
        -------
        DataFrame
            ``max_bias`` is ‖a⊥‖·M, by which ``lower`` and ``upper`` of the Wald interval are
            widened. ``breakdown`` is the M at which the interval touches zero. It is NaN where
            nothing is out of reach. A linear model assumes every bend away, and is refused; see
            `exclusion_sensitivity`.
        """
        if not isinstance(bound, numbers.Real) or not 0 <= float(bound) < math.inf:
            raise OptionError(f"bound must be a finite number, 0 or more, not {bound!r}.")
        run, main = self._run, self._estimates
        if not run.equations.has_sieve and run.method != "Debiased IV":
            raise UnavailableError(
                "sensitivity bounds the part of a curve that the instruments cannot reach, and a "
                "linear model assumes that there is none. For a direct effect of the instruments "
                "on the outcome, use exclusion_sensitivity."
            )
        if not run.equations.linear_regressors:
            run.of_the_paper("sensitivity")
        missing = unreached(run.equations, run.tuning.filter, self._problem.vectors.means)
        (lower, upper), bias = main.wald().bounds(alpha), missing * float(bound)
        columns = {
            "estimate": main.values,
            "max_bias": bias,
            "lower": lower - bias,
            "upper": upper + bias,
        }
        columns["breakdown"] = breakdown(lower, upper, missing)
        return pd.DataFrame(columns, pd.Index(self._problem.names, name="target"))

    def regularization_path(self, target: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """One whole-sample estimate at each rank, or for a Tikhonov fit at a range of penalties."""
        if not self.instrumented:
            raise UnavailableError("A regression has no regularization, and so no path.")
        return path.regularization_path(self._run, self._place_of(target), alpha)

    def remove_data(self) -> None:
        """Drop everything as long as the data. The tables, tests and predictions still work."""
        if self._problem.source is None:
            return
        self._prepare_summary()
        later: list[Computation[Any]] = [Rivals(None)]
        later += [] if self._problem.absorbed else [shared_predictions]
        later += [companions] if self.instrumented and self._run.equations.has_y else []
        later += (
            [own_anderson_rubin, own_score_tests] if self._run.equations.linear_regressors else []
        )
        self._run.covariance.run(self._cache.fill(self._run, later))
        self._run = self._run.without_rows()
        self.model = self.model._with(self._problem)
        self.diagnostics._release(self._run)
