"""One target's estimate along a range of ranks or penalties."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..covariance.statistics import Pending
from ..estimation import Estimation
from ..inference.errors import estimates
from ..inference.intervals import Reference


def regularization_path(
    run: Estimation, target: int, reference: Reference, alpha: float
) -> pd.DataFrame:
    path, targets = run.tuning.filter.path(run.equations.operator), run.problem.vectors
    fits = [
        run.estimator.refiltered(spectral).fit(run.equations, targets[np.array([target])])
        for spectral in path.filters.values()
    ]
    found = run.covariance.run(Pending.all([estimates(fit, run.covariance) for fit in fits]))
    values, errors = np.array([(each.values[0], each.errors[0]) for each in found]).T
    lower, upper = reference.interval(values, errors, alpha)
    columns = {"estimate": values, "se": errors, "lower": lower, "upper": upper}
    frame = pd.DataFrame(columns, pd.Index(list(path.filters), name=path.step))
    frame.attrs["own"] = path.own
    return frame
