"""The rows of one block, arranged by unit so that sums within units are quick."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..blocks import Array, Block, Indices, fingerprint

# Adjacent rows of one unit are first summed as a run, if runs are this long on average.
_LEAST_RUN = 8
# Units with up to this many rows are interleaved, so that NumPy's inner loops run across them.
_MOST_INTERLEAVED = 10


def run_starts(codes: Indices) -> Indices:
    """Where each run of equal codes begins."""
    return np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))


def _are_interleaved(sizes: Indices) -> bool:
    return bool(sizes[0] == sizes[-1] <= _MOST_INTERLEAVED)


def interleaved(rows: Indices, sizes: Indices) -> Indices:
    """The `rows` of some units of increasing `sizes`, in the order that `of_batch` expects."""
    return rows.reshape(len(sizes), -1).T.ravel() if _are_interleaved(sizes) else rows


class _Padded(NamedTuple):
    """The `rows` of some `units` of like size, with each unit's last row repeated to fill up.

    `scales` are the roots of the rows' weights, and zero for the repeats.
    """

    units: Indices
    rows: Indices
    scales: Array


class RowsByUnit:
    """The rows of a block, whose units are `codes`."""

    def __init__(self, block: Block, codes: Indices, across: int = 0) -> None:
        """With `across`, the codes are 0 to that number less one, again and again."""
        self._block, self._codes, self._across = block, codes, across
        self._values = dict[Hashable, list[Array]]()
        self._starts: Indices
        if across:
            self._starts, self._in_order, self._are_equal = np.arange(across), True, True
            return
        self._starts = run_starts(codes)
        firsts, sizes = codes[self._starts], np.diff(self._starts, append=len(codes))
        self._in_order = bool(np.all(firsts[1:] > firsts[:-1]))
        self._are_equal = self._in_order and bool(np.all(sizes == sizes[0]))

    @classmethod
    def of_batch(cls, block: Block, sizes: Indices) -> RowsByUnit:
        units = np.arange(len(sizes))
        if _are_interleaved(sizes):
            return cls(block, np.tile(units, sizes[0]), len(sizes))
        return cls(block, units.repeat(sizes))

    @cached_property
    def _sorted(self) -> tuple[Indices, Indices]:
        """The rows by unit, and where each unit begins."""
        if self._in_order:
            return np.arange(len(self._codes)), self._starts
        shifted = self._codes - self._codes.min()
        # NumPy sorts short integers by radix, several times as fast.
        order = np.argsort(shifted.astype(np.min_scalar_type(shifted.max())), kind="stable")
        return order, run_starts(shifted[order])

    @cached_property
    def present(self) -> Indices:
        """The codes that occur, in order."""
        if self._in_order:
            return self._codes[self._starts]
        order, starts = self._sorted
        return self._codes[order[starts]]

    def _by_unit(self, values: Array) -> Array:
        """For units of one size, a view with the units and then their rows on the last axes."""
        if self._across:
            return values.reshape(
                *values.shape[:-1], self._block.size // self._across, self._across
            ).swapaxes(-1, -2)
        return values.reshape(
            *values.shape[:-1], len(self._starts), self._block.size // len(self._starts)
        )

    def sums(self, values: Array) -> Array:
        """For rows that are in the order of their units, a sum for each that is `present`."""
        if len(self._starts) == self._block.size:
            return values
        if not self._are_equal:
            return np.add.reduceat(values, self._starts, axis=-1)
        return self._by_unit(values) @ self._ones

    @cached_property
    def _ones(self) -> Array:
        return np.ones(self._block.size // len(self._starts))

    def add(self, sums: Array, values: Array) -> None:
        """Add the rows' `values` to the `sums` of their units."""
        if self._in_order and len(self._starts) * _LEAST_RUN <= len(self._codes):
            sums[..., self.present] += self.sums(values)
            return
        for entry in np.ndindex(values.shape[:-1]):
            np.add.at(sums[entry], self._codes, values[entry])

    @cached_property
    def _groups(self) -> list[_Padded]:
        (order, starts), groups = self._sorted, []
        sizes = np.diff(starts, append=len(order))
        classes = np.log2(sizes.max() / sizes).astype(int)
        for units in (np.flatnonzero(classes == own) for own in np.unique(classes)):
            steps, last = np.arange(sizes[units].max()), sizes[units, None] - 1
            rows, scales = (
                order[starts[units, None] + np.minimum(steps, last)],
                1.0 * (steps <= last),
            )
            if self._block.weights is not None:
                scales *= np.sqrt(self._block.weights[rows])
            groups.append(_Padded(units, rows, scales))
        return groups

    def _of(self, functions: Array) -> list[Array]:
        if (key := fingerprint(functions)) not in self._values:
            values, weights = self._block.shared(functions), self._block.weights
            if self._are_equal:
                taken = [self._by_unit(values if weights is None else values * np.sqrt(weights))]
            else:
                taken = [values.take(group.rows, axis=1) for group in self._groups]
                for own, group in zip(taken, self._groups, strict=True):
                    own *= group.scales
            self._values[key] = [own.swapaxes(0, 1) for own in taken]
        return self._values[key]

    def pairs(self, left: Array, right: Array) -> Iterator[tuple[Indices | slice, Array, Array]]:
        """Places in `present`, with two sets of functions as arrays: unit, function and row.

        The values are scaled by the roots of the weights.
        """
        units = [slice(None)] if self._are_equal else [group.units for group in self._groups]
        return zip(units, self._of(left), self._of(right), strict=True)
