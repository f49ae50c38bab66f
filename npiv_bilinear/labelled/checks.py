"""What a referee asks of a fit: which units carry it, and whose effect it is."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Indices
from ..diagnostics.leave_one_out import leave_one_out
from ..errors import OptionError
from ..formula.groupings import name_of
from .results import Results


class CheckResults(Results):
    def leave_one_out(
        self, by: Any = None, targets: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The estimates without each cluster, or each row if the fit has no clusters.

        Each equals a refit on the other rows, with the columns and the regularization of this
        fit: knots and ranks are not chosen again. All of them come from one reading of the data.

        Parameters
        ----------
        by : str, Series or array_like, optional
            Leave out the rows of each of its values instead. Needed under two-way clusters.
        targets : str or list of str, optional
            By default, all of `params`.

        Returns
        -------
        DataFrame
            A row for each unit and a column for each target. It is NaN where the other rows do
            not determine the target, or no longer identify all the endogenous terms.
        """
        names = self._problem.names if targets is None else np.atleast_1d(targets).tolist()
        chosen = self._problem.vectors[np.array([self.place_of(name) for name in names], int)]
        units, index = self._units(by)
        if len(index) < 2:
            raise OptionError("by= puts every row in one group, so leaving it out leaves none.")
        return pd.DataFrame(leave_one_out(self.run, units, chosen), index, names)

    def _units(self, by: Any) -> tuple[Indices, pd.Index]:
        """The unit of each row, and the units' labels: in order, if they have one."""
        sample = self._problem.sample("leave_one_out")
        if by is not None:
            units, labels = sample.labels(by, "by")
            name = name_of(by)
        elif not (ways := self.run.covariance.named_clusters()):
            return np.arange(sample.nobs), sample.index
        elif len(ways) == 1:
            ((name, way),) = ways
            units, labels = way.codes, way.labels
        else:
            raise OptionError("The errors are clustered two ways. Name one of them with by=.")
        with suppress(TypeError):
            labels, order = labels.sort_values(return_indexer=True)
            units = np.argsort(order)[units]
        crossed = isinstance(labels, pd.MultiIndex)
        return units, labels.set_names(name.split(":") if crossed else name or None)
