"""The model: it joins the stages, and computes nothing itself."""

from __future__ import annotations

import copy
import inspect
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, cast

from .arrays import array_problem
from .covariance.options import choose_covariance
from .covariance.rule import InferenceKind
from .curves.selection import select
from .curves.shape import SHAPES
from .errors import OptionError, UnavailableError, check_choice
from .estimation import Estimation
from .estimators.filters import Regularization
from .estimators.splitting import Plan
from .fitting import FitOptions
from .formula import Formula, parse
from .functionals import LinearFunctional
from .labelled.matrices import Matrices, matrices
from .outcomes import SeveralModels
from .problem import Problem
from .results import NPIVResults
from .specification import Specification, sharing_rows, specify


def _caller_namespace() -> Mapping[str, Any]:
    """The names of the nearest caller outside the package."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == __package__:
        frame = frame.f_back
    return {} if frame is None else ChainMap(frame.f_locals, frame.f_globals)


class Model:
    """What `NPIV` and `OLS` share."""

    _problem: Problem

    @classmethod
    def _from_formula(cls, formula: Formula, data: Any, **options: Any) -> Any:
        """One model, or a mapping of them if the formula has several outcomes."""
        namespace = _caller_namespace()
        if not formula.other_outcomes or options.get("outcome") is not None:
            return cls._of(specify(replace(formula, other_outcomes=()), data, namespace, **options))
        models: dict[str, Any] = {}
        for names in sharing_rows(formula, data, namespace, options["subset"]):
            while names:
                given = specify(formula.with_outcomes(names), data, namespace, **options)
                first, shared = cls._of(given), given.terms.formula.other_outcomes
                models |= {names[0]: first} | {
                    y: first._with(first._problem.with_outcome(y)) for y in shared
                }
                names = [name for name in names if name not in models]
        return SeveralModels({name: models[name] for name in formula.outcomes})

    @staticmethod
    def _from_arrays(*arrays: Any, weights: Any) -> NPIV:
        return NPIV(*arrays, weights=weights)

    @classmethod
    def _of(cls, specification: Specification) -> Self:
        model = cls.__new__(cls)
        model._problem = specification.problem()
        return model

    @property
    def _specification(self) -> Specification | None:
        return cast("Specification | None", self._problem.specification)

    @property
    def formula(self) -> str | None:
        """The formula; None for a model made from arrays."""
        return self._problem.formula

    @property
    def endog_names(self) -> str:
        """The outcome's name, as statsmodels calls it."""
        return self._problem.outcome_name

    @property
    def exog_names(self) -> list[str]:
        """The targets' names, where statsmodels' tables look for the rows' labels."""
        return self._problem.names

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} {self.formula or 'from arrays'}; "
            f"{self._problem.equations.moments.nobs:,} rows>"
        )

    def _searched(self, cov_type: str, cov_kwds: Mapping[str, Any] | None) -> Self:
        """The model with the columns of ``smooth`` chosen, for rows with this covariance."""
        if (given := self._specification) is None or given.smoothing is None:
            return self
        dependence = choose_covariance(self._problem, cov_type, cov_kwds).dependence
        if given.partitions is None:
            return self._of(given.searched(given.sample, dependence.dependent_groups("smooth")))
        sample = given.partitions.in_whole_cells(names := dependence.cluster_names)
        return self._of(given.searched(sample, [sample.labels(n, "groups")[0] for n in names]))

    def _linearised(self, run: Estimation) -> Self:
        """The model with each nonlinear target's tangent at the estimate of `run`."""
        if self._specification is None or not self._specification.nonlinear:
            return self
        return self._of(self._specification.linearised(run.problem, run.fit.function))

    def matrices(self) -> Matrices:
        """y, X, Z and each target's vector, labelled, from which a fit can be redone by hand."""
        if self._specification is not None and self._specification.awaits_search:
            raise UnavailableError(
                "A fit chooses the columns of smooth. Use fit().model.matrices()."
            )
        if self._specification is not None and not self._specification.all_linear:
            raise UnavailableError(
                "A nonlinear target has a vector only at an estimate. Use fit().model.matrices()."
            )
        return matrices(self._problem.with_copies())

    def _with(self, problem: Problem) -> Self:
        model = copy.copy(self)
        model._problem = problem
        return model


