"""Blocks of rows: what the data layer hands to the numerical layers.

Every column that any part of a model uses stands once in one wide *model matrix*. Column 0 is the
constant. A function of a row is a coefficient vector over those columns, and a linear functional
is the vector of its values on them. Per-row arrays have the rows on their last axis.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
T = TypeVar("T")

# BLAS copies the block for a matrix product, which costs more than so few products by vectors.
_FEW_FUNCTIONS, _FEW_PRODUCTS = 3, 7
# Functions with more coefficients than this are not worth recognising.
_MOST_REMEMBERED = 2**14


@dataclass(frozen=True)
class FunctionalRows:
    """m(W; b) for the model's columns b on which it is not zero; `mask` picks a subgroup."""

    columns: Indices
    values: Array
    mask: Mask | None = None

    def apply(self, functions: Array) -> Array:
        """m(W; f) for each row, zero outside the subgroup."""
        values = functions[self.columns].T @ self.values
        return values if self.mask is None else values * self.mask

    def take(self, rows: Indices) -> FunctionalRows:
        mask = None if self.mask is None else self.mask[rows]
        return FunctionalRows(self.columns, self.values.take(rows, axis=1), mask)


@dataclass(frozen=True, eq=False)
class Effect:
    """One absorbed effect on some rows.

    Attributes
    ----------
    codes : ndarray
        Each row's level, out of `count`.
    basis : ndarray
        The functions that have a coefficient for each level: any `intercept`, and then the slopes.
    """

    codes: Indices
    count: int
    basis: Array
    intercept: bool = True

    @classmethod
    def of(cls, codes: Indices, count: int | None = None) -> Effect:
        """An intercept for each of the `codes`."""
        return cls(codes, count or int(codes.max()) + 1, np.broadcast_to(1.0, (1, len(codes))))

    @property
    def size(self) -> int:
        return self.count * len(self.basis)

    def take(self, rows: slice | Indices) -> Effect:
        return replace(self, codes=self.codes[rows], basis=self.basis[:, rows])

    def compact(self) -> tuple[Indices, Effect]:
        """The levels that occur, and the effect with those alone."""
        occurs = np.zeros(self.count, dtype=bool)
        occurs[self.codes] = True
        levels = np.flatnonzero(occurs)
        if len(levels) == self.count:
            return levels, self
        return levels, replace(self, codes=(np.cumsum(occurs) - 1)[self.codes], count=len(levels))

    def dummies(self, scales: Array | None = None) -> Any:
        """A sparse column for each level and function, with each row times its scale."""
        width = len(self.basis)
        kind: Any = np.int32 if self.basis.size + self.size < 2**31 else np.int64
        places = self.codes.astype(kind)[:, None] * width + np.arange(width, dtype=kind)
        entries = self.basis if scales is None else self.basis * scales
        starts = np.arange(0, places.size + 1, width, dtype=kind)
        return csr_array((entries.T.ravel(), places.ravel(), starts), (len(places), self.size))

    def fitted(self, table: Array) -> Array:
        """From coefficients by level, function and column; with a row for each of its rows."""
        return np.einsum("njc,jn->nc", table.take(self.codes, axis=0), self.basis)

    def only(self, functions: slice) -> Effect:
        intercept = self.intercept and not functions.start
        return replace(self, basis=self.basis[functions], intercept=intercept)


@dataclass(frozen=True, eq=False)
class Absorbed:
    """The absorbed effects on the rows of one part.

    Attributes
    ----------
    effects : sequence of Effect
        Their bases are orthonormal within each level of the whole sample.
    columns : ndarray
        The model matrix, net of them.
    weights, counts : ndarray or None
        As the user gave them.
    memory : dict
        What later passes need again. A pickle leaves it out.
    """

    effects: Sequence[Effect]
    columns: Array
    weights: Array | None
    counts: Indices | None = None
    memory: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"memory": {}}


