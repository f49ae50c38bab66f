"""Tables as LaTeX, which needs no package but booktabs."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from .cells import Markup, Numeric, Phrase, Row, pieces, written

_GREEK = {
    letter: "$\\" + (name.title() if letter.isupper() else name).replace("amda", "ambda") + "$"
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].lower()]
}
_SIGNS = {"<": "<", ">": ">", "|": "|", "−": "-", "²": "^2", "≤": r"\le", "≥": r"\ge"}
_SIGNS |= {"×": r"\times", "†": r"^{\dagger}", "‡": r"^{\ddagger}", "∞": r"\infty"}
_ESCAPES = str.maketrans(
    {letter: "\\" + letter for letter in "#$%&_{}"}
    # After the \\ that ends a row, these would be read as its options.
    | {letter: f"{{{letter}}}" for letter in "[]*"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {'"': r'\texttt{"}', "`": r"\textasciigrave{}"}
    | {letter: f"${code}$" for letter, code in _SIGNS.items()}
    | _GREEK
)
# The widths, in em, of what stands around a number's digits.
_EM = {"-": 0.78, "(": 0.39, "[": 0.28, ")": 0.39, "]": 0.28, "*": 0.43, "†": 0.4, "‡": 0.4}
# Longer cells and labels than these, in letters, are broken into lines.
_HEAD, _LABEL = 11, 28
# The table takes the first of these sizes at which it fits the line.
_SMALLER = (r"\small", r"\footnotesize", r"\scriptsize")


def _text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))


def _numeric(text: str) -> str:
    if "nan" in text:
        return text
    text = re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}{}", text.replace("inf", r"\infty"))
    text = re.sub(r"(?<=\d),(?=\d)", "{,}", re.sub(r"([*†‡]+)", r"^{\1}", text))
    text = text.replace("†", r"\dagger").replace("‡", r"\ddagger").replace(" (", r"\ (")
    return f"${text}$"


def escaped(cell: str) -> str:
    indent = r"\quad " if cell.startswith("  ") else ""
    return indent + written(cell, _text, _numeric).strip()


def _at_the_point(cells: Sequence[str]) -> tuple[list[str], float]:
    """A column's cells, and the width in em that its numbers need.

    The digits are centred. Signs, brackets and stars hang outside them.
    """
    parsed = [pieces(cell) for cell in cells]
    if not any(parsed):
        return [_stacked(cell, _HEAD) for cell in cells], 0
    numbers = list(filter(None, parsed))
    whole, rest = (max(len(groups[i]) for groups in numbers) for i in (1, 2))
    left, right = (
        max(sum(_EM[sign] for sign in "".join(groups[side])) for groups in numbers)
        for side in (slice(1), slice(3, 5))
    )

    def aligned(opening: str, digits: str, decimals: str, closing: str, marks: str) -> str:
        missing = ("." + "0" * rest)[len(decimals) : rest]
        parts = [
            (r"\phantom{%s}", "0" * (whole - len(digits))),
            (r"\llap{%s}", opening and _numeric(opening)),
            ("%s", _numeric(digits + decimals)),
            (r"\rlap{%s}", (closing or marks) and _numeric(closing + marks)),
            (r"\phantom{%s}", missing),
        ]
        return "".join(form % part for form, part in parts if part)

    pairs = zip(cells, parsed, strict=True)
    shown = [aligned(*groups) if groups else _stacked(cell, _HEAD) for cell, groups in pairs]
    return shown, (whole + rest) / 2 - 0.6 + left + right


def _kinds(cell: str) -> set[type]:
    return set().union(*map(_kinds, cell.parts)) if isinstance(cell, Phrase) else {type(cell)}


def _stacked(cell: str, letters: int, side: str = "c", place: str = "t") -> str:
    """A cell that is too long, in several lines. Markup and numbers are never broken."""
    lines = [cell]
    if len(cell) > letters and not _kinds(cell) & {Markup, Numeric}:
        lines = textwrap.wrap(cell, letters, break_long_words=False, break_on_hyphens=False)
    elif len(cell) > letters and isinstance(cell, Phrase) and Markup not in _kinds(cell):
        # A set in pieces has a line for each.
        lines = [part for part in cell.parts if isinstance(part, Numeric)]
    if len(lines) < 2:
        return escaped(cell)
    inside = r"\\".join(map(escaped, lines))
    return rf"\begin{{tabular}}[{place}]{{@{{}}{side}@{{}}}}{inside}\end{{tabular}}"


def _heads(row: Row, count: int) -> list[str]:
    cells, rules, start = [], "", 1
    for cell, size in row.spans(count):
        head = _stacked(cell, _HEAD * size, place="b")
        cells.append(rf"\multicolumn{{{size}}}{{c}}{{{head}}}" if size > 1 else head)
        if row.kind == "span" and cell:
            rules += rf"\cmidrule(lr){{{start}-{start + size - 1}}}"
        start += size
    return [" & ".join(cells) + r" \\", *filter(None, [rules])]


def tabular(rows: Sequence[Row], count: int, align: str) -> str:
    body = [row.cells for row in rows if row.kind == "body"]
    cells = [
        [_stacked(entries[0], _LABEL, "l") if align == "." else escaped(entries[0])]
        for entries in body
    ]
    widths = []
    for column in range(1, count):
        entries = [cells[column] for cells in body]
        shown, width = _at_the_point(entries) if align == "." else (list(map(escaped, entries)), 0)
        widths.append(width)
        for line, cell in zip(cells, shown, strict=True):
            line.append(cell)
    lines = [rf"\begin{{tabular}}{{l{align.replace('.', 'c') * (count - 1)}}}", r"\toprule"]
    if any(widths):
        # A row of no height, which leaves each column room for what hangs from its numbers.
        lines.append(r"\omit" + "".join(rf"&\omit\hskip{w + 1:.1f}em" for w in widths) + r"\cr")
    remaining = iter(cells)
    for row in rows:
        lines += [r"\midrule"] if row.rule else []
        if row.kind == "body":
            lines.append(" & ".join(next(remaining)) + r" \\")
        elif row.kind == "title":
            lines.append(rf"\multicolumn{{{count}}}{{l}}{{\itshape {escaped(row.cells[0])}}} \\")
        else:
            lines += _heads(row, count)
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def fitted(table: str) -> str:
    """A tabular in the largest type at which it fits the line. It leaves its width in a macro."""
    measure = r"\sbox0{\npivtable}"
    return "\n".join(
        [
            r"\begingroup\def\npivtable{%",
            table + "}%",
            r"\setlength{\tabcolsep}{4pt}" + measure + "%",
            *(
                rf"\ifdim\wd0>\linewidth{size}\setlength{{\tabcolsep}}{{3pt}}{measure}\fi"
                for size in _SMALLER
            ),
            r"\ifdim\wd0>\linewidth\ifdefined\resizebox"
            rf"\sbox0{{\resizebox{{\linewidth}}{{!}}{{\npivtable}}}}\else\tiny{measure}\fi\fi",
            r"\xdef\npivwidth{\the\wd0}\usebox0\par\endgroup",
        ]
    )


def page(title: str, tables: Sequence[str], notes: Sequence[str], caption: str, label: str) -> str:
    """Centred tables with their notes, which are a float if they have a caption or a label."""
    floats = bool(caption or label)
    lines = [r"\begin{table}[htbp]", r"\centering"] if floats else [r"\begin{center}"]
    if floats:
        lines.append(rf"\caption{{{escaped(caption)}}}" + (rf"\label{{{label}}}" if label else ""))
        lines.append(r"\smallskip")
    if title:
        lines.append(rf"\textbf{{{escaped(title)}}}\par\nopagebreak\smallskip")
    lines.append("\n\\smallskip\n".join(map(fitted, tables)))
    if notes:
        # Under one table the notes are a paragraph as wide as it, if that is wide enough to read.
        width = r"\ifdim\npivwidth>0.6\linewidth\npivwidth\else0.6\linewidth\fi"
        width, gap = (width, "\n") if len(tables) == 1 else (r"\linewidth", "\\par\n")
        lines.append(rf"\smallskip\parbox{{{width}}}{{\footnotesize\raggedright")
        # A star or a dagger stays on the line of what it means.
        tied = re.sub(r"(\$\^\{[^{}]+\}\$) ", r"\1~", gap.join(map(escaped, notes)))
        lines.append(tied + r"\par}")
    return "\n".join([*lines, r"\end{table}" if floats else r"\end{center}"])