class NPIV(Model):
    """An instrumental-variable model whose equations need not have an exact solution.

    Most users start from `from_formula`. This constructor takes bases that are built already.
    It adds no intercept, counts every column as plain, and refuses missing values.

    Parameters
    ----------
    outcome : array_like
        y, or an n by K matrix of m̃(W; ψ), where ψ is the controls and then the instruments.
    endogenous, instruments : array_like
        The columns of φ(X) and of ψ(Z) beyond the controls.
    controls : array_like, optional
        The columns that both share. They are never regularized.
    targets : array_like, list or dict, optional
        Each a vector, or an n by J matrix, of m(W; φ), where φ is the controls and then
        `endogenous`. By default, every coefficient.
    weights : array_like, optional
        Sampling weights.

    References
    ----------
    Shen, Kallus, Meunier, Zenati, Gretton and Bibaut (2026). Nonparametric Instrumental Variable
    Analysis Without Structural Equations. arXiv:2604.24660.
    """

    def __init__(
        self,
        outcome: Any,
        endogenous: Any,
        instruments: Any,
        controls: Any = None,
        *,
        targets: Any = None,
        weights: Any = None,
    ) -> None:
        self._problem = array_problem(outcome, endogenous, instruments, controls, targets, weights)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        targets: Mapping[str, LinearFunctional]
        | Sequence[LinearFunctional]
        | LinearFunctional
        | None = None,
        weights: Any = None,
        freq_weights: Any = None,
        subset: Any = None,
        missing: Literal["drop", "raise"] = "drop",
        absorb: str | Sequence[str] | None = None,
        outcome: LinearFunctional | None = None,
        residuals: str | None = None,
    ) -> NPIV:
        """Build a model from ``y ~ controls + [endogenous ~ instruments]``.

        Parameters
        ----------
        formula : str
            The intercept is implicit; ``0 +`` removes it. With several outcomes, as in
            ``y1 + y2 ~ ...``, the answer is a `SeveralModels`.
        data : DataFrame
            From pandas, polars or Dask; or an Arrow table, or a dict of arrays. It is not changed.
        targets : dict or list of functionals, optional
            By default, a slope or an effect for each variable of a sieve term, and the
            coefficient of every other column.
        weights : str, Series or array_like, optional
            Sampling weights. A Series is aligned by index; an array is as long as `data`.
        freq_weights : str, Series or array_like, optional
            How many times each row occurs. The results are those of the expanded data.
        subset : str, Series or array_like, optional
            A mask of the rows to use, or their index labels.
        missing : {"drop", "raise"}
            Whether rows with missing values are dropped and counted, or refused.
        absorb : str or list of str, optional
            Columns whose fixed effects are taken out without a dummy matrix. ``"state:year"`` has
            an effect for each pair. ``"state[year]"`` has an intercept and a slope in ``year`` for
            each state, and ``"state[[year]]"`` the slope alone.
        outcome : Functional, optional
            What enters in place of Y·g(Z), which is m̃ of (3). The formula's left side is then
            not read.
        residuals : str, optional
            ``"terms in X ~ terms in Z"``, added to the classes in which a⊥ and r⊥ are learnt
            (Remark 11). It needs sample splitting.
        """
        return cls._from_formula(
            parse(formula),
            data,
            targets=targets,
            weights=weights,
            freq_weights=freq_weights,
            subset=subset,
            missing=missing,
            absorb=absorb,
            outcome=outcome,
            residuals=residuals,
        )

    def fit(
        self,
        *,
        estimator: Literal["debiased", "liml", "fuller", "gmm", "ujive"] = "debiased",
        regularization: Regularization = "auto",
        baseline: Literal["linear"] | None = None,
        crossfit: Plan | None = None,
        assume_solvable: Literal["primary", "secondary", "both"] | None = None,
        cov_type: str = "robust",
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        inference: InferenceKind = "default",
    ) -> NPIVResults:
        """Estimate the targets, with their errors, intervals and diagnostics.

        By default the estimate is the mean (18) of the paper's score (11), for the Ψ of (6).

        Parameters
        ----------
        estimator : {"debiased", "liml", "fuller", "gmm", "ujive"}
            The default is the paper's, which for a linear formula is 2SLS. The others are for
            linear models: limited-information maximum likelihood, Fuller's version of it with the
            constant 1, two-step GMM, and the jackknife that leaves out each row or cluster.
        regularization : "auto", None, Cutoff or Tikhonov
            ``"auto"`` cuts by a rank test, and is exactly 2SLS where the brackets hold no sieve.
            None is sieve 2SLS, of least norm where that is not unique.
        baseline : {None, "linear"}
            What stands for the part of h that the instruments do not reach: zero, as in the
            paper, or linear IV.
        crossfit : CrossFit or FourWaySplit, optional
            By default the whole sample is used, with the exact error.
        assume_solvable : {None, "primary", "secondary", "both"}
            Drops the score's term for each equation that is assumed to have a solution (Remark 6).
        cov_type : {"robust", "cluster", "HAC", "spatial", "shift_share", "nonrobust", "HC0", "HC1"}
            The first five are valid under misspecification; the others are the textbook errors
            of 2SLS. Clusters and HAC enter the rank test, so under a sieve they can move the
            estimate. `NPIVResults.get_robustcov_results` changes the error alone.
        cov_kwds : dict, optional
            ``groups`` (one or two) for clusters. For HAC, ``time`` gives the rows' dates, which are
            by default those of a date index, and ``maxlags`` is by default about 1.3 times the root
            of their number. Spatial errors take a ``cutoff``, with ``latitude`` and ``longitude``
            or with ``coordinates``, and optionally ``kernel``, ``time`` and ``maxlags``.
            Shift-share errors take ``shares``, and optionally ``shocks``, ``shock_controls`` and
            ``groups``, each by sector. Errors allow for leverage unless
            ``use_correction`` is given: True is Stata's small-sample factor, and False none.
        use_t : bool, optional
            Use Student's t. By default, where errors allow for leverage, and where textbook errors
            have the small-sample factor.
        inference : {"default", "wald", "textbook"}
            The default intervals allow for many or weak instruments, and for what they cannot
            reach. ``"wald"`` is the paper's interval, with the same errors. ``"textbook"`` gives
            the errors, intervals and tests of ivreg2 and fixest, under any covariance. The
            p-values, summary, tables and plots follow the choice. The estimates do not change.
        """
        options = FitOptions(
            estimator=estimator,
            regularization=regularization,
            baseline=baseline,
            crossfit=crossfit,
            assume_solvable=assume_solvable,
            cov_type=cov_type,
            cov_kwds=cov_kwds,
            use_t=use_t,
            inference=inference,
        )
        return options.results([self])[0]

    def select_sieve(
        self,
        variable: str | None = None,
        *,
        shape: Literal["increasing", "decreasing", "convex", "concave"] | None = None,
        cov_type: str = "robust",
        cov_kwds: Mapping[str, Any] | None = None,
        inference: InferenceKind = "default",
    ) -> NPIVResults:
        """Fit the sieve whose size suits the curve of one variable.

        Each sieve in the brackets becomes a natural spline. Of the sizes that the instruments
        identify, it takes the one whose band is narrowest, down to the line if they show no bend.
        The fit is not regularized. Its `curve` and its default intervals allow for what the
        chosen sieve leaves out.

        Parameters
        ----------
        variable : str, optional
            Needed if several endogenous variables have a sieve.
        shape : {None, "increasing", "decreasing", "convex", "concave"}
            Gives `curve` and `plot_curve` an estimate of that shape, and tightens their band with
            it. `params` and `predict` stay unrestricted. If the data reject the shape, there is a
            `ShapeWarning`, and ``selection.shape_rejected`` is true.
        cov_type, cov_kwds, inference
            As for `fit`. The size that is chosen does not depend on `inference`.
        """
        check_choice("shape", shape, [None, *SHAPES])
        self._problem.pilot("select_sieve")
        if self._specification is None:
            raise UnavailableError("select_sieve needs a formula with a sieve. Use from_formula.")
        if self._specification.smoothing:
            raise OptionError("smooth chooses its own columns. Call fit(), or write spline(...).")
        chosen, selection = select(self._specification, variable, cov_type, cov_kwds)
        results = self._of(chosen).fit(
            regularization=None, cov_type=cov_type, cov_kwds=cov_kwds, inference=inference
        )
        results._select(replace(selection, shape=shape))
        return results


