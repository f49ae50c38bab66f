"""Which rows a call reads, where the table of rules does not settle that."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from ..blocks import Indices
from .evaluation import Evaluator, applied
from .expressions import Call, Kind
from .rules import Reads
from .values import Value, any_of

_COPIED_ROWS = 1000


def is_in_doubt(node: Call) -> bool:
    """Whether the call may read other rows, or may take something that is not a column."""
    below = (part for part in node.walk() if isinstance(part, Call))
    return any(part.rule.reads is not Reads.OWN_ROW for part in below)


def kind_of(node: Call, evaluator: Evaluator) -> Kind:
    """What the call is, on the rows of `evaluator`."""
    whole, arguments = evaluator.value(node), evaluator.arguments(node)
    count, rng = len(evaluator.index), np.random.default_rng(0)
    if not any(value.by_row for value in arguments):
        # A column out of something else, as in pd.factorize(g)[0], fits only its own rows.
        return Kind.LAG if whole.by_row else Kind.LEARNT
    if node.rule.reads is Reads.OWN_ROW:
        return Kind.ROW_WISE
    if node.rule.is_lag or any(value.is_reordered for value in arguments):
        return Kind.LAG

    def same_on(rows: Indices) -> bool:
        with suppress(ValueError, TypeError):
            on_rows = applied(
                node, [value.take(rows) for value in arguments], evaluator.index[rows]
            )
            return _by_label(on_rows).agrees_with(_by_label(whole.take(rows)))
        return False

    shuffled = rng.permutation(count)
    if not whole.by_row:
        return Kind.LEARNT if same_on(shuffled) else Kind.LAG
    may_be_row_wise = node.rule.reads is Reads.UNKNOWN and not _pools(node, evaluator, shuffled)
    if may_be_row_wise and all(map(same_on, _parts(node, evaluator, shuffled))):
        return Kind.ROW_WISE
    return Kind.STORED if same_on(shuffled) and not _renews_gaps(node, evaluator) else Kind.LAG


def _renews_gaps(node: Call, evaluator: Evaluator) -> bool:
    """Whether the call makes gaps, and makes new ones once those rows are gone.

    A lag that sorts its own rows is free of their order, but always leaves its first row empty. A
    score within groups is missing on a group of one, and on no other row for the loss of it.
    """
    arguments = evaluator.arguments(node)
    inherited = any_of(value.missing for value in arguments)
    made = evaluator.value(node).missing & ~inherited
    if not made.any():
        return False
    rows = np.flatnonzero(~made)
    with suppress(ValueError, TypeError):
        again = applied(node, [value.take(rows) for value in arguments], evaluator.index[rows])
        return bool((again.missing & ~evaluator.value(node).take(rows).missing).any())
    return True


def _by_label(value: Value) -> Value:
    """The order of a table, such as one of group means, does not count."""
    is_table = not value.by_row and isinstance(value.values, pd.Series | pd.DataFrame)
    return Value(value.values.sort_index()) if is_table else value


def _pools(node: Call, evaluator: Evaluator, shuffled: Indices) -> bool:
    """Whether rows notice near copies of themselves, as they would in a mean over small groups.

    Parts of the sample cannot show that where each row is alone in its group.
    """
    rows, arguments = shuffled[:_COPIED_ROWS], evaluator.arguments(node)
    twice, mixed = np.append(rows, rows), np.append(rows, rows[::-1])
    for varied in (value for value in arguments if value.by_row):
        with suppress(ValueError, TypeError):
            values = [value.take(mixed if value is varied else twice) for value in arguments]
            with_copies = applied(node, values, evaluator.index[twice]).take(slice(len(rows)))
            if not with_copies.agrees_with(evaluator.value(node).take(rows)):
                return True
    return False


def _parts(node: Call, evaluator: Evaluator, shuffled: Indices) -> Iterator[Indices]:
    """Two random halves; and single rows, since halves can share their least and middle values."""
    yield from (half for half in np.array_split(shuffled, 2) if len(half))
    yield from shuffled[:3, None]
    for value in [evaluator.value(node), *evaluator.arguments(node)]:
        is_number = value.by_row and value.kind in "bif" and np.ndim(value.values) == 1
        if is_number and not np.isnan(numbers := value.floats()).all():
            yield from np.array([[np.nanargmin(numbers)], [np.nanargmax(numbers)]])
