"""What a shift-share fit says about its sectors."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd

from ..blocks import Array
from ..covariance.shift_share import ShiftShare, missing_controls
from ..errors import UnavailableError
from ..inputs import Sectors
from ..linalg.spaces import RightHandSide
from .results import Results


class ShiftShareResults(Results):
    def _by_sector(self, purpose: str) -> tuple[ShiftShare, Sectors, Array, str]:
        """With W'y and W'x, net of the controls, and the name of x."""
        dependence, equations = self._run.covariance.dependence, self._run.equations
        sectors = (
            dependence.sectors if isinstance(dependence, ShiftShare) and dependence.rows else None
        )
        if not isinstance(dependence, ShiftShare) or sectors is None or sectors.shocks is None:
            raise UnavailableError(
                f"{purpose} needs a fit with cov_type='shift_share', and the shocks in cov_kwds."
            )
        column = equations.operator.x_basis.kept[0] if self.instrumented else dependence.column
        functions, z = (
            np.column_stack([equations.y, equations.moments.column(column)]),
            dependence.instrument,
        )
        net = functions - equations.operator.instruments.project(RightHandSide(function=functions))
        net += np.outer(z, equations.moments.inner(z, functions))
        return (
            dependence,
            sectors,
            dependence.by_sector(net),
            self._problem.column_names([column])[0],
        )

    def shock_level(self) -> Self:
        """The equivalent IV regression on the sectors, of Borusyak, Hull and Jaravel.

        Its rows are the sectors' means of y and x, net of the controls and weighted by the shares.
        The shocks are the instrument, and the weights are the sectors' mean shares. It has the
        shocks' controls and clusters, and its estimate is that of this fit.
        """
        dependence, sectors, sums, name = self._by_sector("shock_level")
        if dependence.unspanned:
            raise UnavailableError(
                f"shock_level would give another estimate. {missing_controls(dependence.unspanned)}"
            )
        y, x = sums / dependence.exposure
        index, rule = sectors.labels, self._run.covariance.rule
        model = self.model._from_arrays(
            pd.Series(y, index, name=self._problem.outcome_name),
            pd.DataFrame({name: x}, index),
            pd.DataFrame({"shocks": sectors.shocks}, index),
            sectors.controls.set_axis(index),
            weights=pd.Series(dependence.exposure, index, name="exposure"),
        )
        options: dict[str, Any] = {} if sectors.groups is None else {"groups": sectors.groups}
        if not rule.allows_for_leverage:
            options["use_correction"] = rule.small_sample == "factor"
        cov_type = "robust" if sectors.groups is None else "cluster"
        return model.fit(
            cov_type=cov_type, cov_kwds=options, use_t=rule.use_t, inference=self._asked
        )

    def rotemberg_weights(self) -> pd.DataFrame:
        """The estimate as a weighted sum of those with one sector's share as the instrument.

        These are the weights of Goldsmith-Pinkham, Sorkin and Swift. They add up to 1, and may be
        negative. They depend on the origin of the shocks, which are taken as given.

        Returns
        -------
        DataFrame
            A row for each sector, from the largest ``weight`` down, with its own ``estimate``, its
            ``shock``, and its ``exposure``, which is its weighted mean share.
        """
        dependence, sectors, (y, x), _ = self._by_sector("rotemberg_weights")
        parts = sectors.shocks * x
        columns = {"weight": parts / parts.sum(), "estimate": y / np.where(x == 0, np.nan, x)}
        columns |= {"shock": sectors.shocks, "exposure": dependence.exposure}
        table = pd.DataFrame(columns, sectors.labels)
        return table.sort_values("weight", ascending=False, kind="stable")
