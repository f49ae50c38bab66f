"""Frequency weights: how many copies of itself each row stands for.

The rows are counted, at a cost that does not grow with the counts. Copies are made where they are
too few to cost anything, and where knots, ranks or the like need the expanded data.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..blocks import Indices
from ..errors import DataError, OptionError
from ..formula.expressions import Call, Kind, Node, Transform
from ..formula.values import Value
from ..inputs.columns import as_numbers, finished

NAME = "freq_weights"
# This many copies are made in any case, and at most that many where they are needed.
FEW_COPIES, MOST_COPIES = 200_000, 5_000_000
TOO_MANY_COPIES = (
    "with freq_weights so large that the rows are counted and not copied. Repeat them yourself, "
    "with data.loc[data.index.repeat(counts)]; or if they are sampling weights, pass weights=."
)
# Past this, floats no longer hold every whole number.
_MOST_ROWS = 2**53


def counts_of(given: Value) -> Indices:
    """The weights as whole numbers, with 0 for one that is missing."""
    present = ~(np.zeros(len(given.values), dtype=bool) | given.missing)
    counts = np.zeros(len(present))
    counts[present] = as_numbers(finished(given.values[present], NAME), NAME)
    if not (np.all((counts >= 0) & (counts == np.round(counts))) and counts.sum() < _MOST_ROWS):
        raise DataError(
            f"{NAME} must count rows, in whole numbers that are not negative. For sampling or "
            "analytic weights, use weights=."
        )
    return counts.astype(np.int64)


def copies(counts: Indices, needed: bool) -> Indices | None:
    """The position behind each row of the expanded data; None if they are too many.

    A row with no count stays once, for the rules on missing values to see.
    """
    repeats = np.maximum(counts, 1)
    if repeats.sum() - len(repeats) > (MOST_COPIES if needed else FEW_COPIES):
        return None
    return np.repeat(np.arange(len(repeats)), repeats)


def learnt_terms(nodes: Sequence[Node], kinds: Mapping[Call, Kind]) -> list[Node]:
    """The terms that would be learnt from counted rows as if each occurred once."""
    calls = [node for node, kind in kinds.items() if kind in (Kind.LEARNT, Kind.STORED)]
    return [*calls, *(node for node in nodes if isinstance(node, Transform))]


def not_countable(node: Node) -> OptionError:
    return OptionError(
        f"{node.code} is learnt from the sample, which is not available {TOO_MANY_COPIES} "
        "Otherwise, make the term a column first."
    )
