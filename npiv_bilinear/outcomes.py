"""The models and the results of a formula with several outcomes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Generic

import numpy as np
import pandas as pd

from .blocks import T
from .errors import OptionError, check_alpha, check_count, suggestion
from .fitting import FitOptions
from .formula import spelt_as
from .inference.stepdown import correlation, holm, romano_wolf
from .report.outcomes import summarise_outcomes
from .report.tables import Summary
from .results import NPIVResults


class _ByOutcome(Mapping[str, T], Generic[T]):
    def __init__(self, each: Mapping[str, T]) -> None:
        self._each = dict(each)

    def __getitem__(self, outcome: str) -> T:
        if (name := spelt_as(outcome, self._each)) not in self._each:
            raise KeyError(f"There is no outcome {outcome!r}. {suggestion(outcome, self._each)}")
        return self._each[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._each)

    def __len__(self) -> int:
        return len(self._each)


class SeveralModels(_ByOutcome[Any]):
    """What ``from_formula`` gives for ``y1 + y2 ~ ...``: a model for each outcome, by name."""

    def fit(self, **options: Any) -> SeveralResults:
        """Fit each on its own complete rows, with the options of `NPIV.fit` or of `OLS.fit`."""
        fits = FitOptions(**options).results(list(self.values()))
        return SeveralResults(dict(zip(self, fits, strict=True)))

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values()))


class SeveralResults(_ByOutcome[NPIVResults]):
    """A mapping from each outcome to its results, with tables that have the outcomes as rows."""

    def _target(self, target: str | None) -> str:
        first = next(iter(self.values()))
        return first.params.index[first._place_of(target)]

    def adjusted_pvalues(
        self, target: str | None = None, *, draws: int = 9999, seed: int = 0
    ) -> pd.Series:
        """Romano and Wolf's p-values for one target, which control the familywise error rate.

        They adjust each fit's own `pvalues`, by normal `draws` with the correlation of the
        estimates. That is known for independent or clustered rows in memory. For others, and after
        ``remove_data``, they are Holm's, which are larger. ``attrs["adjustment"]`` says which.
        """
        check_count("draws", draws, 1)
        check_count("seed", seed, 0)
        name = self._target(target)
        pvalues = pd.Series(
            {y: fit.pvalues.iloc[fit._place_of(name)] for y, fit in self.items()}, name=name
        )
        fits = [self[outcome] for outcome in pvalues.dropna().index]
        if not fits:
            raise OptionError(f"{name} has no p-value to adjust. Name another target.")
        for fit in fits:
            fit._need_rows()
        found = correlation([fit._run for fit in fits], [fit._place_of(name) for fit in fits])
        own = pvalues.dropna().to_numpy()
        pvalues[pvalues.notna()] = (
            holm(own) if found is None else romano_wolf(own, found, draws, seed)
        )
        pvalues.attrs["adjustment"] = "Holm" if found is None else "Romano and Wolf"
        return pvalues.rename_axis("outcome")

    def to_frame(self, target: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """One target, with a row for each outcome.

        The columns are those of `NPIVResults.to_frame` up to ``upper``, with the
        ``adjusted_pvalue``, the outcome's ``mean`` and ``nobs``.
        """
        adjusted = self.adjusted_pvalues(name := self._target(target))
        rows = [fit.to_frame(alpha).loc[name, :"upper"].astype(float) for fit in self.values()]
        table = pd.DataFrame(np.array(rows), adjusted.index, rows[0].index)
        table = table.assign(
            adjusted_pvalue=adjusted,
            mean=[fit._description.mean for fit in self.values()],
            nobs=[fit.nobs for fit in self.values()],
        )
        table.attrs = adjusted.attrs
        return table

    def summary(self, target: str | None = None, alpha: float = 0.05) -> Summary:
        """`to_frame` as a table for a paper. By default, IV has a part for each headline target."""
        check_alpha(alpha)
        first = next(iter(self.values()))
        names = first.headline if target is None and first.instrumented else [self._target(target)]
        return summarise_outcomes(self, {name: self.to_frame(name, alpha) for name in names}, alpha)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
