"""What a fit says along one variable."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..curves import curve, weights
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

    def curve(self, variable: str, grid: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """h and its derivative along one variable, with the others averaged.

        Parameters
        ----------
        variable : str
        grid : array_like or int, optional
            The values, or how many to spread over the central 90% of the variable; 100 by default.

        Returns
        -------
        DataFrame
            Indexed by the grid: ``estimate``, ``se``, the pointwise ``lower`` and ``upper``, and
            the uniform ``band_lower`` and ``band_upper``; the same for the ``derivative``; and
            the ``reach`` at each point, with a ``partial`` mark where it is low.
        """
        allowance = 0.0 if self.selection is None else self.selection.allowance
        return curve.curve(self.run, variable, grid, alpha, allowance)