@dataclass(frozen=True, eq=False)
class Grouping:
    """The cluster of each row, as a position in `ids`, which name clusters across parts.

    Attributes
    ----------
    labels : Index or None
        What the user calls each cluster, for a sample in memory.
    way : int
        Its place among the groupings of a covariance.
    whole : ndarray or bool
        Whether all of each cluster's rows are in this part.
    crosses : sequence of ndarray
        For the intersection of two groupings, their codes.
    pieces : mapping
        For an absorbed effect, sums over where its levels meet clusters that are not whole.
    """

    codes: Indices
    ids: Indices
    labels: Any = None
    way: int = 0
    whole: Mask | bool = True
    crosses: Sequence[Indices] = ()
    pieces: Mapping[int, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Block:
    """Some rows of the model matrix.

    Attributes
    ----------
    dense : ndarray
        The leading columns, one in each row of the array.
    sparse : scipy.sparse.csr_array or None
        The remaining columns, which are dummies, with one row for each observation and as many
        stored entries in every row.
    weights : ndarray or None
        Of mean 1 over the whole sample.
    functionals : sequence of FunctionalRows
        The targets that differ from row to row.
    outcome : FunctionalRows or None
        m̃(W; b), where it is not Y·b.
    rows : slice or ndarray
        The positions of these rows in their part.
    data : object
        The variables behind the rows. Only the formula layer reads them.
    absorbed : Absorbed or None
        Any effects, on all the rows of the part.
    units : Grouping or None
        The clusters or windows of the part that this pass sums over.
    memory : dict
        What several statistics of one pass need, and the first has computed.
    asked : list
        The functions whose values are among that.
    """

    dense: Array
    sparse: Any = None
    weights: Array | None = None
    functionals: Sequence[FunctionalRows] = ()
    outcome: FunctionalRows | None = None
    rows: slice | Indices = field(default_factory=lambda: slice(None))
    data: Any = None
    absorbed: Absorbed | None = None
    units: Grouping | None = None
    memory: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    asked: list[Array] = field(default_factory=list, repr=False)

    @property
    def size(self) -> int:
        return self.dense.shape[1]

    def values(self, functions: Array) -> Array:
        """Evaluate one function, or one for each column of `functions`."""
        if self.sparse is None:
            rows = np.ascontiguousarray(functions.T)
            if rows.ndim == 2 and len(rows) <= _FEW_FUNCTIONS:
                return (rows[:, None] @ self.dense)[:, 0]
            return rows @ self.dense
        split = len(self.dense)
        values = self.sparse @ functions[split:]
        values += self.dense.T @ functions[:split]
        return values.T

    def remembered(self, key: Hashable, compute: Callable[[Block], T]) -> T:
        """What `compute` gives, once in a pass. The answer must not be overwritten."""
        if (value := self.memory.get(key)) is None:
            value = self.memory[key] = compute(self)
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        return value

    def shared(self, functions: Array) -> Array:
        """`values`, for functions that several statistics are likely to need."""
        if functions.size > _MOST_REMEMBERED:
            return self.values(functions)

        def compute(block: Block) -> Array:
            block.asked.append(functions)
            return block.values(functions)

        return self.remembered(fingerprint(functions), compute)

    def quadratic(self, matrix: Array) -> Array:
        """b'Mb for each row b of a model matrix with dummies, and a symmetric M."""
        split = len(self.dense)
        values = (
            self.values(matrix[:, :split]) + (self.sparse @ matrix[split:, :split]).T
        ) * self.dense
        places = split + self.sparse.indices.reshape(self.size, -1).T
        entries = self.sparse.data.reshape(self.size, -1).T
        pairs = matrix[places[:, None], places] * entries
        return values.sum(axis=0) + np.einsum("ijn,in->n", pairs, entries)

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def sums(self, values: Array) -> Array:
        """The sums of each of the model's columns times each row of `values`."""
        sums = self.dense @ values.T
        return sums if self.sparse is None else np.vstack([sums, self.sparse.T @ values.T])

    def gram(self, extra: Array | None = None) -> Array:
        """Weighted sums of products of the model's columns, then of the functions `extra`."""
        split, dense = len(self.dense), self.weighted(self.dense)
        width = split + (0 if self.sparse is None else self.sparse.shape[1])
        gram = np.empty((width + (0 if extra is None else extra.shape[1]),) * 2)
        gram[:split, :split] = dense @ self.dense.T
        if self.sparse is not None:
            scaled = self.sparse
            if self.weights is not None:
                scaled = scaled.copy()
                scaled.data *= np.repeat(self.weights, np.diff(scaled.indptr))
            gram[split:width, :split] = self.sparse.T @ dense.T
            gram[:split, split:width] = gram[split:width, :split].T
            gram[split:width, split:width] = (self.sparse.T @ scaled).toarray()
        if extra is not None and extra.size:
            values = self.values(extra)
            weighted = self.weighted(values)
            gram[width:, :split], gram[width:, width:] = (
                inner(weighted, self.dense),
                inner(weighted, values),
            )
            if self.sparse is not None:
                gram[width:, split:width] = weighted @ self.sparse
            gram[:width, width:] = gram[width:, :width].T
        return gram

    def take(self, rows: Indices) -> Block:
        """The block of the given rows, without their variables."""
        return Block(
            self.dense.take(rows, axis=1),
            None if self.sparse is None else self.sparse[rows],
            None if self.weights is None else self.weights[rows],
            [functional.take(rows) for functional in self.functionals],
            None if self.outcome is None else self.outcome.take(rows),
            rows,
        )


Score = Callable[[Block], Array]


def fingerprint(functions: Array) -> Hashable:
    """What is equal for equal functions, and for no others."""
    content = functions.tobytes()
    large = functions.size > _MOST_REMEMBERED
    return functions.shape, hashlib.sha256(content).digest() if large else content


class _Together:
    """Several sets of functions, whose distinct members are evaluated in one matrix product."""

    def __init__(self, asked: Sequence[Array]) -> None:
        distinct: dict[bytes, int] = {}
        self.places: dict[Hashable, Any] = {}
        # With the widest first, most sets are a run of rows, and are not copied.
        for functions in sorted(asked, key=np.size, reverse=True):
            own = [
                distinct.setdefault(f.tobytes(), len(distinct)) for f in np.atleast_2d(functions.T)
            ]
            run = slice(min(own, default=0), max(own, default=-1) + 1)
            adjacent = own == list(range(run.start, run.stop))
            place = own[0] if functions.ndim == 1 else run if adjacent else np.array(own)
            self.places[fingerprint(functions)] = place
        self.functions = np.frombuffer(b"".join(distinct)).reshape(-1, len(asked[0])).T

    def evaluate(self, block: Block) -> None:
        values = block.values(self.functions)
        values.flags.writeable = False
        block.memory.update((key, values[place]) for key, place in self.places.items())


def sharing(blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks of a pass. Each later one evaluates at once what the first was asked for."""
    first, together = None, None
    for block in blocks:
        if first is None:
            first = block.asked
        elif first and block.sparse is None:
            together = together or _Together(first)
            together.evaluate(block)
        yield block


@dataclass(frozen=True)
class Stored:
    """A score that was computed beforehand, for all the rows of a sample in memory."""

    values: Array

    def __call__(self, block: Block) -> Array:
        return self.values[..., block.rows].copy()


class Part(Protocol):
    """Rows that one process holds."""

    @property
    def costly(self) -> bool:
        """Whether rows out of order take much longer, since their bases are evaluated anew."""

    def blocks(self, rows: Indices | None = None) -> Iterator[Block]:
        """All the rows in their order, or only those at the positions `rows`."""


class Clusters(Protocol):
    """One grouping of the rows; or two, and then their intersection."""

    @property
    def counts(self) -> Sequence[int]:
        """How many clusters each way has, their intersection aside."""

    def of(self, part: Part) -> Sequence[Grouping]: ...

    def reduce(
        self,
        source: Source,
        task: Callable[[Part, Sequence[Grouping]], list[T]],
        merge: Callable[[T, T], T],
        whole: bool = True,
    ) -> list[T]:
        """An answer for each way. `task` gives one for each of the groupings that it is given.

        With `whole`, rows may first be moved so that small clusters lie in one part each.
        """

    def has_whole(self, way: int, beside: int) -> bool:
        """Whether all the clusters of a way are whole while those `beside` it are summed."""


class Source(Protocol):
    """All the rows, which can be read again and again."""

    @property
    def nobs(self) -> int: ...

    @property
    def weighted(self) -> bool: ...

    @property
    def whole(self) -> Part | None:
        """The one part that holds every row, or None if they are spread over many."""

    @property
    def obstacle(self) -> str:
        """Why there is no `whole`, and the way out: what follows "... is not available"."""

    def pilot(self) -> Block | None:
        """A few rows from all over the sample, or None if the sample is small anyway."""

    def reduce(self, task: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        """Run `task` on every part, and merge the answers."""


@dataclass(frozen=True)
class Roles:
    """Columns by role: X is `controls` and `endogenous`, and Z is `controls` and `instruments`."""

    controls: Indices
    endogenous: Indices
    instruments: Indices

    @property
    def regressors(self) -> Indices:
        return np.concatenate([self.controls, self.endogenous])


def inner(left: Array, right: Array) -> Array:
    """The sums of the products of each row of `left` with each of `right`."""
    few = len(left) <= (_FEW_PRODUCTS if left is right else _FEW_FUNCTIONS)
    return (right @ left[..., None])[..., 0] if few else left @ right.T


def products(rows: Array) -> Array:
    """`inner` of some rows with themselves."""
    return inner(rows, rows)


def dots(left: Array, right: Array) -> Array:
    """The sum of the products of each row with its partner."""
    return (left[..., None, :] @ right[..., None]).ravel()


def ratio(top: Array, bottom: Array | Indices) -> Array:
    """Zero for a unit that has no part in `bottom`."""
    return top / np.where(bottom > 0, bottom, np.inf)


def total(source: Source, summand: Callable[[Block], Array]) -> Array:
    """Add up one array for each block."""
    return source.reduce(lambda part: sum(map(summand, part.blocks()), np.zeros(())), np.add)


def by_rows(source: Source, values: Score) -> Array:
    """The values on every row, joined along the last axis."""

    def task(part: Part) -> Array:
        return np.concatenate([values(block) for block in part.blocks()], axis=-1)

    return source.reduce(task, lambda one, other: np.concatenate([one, other], axis=-1))
