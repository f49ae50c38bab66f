"""The package's exceptions and warnings."""

from __future__ import annotations

import difflib
import inspect
import numbers
import warnings
from collections.abc import Iterable, Sequence
from typing import Any


class NPIVError(ValueError):
    """Base class of the errors that bad input raises."""


class FormulaError(NPIVError):
    """The formula cannot be read, or does not mean what it seems to say."""


class DataError(NPIVError):
    """A column, weight or group cannot be used as given."""


class IdentificationError(NPIVError):
    """The data cannot answer the question that was asked."""


class LimitError(NPIVError):
    """The model is past a documented size limit."""


class OptionError(NPIVError):
    """An option has a bad value, or cannot be combined with another."""


class UnavailableError(OptionError, AttributeError):
    """This fit does not have the result that was asked for.

    It is also an ``AttributeError``, so that table makers can probe with ``hasattr``.
    """


class NPIVWarning(UserWarning):
    """Base class of the package's warnings."""


class PartialReachWarning(NPIVWarning):
    """The instruments reach only part of a target, which is then not the structural value."""


class WeakInstrumentWarning(NPIVWarning):
    """The first stage is too weak for the normal approximation."""


class ShapeWarning(NPIVWarning):
    """The data reject the shape that a curve was given."""


class CovarianceWarning(NPIVWarning):
    """A standard error is undefined, or rests on very few clusters."""


def warn(message: str, category: type[NPIVWarning]) -> None:
    """Issue a warning that points at the first line outside the package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(names: Iterable[Any], most: int = 8) -> str:
    """The first few names, quoted, for a message."""
    items = list(names)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """A sentence with the nearest known name, or else with the first few."""
    names = list(known)
    lowered = {str(item).lower(): item for item in names}
    near = difflib.get_close_matches(str(name).lower(), lowered, n=1)
    return f"Did you mean {lowered[near[0]]!r}?" if near else f"There are: {listing(names)}."


def check_choice(name: str, value: Any, choices: Sequence[str | None]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise OptionError(f"{name} must be one of {listing(choices)}, not {value!r}.")


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse a value that is not a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_alpha(alpha: float) -> None:
    """Refuse a confidence level given in place of a significance level."""
    if not isinstance(alpha, numbers.Real) or not 0 < alpha <= 0.5:
        raise OptionError(
            f"alpha is the significance level, above 0 and at most 0.5, not {alpha!r}. "
            "For a 95% interval, use alpha=0.05."
        )
