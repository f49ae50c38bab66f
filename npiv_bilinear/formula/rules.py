"""The one table of operators, functions and methods: which rows each reads, and what it does.

A method that is not here is taken to read other rows. A function that is not here is the user's
own, and is tried on the sample.
"""

from __future__ import annotations

import ast
import operator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError


class Reads(Enum):
    OWN_ROW = auto()
    OTHER_ROWS = auto()
    UNKNOWN = auto()


class Gaps(Enum):
    """Where the result is missing."""

    ARITHMETIC = auto()  # Where an input is. Any other NaN is undefined.
    PASSED_ON = auto()  # Where an input is, and where it is NaN.
    OWN = auto()  # Only where it is NaN, so it can fill gaps.
    CHOSEN = auto()  # Where the condition is, or the branch that it chooses.


class Smoothness(Enum):
    """How the result moves with its inputs."""

    SMOOTH = auto()
    KINKED = auto()
    THRESHOLD = auto()  # A step, at the point where its two inputs are equal.
    STEP = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Rule:
    """
    Attributes
    ----------
    compares : bool
        Whether it compares its first input with the others.
    branches : tuple of int
        For a choice, the places among the inputs of the condition, and of its two outcomes.
    is_lag : bool
        Whether each row takes its first input from the row that the function names.
    """

    reads: Reads
    gaps: Gaps
    shape: Smoothness
    compares: bool = False
    branches: tuple[int, ...] = ()
    is_lag: bool = False


SMOOTH = Rule(Reads.OWN_ROW, Gaps.ARITHMETIC, Smoothness.SMOOTH)
KINKED = replace(SMOOTH, shape=Smoothness.KINKED)
STEP = replace(SMOOTH, shape=Smoothness.STEP)
ELEMENTWISE = replace(SMOOTH, shape=Smoothness.UNKNOWN)
THRESHOLD = replace(SMOOTH, shape=Smoothness.THRESHOLD, compares=True)
MATCH = replace(STEP, compares=True)
PART = Rule(Reads.OWN_ROW, Gaps.PASSED_ON, Smoothness.STEP)  # of a text, a date or a category
FILL = Rule(Reads.OWN_ROW, Gaps.OWN, Smoothness.KINKED)
GAP_TEST = Rule(Reads.OWN_ROW, Gaps.OWN, Smoothness.STEP)
CHOICE = Rule(Reads.OWN_ROW, Gaps.CHOSEN, Smoothness.SMOOTH, branches=(0, 1, 2))
# These read their own row or others, as their arguments have it: pd.cut(x, [0, 1]), pd.cut(x, 4).
LOOKUP = Rule(Reads.UNKNOWN, Gaps.PASSED_ON, Smoothness.UNKNOWN)
USERS_FUNCTION = Rule(Reads.UNKNOWN, Gaps.OWN, Smoothness.UNKNOWN)
OTHER_METHOD = Rule(Reads.OTHER_ROWS, Gaps.OWN, Smoothness.UNKNOWN)
LAG = replace(OTHER_METHOD, is_lag=True)


def _counted(value: Any) -> Any:
    """True + True is 2 to an economist, and True to NumPy."""
    return value * 1 if pd.api.types.is_bool_dtype(getattr(value, "dtype", int)) else value


def add(left: Any, right: Any) -> Any:
    return _counted(left) + _counted(right)


def subtract(left: Any, right: Any) -> Any:
    return _counted(left) - _counted(right)


def negative(value: Any) -> Any:
    return -_counted(value)


def _logical(value: Any) -> Any:
    """A dummy as True and False. To NumPy, ~1 is −2."""
    if not pd.Series(np.ravel(value)).dropna().isin([0, 1]).all():
        raise DataError("&, | and ~ take comparisons in parentheses, or columns of 0 and 1.")
    return value == 1


def both(left: Any, right: Any) -> Any:
    return _logical(left) & _logical(right)


def either(left: Any, right: Any) -> Any:
    return _logical(left) | _logical(right)


def opposite(value: Any) -> Any:
    return np.logical_not(_logical(value))


