"""The part of each unit's own values that a regression fits: the numerator of its leverage.

It takes a matrix for each unit, so it is formed by matrix products over a unit's rows, and never
as a score with an entry for each pair of functions.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from ..blocks import Array, Indices
from .unit_rows import RowsByUnit


def _joined(pieces: Sequence[tuple[Indices | slice, Array]], count: int) -> Array:
    """The values of all the units, which are on the last axis."""
    if len(pieces) == 1:
        return pieces[0][1]
    values = np.empty((count, *pieces[0][1].shape[:-1]))
    for units, own in pieces:
        values[units] = np.moveaxis(own, -1, 0)
    return np.moveaxis(values, 0, -1)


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
        pairs = rows.pairs(self.functions, self.basis)
        return _joined([(units, _inner(f, b)) for units, f, b in pairs], len(rows.present))

    def of_sums(self, sums: Array) -> Array:
        if self.mix is None:
            return np.einsum("fbu,fbu->fu", sums, sums)
        mixed = (self.mix @ part for part in sums.swapaxes(0, 1))
        return sum(map(np.square, mixed), np.zeros((len(self.mix), sums.shape[-1])))

    def of_whole_units(self, rows: RowsByUnit) -> Array:
        """`of_sums` for units whose rows are all at hand, with no matrix larger than they need."""
        pairs = rows.pairs(self.functions, self.basis)
        return _joined([(units, self._of_rows(f, b)) for units, f, b in pairs], len(rows.present))

    def _of_rows(self, functions: Array, basis: Array) -> Array:
        if not basis.size:
            return np.zeros((len(functions.T[0] if self.mix is None else self.mix), len(functions)))
        if functions.shape[2] >= min(functions.shape[1], basis.shape[1]):
            return self.of_sums(_inner(functions, basis))
        # Units of few rows take fewer products through their own blocks of the hat matrix.
        hat = _inner(basis.swapaxes(1, 2), basis.swapaxes(1, 2))
        values = functions.transpose(1, 2, 0)
        values = values if self.mix is None else np.tensordot(self.mix, values, 1)
        return np.einsum(
            "fru,fru->fu", _inner(values.transpose(2, 0, 1), hat.transpose(2, 0, 1)), values
        )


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
        units = np.arange(len(rows.present))
        return Grams(
            [
                (units[u], b if b.shape[2] < b.shape[1] else _inner(b, b).transpose(2, 0, 1))
                for u, b, _ in pairs
            ]
        )


def _inner(left: Array, right: Array) -> Array:
    """From two arrays by unit, function and row, the sums of products with the units last."""
    if left.strides[0] == left.itemsize:
        # A product of matrices for each unit costs more than it saves where each has few rows.
        return np.einsum("ufr,ubr->fbu", left, right)
    return (left @ right.swapaxes(1, 2)).transpose(1, 2, 0)
