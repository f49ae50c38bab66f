"""From some models and the options of a fit to their results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .covariance.options import choose_covariance
from .covariance.rule import Covariance, InferenceKind
from .errors import OptionError, UnavailableError, check_choice
from .estimation import ESTIMATORS, PAPERS, Estimation, estimate, estimate_by
from .estimators.debiased import Solvable
from .estimators.filters import Regularization
from .estimators.splitting import Plan
from .problem import Problem
from .results import NPIVResults


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """Those of `NPIV.fit`."""

    estimator: str = PAPERS
    regularization: Regularization = "auto"
    baseline: Literal["linear"] | None = None
    crossfit: Plan | None = None
    assume_solvable: Solvable = None
    cov_type: str = "robust"
    cov_kwds: Mapping[str, Any] | None = None
    use_t: bool | None = None
    inference: InferenceKind = "default"
    _covariances: dict[int, Covariance] = field(default_factory=dict, init=False)

    def _covariance(self, problem: Problem) -> Covariance:
        """Outcomes on the same rows share one."""
        if (key := id(problem.rows())) not in self._covariances:
            options = self.cov_type, self.cov_kwds, self.use_t, self.inference
            self._covariances[key] = choose_covariance(problem, *options)
        return self._covariances[key]

    def _run(self, problem: Problem) -> Estimation:
        check_choice("estimator", self.estimator, [PAPERS, *ESTIMATORS])
        covariance, tuning = (
            self._covariance(problem),
            (self.regularization, self.baseline, self.crossfit),
        )
        is_plain = self.regularization in ("auto", None) and self.baseline is self.crossfit is None
        if not problem.equations.instrumented:
            if not is_plain or self.estimator != PAPERS or self.assume_solvable:
                raise OptionError("OLS takes only cov_type, cov_kwds, use_t and inference.")
            return estimate(problem, covariance, None)
        if self.estimator == PAPERS:
            return estimate(problem, covariance, *tuning, self.assume_solvable)
        if is_plain:
            return estimate_by(self.estimator, problem, covariance, self.assume_solvable)
        raise OptionError(
            f"estimator={self.estimator!r} takes no regularization, baseline or crossfit, which "
            "belong to the default estimator. Leave them out."
        )

    def _fitted(self, model: Any) -> tuple[Any, Estimation]:
        """With any columns of ``smooth`` chosen, and any nonlinear target linearised."""
        model = model._searched(self.cov_type, self.cov_kwds)
        run = self._run(model._problem)
        linear = model._linearised(run)
        return linear, run if linear is model else self._run(linear._problem)

    def results(self, models: Sequence[Any]) -> list[NPIVResults]:
        try:
            return NPIVResults._together(list(map(self._fitted, models)), self.inference)
        except UnavailableError:
            # HAC, sample splitting and the like need the copies that freq_weights stand for.
            problems = [model._problem.with_copies() for model in models]
            if all(own is model._problem for own, model in zip(problems, models, strict=True)):
                raise
        return self.results([model._with(own) for own, model in zip(problems, models, strict=True)])
