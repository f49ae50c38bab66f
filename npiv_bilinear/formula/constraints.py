"""Linear restrictions on named estimates, in the notation of statsmodels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from patsy import PatsyError
from patsy.constraint import linear_constraint

from ..blocks import Array
from ..errors import DataError, OptionError, listing
from .names import respelt, spelt_as


def restrictions(hypothesis: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """R and q of the hypothesis Rθ = q."""
    if isinstance(hypothesis, tuple) and hypothesis:
        hypothesis = _in_order(hypothesis[0], names), *hypothesis[1:]
    else:
        hypothesis = _in_order(hypothesis, names)
    try:
        constraint = linear_constraint(_respelt(hypothesis, names), list(names))
    except (PatsyError, ValueError, TypeError) as error:
        raise OptionError(
            f"The hypothesis cannot be read. The estimates are {listing(names)}.\n{error}"
        ) from None
    return constraint.coefs, constraint.constants[:, 0]


def _respelt(hypothesis: Any, names: Sequence[str]) -> Any:
    if isinstance(hypothesis, str):
        return respelt(hypothesis, names)
    if isinstance(hypothesis, Mapping):
        by_name = {spelt_as(name, names): value for name, value in hypothesis.items()}
        return by_name if len(by_name) == len(hypothesis) else hypothesis
    if isinstance(hypothesis, list | tuple) and all(isinstance(part, str) for part in hypothesis):
        return [respelt(part, names) for part in hypothesis]
    return hypothesis


def _in_order(matrix: Any, names: Sequence[str]) -> Any:
    """A labelled R by its labels. An estimate that they leave out gets 0."""
    frame = matrix.to_frame().T if isinstance(matrix, pd.Series) else matrix
    if not isinstance(frame, pd.DataFrame):
        return matrix
    if not any(isinstance(label, str) for label in frame.columns):
        return frame.to_numpy()
    frame = frame.rename(columns=lambda label: spelt_as(label, names))
    check_labels(frame.columns.tolist(), names, "The hypothesis")
    return frame.reindex(columns=names, fill_value=0).to_numpy()


def check_labels(labels: Sequence[Any], names: Sequence[str], what: str) -> None:
    if len(set(labels)) < len(labels) or set(labels) - set(names):
        raise DataError(
            f"{what} is labelled {listing(labels)}, and the columns are {listing(names)}. Use "
            "their names, each once, or pass a plain array in their order."
        )
