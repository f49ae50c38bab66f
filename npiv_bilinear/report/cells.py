"""What a table holds. A plain string is text, which every format escapes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# What opens a number, its whole part, the rest of it, what closes it, and its stars and daggers.
NUMBER = re.compile(r"([(\[]?-?)(\d+)((?:\.\d+)?(?:e[-+]\d+)?)([)\]]?)([*†‡!~]*)")
_ASCII = str.maketrans({"²": "^2", "×": "x", "†": "!", "‡": "~"})


class Numeric(str):
    """Numbers that the package wrote, which get true minus signs and raised stars."""


class Symbols(str):
    """Text that the package wrote, with signs such as ² that plain text writes in ASCII."""


class Markup(str):
    """The user's own LaTeX or HTML, which is not escaped."""


class Phrase(str):
    """Text, numbers and markup in a row, each of which keeps its kind."""

    parts: Sequence[str]

    def __new__(cls, *parts: str) -> Self:
        phrase = super().__new__(cls, "".join(parts))
        phrase.parts = parts
        return phrase


@dataclass(frozen=True)
class Row:
    """A label and its cells.

    Attributes
    ----------
    kind : {"body", "head", "span", "title"}
        A head names the columns. So does a span, in which equal neighbours are one cell. A title
        is a single cell across the table.
    rule : bool
        Whether a line is drawn above it.
    """

    cells: Sequence[str]
    kind: Literal["body", "head", "span", "title"] = "body"
    rule: bool = False

    def spans(self, width: int) -> list[tuple[str, int]]:
        """Each cell, with the number of columns that it covers."""
        if self.kind == "title":
            return [(self.cells[0], width)]
        spans: list[tuple[str, int]] = []
        for cell in self.cells:
            if self.kind == "span" and len(spans) > 1 and cell == spans[-1][0]:
                spans[-1] = cell, spans[-1][1] + 1
            else:
                spans.append((cell, 1))
        return spans


def one_line(text: str) -> str:
    return _CONTROL.sub(" ", text)


def written(cell: str, text: Callable[[str], str], numeric: Callable[[str], str]) -> str:
    """A cell in a format that has these ways to write text and numbers."""
    if isinstance(cell, Phrase):
        return "".join(written(part, text, numeric) for part in cell.parts)
    if isinstance(cell, Markup):
        return str(cell)
    return numeric(cell) if isinstance(cell, Numeric) else text(one_line(cell))


def in_ascii(cell: str) -> str:
    """A cell for plain text, which many consoles cannot encode. The user's own text stays."""
    if isinstance(cell, Phrase):
        return Phrase(*map(in_ascii, cell.parts))
    return type(cell)(cell.translate(_ASCII)) if isinstance(cell, Numeric | Symbols) else cell


def pieces(cell: str) -> tuple[str, ...]:
    """The groups of `NUMBER`, if the cell is one number that is aligned at its decimal point."""
    match = NUMBER.fullmatch(cell) if isinstance(cell, Numeric) else None
    return match.groups() if match else ()


def joined(names: Iterable[str], most: int = 4, last: str = ", ") -> Phrase:
    """The first few names, with commas."""
    shown = list(names)
    if len(shown) > most:
        shown, last = [*shown[:most], f"{len(shown) - most:,} more"], " and "
    parts = [part for name in shown for part in (", ", name)]
    if len(shown) > 1:
        parts[-2] = last
    return Phrase(*parts[1:])


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def number(value: float) -> Numeric:
    """Four decimals, or three significant digits where those would show too little or too much."""
    if value == 0 or 0.01 <= abs(value) < 1e3:
        return fixed(value, 4)
    return fixed(value, 1) if 1e3 <= abs(value) < 1e7 else Numeric(f"{value:#.3g}")


def fixed(value: float, decimals: int) -> Numeric:
    return Numeric(f"{value:z.{decimals}f}" if abs(value) < 1e12 else f"{value:#.3g}")


def interval(lower: float, upper: float, write: Callable[[float], str] = number) -> Numeric:
    """An infinite end is open."""
    left, right = "(" if math.isinf(lower) else "[", ")" if math.isinf(upper) else "]"
    return Numeric(f"{left}{write(lower)}, {write(upper)}{right}")


def union(
    intervals: Iterable[tuple[float, float]], write: Callable[[float], str] = number
) -> Phrase:
    """A confidence set, which may be in pieces or empty."""
    return joined([interval(*ends, write) for ends in intervals] or ["empty"], last=" and ")


def percent(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"
