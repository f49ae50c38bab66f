"""Exact projections on sets of dummies with thousands of levels, and the leverage in them.

The largest set is taken out by cell means. What it leaves of the others has a sparse Gram matrix,
the Schur complement, which falls apart into one block for each connected component. Every vector
here has a row of the data in each of its rows, scaled by the root of that row's weight.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from ..blocks import Array, Effect, Indices, ratio
from ..errors import LimitError
from ..tolerances import DEPENDENT_DUMMY, FULL_LEVERAGE, SINGULAR

# Small components, and small clusters, are joined up to this size, which saves calls.
_BATCH = 128
# The numbers in a working array, and in the largest that is allowed (half a gigabyte).
_WORKING, _MOST = 2**21, 2**26


class Dummies:
    """The span of some sets of dummies, and any slopes. A row whose `root` is zero is absent."""

    def __init__(self, effects: Sequence[Effect], root: Array) -> None:
        first, others = (
            largest_apart(effects) if effects else (Effect.of(np.zeros(len(root), int)), [])
        )
        self._cells, self._first = first.codes, _normalised([first], root if effects else 0 * root)
        rest = _normalised(others, root)
        shared = (self._first.T @ rest).tocsr()
        gram, explained = rest.T @ rest, shared.T @ shared
        # Sums of slopes can be zero, so what is linked is read from where the entries are.
        marks = _normalised([Effect.of(own.codes, own.count) for own in others], root)
        linked = (self._first.T @ marks).tocsr()
        labels = connected_components(linked.T @ linked)[1] if others else np.zeros(0, dtype=int)
        order = np.argsort(labels, kind="stable")
        self._rest, self._shared = rest[:, order], shared[:, order]
        self._linked = linked[:, order].tocsc()
        schur = (gram - explained).tocsr()[order][:, order]
        self._inverses: list[tuple[slice, Array]] = []
        self.rank = len(np.unique(self._cells[self._first.data > 0]))
        for part in _runs(np.bincount(labels)):
            size = part.stop - part.start
            _check_size(size * size, f"{size:,} levels of the effects are linked to each other")
            inverse, rank = generalized_inverse(schur[part, part].toarray())
            self._inverses.append((part, inverse))
            self.rank += rank
        self._stops = np.array([part.stop for part, _ in self._inverses])

    def _within(self, values: Array) -> Array:
        return values - self._first @ (self._first.T @ values)

    def residuals(self, values: Array) -> Array:
        values = self._within(values)
        sums = self._rest.T @ values
        for part, inverse in self._inverses:
            sums[part] = inverse @ sums[part]
        return values - self._within(self._rest @ sums)

    def leverage(self) -> Array:
        """a² + (b − a·c)'S⁺(b − a·c) for each row (a, b), where c is its cell's mean of b."""
        a, count = self._first.data, len(self._cells)
        places, entries = self._rest.indices.reshape(count, -1), self._rest.data.reshape(count, -1)
        leverages, by_column = a**2, self._shared.tocsc()
        for part, inverse in self._inverses:
            shared = by_column[:, part].tocsr()
            used = np.unique(self._linked[:, part].indices)
            for cells in np.array_split(used, 1 + len(used) * len(inverse) // _WORKING):
                position = np.full(shared.shape[0], len(cells))
                position[cells] = np.arange(len(cells))
                rows = np.flatnonzero((position[self._cells] < len(cells)) & (a > 0))
                at, b, columns = (
                    position[self._cells[rows]],
                    entries[rows],
                    places[rows] - part.start,
                )
                means = shared[cells]
                solved = means @ inverse
                pairs = inverse[columns[:, :, None], columns[:, None]]
                leverages[rows] += np.einsum("ij,ijk,ik->i", b, pairs, b)
                leverages[rows] -= 2 * a[rows] * np.sum(b * solved[at[:, None], columns], axis=1)
                leverages[rows] += a[rows] ** 2 * means.multiply(solved).sum(axis=1)[at]
        return leverages

    def own_products(self, clusters: Indices, vectors: Array) -> Array:
        """For each cluster, V'HV for its own rows V of `vectors`, and the hat matrix H."""
        by_cluster = [_by_cluster(clusters, vector) for vector in vectors.T]
        of_first = [sums @ self._first for sums in by_cluster]
        products = np.array([[a.multiply(b).sum(axis=1) for a in of_first] for b in of_first]).T
        of_rest, by_column = (
            [(sums @ self._rest).tocsc() for sums in by_cluster],
            self._shared.tocsc(),
        )
        for part, inverse in self._inverses:
            shared, in_part = (
                by_column[:, part].tocsr(),
                [sums[:, part].tocsr() for sums in of_rest],
            )
            linked = np.bincount(self._linked[:, part].indices, minlength=shared.shape[0]) > 0
            used = np.flatnonzero(np.bincount(clusters, linked[self._cells]))
            for some in np.array_split(used, 1 + len(used) * len(inverse) // _WORKING):
                left = [b[some] - a[some] @ shared for a, b in zip(of_first, in_part, strict=True)]
                solved = (sums @ inverse for sums in left)
                products[some] += np.array(
                    [[a.multiply(b).sum(axis=1) for a in left] for b in solved]
                ).T
        return products

    def factors(self, rows: Indices) -> tuple[sparse.csr_array, Array, Array]:
        """A, F and G, as narrow as these rows allow, such that their block of the hat is AA' + GF'.

        A has the cells of the largest set, and so one entry in each row.
        """
        cells, local = np.unique(self._cells[rows], return_inverse=True)
        shared, entries = self._shared[cells], self._rest[rows]
        columns = np.union1d(shared.indices, entries.indices)
        _check_size(
            len(rows) * len(columns),
            f"A cluster has {len(rows):,} rows and {len(columns):,} dummies",
        )
        a = self._first.data[rows]
        first = sparse.csr_array((a, local, np.arange(len(rows) + 1)), (len(rows), len(cells)))
        rest = entries[:, columns].toarray() - a[:, None] * shared[:, columns].toarray()[local]
        solved = np.empty_like(rest)
        for place in np.unique(np.searchsorted(self._stops, columns, side="right")):
            part, inverse = self._inverses[place]
            inside = slice(*np.searchsorted(columns, [part.start, part.stop]))
            at = columns[inside] - part.start
            solved[:, inside] = rest[:, inside] @ inverse[np.ix_(at, at)]
        return first, rest, solved


@dataclass(frozen=True)
class Span:
    """Dummies, and an orthonormal `basis` for what they leave of some other columns."""

    dummies: Dummies
    basis: Array

    @classmethod
    def of(cls, effects: Sequence[Effect], columns: Array, root: Array) -> Span:
        """The `columns` must have norms of about 1."""
        dummies = Dummies(effects, root)
        return cls(dummies, orthonormal(dummies.residuals(columns)))

    @property
    def rank(self) -> int:
        return self.dummies.rank + self.basis.shape[1]

    def residuals(self, values: Array) -> Array:
        return self.dummies.residuals(values) - self.basis @ (self.basis.T @ values)

    @cached_property
    def leverage(self) -> Array:
        return self.dummies.leverage() + np.einsum("ij,ij->i", self.basis, self.basis)

    def own_products(self, clusters: Indices, vectors: Array) -> Array:
        return self.dummies.own_products(clusters, vectors) + on_basis(
            clusters, vectors, self.basis
        )

    def hat_block(self, rows: Indices, clusters: Indices) -> HatBlock:
        """For one of `batches`."""
        cells, *rest = self.dummies.factors(rows)
        right, left = (np.hstack([part, self.basis[rows]]) for part in rest)
        if len(rows) > right.shape[1] and clusters[rows[0]] == clusters[rows[-1]]:
            return HatBlock(cells, left, right)
        same = clusters[rows, None] == clusters[rows]
        hat = ((cells @ cells.T).toarray() + left @ right.T) * same
        return HatBlock(cells[:, :0], hat, np.eye(len(rows)))


@dataclass(frozen=True)
class HatBlock:
    """The hat matrix on some rows, with zeros between clusters: H = AA' + GF'.

    A is `cells`, whose columns are orthogonal. G and F are `left` and `right`, which are narrow, or
    else a whole matrix and the identity.
    """

    cells: sparse.csr_array
    left: Array
    right: Array

    def fitted(self, values: Array) -> Array:
        return self.cells @ (self.cells.T @ values) + self.left @ (self.right.T @ values)

    def residual_inverse(self) -> tuple[Callable[[Array], Array], Array]:
        """The pseudo-inverse of I − H, and an orthonormal basis for its null space.

        S = (I − AA')^(−1/2) has a closed form, so only the narrow SGF'S is decomposed, and the cost
        is linear in the rows. A cell that lies wholly in these rows is orthogonal to F and G.
        """
        cells = self.cells
        shares = np.bincount(cells.indices, cells.data**2, cells.shape[1])
        is_inside = shares > 1 - FULL_LEVERAGE
        roots = np.sqrt(np.where(is_inside, 1, 1 - shares))
        factors = (~is_inside / (roots * (1 + roots)))[:, None]

        def scaled(values: Array) -> Array:
            return values + cells @ (factors * (cells.T @ values))

        if self.left.shape[0] == self.left.shape[1]:
            values, vectors = np.linalg.eigh(self.left)
        else:
            basis, upper = np.linalg.qr(scaled(self.right))
            values, vectors = np.linalg.eigh(basis.T @ scaled(self.left) @ upper.T)
            vectors = basis @ vectors
        is_null = values > 1 - FULL_LEVERAGE
        gains = np.where(is_null, -1, values / np.where(is_null, 1, 1 - values))[:, None]
        inside = cells[:, np.flatnonzero(is_inside)].toarray()
        null = np.hstack([inside, np.linalg.qr(scaled(vectors[:, is_null]))[0]])

        def solve(right_side: Array) -> Array:
            solved = scaled(right_side - null @ (null.T @ right_side))
            solved = scaled(solved + vectors @ (gains * (vectors.T @ solved)))
            return solved - null @ (null.T @ solved)

        return solve, null


def on_basis(clusters: Indices, vectors: Array, basis: Array) -> Array:
    """`Dummies.own_products` for the projection on an orthonormal `basis`."""
    sums = np.stack([_by_cluster(clusters, vector) @ basis for vector in vectors.T], axis=1)
    return sums @ sums.transpose(0, 2, 1)


def _by_cluster(clusters: Indices, vector: Array) -> sparse.csr_array:
    """A row for each cluster, which holds its own entries of `vector`."""
    return sparse.csr_array((vector, (clusters, np.arange(len(vector)))))


def batches(clusters: Indices, rows: Indices) -> Iterator[Indices]:
    """`rows` in the order of their clusters: one large cluster at a time, or a few small ones."""
    rows = rows[np.argsort(clusters[rows], kind="stable")]
    return (rows[part] for part in _runs(np.bincount(clusters[rows])))


def orthonormal(columns: Array) -> Array:
    """A basis for what is left of columns that had norms of about 1."""
    basis, values, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, values**2 > SINGULAR]


