"""Evaluate trees on some rows, as pandas would, and follow the gaps through them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Mask
from ..errors import DataError, FormulaError, NPIVError
from ..inputs.columns import NO_ROWS, as_numbers, finished, nan_rows
from ..inputs.labels import Labels, check_meant
from . import rules
from .expressions import Call, Column, Constant, Kind, Node, Transform
from .rules import Gaps, Reads
from .values import Form, Value, any_of


@contextmanager
def evaluating(code: str) -> Iterator[None]:
    """Name the term in whatever goes wrong while it is evaluated."""
    try:
        with np.errstate(all="ignore"):
            yield
    except NPIVError as error:
        if code in str(error):
            raise
        raise type(error)(f"In {code}: {error}") from None
    except Exception as error:
        raise FormulaError(
            f"{code} cannot be evaluated: {error!r}. Check its arguments and their types."
        ) from error


class Evaluator:
    """The values of nodes on the rows of `index`, given those of the columns and stored nodes.

    Attributes
    ----------
    states : dict
        What the transforms that had no state have learnt from these rows.
    """

    def __init__(self, index: pd.Index, inputs: Mapping[Node, Value]) -> None:
        self.index, self._inputs = index, inputs
        self._values: dict[Node, Value] = {}
        self.states: dict[Transform, Any] = {}

    def value(self, node: Node) -> Value:
        if node not in self._values:
            given = self._inputs.get(node)
            self._values[node] = self._computed(node) if given is None else given
        return self._values[node]

    def arguments(self, node: Node) -> list[Value]:
        return [self.value(child) for child in node.children]

    def _computed(self, node: Any) -> Value:
        if isinstance(node, Constant):
            return Value(node.value)
        if isinstance(node, Transform):
            return self._transformed(node)
        if node.kind is Kind.LEARNT:
            return Value(node.learnt)
        if node.is_stored:
            raise reads_other_rows(node)
        return applied(node, self.arguments(node), self.index)

    def _transformed(self, node: Transform) -> Value:
        arguments = self.arguments(node)
        missing, undefined = _inherited(arguments)
        present = np.broadcast_to(~(missing | undefined), len(self.index))
        if not present.any():
            return _all_missing(len(present))
        values = [
            numbers_of(value, child.code)[present] if value.by_row else value.values
            for child, value in zip(node.children, arguments, strict=True)
        ]
        with evaluating(node.code):
            if node.state is None:
                self.states[node] = node.state_on(values)
            basis = np.asarray(node.call(self.states.get(node, node.state).transform, values))
        value = Value(basis, Form.SERIES if basis.ndim == 1 else Form.ARRAY).spread(present)
        return _with_gaps(value, rules.SMOOTH, arguments)


def reads_other_rows(node: Node) -> DataError:
    return DataError(
        f"{node.code} depends on other rows, so it cannot be evaluated again on new or changed "
        "values. Use center(), standardize() or a spline, which remember the sample, or store it "
        "as a column and use that."
    )


def numbers_of(value: Value, code: str) -> Any:
    return as_numbers(finished(value.values, code), code)


def applied(node: Call, arguments: Sequence[Value], index: pd.Index) -> Value:
    """A call on the values of its arguments.

    Code that cannot take gaps, because it fails or gives nothing but NaN, gets the complete rows.
    """
    if node.rule.is_lag:
        with evaluating(node.code):
            rows = node.function(index, *(value.values for value in arguments[1:]))
        return arguments[0].take(rows[rows >= 0]).spread(rows >= 0)
    arguments = _prepared(node, arguments)
    gaps = any_of(argument.missing for argument in arguments)
    try:
        output = _exact(node, arguments, index)
        if not (gaps.any() and node.rule.reads is Reads.UNKNOWN and np.all(pd.isna(output.values))):
            return _with_gaps(output, node.rule, arguments)
    except NPIVError:
        if not gaps.any():
            _blame_labels(node, arguments)
            raise
    if gaps.all():
        return _all_missing(len(index))
    rows = np.flatnonzero(~gaps)
    return applied(node, [value.take(rows) for value in arguments], index[rows]).spread(~gaps)


def _all_missing(count: int) -> Value:
    return Value(np.full(count, np.nan), Form.SERIES, np.ones(count, dtype=bool))


def _prepared(node: Call, arguments: Sequence[Value]) -> list[Value]:
    """Stop what pandas would get wrong without a word."""
    rule, operands = node.rule, list(arguments)
    if not any(value.by_row for value in operands):
        return operands
    if rule.compares:
        operands = [value if value.by_row else _as_stored(value, node) for value in operands]
    if rule.reads is not Reads.OWN_ROW or rule.gaps is Gaps.PASSED_ON:
        return operands
    is_ufunc = isinstance(node.function, np.ufunc)
    if rule.gaps is Gaps.OWN and (is_ufunc or node.function is np.nan_to_num):
        # np.isnan and np.fmax know NaN, and not pandas' NA.
        operands = [
            replace(v, values=v.floats()) if v.kind in "bi" and v.missing.any() else v
            for v in operands
        ]
    if rule.branches:
        condition = operands[rule.branches[0]]
        operands[rule.branches[0]] = replace(condition, values=truth(condition))
    needs_numbers = rule.gaps is Gaps.ARITHMETIC and (
        is_ufunc or any(value.kind in "bif" for value in operands)
    )
    for i, (child, value) in enumerate(zip(node.arguments, operands, strict=True)):
        if not value.by_row and not isinstance(value.values, type) and np.ndim(value.values):
            raise DataError(
                f"{child.code} is an array outside the data, so its rows cannot be matched. Make "
                "it a column of the data."
            )
        if needs_numbers and value.form is Form.SERIES and _holds_labels(value):
            operands[i] = replace(value, values=numbers_of(value, child.code))
    return operands


def _holds_labels(value: Value) -> bool:
    dtype = value.values.dtype
    if isinstance(dtype, pd.CategoricalDtype | pd.StringDtype) or value.kind in "SU":
        return True
    kind = pd.api.types.infer_dtype(value.values) if value.kind == "O" else ""
    return kind.startswith(("string", "bytes", "mixed"))


def _as_stored(threshold: Value, node: Call) -> Value:
    """A number rounded as the column beside it was, so that a stored 0.7 is not below 0.7."""
    stored = [child.stored_as for child in node.arguments if isinstance(child, Column)]
    if stored in ([], [np.float64]) or np.asarray(threshold.values).dtype.kind != "f":
        return threshold
    return Value(np.asarray(threshold.values, dtype=stored[0]).tolist())


def truth(condition: Value) -> Mask:
    """A condition as plain booleans, False where it is missing."""
    return np.nan_to_num(condition.floats()) != 0


def _blame_labels(node: Call, arguments: Sequence[Value]) -> None:
    """Where arithmetic fails on a column that was meant to hold numbers, that is the cause."""
    for child, value in zip(node.arguments, arguments, strict=True):
        is_operand = node.rule.gaps is Gaps.ARITHMETIC and isinstance(child, Column)
        if is_operand and isinstance(labels := finished(value.values, child.code), Labels):
            check_meant(labels, child.code)


def called(node: Call, arguments: Sequence[Value], index: pd.Index) -> Value:
    """The bare call, with no regard for gaps."""
    pairs = zip(node.arguments, arguments, strict=True)
    with evaluating(node.code):
        output = node.function(*(value.shown(index, child.code) for child, value in pairs))
        return Value.returned(output, index, node.code)


def _exact(node: Call, arguments: Sequence[Value], index: pd.Index) -> Value:
    """The call on integers as they are; or on floats, where integers would wrap or be refused."""
    integers = [value for value in arguments if value.kind == "i" and value.by_row]
    if not integers or _cannot_wrap(node, arguments):
        return called(node, arguments, index)

    def with_integers_as(convert: Callable[[Value], Any]) -> Value:
        converted = [
            replace(value, values=convert(value)) if value.kind == "i" and value.by_row else value
            for value in arguments
        ]
        return called(node, converted, index)

    try:
        on_integers = called(node, arguments, index)
    except FormulaError:
        return with_integers_as(Value.floats)
    # One row-wise step that gives floats has had no integer to wrap.
    if on_integers.kind not in ("i" if node.rule.reads is Reads.OWN_ROW else "if"):
        return on_integers
    try:
        rounded = with_integers_as(Value.floats)
    except NPIVError:
        return on_integers
    if rounded.kind != "f" or rounded.agrees_with(on_integers):
        return on_integers
    # Python's own integers neither wrap nor round, so they show which of the two went wrong.
    with suppress(NPIVError):
        exact = with_integers_as(lambda value: np.asarray(value.values.astype(object)))
        return on_integers if exact.agrees_with(on_integers) else rounded
    are_long = any(np.nanmax(np.abs(value.floats())) > 2**53 for value in integers)
    return on_integers if are_long else rounded


def _cannot_wrap(node: Call, arguments: Sequence[Value]) -> bool:
    """Steps and comparisons make nothing larger, and small products and powers fit in 64 bits."""
    if node.rule.shape is rules.Smoothness.STEP or node.rule.compares:
        return True
    if node.function not in (operator.mul, operator.pow) or not all(
        value.kind == "i" and not value.missing.any() and np.size(value.values)
        for value in arguments
    ):
        return False
    left, right = (np.array([np.min(v.values), np.max(v.values)], float) for v in arguments)
    if node.function is operator.mul:
        return np.abs(left).max() * np.abs(right).max() < 2**62
    return right[0] >= 0 and right[1] * np.log2(np.abs(left).max() + 1) < 62


def _inherited(arguments: Sequence[Value]) -> tuple[Mask, Mask]:
    missing = any_of(argument.missing for argument in arguments)
    return missing, any_of(argument.undefined for argument in arguments)


def _with_gaps(output: Value, rule: rules.Rule, arguments: Sequence[Value]) -> Value:
    if not output.by_row:
        return output
    nan, (missing, undefined) = nan_rows(output.values), _inherited(arguments)
    if rule.gaps is Gaps.ARITHMETIC:
        return replace(output, missing=missing, undefined=(undefined | nan) & ~missing)
    if rule.gaps is Gaps.CHOSEN:
        padded = [*arguments, Value(np.nan)]
        condition, yes, no = (padded[place] for place in rule.branches)
        missing = condition.missing | np.where(truth(condition), yes.missing, no.missing)
        undefined = condition.undefined | np.where(truth(condition), yes.undefined, no.undefined)
    else:
        undefined = undefined & nan
    if rule.gaps is Gaps.OWN:
        missing = NO_ROWS
    return replace(output, missing=missing | (nan & ~undefined), undefined=undefined & ~missing)
