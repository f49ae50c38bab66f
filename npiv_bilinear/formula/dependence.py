"""Which rows a call reads, where the table of rules does not settle that."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ..blocks import Indices
from ..errors import NPIVError
from .evaluation import Evaluator, applied
from .expressions import Call, Kind
from .rules import Reads
from .values import any_of


def kind_of(node: Call, evaluator: Evaluator) -> Kind:
    """What the call is, on the rows of `evaluator`."""
    whole, arguments = evaluator.value(node), evaluator.arguments(node)
    count, rng = len(evaluator.index), np.random.default_rng(0)
    if not whole.by_row:
        return Kind.LEARNT

    def same_on(rows: Indices) -> bool:
        with suppress(NPIVError):
            found = applied(node, [value.take(rows) for value in arguments], evaluator.index[rows])
            return found.agrees_with(whole.take(rows))
        return False

    shuffled = rng.permutation(count)
    if node.rule.reads is Reads.UNKNOWN and all(map(same_on, _parts(node, evaluator, shuffled))):
        return Kind.ROW_WISE
    # A lag that sorts its own rows is free of their order, but still leaves its first row empty.
    makes_gaps = (whole.missing & ~any_of(value.missing for value in arguments)).any()
    return Kind.LAG if makes_gaps or not same_on(shuffled) else Kind.STORED


def _parts(node: Call, evaluator: Evaluator, shuffled: Indices) -> Iterator[Indices]:
    """Two random halves; and single rows, since halves can share their least and middle values."""
    yield from (half for half in np.array_split(shuffled, 2) if len(half))
    yield from shuffled[:3, None]
    for value in [evaluator.value(node), *evaluator.arguments(node)]:
        is_number = value.by_row and value.kind in "bif" and np.ndim(value.values) == 1
        if is_number and not np.isnan(numbers := value.floats()).all():
            yield from np.array([[np.nanargmin(numbers)], [np.nanargmax(numbers)]])
