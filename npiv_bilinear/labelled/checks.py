"""What a referee asks of a fit: which units carry it, whose effect it is, and what follows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Indices
from ..covariance.kinds import Clustered
from ..diagnostics.compliers import GROUPS, Population
from ..diagnostics.leave_one_out import leave_one_out
from ..errors import DataError, OptionError, check_alpha, check_choice, listing
from ..inference import delta
from ..inference.combinations import combine
from ..inference.intervals import Bounds
from ..inputs import Labels, as_numbers, finished, name_of, widened
from ..sample import Sample
from .results import Results

_COLUMNS = ["estimate", "se", "lower", "upper"]
# Each category takes a pass over the rows, and nobody reads a longer table.
_MOST_CATEGORIES = 100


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
            Leave out the rows of each of its values instead; ``"state:year"`` gives each pair.
            Needed under two-way clusters.
        targets : str or list of str, optional
            By default, all of `params`.

        Returns
        -------
        DataFrame
            A row for each unit and a column for each target. It is NaN where the other rows do
            not determine the target, or no longer identify all the endogenous terms.
        """
        self._need_rows()
        names = self._problem.names if targets is None else np.atleast_1d(targets).tolist()
        chosen = self._problem.vectors[np.array([self._place_of(name) for name in names], int)]
        units, index = self._units(by, "leave_one_out")
        if len(index) < 2:
            raise OptionError("by= puts every row in one group, so leaving it out leaves none.")
        return pd.DataFrame(leave_one_out(self._run, units, chosen), index, names)

    def _units(self, by: Any, purpose: str) -> tuple[Indices, pd.Index]:
        """The unit of each row, and the units' labels: in order, if they have one."""
        sample = self._problem.sample(purpose)
        if by is not None:
            units, labels = sample.labels(by, "by")
            name = name_of(by)
        elif not isinstance(clustered := self._run.covariance.dependence, Clustered):
            return np.arange(sample.nobs), sample.index
        elif len(ways := clustered.groupings(purpose)) == 1:
            (name,), units, labels = clustered.names, ways[0].codes, ways[0].labels
        else:
            raise OptionError("The errors are clustered two ways. Name one of them with by=.")
        with suppress(TypeError):
            labels, order = labels.sort_values(return_indexer=True)
            units = np.argsort(order)[units]
        crossed = isinstance(labels, pd.MultiIndex)
        return units, labels.set_names(name.split(":") if crossed else name or None)

    def compliers(self, columns: Any = (), alpha: float = 0.05) -> pd.DataFrame:
        """The shares of compliers, always-takers and never-takers, and their means of `columns`.

        The treatment and the one instrument must be binary. Values of the controls are weighted
        as in 2SLS, by the variance of the instrument there. So the share of compliers is the first
        stage, and their means describe those whose effect the coefficient is.

        Parameters
        ----------
        columns : str, Series, or a list or DataFrame of them
            Traits that the instrument does not affect; they need not be in the model. A category
            gets a share for each level, and missing values are left out column by column.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper``, indexed by ``"share"`` or the column, and
            by the group. A group with no members has NaN for its means. The last two rows have
            the compliers' mean outcome with and without the treatment, whose gap is the effect.
        """
        check_alpha(alpha)
        self._need_rows()
        sample = self._problem.sample("compliers")
        population = Population.of(self._problem, self._run.covariance)
        tables = {"share": population.shares(alpha)}
        for name, values in _traits(sample, columns):
            if name in tables:
                raise OptionError(f"Two rows of the table would be called {name!r}. Rename one.")
            tables[name] = population.means(values, alpha)
        index = [(name, group) for name, table in tables.items() for group in GROUPS[: len(table)]]
        rows = list(tables.values())
        if self._run.equations.has_y:
            index += [
                (self._problem.outcome_name, f"{state} compliers")
                for state in ("treated", "untreated")
            ]
            rows.append(population.outcomes(alpha))
        labels = pd.MultiIndex.from_tuples(index, names=["variable", "group"])
        return pd.DataFrame(np.vstack(rows), labels, _COLUMNS)

    def delta_method(
        self, f: Callable[[pd.Series], Any], alpha: float = 0.05, method: str = "default"
    ) -> pd.DataFrame:
        """A smooth function of `params` with its error and interval, like Stata's ``nlcom``.

        Parameters
        ----------
        f : callable
            It takes `params`, and returns a number, or several in a dict, Series or list.
        method : {"default", "wald"}
            ``"wald"`` is the estimate ± t·``se``. The default holds that one, allows for all that
            `conf_int` does, and follows the curve of `f`: a ratio whose denominator may be zero
            gets the whole line. Under another `inference` the two are the same.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper``, with a row for each value of `f`.
        """
        check_alpha(alpha)
        check_choice("method", method, ["default", "wald"])
        if not callable(f):
            raise TypeError("f must be a function of params, as in lambda p: p['a'] / p['b'].")
        names, fitted = self.params.index, self._estimates

        def function(values: Array) -> Array:
            answer = f(pd.Series(values, names, copy=True))
            return np.ravel(answer) if isinstance(answer, float) else _outputs(answer).to_numpy()

        with np.errstate(all="ignore"):
            labels = _outputs(f(self.params)).index
            values, matrix = function(fitted.values), delta.jacobian(function, fitted)
        if (lost := ~np.isfinite(np.column_stack([values, matrix])).all(axis=1)).any():
            raise OptionError(
                f"f, or its derivative, is not finite at params (see {listing(labels[lost])})."
            )
        if (flat := ~matrix.any(axis=1)).any():
            raise OptionError(
                f"f does not move with params (see {listing(labels[flat])}), so it has no error. "
                "Compute it from its argument, and without rounding."
            )
        hull = combine(self._run, self._inference, matrix).intervals
        lower, upper = (hull.wald if method == "wald" else hull).bounds(alpha)
        shift = values - hull.wald.centre
        bounds: Bounds = lower + shift, upper + shift
        if method == "default" and self.inference == "default":
            with np.errstate(all="ignore"):
                bounds = delta.profile_interval(function, fitted, matrix, bounds)
        return pd.DataFrame(np.column_stack([values, hull.wald.errors, *bounds]), labels, _COLUMNS)


