"""The pass over the rows that leaves small matrices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..blocks import Array, Block, Indices, Mask, Part, Source
from ..errors import DataError
from ..tolerances import MOST_CANCELLATION, ROUNDING, SAME_VALUE, VANISHING
from .gram import Preconditioner

_MOST_PASSES = 8


@dataclass(frozen=True)
class Moments:
    """Weighted means over some rows.

    Attributes
    ----------
    root : ndarray
        R with R'R = Eₙ[bb'] for the model matrix b. It stands in for the rows in every regression.
    noise : ndarray
        The size of the rounding error in each column.
    nobs, weight : int, float
        The number of rows and their total weight.
    functionals : ndarray
        Eₙ[m(W; b)] for each per-row functional, counting zero outside its subgroup. The
        outcome functional, if there is one, comes last.
    shares : ndarray
        The share of each one's subgroup.
    varies : ndarray
        Whether each one with a subgroup differs between rows at all.
    """

    root: Array
    noise: Array
    nobs: int
    weight: float
    functionals: Array
    shares: Array
    varies: Mask

    @property
    def outcome(self) -> Array:
        """Eₙ[m̃(W; b)], for a model with an outcome functional."""
        return self.functionals[:, -1]

    def functional(self, functions: Array) -> Array:
        """f ↦ Eₙ[f·function] for each function, as its values on the model's columns."""
        return self.root.T @ (self.root @ functions)

    def inner(self, left: Array, right: Array) -> Array:
        """Eₙ[f·g] for functions of the model matrix."""
        return (self.root @ left).T @ (self.root @ right)

    def norm(self, functions: Array) -> Array:
        """The root mean square of each function."""
        return np.linalg.norm(self.root @ functions, axis=0)

    def vanishes(self, functions: Array) -> Mask:
        """Whether each function is zero on every row, up to rounding."""
        return self.norm(functions) <= VANISHING * self.noise @ np.abs(functions)

    def well_scaled(self, functions: Array) -> bool:
        """Whether the functions lose few digits to cancellation between columns."""
        sizes = np.linalg.norm(self.root, axis=0)
        gross = np.linalg.norm(sizes[:, None] * functions, axis=0)
        return bool(np.all(gross <= MOST_CANCELLATION * self.norm(functions)))

    def column(self, index: int | Indices) -> Array:
        """The model matrix's own columns, as functions."""
        return (np.arange(len(self.noise)) == np.asarray(index)[..., None]).T.astype(float)


def pool(parts: Sequence[Moments]) -> Moments:
    """The moments of the union of disjoint sets of rows."""
    weight = sum(part.weight for part in parts)
    shares = np.array([part.weight / weight for part in parts])
    return replace(
        parts[0],
        root=np.vstack([np.sqrt(s) * part.root for s, part in zip(shares, parts, strict=True)]),
        nobs=sum(part.nobs for part in parts),
        weight=weight,
        functionals=np.tensordot(shares, [part.functionals for part in parts], 1),
        shares=np.tensordot(shares, [part.shares for part in parts], 1),
    )


class _Sums:
    """Running sums over blocks."""

    def __init__(self, block: Block, extra: Array) -> None:
        functionals = [*block.functionals, *([block.outcome] if block.outcome else [])]
        weights = np.ones(block.size) if block.weights is None else block.weights
        self.gram = block.gram(extra)
        self.nobs, self.weight = block.size, float(weights.sum())
        self.functionals = np.zeros((len(extra), len(functionals)))
        self.shares = np.zeros(len(functionals))
        self.low, self.high = self.functionals.copy(), self.functionals.copy()
        for i, rows in enumerate(functionals):
            inside = weights if rows.mask is None else weights * rows.mask
            self.functionals[rows.columns, i] = rows.values @ inside
            self.shares[i] = inside.sum()
            if rows.mask is not None:
                self.low[rows.columns, i] = rows.values.min(axis=1)
                self.high[rows.columns, i] = rows.values.max(axis=1)

    def plus(self, other: _Sums) -> _Sums:
        merged = object.__new__(_Sums)
        for name in ("gram", "nobs", "weight", "functionals", "shares"):
            setattr(merged, name, getattr(self, name) + getattr(other, name))
        merged.low = np.minimum(self.low, other.low)
        merged.high = np.maximum(self.high, other.high)
        return merged

    def moments(self, root: Array) -> Moments:
        spread = self.high - self.low
        return Moments(
            root / np.sqrt(self.weight),
            ROUNDING * np.sqrt(np.diag(self.gram)[: root.shape[1]] / self.weight),
            self.nobs,
            self.weight,
            self.functionals / self.weight,
            self.shares / self.weight,
            np.any(spread > SAME_VALUE * np.maximum(np.abs(self.low), np.abs(self.high)), axis=0),
        )


def by_fold(block: Block, folds: Indices | None) -> Iterator[tuple[int, Block]]:
    """The rows of `block` in each fold. The `rows` of a piece are positions in `block`."""
    if folds is None:
        yield 0, block
        return
    labels = folds[block.rows]
    for fold in range(int(labels.max()) + 1):
        rows = np.flatnonzero(labels == fold)
        if len(rows):
            yield fold, block.take(rows)


def _merge(left: dict[int, _Sums], right: dict[int, _Sums]) -> dict[int, _Sums]:
    return left | {
        key: left[key].plus(sums) if key in left else sums for key, sums in right.items()
    }


def gather(source: Source, width: int, folds: Indices | None = None) -> list[Moments]:
    """The moments of each fold, or of all the rows as one fold."""
    start = Preconditioner.identity(width)
    if (pilot := source.pilot()) is not None:
        # Dummies are left alone: a rare one looks redundant in a few rows.
        start = start.factor(_finite_gram(pilot, start), len(pilot.dense))[1] or start
    pending = dict.fromkeys(range(1 if folds is None else int(folds.max()) + 1), start)
    moments = {}

    def task(part: Part) -> dict[int, _Sums]:
        sums: dict[int, _Sums] = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for block in part.blocks():
                for fold, rows in by_fold(block, folds):
                    if fold in pending:
                        sums = _merge(sums, {fold: _Sums(rows, pending[fold].functions)})
        return sums

    for _ in range(_MOST_PASSES):
        unfinished = {}
        for fold, sums in source.reduce(task, _merge).items():
            root, better = pending[fold].factor(_checked(sums.gram))
            moments[fold] = sums.moments(root)
            if better is not None:
                unfinished[fold] = better
        if not (pending := unfinished):
            break
    return [moments[fold] for fold in sorted(moments)]


def _finite_gram(block: Block, preconditioner: Preconditioner) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return _checked(block.gram(preconditioner.functions))


def _checked(gram: Array) -> Array:
    if not np.isfinite(gram).all():
        raise DataError("The sums of squares of the model's columns overflow. Rescale the data.")
    return gram