def _runs(sizes: Indices) -> Iterator[slice]:
    """Consecutive groups of the given sizes, with the small ones joined."""
    start = stop = 0
    for size in sizes.tolist():
        if stop > start and stop + size - start > _BATCH:
            yield slice(start, stop)
            start = stop
        stop += size
    if stop > start:
        yield slice(start, stop)


def largest_apart(effects: Sequence[Effect]) -> tuple[Effect, list[Effect]]:
    """The largest set of intercepts; and every other function, as an effect by itself."""
    singles = [effect.only(slice(j, j + 1)) for effect in effects for j in range(len(effect.basis))]
    first, *others = sorted(singles, key=lambda own: (not own.intercept, -own.count))
    return first, others


def _normalised(sets: Sequence[Effect], root: Array) -> sparse.csr_array:
    """The columns with norm 1, and with one stored entry for each row and set."""
    starts = np.cumsum([0, *(own.count for own in sets)])
    places, entries = np.empty((len(root), len(sets)), dtype=int), np.empty((len(root), len(sets)))
    for i, own in enumerate(sets):
        norms = np.sqrt(np.bincount(own.codes, (values := root * own.basis[0]) ** 2))
        places[:, i], entries[:, i] = starts[i] + own.codes, ratio(values, norms[own.codes])
    pointers = np.arange(len(root) + 1) * len(sets)
    return sparse.csr_array((entries.ravel(), places.ravel(), pointers), (len(root), starts[-1]))


def generalized_inverse(gram: Array) -> tuple[Array, int]:
    """The inverse for as many columns as are independent, with zeros for the rest; and how many."""
    if gram.diagonal().max() <= DEPENDENT_DUMMY:
        return 0 * gram, 0
    upper, pivots, rank, _ = lapack.dpstrf(gram.T, tol=DEPENDENT_DUMMY, overwrite_a=True)
    upper[rank:], upper[:, rank:] = 0, 0
    np.fill_diagonal(upper[rank:, rank:], 1)
    inverse = np.triu(lapack.dpotri(upper, overwrite_c=True)[0])
    inverse[rank:] = 0
    inverse += np.triu(inverse, 1).T
    back = np.argsort(pivots)
    return inverse.take(back, axis=0).take(back, axis=1), rank


def _check_size(count: int, what: str) -> None:
    if count > _MOST:
        raise LimitError(
            f"{what}, which is too many to find each row's leverage. Use coarser effects, or "
            "smaller clusters."
        )
