"""The limit on the size of a model."""

from __future__ import annotations

from ..errors import LimitError

# The solve holds several square matrices of this size, of 200 MB each.
MOST_COLUMNS = 5_000


def check_columns(what: str, count: int, remedy: str) -> None:
    """Refuse `what` if it would take more columns than a whole model may have."""
    if count > MOST_COLUMNS:
        raise LimitError(
            f"{what} would take {count:,} columns, and the limit is {MOST_COLUMNS:,}. {remedy}"
        )
