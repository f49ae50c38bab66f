"""Frequency weights: how many copies of itself each row stands for.

While that is cheap the copies are made, so knots, ranks and folds are those of the expanded data.
Past that the rows are only counted.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..blocks import Indices
from ..errors import DataError, OptionError
from ..formula.expressions import Call, Kind, Node, Transform
from ..formula.values import Value
from ..inputs.columns import as_numbers, finished

NAME = "freq_weights"
MOST_COPIES = 5_000_000
TOO_MANY_COPIES = (
    f"with freq_weights that add more than {MOST_COPIES:,} rows. If they are sampling weights, "
    "pass them as weights=."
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


def copies(counts: Indices) -> Indices | None:
    """The position behind each row of the expanded data; None if they are too many.

    A row with no count stays once, for the rules on missing values to see.
    """
    repeats = np.maximum(counts, 1)
    if repeats.sum() - len(repeats) > MOST_COPIES:
        return None
    return np.repeat(np.arange(len(repeats)), repeats)


def check_countable(nodes: Sequence[Node]) -> None:
    """Refuse a term that would be learnt from the rows as if each occurred once."""
    for node in nodes:
        learnt = isinstance(node, Call) and node.kind in (Kind.LEARNT, Kind.STORED)
        if learnt or isinstance(node, Transform):
            raise OptionError(
                f"{node.code} is learnt from the sample, which is not available {TOO_MANY_COPIES} "
                "Otherwise, make the term a column first."
            )