class OLS(Model):
    """A regression with no instruments, for balance tables and placebos. Start from `from_formula`.

    It has the effects, weights, covariances, tables and plots of `NPIV`.
    """

    def __init__(self, *_: Any, **__: Any) -> None:
        raise TypeError("Build a regression with nb.OLS.from_formula('y ~ x + w', data).")

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        targets: Mapping[str, LinearFunctional]
        | Sequence[LinearFunctional]
        | LinearFunctional
        | None = None,
        weights: Any = None,
        freq_weights: Any = None,
        subset: Any = None,
        missing: Literal["drop", "raise"] = "drop",
        absorb: str | Sequence[str] | None = None,
    ) -> OLS:
        """Build a model from ``y ~ regressors``. The options are those of `NPIV.from_formula`."""
        return cls._from_formula(
            parse(formula, has_brackets=False),
            data,
            targets=targets,
            weights=weights,
            freq_weights=freq_weights,
            subset=subset,
            missing=missing,
            absorb=absorb,
        )

    def fit(
        self,
        *,
        cov_type: str = "robust",
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        inference: InferenceKind = "default",
    ) -> NPIVResults:
        """Least squares. The options are those of `NPIV.fit`, and the interval is Wald's."""
        options = FitOptions(cov_type=cov_type, cov_kwds=cov_kwds, use_t=use_t, inference=inference)
        return options.results([self])[0]
