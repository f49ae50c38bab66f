"""Tables as plain text and as CSV."""

from __future__ import annotations

import csv
import io
import textwrap
from collections.abc import Iterable, Sequence

from .cells import Numeric, Phrase, Row, in_ascii, one_line, pieces

WIDTH = 88
_GAP = 2


def _at_the_point(cells: Sequence[str]) -> list[str]:
    """One column, with its single numbers padded so that their decimal points line up."""
    parsed = [pieces(cell) for cell in cells]
    halves = [("".join(groups[:2]), "".join(groups[2:])) for groups in parsed]
    left, right = (max(len(half[side]) for half in halves) for side in (0, 1))
    return [
        start.rjust(left) + end.ljust(right) if start else cell
        for cell, (start, end) in zip(cells, halves, strict=True)
    ]


def _after_the_sign(cells: Sequence[str]) -> list[str]:
    """One column, with room for a minus sign if any of its numbers has one."""
    signed = [isinstance(cell, Numeric) and cell.startswith("-") for cell in cells]
    room = " " if any(signed) else ""
    return [cell if sign else room + cell for cell, sign in zip(cells, signed, strict=True)]


def lines(rows: Sequence[Row], count: int, align: str) -> list[str]:
    """The rows in `count` columns. A rule is a lone dash, which `ruled` draws out."""
    spans = [[(in_ascii(cell), size) for cell, size in row.spans(count)] for row in rows]
    body = [row_spans for row_spans, row in zip(spans, rows, strict=True) if row.kind == "body"]
    if pad := {".": _at_the_point, "l": _after_the_sign}.get(align):
        for column in range(1, count):
            for row_spans, cell in zip(
                body, pad([row_spans[column][0] for row_spans in body]), strict=True
            ):
                row_spans[column] = cell, 1
    places = [
        [
            (cell, sum(size for _, size in row_spans[:i]), size)
            for i, (cell, size) in enumerate(row_spans)
        ]
        for row_spans in spans
    ]
    widths = [0] * count
    for cell, start, size in sorted(
        (p for row_spans in places for p in row_spans), key=lambda p: p[2]
    ):
        short = len(cell) - sum(widths[start : start + size]) - _GAP * (size - 1)
        for column in range(start, start + size if short > 0 else start):
            widths[column] += -(-short // size)
    justify = {"l": str.ljust, "r": str.rjust, ".": str.center}[align]
    output = []
    for row, cells in zip(rows, places, strict=True):
        parts = []
        for cell, start, size in cells:
            width = sum(widths[start : start + size]) + _GAP * (size - 1)
            if start and size > 1 and cell:
                padded = f" {cell} " if len(cell) + 4 <= width else cell
                parts.append(one_line(padded).center(width, " " if padded is cell else "_"))
            else:
                parts.append((justify if start else str.ljust)(one_line(cell), width))
        line = (" " * _GAP).join(parts).rstrip()
        output += ["-", line] if row.rule else [line]
    return output


def ruled(tables: Sequence[Sequence[str]]) -> list[str]:
    """The lines of some tables, between double rules of one width."""
    width = max((len(line) for table in tables for line in table), default=0)
    output = ["=" * width]
    for table in tables:
        output += [*("-" * width if line == "-" else line for line in table), "=" * width]
    return output


def wrapped(note: str, width: int) -> list[str]:
    text = one_line(in_ascii(note))
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, subsequent_indent="  ", break_on_hyphens=False)


def _is_numeric(cell: str) -> bool:
    return _is_numeric(cell.parts[0]) if isinstance(cell, Phrase) else isinstance(cell, Numeric)


def _inert(cell: str) -> str:
    """A spreadsheet runs text that starts like a formula."""
    text = one_line(in_ascii(cell)).strip()
    return f"'{text}" if text.startswith(tuple("=+-@")) and not _is_numeric(cell) else text


def comma_separated(rows: Iterable[Sequence[str]]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return output.getvalue()
