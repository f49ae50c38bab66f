"""Read ``y ~ controls + [endogenous ~ instruments]`` into lists of terms."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from tokenize import TokenError
from typing import Any

from patsy import PatsyError
from patsy.desc import Evaluator, IntermediateExpr
from patsy.origin import Origin
from patsy.parse_formula import parse_formula

from ..bases.limits import MOST_COLUMNS, check_columns
from ..errors import FormulaError

# A term is a product of factors, each known by its code.
Term = tuple[str, ...]
Span = tuple[int, int]

_TOKEN = re.compile(
    r"""  "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | \w+ | \S  """, re.VERBOSE | re.DOTALL
)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_FORM = "y ~ controls + [endogenous ~ instruments]"


@dataclass(frozen=True)
class Formula:
    """A parsed formula. `spans` says where each factor stands in `text`.

    The `other_outcomes` get a column too, so that their fits can share the moments.
    """

    text: str
    outcome: str | None
    intercept: bool
    controls: tuple[Term, ...]
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]
    spans: Mapping[str, Span] = field(default_factory=dict)
    other_outcomes: tuple[str, ...] = ()

    @property
    def outcomes(self) -> tuple[str, ...]:
        return (self.outcome, *self.other_outcomes) if self.outcome else ()

    def with_outcomes(self, codes: Sequence[str]) -> Formula:
        """The formula for some of its `outcomes`. Its text has only the first."""
        tilde = next(t.start() for t, depth in _tokens(self.text) if t.group() == "~" and not depth)
        shift = len(codes[0]) + 1 - tilde
        spans = {code: (a + shift, b + shift) for code, (a, b) in self.spans.items() if a > tilde}
        text = f"{codes[0]} {self.text[tilde:]}"
        return replace(
            self, text=text, outcome=codes[0], other_outcomes=tuple(codes[1:]), spans=spans
        )

    def pointer(self, code: str) -> str:
        """Two lines that underline a factor, to end a message with."""
        return _pointer(self.text, self.spans[code]) if code in self.spans else ""

    def expanded(self, several: Callable[[str], list[str]]) -> Formula:
        """The formula with a term for each factor, where one stands for `several`."""
        sides = self.controls, self.endogenous, self.instruments
        factors = {code: several(code) or [code] for code in codes_in(*sides)}
        controls, endogenous, instruments = (
            tuple(new for term in side for new in itertools.product(*(factors[c] for c in term)))
            for side in sides
        )
        return replace(self, controls=controls, endogenous=endogenous, instruments=instruments)

    def renamed(self, codes: Mapping[str, str]) -> Formula:
        """The formula with some factors replaced."""

        def terms(old: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple(dict.fromkeys(tuple(codes.get(c, c) for c in term) for term in old))

        def side(old: tuple[Term, ...]) -> list[str]:
            return [":".join(term) for term in terms(old)]

        brackets = f"[{' + '.join(side(self.endogenous))} ~ {' + '.join(side(self.instruments))}]"
        right = " + ".join([*([] if self.intercept else ["0"]), *side(self.controls), brackets])
        return replace(
            self,
            text=f"{self.outcome or ''} ~ {right}",
            endogenous=terms(self.endogenous),
            instruments=terms(self.instruments),
            spans={},
        )


def codes_in(*sides: tuple[Term, ...]) -> list[str]:
    """The distinct factors of some lists of terms."""
    return list(dict.fromkeys(code for side in sides for term in side for code in term))


def _pointer(text: str, span: Span) -> str:
    line = re.sub(r"\s", " ", text)
    return f"\n    {line}\n    {' ' * span[0]}{'^' * max(span[1] - span[0], 1)}"


def _error(text: str, span: Span, message: str) -> FormulaError:
    return FormulaError(message + _pointer(text, span))


def _tokens(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each token with its depth of nesting. A bracket counts as outside itself."""
    opened: list[re.Match[str]] = []
    for token in _TOKEN.finditer(text):
        word = token.group()
        if word in ("'", '"'):
            raise _error(text, token.span(), "This quotation mark is never closed.")
        if word == "#" or word == "`" or not word.isprintable():
            raise _error(
                text,
                token.span(),
                f'{word!r} cannot stand in a formula. Quote an unusual name as Q("name").',
            )
        if word in ")]}" and (not opened or _CLOSING[opened.pop().group()] != word):
            raise _error(text, token.span(), f"This {word!r} closes nothing. Check the brackets.")
        yield token, len(opened)
        if word in _CLOSING:
            opened.append(token)
    if opened:
        raise _error(text, opened[-1].span(), f"This {opened[-1].group()!r} is never closed.")


def _split(text: str, has_brackets: bool) -> tuple[Span, list[Span], list[Span]]:
    """Where the outcome, the controls, the endogenous terms and the instruments stand."""
    tokens = list(_tokens(text))
    top = [token for token, depth in tokens if depth == 0]
    words = [token.group() for token in top]
    if words.count("~") != 1:
        raise FormulaError(f"A formula has one ~ outside the brackets: {_FORM}. Got {text!r}.")
    tilde = words.index("~")
    if "|" in words:
        raise _error(
            text,
            top[words.index("|")].span(),
            f"| has no meaning here. Write {_FORM}, and give fixed effects as absorb=.",
        )
    starts = [i for i in range(tilde + 1, len(top)) if words[i] == "[" and words[i - 1] in "~+-*:/"]
    if not (starts or has_brackets):
        return (0, top[tilde].start()), [(top[tilde].end(), len(text))], []
    if not has_brackets:
        raise _error(text, top[starts[0]].span(), "OLS takes no brackets. For IV, use nb.NPIV.")
    if not starts:
        raise FormulaError(
            f"The formula has no brackets. Write {_FORM}, not {text!r}. For a regression with no "
            "instruments, use nb.OLS."
        )
    if len(starts) > 1:
        raise _error(
            text,
            top[starts[1]].span(),
            "A formula has one pair of brackets. Join them, as in [x1 + x2 ~ z1 + z2].",
        )
    at = starts[0]
    left, right = top[at].start(), top[at + 1].end()
    if words[at - 1] not in "~+" or words[at + 2 : at + 3] not in ([], ["+"], ["-"]):
        raise _error(
            text,
            (left, right),
            "The brackets can only be added to the controls. Put interactions inside them, as in "
            "[x + x:w ~ z + z:w].",
        )
    inner = [
        t for t, depth in tokens if t.group() == "~" and depth == 1 and left < t.start() < right
    ]
    if len(inner) != 1:
        raise _error(text, (left, right), "The brackets hold one ~: [endogenous ~ instruments].")
    before = top[at - 1].start() if words[at - 1] == "+" else left
    controls = [(top[tilde].end(), before), (right, len(text))]
    brackets = [(left + 1, inner[0].start()), (inner[0].end(), right - 1)]
    return (0, top[tilde].start()), controls, brackets


def _is_sum(tree: Any) -> bool:
    """Whether it adds something that has no say over the intercept."""
    return tree.type == "+" and len(tree.args) == 2 and _is_plain(tree.args[1])


def _is_plain(tree: Any) -> bool:
    is_product = tree.type in (":", "*", "/") and all(map(_is_plain, tree.args))
    return is_product or tree.type == "PYTHON_EXPR"


class _Reader(Evaluator):
    """patsy's term algebra, less the operations that silently do nothing."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text, self.spans, self._seen = text, dict[str, Span](), dict[int, Any]()
        self._offset = 0

    def _span(self, origin: Origin) -> Span:
        return self._offset + origin.start, self._offset + origin.end

    def eval(self, tree: Any, require_evalexpr: bool = True) -> Any:
        if tree.type == "NUMBER" and tree.token.extra.isidentifier():
            tree.type = "PYTHON_EXPR"  # patsy takes inf and nan for numbers.
        if id(tree) not in self._seen and _is_sum(tree):
            self._add_up(tree)
        if id(tree) not in self._seen:
            if tree.type in ("**", "*", ":", "-") and len(tree.args) == 2:
                self._check(tree)
            self._seen[id(tree)] = tree, super().eval(tree, require_evalexpr)
        return self._seen[id(tree)][1]

    def _add_up(self, tree: Any) -> None:
        """Take a run of added terms at once: patsy would recurse, and copy the list, for each."""
        start, added = tree, list[Any]()
        while _is_sum(start):
            start, last = start.args
            added[:0] = self.eval(last).terms
        head = self.eval(start)
        intercept = head.intercept, head.intercept_origin, head.intercept_removed
        self._seen[id(tree)] = tree, IntermediateExpr(*intercept, [*head.terms, *added])

    def _check(self, tree: Any) -> None:
        span = self._span(tree.origin)
        written, left = self.text[slice(*span)], self.eval(tree.args[0]).terms
        if tree.type == "**":
            idle = len(left) == 1
            power = tree.args[1].token.extra if tree.args[1].token else ""
            if (
                str(power).isdecimal()
                and len(left) ** min(int(power), len(left)) > MOST_COLUMNS**1.5
            ):
                check_columns(written, len(left) ** min(int(power), len(left)), "Lower the power.")
        elif tree.type == "-":
            removed = self.eval(tree.args[1]).terms
            idle = bool(removed) and not set(removed) & set(left)
        else:
            right = self.eval(tree.args[1]).terms
            idle = len(left) == 1 and left == right
            check_columns(written, len(left) * len(right), "Use fewer interactions.")
        if idle:
            raise _error(
                self.text,
                span,
                f"In a formula, {tree.type} combines terms, and here it would do nothing. For "
                f"arithmetic, write I({written.replace(':', '*')}).",
            )

    def side(self, spans: list[Span]) -> Any:
        """The terms that stand in `spans`, or None if nothing does."""
        letters = [" "] * len(self.text)
        for start, end in spans:
            letters[start:end] = re.sub(r"\s", " ", self.text[start:end])
        if not (code := "".join(letters)).strip():
            return None
        self._offset = len(code) - len(code.lstrip())
        try:
            expression = self.eval(parse_formula(code.strip()).args[-1])
        except PatsyError as error:
            span = self._span(error.origin) if error.origin else spans[0]
            message = f"The formula cannot be read: {error.message}. Arithmetic goes inside I(...)."
            raise _error(self.text, span, message) from None
        except (SyntaxError, AssertionError, LookupError, RecursionError, TokenError) as error:
            raise _error(self.text, spans[0], f"The formula cannot be read: {error}.") from None
        for term in expression.terms:
            for factor in term.factors:
                self.spans.setdefault(factor.code, self._span(factor.origin))
        return expression

    def terms(self, span: Span, what: str) -> tuple[Term, ...]:
        """The terms of a side that has no say over the intercept."""
        expression = self.side([span])
        if expression is not None and expression.intercept_removed:
            raise _error(self.text, span, "Remove the intercept among the controls: y ~ 0 + ...")
        if expression is None or not expression.terms:
            raise _error(self.text, span, f"The formula has no {what}. Write {_FORM}.")
        return _terms(expression)


def _terms(expression: Any) -> tuple[Term, ...]:
    return tuple(tuple(factor.code for factor in term.factors) for term in expression.terms)


def _text(text: Any, what: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a string, not {type(text).__name__}.")
    return text


def parse(text: str, has_brackets: bool = True) -> Formula:
    """Parse a whole formula. That of a regression has no brackets."""
    return _parse(_text(text, "The formula"), has_brackets)


@lru_cache(maxsize=256)
def _parse(text: str, has_brackets: bool) -> Formula:
    left, outside, brackets = _split(text, has_brackets)
    reader, outcomes = _Reader(text), list[str]()
    if (left_side := reader.side([left])) is not None:
        operators = [
            t.group() for t, depth in _tokens(text[: left[1]]) if not depth and t.group() in "+-*/:"
        ]
        outcomes = [term[0] for term in _terms(left_side)]
        if operators != ["+"] * (len(outcomes) - 1) or not outcomes:
            written = text[: left[1]].strip()
            raise _error(
                text,
                left,
                f"Distinct outcomes are joined by +. For arithmetic, write I({written}).",
            )
    controls = reader.side(outside)
    if controls is None and not has_brackets:
        raise FormulaError(
            f"The formula has nothing after its ~: {text!r}. For a mean, write y ~ 1."
        )
    endogenous, instruments = [*map(reader.terms, brackets, ["endogenous term", "instrument"])] or [
        (),
        (),
    ]
    return Formula(
        text,
        outcomes[0] if outcomes else None,
        controls is None or not controls.intercept_removed,
        () if controls is None else _terms(controls),
        endogenous,
        instruments,
        reader.spans,
        tuple(outcomes[1:]),
    )


def parse_residuals(text: str) -> Formula:
    """Parse ``regressor terms ~ instrument terms``, where either side may be empty."""
    tokens = _tokens(_text(text, "residuals"))
    tildes = [token for token, depth in tokens if token.group() == "~" and not depth]
    if len(tildes) != 1:
        raise FormulaError(f"Write residuals as 'terms in X ~ terms in Z', not {text!r}.")
    reader = _Reader(text)
    sides = [reader.side([span]) for span in ((0, tildes[0].start()), (tildes[0].end(), len(text)))]
    left, right = (() if side is None else _terms(side) for side in sides)
    return Formula(text, None, True, (), left, right, reader.spans)
