"""Tables and summaries, with the methods of statsmodels' own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from statsmodels.iolib import summary

from ..errors import OptionError
from . import html, latex, text
from .cells import Markup, Row


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of strings, aligned to the left, to the right, or at the decimal point."""

    rows: Sequence[Row]
    align: Literal["l", "r", "."] = "r"

    @property
    def data(self) -> list[list[str]]:
        """Every row's cells, the heads first."""
        return [[str(cell) for cell in row.cells] for row in self.rows]

    @property
    def layout(self) -> tuple[Sequence[Row], int, str]:
        return self.rows, max(len(row.cells) for row in self.rows), self.align

    def as_text(self) -> str:
        return "\n".join(text.ruled([text.lines(*self.layout)]))

    def as_html(self) -> str:
        return html.page("", [html.table(*self.layout)], [])

    def as_latex_tabular(self, center: bool = True) -> str:
        """The bare ``tabular``, for a float of your own."""
        tabular = latex.tabular(*self.layout)
        return f"\\begin{{center}}\n{tabular}\n\\end{{center}}" if center else tabular

    def as_csv(self) -> str:
        return text.comma_separated(row.cells for row in self.rows)

    __repr__ = as_text
    _repr_html_ = as_html


class Summary(summary.Summary):
    """A title, tables and notes, as text, HTML, LaTeX or CSV.

    Attributes
    ----------
    tables : list
        Each has ``data``, ``as_text``, ``as_html``, ``as_latex_tabular`` and ``as_csv``.
    notes : list of str
    """

    def __init__(
        self, title: str, tables: Sequence[Table], notes: Sequence[str], escape: bool = True
    ) -> None:
        super().__init__()
        self.title, self.tables, self.notes = title, list(tables), list(filter(None, notes))
        self._escape = escape

    def _all_notes(self) -> list[str]:
        return [*self.notes, *(self.extra_txt or "").splitlines()]

    def _all_tables(self) -> list[Table]:
        """A user may have added one of statsmodels' tables."""
        return [table if isinstance(table, Table) else _adopted(table) for table in self.tables]

    def as_text(self) -> str:
        """The text that ``print`` shows."""
        lines = text.ruled([text.lines(*table.layout) for table in self._all_tables()])
        width = max(len(lines[0]), text.WIDTH)
        lines += [line for note in self._all_notes() for line in text.wrapped(note, width)]
        return "\n".join([*text.wrapped(self.title, width), *lines] if self.title else lines)

    def as_html(self) -> str:
        """HTML with its own style, which can be saved as a page."""
        tables = [html.table(*table.layout) for table in self._all_tables()]
        return html.page(self.title, tables, self._all_notes(), self._escape)

    def as_latex(self, caption: str = "", label: str = "") -> str:
        """LaTeX that needs ``booktabs``, in the largest type at which it fits the line.

        With a `caption` or a `label` it is a ``table`` float.
        """
        if re.search(r"[\\{}%#~\n\r]", label):
            raise OptionError(f"LaTeX cannot refer to the label {label!r}. Try one like 'tab:iv'.")
        tables = [latex.tabular(*table.layout) for table in self._all_tables()]
        caption = caption if self._escape else Markup(caption)
        return latex.page(self.title, tables, self._all_notes(), caption, label)

    def as_csv(self) -> str:
        """The printed cells and the notes, as comma-separated values."""
        rows = [row.cells for table in self._all_tables() for row in table.rows]
        rows += [[note] for note in self._all_notes()]
        return text.comma_separated([[self.title], *rows] if self.title else rows)

    __repr__ = as_text

    def _repr_latex_(self) -> None:
        """Notebooks show the HTML; they cannot typeset a tabular."""


def _adopted(table: Any) -> Table:
    return Table([Row([str(cell) for cell in row]) for row in table.data])
