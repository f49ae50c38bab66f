"""The learnt design: patsy's coding of every term, in a form that is fast and can be pickled."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import patsy
from scipy.sparse import csr_array

from ..bases.limits import check_columns
from ..blocks import Array, Indices
from ..errors import FormulaError
from .expressions import Node
from .factors import Factor, SmoothPart
from .parsing import Term
from .rows import Rows, not_finite

# Fewer dummies than this are quicker as dense columns.
_LEAST_SPARSE = 8


@dataclass(eq=False)
class Subterm:
    """Adjacent columns: all products of one column from each factor, the first varying fastest.

    Attributes
    ----------
    contrasts : tuple
        For each categorical factor its coding, with a row for each level; else None.
    lookups : tuple
        For a block of dummies, each level's offset in it; very negative for a reference level.
        Empty for any other subterm.
    """

    term: Term
    factors: tuple[Factor, ...]
    contrasts: tuple[Array | None, ...]
    names: list[str]
    start: int = 0
    lookups: tuple[Indices, ...] = ()

    @property
    def places(self) -> Indices:
        return np.arange(self.start, self.start + len(self.names))

    @property
    def origin(self) -> str:
        """The ``smooth`` term that it is part of; empty for any other."""
        return next((f.origin for f in self.factors if isinstance(f, SmoothPart)), "")

    def reads(self, names: Iterable[str]) -> bool:
        return any(name in factor.columns for name in names for factor in self.factors)

    def parts(self, data: Rows, seen: dict[Factor, Any]) -> list[Array]:
        """The columns of each factor. `seen` remembers factors across subterms."""
        parts = []
        for factor, contrast in zip(self.factors, self.contrasts, strict=True):
            values = _values(factor, data, seen)
            parts.append(values if contrast is None else contrast.T.take(values, axis=1))
        return parts

    def find_lookups(self) -> None:
        if len(self.names) < _LEAST_SPARSE:
            return
        lookups, stride = [], 1
        for coding in self.contrasts:
            if (
                coding is None
                or not np.all((coding == 0) | (coding == 1))
                or coding.sum(1).max() > 1
            ):
                return
            lookups.append(np.where(coding.any(1), coding.argmax(1) * stride, -len(self.names)))
            stride *= coding.shape[1]
        self.lookups = tuple(lookups)


def _values(factor: Factor, data: Rows, seen: dict[Factor, Any]) -> Any:
    source, columns = factor.source
    if source not in seen:
        seen[source] = source.codes(data) if source.is_categorical else source.numbers(data)
    return seen[source][columns]


def product(parts: Sequence[Array], count: int) -> Array:
    """Every product of one row from each part, in patsy's order."""
    values = parts[0] if parts else np.ones((1, count))
    for part in parts[1:]:
        with np.errstate(invalid="ignore", over="ignore"):
            values = (part[:, None] * values).reshape(-1, count)
    return values


def stack(
    subterms: Sequence[Subterm],
    data: Rows,
    seen: dict[Factor, Any] | None = None,
    room: Array | None = None,
) -> Array:
    """The columns of `subterms`, one in each row of the array, which may be the top of `room`."""
    count, seen = data.count, {} if seen is None else seen
    width, start = sum(len(subterm.names) for subterm in subterms), 0
    values = np.empty((width, count)) if room is None else room[:width]
    for subterm in subterms:
        if len(subterm.factors) == 1 and subterm.contrasts[0] is None:
            values[start : start + len(subterm.names)] = _values(subterm.factors[0], data, seen)
        else:
            values[start : start + len(subterm.names)] = product(subterm.parts(data, seen), count)
        start += len(subterm.names)
    return values


def places(subterms: Iterable[Subterm]) -> Indices:
    return np.concatenate([np.zeros(0, dtype=int), *(subterm.places for subterm in subterms)])


