"""The part of each unit's own values that a regression fits: the numerator of its leverage.

It takes a matrix for each unit, so it is formed by matrix products over a unit's rows, and never
as a score with an entry for each pair of functions.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..blocks import Array, Block, Indices, fingerprint


class _Padded(NamedTuple):
    """The `rows` of some `units` of like size, with each unit's last row repeated to fill up.

    `scales` are the roots of the rows' weights, and zero for the repeats.
    """

    units: Indices
    rows: Indices
    scales: Array


class RowsByUnit:
    """The rows of one block, arranged by their `codes`. `present` has the codes that occur."""

    def __init__(self, block: Block, codes: Indices) -> None:
        self._block, self._values = block, dict[Hashable, list[Array]]()
        shifted = codes - codes.min()
        # NumPy sorts short integers by radix, several times as fast.
        order = np.argsort(shifted.astype(np.min_scalar_type(shifted.max())), kind="stable")
        starts = run_starts(shifted[order])
        sizes, self.present = np.diff(starts, append=len(codes)), codes[order[starts]]
        classes = np.log2(sizes.max() / sizes).astype(int)
        self._groups = []
        for units in (np.flatnonzero(classes == own) for own in np.unique(classes)):
            steps, last = np.arange(sizes[units].max()), sizes[units, None] - 1
            rows, scales = (
                order[starts[units, None] + np.minimum(steps, last)],
                1.0 * (steps <= last),
            )
            if block.weights is not None:
                scales *= np.sqrt(block.weights[rows])
            self._groups.append(_Padded(units, rows, scales))

    def _of(self, functions: Array) -> list[Array]:
        if (key := fingerprint(functions)) not in self._values:
            values = self._block.shared(functions)
            self._values[key] = [values.take(group.rows, axis=1) for group in self._groups]
            for taken, group in zip(self._values[key], self._groups, strict=True):
                taken *= group.scales
        return [taken.swapaxes(0, 1) for taken in self._values[key]]

    def pairs(self, left: Array, right: Array) -> Iterator[tuple[Indices, Array, Array]]:
        """Places in `present`, with two sets of functions as arrays: unit, function and row."""
        units = (group.units for group in self._groups)
        return zip(units, self._of(left), self._of(right), strict=True)


def run_starts(codes: Indices) -> Indices:
    """Where each run of equal codes begins."""
    return np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))


@dataclass(frozen=True)
class Projected:
    """A summand whose value for a unit is ‖Σ w·f·b‖², for each function f and a `basis` b.

    The functions are `mix` times the `functions`, which may be far fewer.
    """

    key: Hashable
    functions: Array = field(compare=False)
    basis: Array = field(compare=False)
    mix: Array | None = field(default=None, compare=False)

    @property
    def entries(self) -> int:
        """How many numbers a unit's `sums` take."""
        return self.functions.shape[1] * self.basis.shape[1]

    def sums(self, rows: RowsByUnit) -> Array:
        """What adds up over the pieces of a unit, with the units on the last axis."""
        sums = np.empty((len(rows.present), self.functions.shape[1], self.basis.shape[1]))
        for units, functions, basis in rows.pairs(self.functions, self.basis):
            sums[units] = _inner(functions, basis)
        return sums.transpose(1, 2, 0)

    def of_sums(self, sums: Array) -> Array:
        if self.mix is None:
            return np.einsum("fbu,fbu->fu", sums, sums)
        mixed = (self.mix @ part for part in sums.swapaxes(0, 1))
        return sum(map(np.square, mixed), np.zeros((len(self.mix), sums.shape[-1])))

    def of_whole_units(self, rows: RowsByUnit) -> Array:
        """`of_sums` for units whose rows are all at hand, with no matrix larger than they need."""
        count = self.functions.shape[1] if self.mix is None else len(self.mix)
        values = np.empty((count, len(rows.present)))
        for units, functions, basis in rows.pairs(self.functions, self.basis):
            if functions.shape[2] < min(functions.shape[1], basis.shape[1]):
                functions = functions if self.mix is None else self.mix @ functions
                fitted = functions @ (basis.swapaxes(1, 2) @ basis)
                values[:, units] = np.einsum("ufr,ufr->fu", fitted, functions)
            else:
                values[:, units] = self.of_sums(_inner(functions, basis).transpose(1, 2, 0))
        return values


class Grams:
    """Each unit's Σ w·bb'. A piece has some units' matrices, or their rows if those are fewer."""

    def __init__(self, pieces: Sequence[tuple[Indices, Array]]) -> None:
        self._pieces = pieces

    def largest(self, negligible: float) -> Array:
        """Each unit's largest eigenvalue; or a bound on it, where that is `negligible`."""
        values = np.empty(sum(len(units) for units, _ in self._pieces))
        for units, piece in self._pieces:
            square = piece if _is_square(piece) else piece.swapaxes(1, 2) @ piece
            norms = np.sqrt(np.einsum("uij,uij->u", square, square))
            if (large := norms > negligible).any():
                norms[large] = np.linalg.eigvalsh(square[large])[:, -1]
            values[units] = norms
        return values

    def total(self, weights: Array) -> Array:
        return reduce(
            np.add,
            (
                np.tensordot(weights[units], piece, 1)
                if _is_square(piece)
                else np.tensordot(piece * weights[units, None, None], piece, ([0, 2], [0, 2]))
                for units, piece in self._pieces
            ),
        )


def _is_square(piece: Array) -> bool:
    return piece.shape[1] == piece.shape[2]


class UnitGrams(Projected):
    """A summand whose value is `Grams`. Its `functions` must be its `basis`."""

    def of_sums(self, sums: Array) -> Any:
        return Grams([(np.arange(sums.shape[-1]), sums.transpose(2, 0, 1))])

    def of_whole_units(self, rows: RowsByUnit) -> Any:
        pairs = rows.pairs(self.basis, self.basis)
        return Grams([(u, b if b.shape[2] < b.shape[1] else _inner(b, b)) for u, b, _ in pairs])


def _inner(left: Array, right: Array) -> Array:
    # A product of matrices for each unit costs more than it saves where each has one row.
    return left * right.swapaxes(1, 2) if left.shape[2] == 1 else left @ right.swapaxes(1, 2)
