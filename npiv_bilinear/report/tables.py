"""statsmodels' tables, with the user's text kept as text in every format."""

from __future__ import annotations

import csv
import html
import io
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from statsmodels.iolib import summary
from statsmodels.iolib.table import SimpleTable

WIDTH = 88
_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"\n": " "}
)
_NUMBER = re.compile(r"-?(inf|[\d.,]+(e[-+]\d+)?)( \([^()A-Z]*\))?[*a-z ]*")


def number(value: float) -> str:
    """Four decimals, or three significant digits where those would show too little or too much."""
    if math.isnan(value):
        return "nan"
    if value == 0 or 0.01 <= abs(value) < 1e3:
        return f"{value:.4f}"
    return f"{value:.1f}" if 1e3 <= abs(value) < 1e7 else f"{value:#.3g}"


def _latex(text: str) -> str:
    indent = r"\quad " if text.startswith("  ") else ""
    return indent + text.strip().translate(_LATEX)


def _html(text: str) -> str:
    return ("&emsp;" if text.startswith("  ") else "") + html.escape(text.strip())


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    text = text.strip()
    return "'" + text if text.startswith(tuple("=+-@")) and not _NUMBER.fullmatch(text) else text


def _csv(rows: Sequence[Sequence[str]]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows([map(_cell, row) for row in rows])
    return output.getvalue()


class Table(SimpleTable):
    """A table of strings. The first cell of each row is its label."""

    def __init__(
        self, rows: Sequence[Sequence[str]], header: Sequence[str] | None = None, align: str = "r"
    ) -> None:
        self._text, self._header, self._align = rows, header, align
        super().__init__(**self._arguments(str))

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self._text, self._header, self._align)

    def _arguments(self, escape: Callable[[str], str]) -> dict[str, Any]:
        cells = [[escape(cell) for cell in row] for row in self._text]
        return {
            "data": [row[1:] for row in cells],
            "headers": self._header and [escape(cell) for cell in self._header[1:]],
            "stubs": [row[0] for row in cells],
            "data_aligns": self._align,
            "txt_fmt": {"table_dec_below": "", "colsep": "  ", "header_align": self._align},
        }

    def as_html(self, **options: Any) -> str:
        return SimpleTable(**self._arguments(_html)).as_html(**options)

    def as_latex_tabular(self, center: bool = True, **options: Any) -> str:
        rows = [*([self._header] if self._header else []), *self._text]
        lines = [" & ".join(map(_latex, row)) + r" \\" for row in rows]
        if self._header:
            lines.insert(1, r"\midrule")
        start = rf"\begin{{tabular}}{{l{self._align * (len(rows[0]) - 1)}}}"
        tabular = "\n".join([start, r"\toprule", *lines, r"\bottomrule", r"\end{tabular}"])
        return f"\\begin{{center}}\n{tabular}\n\\end{{center}}" if center else tabular

    def as_csv(self, **options: Any) -> str:
        return _csv([*([self._header] if self._header else []), *self._text])


class Summary(summary.Summary):
    """A title, tables and notes, as text, HTML, LaTeX or CSV. The LaTeX needs ``booktabs``."""

    def __init__(self, title: str, tables: Sequence[Table], notes: Sequence[str]) -> None:
        super().__init__()
        self.title, self.tables, self.notes = title, list(tables), list(notes)

    def _all_notes(self) -> list[str]:
        return [*self.notes, *filter(None, [self.extra_txt])]

    def as_text(self) -> str:
        bodies = [[line.rstrip() for line in table.as_text().splitlines()] for table in self.tables]
        width = max(len(line) for body in bodies for line in body)
        lines = [self.title] if self.title else []
        for body in bodies:
            rules = {"=": "=" * width, "-": "-" * width}
            lines += [rules.get(line[:1], line) if len(set(line)) == 1 else line for line in body]
        lines.append("=" * width)
        for note in self._all_notes():
            lines += textwrap.wrap(
                note, max(width, WIDTH), subsequent_indent="  ", break_on_hyphens=False
            )
        return "\n".join(lines)

    def as_html(self) -> str:
        parts = [f"<p><b>{_html(self.title)}</b></p>"] if self.title else []
        parts += [table.as_html() for table in self.tables]
        return "\n".join(parts + [f"<p>{_html(note)}</p>" for note in self._all_notes()])

    def as_latex(self) -> str:
        parts = (
            [rf"\begin{{center}}\textbf{{{_latex(self.title)}}}\end{{center}}"]
            if self.title
            else []
        )
        parts += [table.as_latex_tabular() for table in self.tables]
        notes = [rf"\noindent{{\footnotesize {_latex(note)}\par}}" for note in self._all_notes()]
        return "\n".join(parts + notes)

    def as_csv(self) -> str:
        tables = "".join(table.as_csv() for table in self.tables)
        return (
            _csv([[self.title]] if self.title else [])
            + tables
            + _csv([[n] for n in self._all_notes()])
        )

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_latex_(self) -> None:
        """Notebooks show the HTML; they cannot typeset a tabular."""
