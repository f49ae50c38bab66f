"""What a fit says along one variable."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..curves import curve, weights
from ..curves.grid import grid_points, variable_values
from ..errors import check_choice
from .results import Results


class CurveResults(Results):
    def implied_weights(
        self, variable: str, target: str | None = None, grid: Any = None
    ) -> pd.DataFrame:
        """The weights w(t) = E[g(Z)·1{x > t}] that an estimate puts on the slopes h₀'(t).

        An average derivative asks for the ``density`` of x. ``attrs["total"]`` is E[g(Z)·x], what
        a true slope of 1 would be estimated as. For linear IV the weights are Angrist-Imbens'.
        """
        return weights.implied_weights(self.run, variable, target, grid)

    def curve(
        self,
        variable: str,
        grid: Any = None,
        alpha: float = 0.05,
        *,
        at: Mapping[str, Any] | None = None,
        against: Mapping[str, Any] | None = None,
        method: str = "default",
    ) -> pd.DataFrame:
        """h and its derivative along one variable, with the others averaged.

        Parameters
        ----------
        variable : str
        grid : array_like or int, optional
            The values, or how many to spread over the central 90% of the variable. By default 100,
            or for whole numbers the values that occur there.
        at : dict, optional
            Values at which to hold other variables, as in ``{"kids": 1}``.
        against : dict, optional
            Values for a second curve, which is subtracted. They may include the variable itself:
            ``{"educ": 12}`` gives h(educ) − h(12).
        method : {"default", "wald"}
            ``"wald"`` gives the paper's intervals and their band, for the part of h within reach.
            The default holds those, and also allows for weak or many instruments and for what
            they cannot see. Its ends may be infinite.

        Returns
        -------
        DataFrame
            Indexed by the grid: ``estimate``, ``se``, the pointwise ``lower`` and ``upper``, and
            the uniform ``band_lower`` and ``band_upper``; the same for the ``derivative``; and
            the ``reach`` at each point, with a ``partial`` mark where it is low.
            ``attrs["bend_is_assumed"]`` is true if the instruments can show no bend at all.
        """
        check_choice("method", method, ["default", "wald"])
        points = grid_points(variable_values(self.run.problem, variable, "curve"), grid)
        ordered, places = np.unique(points, return_inverse=True)
        question = curve.Question(variable, {} if at is None else at, against)
        specification = self.model._specification
        table = curve.curve(self.run, specification, question, ordered, alpha, method == "wald")
        return table.iloc[places]
