"""What a fit says along one variable."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..curves import curve, shape, weights
from ..curves.grid import grid_points, variable_values
from ..curves.selection import Selection
from ..errors import ShapeWarning, check_choice, warn
from .results import Results


class CurveResults(Results):
    def implied_weights(
        self, variable: str, target: str | None = None, grid: Any = None
    ) -> pd.DataFrame:
        """The weight that an estimate puts on the true slope at each value of a variable.

        At t it is E[g(Z)·1{x > t}]. An average derivative asks for the ``density`` of x.
        ``attrs["total"]`` is E[g(Z)·x], what a true slope of 1 would be estimated as. For linear
        IV the weights are those of Angrist and Imbens.

        For whole numbers, such as years of schooling, there is by default a row for each step
        between the values that occur. It is indexed by the step's end, and ``start`` is the value
        before; the weight is on the rise of h₀ between them.
        """
        self._need_rows()
        return weights.implied_weights(self._run, variable, target, grid)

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
            Values for a second curve, which is subtracted. It keeps those in `at` that it does not
            set. They may include the variable itself: ``{"educ": 12}`` gives h(educ) − h(12).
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
            After ``select_sieve(shape=...)`` the estimate has that shape, ``unrestricted`` is the
            one without it, and ``attrs["shape_rejected"]`` says whether the band refutes it.
        """
        check_choice("method", method, ["default", "wald"])
        self._need_rows()
        points = grid_points(variable_values(self._run.problem, variable, "curve"), grid)
        ordered, places = np.unique(points, return_inverse=True)
        question = curve.Question(variable, {} if at is None else at, against)
        run = self._run.by_wald() if method == "wald" else self._run
        table = curve.curve(run, question, ordered, alpha)
        if (name := self._shape_of(variable)) and method != "wald":
            table = shape.with_shape(table, self._run, shape.SHAPES[name], question)
            if table.attrs["shape_rejected"]:
                warn(
                    f"The data reject that the curve in {variable!r} is {name}: no such "
                    "curve fits within its band. The estimate has the shape all the same, and the "
                    "band is the unrestricted one. Select the sieve without shape=.",
                    ShapeWarning,
                )
        return table.iloc[places]

    def _shape_of(self, variable: str) -> str | None:
        chosen = self.selection
        return chosen.shape if chosen and chosen.variable == variable else None

    def _select(self, selection: Selection) -> None:
        """Record the choice of the sieve, and test any shape that came with it."""
        self.selection = selection
        if selection.shape:
            rejected = self.curve(selection.variable).attrs["shape_rejected"]
            self.selection = replace(selection, shape_rejected=rejected)
