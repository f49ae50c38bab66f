"""Names of terms and columns, known by their meaning: ``x:I(w**2)`` is ``I(w ** 2):x``."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

_TOKEN = re.compile(r"""  "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | .  """, re.VERBOSE | re.DOTALL)
# A level may have any brackets of its own, as an interval does.
_LEVEL = re.compile(r"\[.*?\](?=\s*(?:$|[:+\-*/=,)]))", re.DOTALL)
_WORD = re.compile(r"[^\W\d][\w.]*")
_COLON = re.compile(r"\s*:\s*")


class NamedFactor(NamedTuple):
    """One factor in a name, as it is written, and its level or column in brackets, if any."""

    code: str
    level: str

    @property
    def variable(self) -> str:
        """The code, without a ``C(...)`` around it."""
        tree: Any = _tree(self.code)
        return ast.unparse(tree.args[0]) if _calls(tree, "C") and tree.args else self.code


def _calls(tree: Any, name: str) -> bool:
    return isinstance(tree, ast.Call) and getattr(tree.func, "id", "") == name


def _tree(code: str) -> ast.expr | None:
    try:
        return ast.parse(code.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return None


def _end_of_call(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token.group() == "(") - (token.group() == ")")
        if not depth:
            return token.end()
    return len(text)


def _read(text: str, at: int) -> tuple[list[NamedFactor], int]:
    """The factors of the name that starts `at` some place, and where it ends."""
    factors, end = [], at
    while word := _WORD.match(text, at):
        end = word.end()
        while text.startswith(("(", "."), end):
            method = _WORD.match(text, end + 1) if text[end] == "." else None
            end = method.end() if method else _end_of_call(text, end)
        level = _LEVEL.match(text, end)
        factors.append(NamedFactor(text[at:end], level.group() if level else ""))
        end = level.end() if level else end
        if not (colon := _COLON.match(text, end)):
            break
        at = colon.end()
    return factors, end


def factors_of(name: str) -> list[NamedFactor]:
    """A name that is no code, such as a column's with a blank in it, has only colons."""
    factors, end = _read(name := name.strip(), 0)
    return factors if end == len(name) else [NamedFactor(p, "") for p in _COLON.split(name)]


class _Plain(ast.NodeTransformer):
    """Leaves out what does not change the value: ``I``, ``Q``, ``np.``, and some orders."""

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        node.keywords.sort(key=lambda keyword: str(keyword.arg))
        if len(node.args) == 1 and _calls(node, "I"):
            return node.args[0]
        if len(node.args) == 1 and _calls(node, "Q") and isinstance(node.args[0], ast.Constant):
            return ast.Name(str(node.args[0].value))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        is_module = getattr(node.value, "id", "") in ("np", "numpy", "nb")
        return ast.Name(node.attr) if is_module else self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult):
            node.left, node.right = sorted((node.left, node.right), key=ast.unparse)
        return node


@lru_cache(maxsize=2**14)
def meaning(name: str) -> tuple[tuple[str, str], ...]:
    """What is the same for every spelling of a name."""
    factors = []
    for code, level in factors_of(name):
        tree: Any = _tree(code)
        # The dummy of a level is the same with and without C.
        if level and _calls(tree, "C") and len(tree.args) == 1 and not tree.keywords:
            tree = tree.args[0]
        factors.append((code if tree is None else ast.unparse(_Plain().visit(tree)), level))
    return tuple(sorted(factors))


def spelt_as(name: Any, known: Iterable[str]) -> Any:
    """The one known name that has the meaning of `name`; or else `name` as it is."""
    if not isinstance(name, str) or name in (known := list(known)):
        return name
    matches = {other for other in known if meaning(other) == meaning(name)}
    return matches.pop() if len(matches) == 1 else name


def respelt(text: str, known: Iterable[str]) -> str:
    """Arithmetic on names, with each name spelt as it is known."""
    names = list(known)

    def pieces() -> Iterator[str]:
        at = 0
        while at < len(text):
            exact = max((len(name) for name in names if text.startswith(name, at)), default=0)
            end = max(_read(text, at)[1], at + exact, at + 1)
            yield spelt_as(text[at:end], names)
            at = end

    return "".join(pieces())