def _outputs(answer: Any) -> pd.Series:
    """What the user's function returned, with a label for each number."""
    if isinstance(answer, Mapping | pd.Series) or np.ndim(answer) == 1:
        return pd.Series(answer, dtype=float)
    if answer is None or np.ndim(answer):
        raise OptionError("f must return a number, or several in a dict, Series or list.")
    return pd.Series([answer], ["f"], dtype=float)


def _traits(sample: Sample, columns: Any) -> Iterator[tuple[str, Array]]:
    """Each column on the sample's rows, or a dummy for each of its levels; NaN where missing."""
    if isinstance(columns, pd.DataFrame):
        columns = [column for _, column in columns.items()]
    elif isinstance(columns, np.ndarray):
        columns = np.atleast_2d(columns.T)
    for place, column in enumerate([columns] if isinstance(columns, str | pd.Series) else columns):
        name = name_of(column) or f"column {place}"
        series = sample.table.aligned(column, "columns")
        values = finished(widened(series.array[sample.positions], name), name)
        if not isinstance(values, Labels):
            numbers = as_numbers(values, name)
            if np.isinf(numbers).any():
                raise DataError(f"{name!r} holds infinite values. Replace them, or make them NaN.")
            yield name, numbers
            continue
        if len(levels := np.flatnonzero(values.counts())) > _MOST_CATEGORIES:
            raise DataError(
                f"{name!r} has {len(levels):,} categories, and compliers takes at most "
                f"{_MOST_CATEGORIES}. Merge them, or convert it to numbers."
            )
        for level in (
            levels if values.declared else sorted(levels, key=lambda i: str(values.levels[i]))
        ):
            dummy = np.where(values.codes < 0, np.nan, values.codes == level)
            yield f"{name}[{values.levels[level]}]", dummy
