"""The targets: functionals m(W; h), and how each acts on the basis."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from .errors import DataError, IdentificationError, OptionError, suggestion
from .formula import Design, Node, Subterm, places
from .operations import (
    Derivative,
    Difference,
    Expansion,
    Joined,
    Level,
    Operation,
    Precomputed,
    Scenario,
    Slopes,
    Weighted,
    check_continuous,
    functional_rows,
    no_derivative,
    responds_to,
    tangent_rows,
)
from .sample import Sample


def subterms_reading(subterms: Sequence[Subterm], names: Sequence[str]) -> list[Subterm]:
    """The subterms that change with some variables, each of which must occur in one."""
    known = dict.fromkeys(
        n for subterm in subterms for factor in subterm.factors for n in factor.columns
    )
    for name in names:
        if name not in known:
            raise IdentificationError(
                f"{name!r} is in none of the terms that the functional acts on, so changing it "
                f"does nothing. {suggestion(name, known)}"
            )
    return [subterm for subterm in subterms if subterm.reads(names)]


def derivative_of(subterms: Sequence[Subterm], sample: Sample, variable: Node) -> Derivative:
    """The derivative of `subterms` in a variable, once they are known to have one."""
    values = sample.data.numbers(variable)
    if not np.isfinite(values).all():
        raise DataError(
            f"{variable.code} is missing or infinite on some rows of the fit, where h has no slope "
            "in it. Store the filled values as a column, and use that."
        )
    slopes = Slopes(variable, float(values.std()) or 1.0, values.min(), values.max())
    for factor in dict.fromkeys(factor for subterm in subterms for factor in subterm.factors):
        if slopes.moves(factor.node):
            check_continuous(factor, sample.data, slopes)
    return Derivative(subterms, slopes)


def derivative_scale(subterms: Sequence[Subterm], sample: Sample, name: str) -> float:
    """The spread of a column, once its terms are known to have a derivative."""
    return _derivative_in_column(subterms, sample, name).slopes.scale


def _derivative_in_column(subterms: Sequence[Subterm], sample: Sample, name: str) -> Derivative:
    for factor in (factor for subterm in subterms for factor in subterm.factors):
        if factor.is_categorical and name in factor.columns:
            raise no_derivative(factor, name)
    return derivative_of(subterms, sample, sample.data.column(name))


def _check_name(role: str, name: Any, optional: bool = False) -> None:
    if not (isinstance(name, str) or (optional and name is None)):
        raise TypeError(f"{role} must be a column name, not {type(name).__name__}.")


def _check_values(role: str, values: Any) -> None:
    if not isinstance(values, Mapping) or any(np.ndim(value) for value in values.values()):
        raise TypeError(f"{role} must be a dict with one value for each column, as in {{'a': 1}}.")


@dataclass(frozen=True, eq=False)
class LinearFunctional:
    """What every target has.

    Parameters
    ----------
    where : str, Series or array of bool, optional
        Average over this subgroup alone. The error counts the uncertainty of its share.
    by : str, optional
        A column; there is one target for each of its values.
    """

    _: KW_ONLY
    where: Any = None
    by: str | None = None

    @property
    def label(self) -> str:
        """The name of the target, where the user gives none."""
        raise NotImplementedError

    @property
    def note(self) -> str:
        """What the summary must say for the label to be understood."""
        return ""

    @property
    def groups(self) -> str | None:
        _check_name("by", self.by, optional=True)
        return self.by

    @property
    def multiplier(self) -> str | None:
        """The column that multiplies m, if any."""
        return getattr(self, "weight", None)

    @property
    def scenarios(self) -> list[Scenario]:
        """The changes to the data under which h is evaluated."""
        return []

    @property
    def variables(self) -> list[str]:
        """The columns that the functional moves."""
        return list(dict.fromkeys(name for scenario in self.scenarios for name in scenario.names))

    def may_move(self, columns: Sequence[str]) -> list[str]:
        """Those of the model's `columns` that it may change."""
        return [name for name in self.variables if name in columns]

    def responds_to(self, columns: Sequence[str], sample: Sample) -> bool:
        """Whether m is not zero on functions of these columns alone; with none, on a constant."""
        return bool(set(columns) & set(self.variables))

    def _operation(self, subterms: Sequence[Subterm], sample: Sample) -> Operation:
        moved = subterms_reading(subterms, self.variables)
        return Difference(*(Level(moved, scenario) for scenario in self.scenarios))

    def operation(self, subterms: Sequence[Subterm], sample: Sample) -> Operation:
        """m(W; b) for the columns b of `subterms`."""
        inner = self._operation(subterms, sample)
        return inner if self.multiplier is None else Weighted(inner, self.multiplier)


