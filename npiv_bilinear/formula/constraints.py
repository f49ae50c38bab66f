"""Linear restrictions on named estimates, in the notation of statsmodels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from patsy import PatsyError
from patsy.constraint import linear_constraint

from ..blocks import Array
from ..errors import OptionError, listing


def restrictions(hypothesis: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """R and q of the hypothesis Rθ = q."""
    try:
        found = linear_constraint(hypothesis, list(names))
    except (PatsyError, ValueError, TypeError) as error:
        raise OptionError(
            f"The hypothesis cannot be read. The estimates are {listing(names)}.\n{error}"
        ) from None
    return found.coefs, found.constants[:, 0]
