"""The kinds of covariance, and statistics that wait for a pass over the rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from ..blocks import Array, Block, Clusters, Indices, Source, T, total
from ..errors import DataError, OptionError, check_choice, check_count, listing
from ..estimation.system import System
from .sums import Meat, Products, Request, second_moments

_OPTIONS = {
    "robust": {"use_correction"},
    "cluster": {"groups", "use_correction"},
    "HAC": {"maxlags", "use_correction"},
    "nonrobust": set(),
    "HC0": set(),
    "HC1": set(),
}


@dataclass(frozen=True)
class Covariance:
    """How scores are summed."""

    kind: str = "robust"
    maxlags: int = 0
    corrected: bool = False
    clusters: Clusters | None = None

    @classmethod
    def parse(cls, cov_type: str, options: Mapping[str, Any]) -> Covariance:
        kind = {name.lower(): name for name in _OPTIONS}.get(str(cov_type).lower(), cov_type)
        check_choice("cov_type", kind, list(_OPTIONS))
        if unknown := set(options) - _OPTIONS[kind]:
            takes = listing(sorted(_OPTIONS[kind])) or "none"
            raise OptionError(
                f"cov_type={kind!r} has no option {listing(sorted(unknown))}; it takes {takes}. "
                "'groups' goes with cov_type='cluster', and 'maxlags' with cov_type='HAC'."
            )
        for needed in _OPTIONS[kind] - {"use_correction"}:
            if options.get(needed) is None:
                raise OptionError(f"cov_type={kind!r} needs cov_kwds={{{needed!r}: ...}}.")
        check_count("maxlags", maxlags := options.get("maxlags", 0), 0)
        corrected = options.get("use_correction", kind in ("cluster", "nonrobust", "HC1"))
        return cls(kind, int(maxlags), bool(corrected))

    @property
    def textbook(self) -> bool:
        return self.kind in ("nonrobust", "HC0", "HC1")

    @property
    def dependent(self) -> bool:
        return self.kind == "cluster" or self.maxlags > 0

    def corrected_moment(self, meat: Meat, nobs: int, df_resid: int) -> Array:
        """`meat` with statsmodels' small-sample factor."""
        return meat.adjusted * (nobs - bool(meat.clusters)) / df_resid

    def moment(self, meat: Meat, nobs: int, df_resid: int) -> Array:
        return self.corrected_moment(meat, nobs, df_resid) if self.corrected else meat.plain


@dataclass(frozen=True)
class Pending(Generic[T]):
    """A statistic that needs second moments. Several can share one pass over the rows."""

    requests: Sequence[Request]
    finish: Callable[[list[Meat]], T]

    @classmethod
    def ready(cls, value: T) -> Pending[T]:
        return cls([], lambda _: value)

    @classmethod
    def all(cls, parts: Sequence[Pending[Any]], finish: Callable[[list[Any]], T]) -> Pending[T]:
        """The statistic that `finish` makes of the values of `parts`."""

        def each(meats: list[Meat]) -> T:
            answers = iter(meats)
            return finish([part.finish([next(answers) for _ in part.requests]) for part in parts])

        return cls([request for part in parts for request in part.requests], each)


def resolve(pending: Pending[T], source: Source, covariance: Covariance) -> T:
    """Take the pass over the rows that `pending` waits for."""
    if covariance.maxlags >= source.nobs:
        raise OptionError(f"maxlags must be less than the {source.nobs} rows of the sample.")
    meats = second_moments(source, pending.requests, covariance.maxlags, covariance.clusters)
    if meats and min(meats[0].clusters, default=2) < 2:
        raise DataError(
            "The groups put every row in one cluster, and a clustered error needs several. "
            "Cluster at a finer level, or use cov_type='robust'."
        )
    return pending.finish(meats)


def design_effects(
    system: System,
    source: Source,
    covariance: Covariance,
    rows: tuple[Indices, Sequence[int]] | None = None,
) -> Array:
    """How much dependence and weights inflate the block of T that each rank would drop.

    `rows` restricts the sums to some folds: the fold of each row, and the folds to keep.
    """
    left, right = system.operator.left.functions, system.operator.right.functions
    count = len(system.operator.singular_values)
    if not (covariance.dependent or source.weighted):
        return np.ones(count)

    def inside(block: Block) -> Any:
        return 1 if rows is None else np.isin(rows[0][block.rows], rows[1])

    def entries(products: Products) -> Request:
        return Request(lambda block: products(block) * inside(block), "diagonal")

    def squares(block: Block) -> Array:
        weights = block.weighted(np.ones(block.size)) * inside(block)
        u, v = block.values(left) ** 2, block.values(right) ** 2
        return np.array([(v * weights) @ u.T, (v * weights**2) @ u.T])

    plain, summed = total(source, squares)
    if covariance.dependent:
        # A few rows of T at a time, since there is a sum for each entry and cluster.
        for first in range(0, len(summed), step := max(1, 512 // left.shape[1])):
            request = entries(Products(left, right[:, first : first + step]))
            meat = resolve(Pending([request], lambda meats: meats[0]), source, covariance)
            summed[first : first + step] = meat.plain * source.nobs
    plain *= system.moments.weight / system.moments.nobs
    ratios = [summed[k:, k:].sum() / max(plain[k:, k:].sum(), 1e-300) for k in range(count)]
    return np.maximum(ratios, 1)