@dataclass(frozen=True, eq=False)
class Coefficient(LinearFunctional):
    """One coefficient of h, by its column's name."""

    name: str

    @property
    def label(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class AverageDerivative(LinearFunctional):
    """The mean of weight · ∂h/∂x, through every term that uses x.

    Parameters
    ----------
    variable : str
        The column x.
    weight : str, optional
        A column that multiplies as it is, with no normalising. For a subgroup's mean, use `where`.
    """

    variable: str
    weight: str | None = None

    def __post_init__(self) -> None:
        _check_name("variable", self.variable)
        _check_name("weight", self.weight, optional=True)

    @property
    def label(self) -> str:
        if self.weight is None:
            return f"slope({self.variable})"
        return f"slope({self.variable}, weight={self.weight})"

    @property
    def variables(self) -> list[str]:
        return [self.variable]

    def _operation(self, subterms: Sequence[Subterm], sample: Sample) -> Operation:
        moved = subterms_reading(subterms, self.variables)
        return _derivative_in_column(moved, sample, self.variable)


@dataclass(frozen=True, eq=False, init=False)
class Shift(LinearFunctional):
    """The mean of h(x + amount) − h(x).

    ``Shift("x", 0.5)`` and ``Shift("x", by=0.5)`` are the same. With the amount given first,
    `by` is the column of groups, as for the other functionals: ``Shift("x", 0.5, by="region")``.
    """

    variable: str
    amount: float

    def __init__(
        self, variable: str, amount: float | None = None, *, by: Any = None, where: Any = None
    ) -> None:
        if amount is None:
            amount, by = by, None
        _check_name("variable", variable)
        if not isinstance(amount, numbers.Real) or not math.isfinite(amount):
            raise OptionError(
                f"Shift needs a finite amount, as in Shift('x', 0.5), not {amount!r}."
            )
        for name, value in {
            "variable": variable,
            "amount": amount,
            "by": by,
            "where": where,
        }.items():
            object.__setattr__(self, name, value)

    @property
    def label(self) -> str:
        return f"shift({self.variable}, {self.amount:g})"

    @property
    def scenarios(self) -> list[Scenario]:
        return [Scenario(shifts={self.variable: self.amount}), Scenario()]


@dataclass(frozen=True, eq=False)
class Contrast(LinearFunctional):
    """The mean of h with the `first` values set, less h with the `second`.

    A column that one of them leaves out keeps its observed values there.
    """

    first: Mapping[str, Any]
    second: Mapping[str, Any]

    def __post_init__(self) -> None:
        _check_values("Each side of a Contrast", self.first)
        _check_values("Each side of a Contrast", self.second)
        if self.first == self.second:
            raise OptionError("The two sides of the Contrast are the same. Set different values.")

    @property
    def label(self) -> str:
        names = self.variables
        if len(names) == 1 and (self.first.get(names[0]), self.second.get(names[0])) == (1, 0):
            return f"effect({names[0]})"
        return f"contrast({_settings(self.first)} vs {_settings(self.second)})"

    @property
    def scenarios(self) -> list[Scenario]:
        return [Scenario(dict(self.first)), Scenario(dict(self.second))]

    def responds_to(self, columns: Sequence[str], sample: Sample) -> bool:
        return any(self.first.get(name) != self.second.get(name) for name in columns)


@dataclass(frozen=True, eq=False)
class Mean(LinearFunctional):
    """The mean of weight · h, with the values in `at` set.

    Parameters
    ----------
    weight : str, optional
        A column that multiplies as it is, with no normalising.
    at : dict, optional
        A value for each column to set.
    """

    weight: str | None = None
    at: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        _check_name("weight", self.weight, optional=True)
        _check_values("at", {} if self.at is None else self.at)

    @property
    def label(self) -> str:
        parts = [f"weight={self.weight}"] if self.weight else []
        parts += [_settings(self.at)] if self.at else []
        return f"mean({', '.join(parts)})" if parts else "mean"

    @property
    def scenarios(self) -> list[Scenario]:
        return [Scenario(dict(self.at or {}))]

    def _operation(self, subterms: Sequence[Subterm], sample: Sample) -> Operation:
        subterms_reading(subterms, self.variables)
        return Level(subterms, *self.scenarios)

    @property
    def is_over_all_rows(self) -> bool:
        return self.weight is None and self.where is None and self.by is None

    def responds_to(self, columns: Sequence[str], sample: Sample) -> bool:
        return not columns or super().responds_to(columns, sample)

    def under_absorb(self, design: Design) -> Operation:
        """The mean of y, plus the change in h from the observed values."""
        constant, outcome = design.matrix.subterms[:2]
        parts: list[Operation] = [Level([constant, outcome])]
        if moved := subterms_reading(design.regressor_side, self.variables):
            parts.append(Difference(Level(moved, *self.scenarios), Level(moved)))
        return Joined(parts)


@dataclass(frozen=True, eq=False)
class Functional(LinearFunctional):
    """Any linear functional, as a target or as the outcome functional m̃ of (3).

    Parameters
    ----------
    m : callable
        ``m(data, h)`` gives one value for each row of the frame `data`, and is linear in `h`.
        ``h(frame)`` gives an array with one value for each row of `frame`. Anything else that
        `m` computes from the data, such as a mean, is treated as known.
    """

    m: Callable[[Any, Callable[[Any], Any]], Any]

    def __post_init__(self) -> None:
        if not callable(self.m):
            kind, given = type(self).__name__, type(self.m).__name__
            raise TypeError(f"{kind} takes a function m(data, h), not {given}.")

    @property
    def label(self) -> str:
        return getattr(self.m, "__name__", "<lambda>").replace("<lambda>", "functional")

    def _operation(self, subterms: Sequence[Subterm], sample: Sample) -> Operation:
        return Precomputed(places(subterms), functional_rows(self.m, subterms, sample.rows()))

    def may_move(self, columns: Sequence[str]) -> list[str]:
        return list(columns)

    def responds_to(self, columns: Sequence[str], sample: Sample) -> bool:
        return responds_to(self.m, sample.rows(), columns)


@dataclass(frozen=True, eq=False)
class NonlinearFunctional(Functional):
    """The mean of a smooth function of h, such as ``np.exp(h(data))``.

    Each fit replaces it by its tangent at that fit's estimate of h. The tangent is a target like
    any other, with the delta method's error. The default interval also follows the curvature.

    Parameters
    ----------
    m : callable
        As for `Functional`, but it may be any smooth function of the values of `h`.
    """

    _around: Expansion | None = field(default=None, repr=False, kw_only=True)

    @property
    def note(self) -> str:
        return "linearised at the fit's estimate of h, also for the estimators beside the fit"

    def tangent(self, design: Design, sample: Sample) -> Operation:
        """The tangent, with its constant in the place of y, where no h has a coefficient."""
        subterms = design.regressor_side
        if self._around is None:
            # The estimate of h does not depend on the targets, so until there is one any will do.
            return Level(subterms)
        rows = tangent_rows(self.m, subterms, sample.rows(), self._around)
        return Precomputed(np.append(places(subterms), [design.outcome]), rows)


def _settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items()) or "observed"
