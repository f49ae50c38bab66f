"""Which absorbed effects bear on the errors, and what they count for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..blocks import Grouping, Indices
from ..data.effects import rank_of


def is_nested(cells: Indices, groups: Indices) -> bool:
    """Whether each cell lies in one group."""
    group_of = np.empty(int(cells.max()) + 1, dtype=groups.dtype)
    group_of[cells] = groups
    return bool(np.all(group_of[cells] == groups))


def crossing(effects: Sequence[Indices], clusters: Sequence[Grouping]) -> list[Indices]:
    """The effects that are nested in none of the `clusters`, and that no finer effect spans."""
    found: list[Indices] = []
    for cells in sorted(effects, key=lambda cells: -int(cells.max())):
        nested = any(is_nested(cells, way.codes) for way in clusters)
        if not (nested or any(is_nested(finer, cells) for finer in found)):
            found.append(cells)
    return found


def counted_rank(effects: Sequence[Indices]) -> int:
    """What some crossing effects count for in a small-sample factor: at least the intercept."""
    return rank_of(effects) if effects else 1
