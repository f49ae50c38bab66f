"""A model's data as matrices, for redoing its fit by hand."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..blocks import Indices, by_rows
from ..problem import Problem


@dataclass(frozen=True, repr=False)
class Matrices:
    """What a fit is computed from. Collinear columns are left out, and absorbed effects taken out.

    Attributes
    ----------
    y : Series
        The outcome.
    X : DataFrame
        The regressors' basis φ(X), which starts with the `controls`.
    Z : DataFrame
        The instruments' basis ψ(Z), which starts with them too.
    controls : list of str
        The names of the columns that X and Z share.
    targets : DataFrame
        A column for each target, and a row for each column of `X`: the mean of m(W; φ). A
        target's estimate is this vector times the coefficients of h.
    weights : Series
        Of mean 1, and all 1 in a model without weights.
    """

    y: pd.Series
    X: pd.DataFrame
    Z: pd.DataFrame
    controls: list[str]
    targets: pd.DataFrame
    weights: pd.Series


def matrices(problem: Problem) -> Matrices:
    index, equations = problem.sample("matrices").index, problem.equations
    equations.require_columns("matrices")
    rows, operator, y = problem.rows(), equations.operator, equations.y

    def frame(columns: Indices) -> pd.DataFrame:
        values = by_rows(rows, lambda block: block.values(equations.moments.column(columns)))
        return pd.DataFrame(values.T, index, problem.column_names(columns))

    x, z = frame(operator.regressors.kept), frame(operator.instruments.kept)
    weights = by_rows(rows, lambda block: block.weighted(np.ones(block.size)))
    return Matrices(
        pd.Series(by_rows(rows, lambda block: block.values(y)), index, name=problem.outcome_name),
        x,
        z,
        problem.column_names(operator.controls.kept),
        pd.DataFrame(problem.vectors.means[operator.regressors.kept], x.columns, problem.names),
        pd.Series(weights, index),
    )
