"""One target's estimate along a range of ranks or penalties."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..covariance.statistics import Pending
from ..errors import UnavailableError
from ..estimation import Estimation
from ..inference.estimates import estimates


def regularization_path(run: Estimation, target: int, alpha: float) -> pd.DataFrame:
    if run.smoothed:
        raise UnavailableError("smooth has no regularization_path. Use spline for that.")
    path, targets = run.tuning.filter.path(run.equations.operator), run.problem.vectors
    estimator, _ = run.of_the_paper("regularization_path")
    fits = [
        estimator.refiltered(spectral).fit(run.equations, targets[np.array([target])])
        for spectral in path.filters.values()
    ]
    steps_fitted = run.covariance.run(Pending.all([estimates(fit, run.covariance) for fit in fits]))
    rows = [
        np.concatenate([each.values, each.errors, *each.wald().bounds(alpha)])
        for each in steps_fitted
    ]
    steps = pd.Index(list(path.filters), name=path.step)
    frame = pd.DataFrame(rows, steps, ["estimate", "se", "lower", "upper"])
    frame.attrs["own"] = path.own
    return frame
