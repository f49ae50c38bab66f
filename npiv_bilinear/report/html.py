"""Tables as HTML that carries its own style, so that it reads well outside a notebook too."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

from .cells import Row, pieces, written

# The class is named three times, so that each rule outweighs those of Jupyter's stylesheet.
STYLE = """<style>
& {display: table; line-height: 1.35; margin: 1em 0}
& table {border-collapse: collapse; border-top: 2px solid; border-bottom: 2px solid;
  font-variant-numeric: tabular-nums lining-nums; margin: .5em 0; width: 100%; table-layout: auto}
& table thead {border: 0}
& table tr {background: none}
& table td, & table th {border: 0; padding: .1em .6em; font-weight: normal;
  line-height: inherit; text-align: right; vertical-align: baseline}
& table td {white-space: nowrap}
& table.left td {text-align: left; white-space: normal}
& table.point td, & table.point thead th {text-align: center; padding: .1em 1.1em}
& table tbody th {text-align: left}
& table .rule {border-top: 1px solid}
& table th.span {background: linear-gradient(currentColor, currentColor) no-repeat
  bottom / calc(100% - 1em) 1px}
& .hang {display: inline-flex; width: 0}
& .before {justify-content: flex-end}
& sup {line-height: 0; font-size: .7em}
& p {font-size: .9em; margin: .2em 0; width: 0; min-width: max(100%, 26em)}
</style>""".replace("&", ".npiv.npiv.npiv")
_CLASSES = {"l": "left", "r": "right", ".": "point"}


def _text(text: str) -> str:
    return html.escape(text).encode("ascii", "xmlcharrefreplace").decode()


def _numeric(text: str) -> str:
    text = re.sub("([*†‡]+)", r"<sup>\1</sup>", text.replace("-", "−").replace("inf", "∞"))
    return text.encode("ascii", "xmlcharrefreplace").decode()


def escaped(cell: str, typeset: bool = True) -> str:
    """Numbers that are not `typeset` keep their hyphens, and so can be read back by pandas."""
    indent = "&emsp;" if cell.startswith("  ") else ""
    return indent + written(cell, _text, _numeric if typeset else _text).strip()


def _at_the_point(cell: str, whole: int, rest: int) -> str:
    """The digits are centred, and signs, brackets and stars hang outside them."""
    if not (groups := pieces(cell)):
        return escaped(cell)
    opening, digits, decimals, closing, marks = groups
    text = digits + _numeric(decimals)
    if opening:
        text = f'<span class="hang before">{_numeric(opening)}</span>{text}'
    if closing or marks:
        text += f'<span class="hang"><span>{_numeric(closing + marks)}</span></span>'
    # A decimal point is about half as wide as a digit.
    left, right = whole - len(digits), rest - len(decimals) - (0.5 if rest and not decimals else 0)
    return f'<span style="margin: 0 {right}ch 0 {left}ch">{text}</span>' if left or right else text


def table(rows: Sequence[Row], count: int, align: str) -> str:
    body = [row.cells for row in rows if row.kind == "body"]
    columns = [[pieces(cells[i]) for cells in body] for i in range(count)]
    sizes = [
        [max((len(groups[i]) for groups in column if groups), default=0) for i in (1, 2)]
        for column in columns
    ]
    head: list[str] = []
    rest: list[str] = []
    for row in rows:
        cells = []
        for column, (cell, size) in enumerate(row.spans(count)):
            wide = f' colspan="{size}"' if size > 1 else ""
            if row.kind == "title":
                cells.append(f"<th{wide}><i>{escaped(cell)}</i></th>")
            elif row.kind != "body" or not column:
                lined = ' class="span"' if row.kind == "span" and cell else ""
                cells.append(f"<th{wide}{lined}>{escaped(cell)}</th>")
            elif align == ".":
                cells.append(f"<td>{_at_the_point(cell, *sizes[column])}</td>")
            else:
                cells.append(f"<td>{escaped(cell, typeset=False)}</td>")
        start = '<tr class="rule">' if row.rule else "<tr>"
        (head if row.kind in ("head", "span") else rest).append(f"{start}{''.join(cells)}</tr>")
    lines = ["<thead>", *head, "</thead>"] if head else []
    lines += ["<tbody>", *rest, "</tbody>"]
    return "\n".join([f'<table class="{_CLASSES[align]}">', *lines, "</table>"])


def page(title: str, tables: Sequence[str], notes: Sequence[str], escape: bool = True) -> str:
    # In a notebook, MathJax would read the text between two dollar signs as mathematics.
    start = f'<div class="npiv{" tex2jax_ignore mathjax_ignore" if escape else ""}">'
    lines = [f"<div><b>{escaped(title)}</b></div>"] if title else []
    lines += [*tables, *(f"<p>{escaped(note)}</p>" for note in notes)]
    return "\n".join([STYLE, start, *lines, "</div>"])