def check_finite(subterms: Sequence[Subterm], values: Array, where: str = "") -> None:
    """Refuse the first term whose stacked columns are not finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        if np.isfinite(values.sum()) or (finite := np.isfinite(values)).all():
            return
    column = int(np.argmin(finite.all(axis=1)))
    subterm = [subterm for subterm in subterms for _ in subterm.names][column]
    raise not_finite(":".join(subterm.term), values[column][~finite[column]][0], where)


class _Placeholder:
    """Shows patsy a factor's type and size, so that it can choose the coding without any data."""

    origin = None

    def __init__(self, factor: Factor) -> None:
        self.factor = factor

    def name(self) -> str:
        return self.factor.code

    def memorize_passes_needed(self, state: Any, environment: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        if not self.factor.is_categorical:
            return np.zeros((1, self.factor.width))
        levels = self.factor.categories.tolist()
        return patsy.builtins.C(levels[:1], self.factor.contrast, levels)


def _identity(subterm: Subterm) -> tuple[Any, ...]:
    return subterm.factors, *subterm.names


class ModelMatrix:
    """All the columns of a model, each once. The constant comes first, and wide dummies last."""

    def __init__(self, factors: Mapping[str, Factor]) -> None:
        self.factors = factors
        self.subterms = [Subterm((), (), (), ["Intercept"])]
        self.dense: list[Subterm] = []
        self.sparse: list[Subterm] = []
        self.names: list[str] = []
        self._known = {_identity(self.subterms[0]): self.subterms[0]}
        self._count = 1

    def add(self, terms: Sequence[Term], intercept: bool) -> list[Subterm]:
        """Code `terms` as one patsy design. Gives its subterms, in patsy's order."""
        terms = list({frozenset(term): term for term in reversed(terms)}.values())[::-1]
        if smooth := [term for term in terms if isinstance(self.factors[term[0]], SmoothPart)]:
            plain = [term for term in terms if term not in smooth]
            return self.add(plain, intercept) + [self._smooth(term) for term in smooth]
        self._check_size(terms)
        if not any(self.factors[code].is_categorical for term in terms for code in term):
            # With no category there is no coding to choose, and patsy keeps the order.
            constant = self.subterms[:1] if intercept else []
            return constant + [self._numeric(term) for term in terms]
        stubs = {code: _Placeholder(self.factors[code]) for term in terms for code in term}
        terms = [(), *terms] if intercept else terms
        listed = [patsy.Term([stubs[code] for code in term]) for term in terms]
        try:
            (info,) = patsy.design_matrix_builders([listed], lambda: iter([{}]), _NO_NAMES)
        except Exception as error:
            coded = [code for code, stub in stubs.items() if stub.factor.is_categorical]
            raise FormulaError(
                f"The categories of {', '.join(coded)} cannot be coded: {error}. Check the "
                "contrast and its reference level."
            ) from None
        subterms, names = [], iter(info.column_names)
        for term, codings in info.term_codings.items():
            for coding in codings:
                contrasts = [coding.contrast_matrices.get(stub) for stub in coding.factors]
                subterm = Subterm(
                    tuple(stub.name() for stub in term.factors),
                    tuple(stub.factor for stub in coding.factors),
                    tuple(None if c is None else np.asarray(c.matrix, float) for c in contrasts),
                    [next(names) for _ in range(coding.num_columns)],
                )
                if subterm.names:
                    subterms.append(self._shared(subterm))
        return subterms

    def reserve(self, term: Term, count: int) -> Subterm:
        """Columns that are computed elsewhere. Until then they hold ones."""
        return self._shared(Subterm(term, (), (), [f"{':'.join(term)}[{i}]" for i in range(count)]))

    def _numeric(self, term: Term) -> Subterm:
        factors, names = tuple(self.factors[code] for code in term), [""]
        for factor in factors:
            numbered = [f"{factor.code}[{i}]" for i in range(factor.width)]
            names = [
                f"{a}:{b}"
                for b in (numbered if len(numbered) != 1 else [factor.code])
                for a in names
            ]
        return self._shared(
            Subterm(term, factors, (None,) * len(term), [name[1:] for name in names])
        )

    def _smooth(self, term: Term) -> Subterm:
        """Its factors bring their own coding."""
        parts: list[Any] = [self.factors[code] for code in term]
        count = math.prod(len(part.degrees) for part in parts)
        names = [f"{':'.join(term)}[{i}]" for i in range(count)]
        return self._shared(Subterm(term, tuple(parts), tuple(p.coding for p in parts), names))

    def _shared(self, subterm: Subterm) -> Subterm:
        if _identity(subterm) not in self._known:
            self._known[_identity(subterm)] = subterm
            self.subterms.append(subterm)
            self._count += len(subterm.names)
            check_columns(
                "The model", self._count, "Use smaller bases, or absorb= for fixed effects."
            )
        return self._known[_identity(subterm)]

    def _check_size(self, terms: Sequence[Term]) -> None:
        total = 0
        for term in terms:
            factors = [self.factors[code] for code in term]
            size = math.prod(
                max(len(f.categories) - 1, 1) if f.is_categorical else f.width for f in factors
            )
            check_columns(
                ":".join(term), size, "Use smaller bases, rbf for a tensor product, or absorb=."
            )
            check_columns("The model", total := total + size, "Use fewer or smaller terms.")

    def close(self, sparse: bool = True) -> None:
        """Give every subterm its place, once all are known."""
        for subterm in self.subterms if sparse else ():
            subterm.find_lookups()
        self.dense = [subterm for subterm in self.subterms if not subterm.lookups]
        self.sparse = [subterm for subterm in self.subterms if subterm.lookups]
        for subterm in self.dense + self.sparse:
            subterm.start = len(self.names)
            self.names += subterm.names

    @property
    def width(self) -> int:
        return len(self.names)

    @cached_property
    def _plain(self) -> list[Node | None]:
        """For each dense subterm after the constant, the node whose values it is as they stand."""
        return [
            subterm.factors[0].node if [c is None for c in subterm.contrasts] == [True] else None
            for subterm in self.dense[1:]
        ]

    def evaluate(
        self, data: Rows, checked: bool = False, room: Array | None = None
    ) -> tuple[Array, Any]:
        """The dense and the sparse columns on some rows, which may be `checked` to be finite.

        Those of a model in plain columns are a view of the data.
        """
        seen: dict[Factor, Any] = {}
        if data.floats and data.floats.nodes == self._plain:
            dense = data.floats.values
        else:
            dense = stack(self.dense, data, seen, room)
            if not checked:
                check_finite(self.dense, dense)
        if not self.sparse:
            return dense, None
        split, count = dense.shape
        columns = np.empty((count, len(self.sparse)), dtype=np.int32)
        ones = np.empty(columns.shape)
        for i, subterm in enumerate(self.sparse):
            pairs = zip(subterm.lookups, subterm.factors, strict=True)
            offsets = sum(lookup[_values(factor, data, seen)] for lookup, factor in pairs)
            ones[:, i], columns[:, i] = offsets >= 0, np.maximum(offsets, 0) + subterm.start - split
        starts = np.arange(0, columns.size + 1, len(self.sparse), dtype=np.int32)
        return dense, csr_array(
            (ones.ravel(), columns.ravel(), starts), (count, self.width - split)
        )


_NO_NAMES = patsy.EvalEnvironment([])
