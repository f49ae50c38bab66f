"""Fixed effects, taken out of every column before the moments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import tolerances
from ..blocks import Absorbed, Array, Effect
from ..formula import ModelMatrix, spread_rows
from ..inputs import AbsorbedTerm
from ..linalg.effects import NormalEquations, level_grams, subtract
from ..sample import Sample
from .effects import Effects, centred, linked_sets
from .levels import Levels, tally
from .partitions import Partitions

_ORIGIN_ROWS = 1000
# One random null vector could be near zero by chance on a row that the effects do not determine.
_NULL_VECTORS = 2


def effects_on(sample: Sample, terms: Sequence[AbsorbedTerm]) -> list[Effect]:
    """For a sample in memory, with bases that need not be whitened."""
    return [Levels.of(term, tally(term, sample), own=True).on(sample) for term in terms]


def absorb(
    matrix: ModelMatrix, sample: Sample, terms: Sequence[AbsorbedTerm]
) -> tuple[Effects, Absorbed]:
    """For a sample in memory."""
    levels = _in_order([Levels.of(term, tally(term, sample), own=True) for term in terms])
    levels = _whitened(levels, _slope_grams(levels, sample))
    on_rows, origin = [own.on(sample) for own in levels], _origin(matrix, sample)
    rows = centred(matrix, sample, origin)
    effects = _solved(levels, origin, NormalEquations.of(on_rows, rows, sample.total_weights))
    subtract(on_rows, effects.tables, rows)
    return effects, Absorbed(on_rows, rows.T, sample.weights, sample.counts)


def absorb_on_dask(matrix: ModelMatrix, partitions: Partitions) -> Effects:
    """It takes one pass, and another if there are slopes."""
    levels = _in_order([Levels.of(*pair, own=False) for pair in partitions.tallies.items()])
    if any(own.term.slopes for own in levels):
        grams = partitions.reduce(
            lambda sample: _slope_grams(levels, sample),
            lambda one, other: {place: one[place] + other[place] for place in one},
        )
        levels = _whitened(levels, grams)
    origin = _origin(matrix, partitions.pilot)

    def task(sample: Sample) -> NormalEquations:
        effects = [own.on(sample) for own in levels]
        return NormalEquations.of(effects, centred(matrix, sample, origin), sample.weights)

    return _solved(levels, origin, partitions.reduce(task, NormalEquations.merged))


def _in_order(levels: Sequence[Levels]) -> list[Levels]:
    return sorted(levels, key=lambda own: -own.size)


def _slope_grams(levels: Sequence[Levels], sample: Sample) -> dict[int, Array]:
    return {
        place: level_grams(own.on(sample), sample.total_weights)
        for place, own in enumerate(levels)
        if own.term.slopes
    }


def _whitened(levels: Sequence[Levels], grams: dict[int, Array]) -> list[Levels]:
    return [
        replace(own, grams=grams[place]) if place in grams else own
        for place, own in enumerate(levels)
    ]


def _origin(matrix: ModelMatrix, sample: Sample) -> Array:
    origin = matrix.evaluate(sample.data.take(spread_rows(sample.nobs, _ORIGIN_ROWS)))[0].mean(
        axis=1
    )
    origin[0] = 0
    return origin


def _solved(levels: Sequence[Levels], origin: Array, normal: NormalEquations) -> Effects:
    sums = normal.sums[normal.intercepts.index(True)].values[:, 0]
    means, squares = sums[:, 0] @ sums / normal.squares[0], normal.squares / normal.squares[0]
    noise = tolerances.LEFT_BY_EFFECTS * np.sqrt(squares) + tolerances.LEFT_BY_MEAN * np.abs(origin)
    tables, null = normal.solve(_NULL_VECTORS)
    # The constant stays, orthogonal to all else, for the targets that are levels.
    for table in tables:
        table[..., 0] = 0
    noise[0] = tolerances.LEFT_BY_MEAN
    variances = np.maximum(squares - means**2, 0)
    return Effects(
        levels, origin, tables, null, linked_sets(normal), origin + means, variances, noise
    )
