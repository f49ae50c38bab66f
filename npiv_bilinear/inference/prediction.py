"""The fitted h on some rows, each of which is a functional like any other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..blocks import Array, by_rows
from ..covariance.statistics import Pending
from ..errors import UnavailableError
from ..estimation import Estimation
from ..formula import places
from ..linalg.spaces import whiten
from ..linalg.vectors import TargetVectors
from ..operations import on_new_rows
from ..problem import Problem
from .allowance import Allowance
from .estimates import Combinable, combinable
from .infer import Inference, Ingredients, Request, infer, ingredients

# Each of this many rows has a leverage of its own, at the cost of a pass for them all.
MOST_EXACT = 500
# The shared sums grow with the fourth power of the rank kept.
_MOST_DIRECTIONS = 24
_BATCH = 10_000


def _values(problem: Problem, functions: Array, frame: Any) -> Array:
    """Some functions on the rows of `frame`, or of the sample; zero where h is undefined."""
    if frame is None:
        return by_rows(problem.rows(), lambda block: block.values(functions)).T
    return np.nan_to_num(problem.predictions(functions, frame)[0])


def _on_columns(problem: Problem, wider: Problem, functionals: Array) -> Array:
    """Functionals on the columns of `wider`, for those of `problem`."""
    if wider is problem:
        return functionals
    place = {name: i for i, name in enumerate(wider.design.matrix.names)}
    own, restricted = (
        places(problem.design.regressor_side),
        np.zeros((problem.width, functionals.shape[1])),
    )
    restricted[own] = functionals[[place[name] for name in problem.column_names(own)]]
    return restricted


@dataclass(frozen=True)
class SharedPredictions:
    """Intervals for any number of rows, from one pass and one bound on each unit's leverage.

    Attributes
    ----------
    problem : Problem
        With the columns of any auxiliary models, and without its rows.
    functions : ndarray
        An orthonormal basis of its regressors. A row is a combination of their coordinates.
    """

    problem: Problem
    functions: Array
    ingredients: Ingredients[Combinable]

    def of(self, rows: Array) -> Inference:
        return self.ingredients.mixed(rows).inference(lambda each: each.of(rows))


def shared_predictions(run: Estimation) -> Pending[SharedPredictions | None]:
    """None where too many directions are kept for that, or where there are no units."""
    if not run.covariance.dependence.has_units:
        return Pending.ready(None)
    if run.has_default_interval and not run.smoothed and run.tuning.rank > _MOST_DIRECTIONS:
        return Pending.ready(None)
    allowance = Allowance.of(run, with_targets=False)
    wider = allowance.problem if allowance else run.problem
    regressors = wider.equations.operator.regressors
    further = np.setdiff1d(places(wider.design.regressor_side), wider.design.model.regressors)
    space = regressors.plus(whiten(wider.equations.moments, further, regressors))
    coordinates = space.root.T @ space.images
    request = Request.of(run, lambda own: TargetVectors(_on_columns(own, wider, coordinates)))
    own = combinable(request.fit, run.covariance)
    return ingredients(run, request, allowance, own, combinable, for_any=True).then(
        partial(SharedPredictions, wider.without_rows(), space.functions)
    )


def predictions(
    run: Estimation, frame: Any, count: int, shared: Callable[[], SharedPredictions | None]
) -> Iterator[Inference]:
    """The inference for the `count` rows of `frame`, or of the sample, a batch at a time."""
    has_rows, outside = run.covariance.dependence.source is not None, np.zeros(count, dtype=bool)
    if (form := run.problem.form) and frame is not None:
        support = form.support
        outside = on_new_rows(run.problem.design, support.subterms, frame, support.outside)[0]
    if (count > MOST_EXACT or not has_rows) and (bound := shared()):
        problem = bound.problem if frame is not None else _with_rows(run, bound.problem)
        rows = _values(problem, bound.functions, frame)
        for some in (slice(start, start + _BATCH) for start in range(0, count, _BATCH)):
            yield bound.of(rows[some]).within_data(run, outside[some])
        return
    if not has_rows:
        raise UnavailableError(
            f"With spatial errors or over {_MOST_DIRECTIONS} endogenous directions, get_prediction "
            "needs the rows, which remove_data() has dropped. Ask for it first, or fit again."
        )
    for some in (slice(start, start + MOST_EXACT) for start in range(0, count, MOST_EXACT)):

        def on(problem: Problem, some: slice = some) -> TargetVectors:
            return TargetVectors(_values(problem, np.eye(problem.width), frame)[some].T)

        yield run.covariance.run(infer(run, Request.of(run, on, off_support=outside[some])))


def _with_rows(run: Estimation, problem: Problem) -> Problem:
    if problem.width == run.problem.width:
        return run.problem
    allowance = Allowance.of(run, with_targets=False)
    assert allowance is not None
    return allowance.problem
