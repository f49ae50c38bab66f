"""How the rows depend on each other. Nothing here takes them to be independent."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..blocks import Array, Grouping, Indices, Part, Score, Source, T
from ..errors import OptionError, UnavailableError
from ..linalg.vectors import Averaging
from .cells import Cells
from .hat import Hat
from .leverage import leveraged_variance
from .passes import Statistics
from .shocks import Shocks
from .statistics import Pending, Shape, Squares, Totals, UnitCount
from .variance import Variance


@dataclass(frozen=True, kw_only=True)
class Dependence(ABC):
    """The rows, and a way to total statistics over them. What a subclass lacks is refused by name.

    Attributes
    ----------
    name : str
        The ``cov_type``.
    source : Source or None
        None once the data is removed.
    cells : Cells or None
        The absorbed effects, but for those that are nested in every unit.
    shocks : sequence of Shocks
        For each way of clustering that a fixed effect cuts across.
    """

    name: str
    source: Source | None
    cells: Cells | None = None
    shocks: Sequence[Shocks] = ()
    # Whether each row is a unit; and whether there are units at all, which `totals` can sum.
    independent: ClassVar[bool] = False
    has_units: ClassVar[bool] = True
    # Whether other packages apply the small-sample factor unasked.
    usually_scaled: ClassVar[bool] = False

    @abstractmethod
    def totals(self, statistics: Statistics) -> list[Totals[Any]]:
        """Take one pass over the rows."""

    @property
    def rows(self) -> Source:
        if self.source is None:
            raise UnavailableError(
                "This needs the rows, which remove_data() has dropped. Ask for it before "
                "remove_data(), or fit again."
            )
        return self.source

    def describe(self, count: UnitCount) -> str:
        return self.name

    @property
    def cluster_names(self) -> Sequence[str]:
        """What the user calls each way of clustering; empty unless all have a name."""
        return ()

    def without_rows(self) -> Self:
        return replace(self, source=None, cells=None, shocks=())

    def with_copies(self, source: Source, counts: Indices) -> Self:
        """On the `source` in which each of its rows stands `counts` times."""
        return replace(self, source=source)

    def run(self, pending: Pending[T]) -> T:
        """Take the pass over the rows that `pending` waits for."""
        return pending.finish(self.totals(pending.statistics) if pending.statistics else [])

    def meat(self, score: Score, shape: Shape = "full") -> Pending[Variance]:
        """The covariance of the mean of `score`, uncentred and with no small-sample factor."""
        squared = self.rows.nobs**2
        totals = Pending.of(Squares(score, shape))
        return totals.then(lambda sums: Variance(sums.combined() / squared, sums.count))

    def leveraged_variance(
        self,
        score: Score,
        duals: Array,
        hat: Hat,
        shape: Shape,
        averaging: Sequence[Averaging] = (),
    ) -> Pending[Variance]:
        """`meat` with an allowance for leverage, and with degrees of freedom for each dual."""
        return leveraged_variance(score, duals, hat, shape, averaging)

    def small_sample_factor(self, count: UnitCount, df_resid: int) -> float:
        """n/(n − k), as in Stata and statsmodels."""
        return self.rows.nobs / df_resid

    def meat_with_factor(
        self, score: Score, df_resid: int, shape: Shape = "full"
    ) -> Pending[Variance]:
        def scaled(meat: Variance) -> Variance:
            factor = self.small_sample_factor(meat.count, df_resid)
            return Variance(factor * meat.matrix, meat.count, factor)

        return self.meat(score, shape).then(scaled)

    @property
    def fewest_units(self) -> float:
        """About how many independent units the coarsest grouping has, if that is known at once."""
        return np.inf

    def refined_df(self, df: Array, duals: Array) -> Array:
        """The degrees of freedom `df` of some `duals`, allowing for any overlap of the units."""
        return df

    def refusal(
        self, purpose: str, need: str, remedy: str = "Use another cov_type."
    ) -> OptionError:
        return OptionError(f"{purpose} needs {need}, which cov_type={self.name!r} lacks. {remedy}")

    def neighbours(self, score: Score, purpose: str) -> Score:
        """For each row, the weighted sum of `score` over the rows that it depends on."""
        raise self.refusal(purpose, "the rows that each row depends on")

    def groupings(self, purpose: str) -> Sequence[Grouping]:
        """The ways of clustering the rows, as in `Totals`; none if each row is a unit."""
        raise self.refusal(purpose, "independent rows or clusters")

    def dependent_groups(self, purpose: str) -> Sequence[Indices]:
        """Each way in which rows depend on each other, as a code for each row."""
        return [way.codes for way in self.groupings(purpose)[:2]]

    def partition(self, purpose: str) -> Indices | None:
        """The cluster of each row, for leaving one out at a time; None if each row is its own."""
        raise self.refusal(purpose, "independent rows or clusters", LEAVE_OUT_REMEDY)

    def draw_folds(self, folds: int, rng: np.random.Generator) -> Indices:
        """The fold of each row, such that different folds are independent."""
        raise self.refusal("crossfit", "independent folds", "Use crossfit=None.")

    def respects(self, labels: Indices) -> bool:
        """Whether folds that were drawn for another covariance are independent under this one."""
        return False


LEAVE_OUT_REMEDY = "Cluster one way, and change the error alone with get_robustcov_results()."


def in_memory(source: Source, purpose: str) -> Part:
    if source.whole is None:
        raise UnavailableError(f"{purpose} is not available {source.obstacle}")
    return source.whole