OPERATORS: dict[type, tuple[Any, Rule]] = {
    ast.Add: (add, SMOOTH),
    ast.Sub: (subtract, SMOOTH),
    ast.USub: (negative, SMOOTH),
    ast.UAdd: (operator.pos, SMOOTH),
    ast.Mult: (operator.mul, SMOOTH),
    ast.Div: (operator.truediv, SMOOTH),
    ast.Pow: (operator.pow, SMOOTH),
    ast.FloorDiv: (operator.floordiv, STEP),
    ast.Mod: (operator.mod, STEP),
    ast.BitAnd: (both, STEP),
    ast.BitOr: (either, STEP),
    ast.Invert: (opposite, STEP),
    ast.MatMult: (operator.matmul, LOOKUP),
    ast.Eq: (operator.eq, MATCH),
    ast.NotEq: (operator.ne, MATCH),
    ast.Lt: (operator.lt, THRESHOLD),
    ast.LtE: (operator.le, THRESHOLD),
    ast.Gt: (operator.gt, THRESHOLD),
    ast.GtE: (operator.ge, THRESHOLD),
}

_FUNCTIONS: list[tuple[Rule, tuple[Any, ...]]] = [
    (SMOOTH, (np.log, np.log1p, np.log2, np.log10, np.exp, np.expm1, np.sqrt, np.square)),
    (SMOOTH, (np.power, np.sin, np.cos, np.tanh, np.arctan, np.arcsinh)),
    (KINKED, (abs, np.abs, np.maximum, np.minimum, np.clip)),
    (STEP, (round, np.round, np.rint, np.floor, np.ceil, np.trunc, np.sign, np.heaviside)),
    (STEP, (np.mod, np.fmod, np.floor_divide)),
    (FILL, (np.nan_to_num, np.fmax, np.fmin)),
    (GAP_TEST, (np.isnan, np.isfinite, pd.isna, pd.notna)),
    (CHOICE, (np.where,)),
    (LOOKUP, (np.select, np.digitize, np.searchsorted, np.interp, np.isin)),
    (LOOKUP, (pd.cut, pd.qcut, pd.get_dummies, pd.to_numeric, pd.to_datetime)),
]

_METHODS: list[tuple[Rule, str]] = [
    (SMOOTH, "add sub mul div truediv pow radd rsub rmul rdiv rtruediv rpow"),
    (SMOOTH, "values to_numpy copy rename"),
    (KINKED, "abs clip"),
    (STEP, "round mod floordiv"),
    (ELEMENTWISE, "astype"),
    (THRESHOLD, "lt le gt ge"),
    (MATCH, "eq ne between"),
    (FILL, "fillna combine_first"),
    (GAP_TEST, "isna isnull notna notnull"),
    (replace(CHOICE, branches=(1, 0, 2)), "where"),
    (replace(CHOICE, branches=(1, 2, 0)), "mask"),
    (replace(LOOKUP, shape=Smoothness.STEP, compares=True), "isin"),
    (LOOKUP, "str.cat str.get_dummies str.split str.rsplit"),
    (USERS_FUNCTION, "map apply replace pipe transform combine case_when"),
]
_BY_NAME = {name: rule for rule, names in _METHODS for name in names.split()}

ACCESSORS = ("str", "dt", "cat")
# These give no value of their own, and so form one node with the method that follows.
HELPERS = (*ACCESSORS, "groupby", "rolling", "expanding", "ewm", "resample", "loc", "iloc")
# With one of these keywords, a method says what a gap becomes.
FILLING_KEYWORDS = {"na", "na_rep", "na_value", "fill_value"}


def function_rule(function: Any) -> Rule:
    for rule, functions in _FUNCTIONS:
        if any(function is known for known in functions):
            return rule
    is_elementwise = isinstance(function, np.ufunc) and function.signature is None
    return ELEMENTWISE if is_elementwise else USERS_FUNCTION


def method_rule(path: list[str], of_column: bool) -> Rule:
    """The rule of a chain such as ``["dt", "year"]``, on a column or else on an expression."""
    if (name := ".".join(path)) in _BY_NAME:
        return _BY_NAME[name]
    # Only a column's categories are remembered: those of an expression change with its rows.
    if len(path) == 2 and (path[0] in ("str", "dt") or (path[0] == "cat" and of_column)):
        return OTHER_METHOD if name == "cat.categories" else PART
    return OTHER_METHOD
