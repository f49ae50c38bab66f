"""A floor for the error, where the residuals that carry an estimate show nothing of its noise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..blocks import Array
from ..estimators.classical import two_stage
from ..linalg.equations import Equations
from ..tolerances import SAME_VALUE
from .intervals import Interval

RARE = "an outcome with few events among the rows that carry the estimate"
ROUNDED = "rounding, since the model fits the outcome exactly"
# A sandwich is erratic if the units that carry an estimate expect fewer events than this.
_FEW_EVENTS = 10


def pooled(wald: Interval, equations: Equations, norms: Array, events: float) -> list[Interval]:
    """The interval with one variance for all rows, if one is needed.

    `norms` are those of the duals, and `events` is `Problem.event_share`.

    With no event in a small arm, a sandwich has nothing from that arm. And the residuals of an
    exact fit are rounding, beside which an estimate that is rounding too can look significant.
    """
    moments, y = equations.moments, equations.y
    residual = y - two_stage(equations.first_stage, equations.outcome)
    if moments.vanishes(residual):
        errors, cause = SAME_VALUE * np.linalg.norm(moments.root * y) * norms, ROUNDED
    elif events < 1:
        few = np.minimum(wald.df + 1, moments.nobs) * events < _FEW_EVENTS
        errors, cause = few * moments.norm(residual) * norms / np.sqrt(equations.df_resid), RARE
    else:
        return []
    return [replace(wald, errors=np.maximum(wald.errors, errors), cause=cause)]
