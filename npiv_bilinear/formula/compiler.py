"""From the code of a factor to its tree: what each name means, and which rule each call has."""

from __future__ import annotations

import ast
import builtins
import copy
import types
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import patsy

from ..bases.transforms import DEFAULTS, SIEVES, transform_class
from ..errors import DataError, FormulaError
from ..inputs.tables import DataTable
from . import lags, rules
from .expressions import Call, Category, Column, Constant, Node, Transform, nodes_in
from .factors import Factor, written
from .rules import Gaps, Reads, Rule

_CONTAINERS = ast.List | ast.Tuple | ast.Dict | ast.Slice | ast.Starred


@dataclass(frozen=True)
class Template:
    """Code such as ``_0.groupby([_1, _2]).shift(_3)``, as a function of its numbered parts."""

    source: str

    def __call__(self, *parts: Any) -> Any:
        return eval(_compiled(self.source), {f"_{i}": part for i, part in enumerate(parts)})


@lru_cache(maxsize=1024)
def _compiled(source: str) -> types.CodeType:
    return compile(source, "<formula>", "eval")


class Compiler:
    """Turns the code of factors into trees.

    A name is a column where it stands as a value, and a function where it is called. So columns
    may be named ``C``, ``np`` or ``spline``. Other names are the caller's, and are read once.
    """

    def __init__(self, table: DataTable, namespace: Mapping[str, Any]) -> None:
        self.table, self.namespace = table, namespace
        self._columns: dict[str, Column] = {}
        self._nodes: dict[str, Node] = {}
        # Python normalises identifiers, so "µ" in the code is not "µ" in the header.
        self._spellings = {unicodedata.normalize("NFKC", name): name for name in table}

    def column(self, name: str) -> Column:
        self.table.place(name)
        return self._columns.setdefault(name, Column(name))

    def several_lags(self, code: str) -> list[str]:
        """A lag with a list of periods stands for one factor for each. Empty for any other code."""
        with suppress(SyntaxError, UnicodeError, RecursionError):
            tree: Any = code.startswith("lag") and ast.parse(code, mode="eval").body
            if self._is_lag(tree) and np.ndim(periods := self._periods(tree)):
                return [lags.written_with(tree, count) for count in periods]
        return []

    def factor(self, code: str) -> Factor:
        try:
            factor = self._factor(code, ast.parse(code.strip(), mode="eval").body)
        except RecursionError:
            raise FormulaError("This term is nested too deeply. Store it as a column.") from None
        except (SyntaxError, UnicodeError):
            raise FormulaError(
                f'{code} cannot be read. Join terms with +, and quote an unusual name as Q("name").'
            ) from None
        if not factor.columns:
            raise DataError(self.table.no_column(code) + " A term must read a column of the data.")
        return factor

    def _factor(self, code: str, tree: Any) -> Factor:
        if "^" in code and any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            power = code.replace("^", "**").replace(" ** ", "**")
            power = power if power.startswith("I(") else f"I({power})"
            raise FormulaError(f"^ is not a power in Python. Write {power}.")
        if self._builtin(tree) != "C":
            return Factor(code, self._node(tree))
        given = dict(zip(("data", "contrast", "levels"), tree.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in tree.keywords}
        if "data" not in given or len(tree.args) > 3 or set(given) - {"data", "contrast", "levels"}:
            raise FormulaError("C takes one column, and then contrast= and levels=.")
        options = {name: self._node(option) for name, option in given.items()}
        return Factor(code, options.pop("data"), forced=True, options=options)

    # What names mean

    def _builtin(self, tree: ast.AST) -> str:
        """The name of the function that `tree` calls, if the package defines it; else empty."""
        if not isinstance(tree, ast.Call):
            return ""
        if isinstance(tree.func, ast.Name) and tree.func.id in ("C", "I", "Q", *SIEVES):
            return tree.func.id
        if isinstance(tree.func, ast.Attribute) and not self._reads(tree.func):
            function = self._constant(tree.func).value
            return next((name for name in "CIQ" if function is getattr(patsy.builtins, name)), "")
        return ""

    def _is_lag(self, tree: Any) -> bool:
        """The caller's own function of that name comes first."""
        is_named = isinstance(tree, ast.Call) and getattr(tree.func, "id", "") == "lag"
        return is_named and not callable(self.namespace.get("lag"))

    def _named_column(self, tree: Any) -> Column | None:
        if isinstance(tree, ast.Name):
            name = tree.id if tree.id in self.table else self._spellings.get(tree.id)
            return None if name is None else self.column(name)
        if self._builtin(tree) != "Q":
            return None
        if len(tree.args) != 1 or self._reads(tree.args[0]):
            raise FormulaError('Q takes the name of one column, in quotes: Q("my column").')
        return self.column(str(self._constant(tree.args[0]).value))

    def _reads(self, tree: ast.AST) -> bool:
        """Whether `tree` reads any column."""
        if self._named_column(tree) is not None:
            return True
        if isinstance(tree, ast.Lambda):
            return False
        parts = list(ast.iter_child_nodes(tree))
        if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name):
            parts.remove(tree.func)
        if isinstance(tree, ast.Attribute) and isinstance(tree.value, ast.Name):
            owner = self._lookup(tree.value.id, None)
            if isinstance(owner, types.ModuleType) and hasattr(owner, tree.attr):
                return False
        return any(self._reads(part) for part in parts)

    def _lookup(self, name: str, default: Any) -> Any:
        if name in self.namespace:
            value = self.namespace[name]
            usable = callable(value) or isinstance(value, types.ModuleType)
            if usable or name not in DEFAULTS:
                return value
        return DEFAULTS[name] if name in DEFAULTS else getattr(builtins, name, default)

    def _constant(self, tree: Any) -> Constant:
        code = ast.unparse(tree)
        absent, scope = object(), {}
        for name in (node.id for node in ast.walk(tree) if isinstance(node, ast.Name)):
            if (bound := self._lookup(name, absent)) is not absent:
                scope[name] = bound
        try:
            value = eval(compile(ast.Expression(tree), "<formula>", "eval"), scope)
        except NameError as error:
            raise DataError(self.table.no_column(str(error.name))) from None
        except Exception as error:
            raise FormulaError(f"{code} cannot be evaluated: {error!r}.") from error
        return Constant(code, copy.copy(value) if hasattr(value, "__len__") else value)

    # Trees

    def _node(self, tree: Any) -> Node:
        if (column := self._named_column(tree)) is not None:
            return column
        code = ast.unparse(tree)
        if code not in self._nodes:
            self._nodes[code] = self._new_node(code, tree)
        return self._nodes[code]

    def _new_node(self, code: str, tree: Any) -> Node:
        builtin = self._builtin(tree)
        if builtin == "I" and len(tree.args) == 1 and not tree.keywords:
            return self._node(tree.args[0])
        if builtin in ("C", "I"):
            raise FormulaError(f"{code} is misplaced: I takes one expression, and C stands alone.")
        if builtin:
            return self._transform(code, SIEVES[builtin], tree)
        if self._is_lag(tree):
            return self._lag(tree)
        if not self._reads(tree):
            return self._constant(tree)
        if isinstance(tree, ast.Call) and (
            isinstance(tree.func, ast.Name) or not self._reads(tree.func)
        ):
            return self._function(code, tree)
        if isinstance(tree, ast.Call | ast.Attribute | ast.Subscript | ast.List | ast.Tuple):
            return self._method(code, tree)
        return self._operator(code, tree)

    def _transform(self, code: str, kind: type, call: ast.Call) -> Transform:
        keywords = {str(keyword.arg): self._node(keyword.value) for keyword in call.keywords}
        compiled = self._variable_of_smooth if kind is SIEVES["smooth"] else self._node
        return Transform(code, kind, list(map(compiled, call.args)), keywords)

    def _variable_of_smooth(self, tree: Any) -> Node:
        if self._builtin(tree) == "C" and len(tree.args) == 1 and not tree.keywords:
            return Category(ast.unparse(tree), self._node(tree.args[0]))
        return self._node(tree)

    def _periods(self, call: ast.Call) -> Any:
        """The number of periods of a lag, or the list of them."""
        tree = lags.arguments_of(call)["periods"]
        # A column has no say here, so it does not hide the caller's setting of the same name.
        periods = np.asarray(self._constant(tree).value)
        if periods.dtype.kind not in "iu" or periods.ndim > 1:
            raise FormulaError(
                f"lag takes a whole number of periods or a list of them, not {ast.unparse(tree)}."
            )
        return periods.tolist()

    def _lag_columns(self, tree: Any) -> list[Node]:
        """An argument of a lag: a column or its name in quotes, or a list of those."""
        if isinstance(tree, ast.List | ast.Tuple):
            return [node for part in tree.elts for node in self._lag_columns(part)]
        node = self._node(tree)
        if not isinstance(node, Constant):
            return [node]
        if isinstance(node.value, str):
            return [self.column(name) for name in self.table.crossed(node.value)]
        if node.value is None:
            return []
        raise FormulaError(f"lag takes columns of the data, and {node.code} is none.")

    def _lag(self, call: ast.Call) -> Node:
        given, periods = lags.arguments_of(call), self._periods(call)
        x, time, by = (
            self._lag_columns(given[name]) if name in given else [] for name in ("x", "time", "by")
        )
        if np.ndim(periods) or len(x) != 1 or len(time) > 1:
            raise FormulaError(
                "lag takes one variable and one time. A list of periods works only where the lag "
                "is a factor by itself, so move other functions inside it: lag(np.log(x), [1, 2])."
            )
        if not periods:
            return x[0]
        # However it is spelt, one lag is one variable.
        options = [f", time={written(node)}" for node in time]
        if units := ", ".join(map(written, by)):
            options.append(f", by={units}" if len(by) == 1 else f", by=[{units}]")
        code = f"lag({written(x[0])}, {periods}{''.join(options)})"
        settings = [Constant(str(periods), periods), *(time or [Constant("None", None)])]
        return self._nodes.setdefault(
            code, Call(code, lags.source_rows, [*x, *settings, *by], rules.LAG)
        )

    def _operator(self, code: str, tree: Any) -> Call:
        sign, operands = tree, []
        if isinstance(tree, ast.BinOp):
            sign, operands = tree.op, [tree.left, tree.right]
        elif isinstance(tree, ast.UnaryOp):
            sign, operands = tree.op, [tree.operand]
        elif isinstance(tree, ast.Compare) and len(tree.ops) == 1:
            sign, operands = tree.ops[0], [tree.left, *tree.comparators]
        if type(sign) not in rules.OPERATORS:
            raise FormulaError(
                f"{code} does not work on whole columns. Use & and | between comparisons in "
                "parentheses, np.where, or .isin([...])."
            )
        function, rule = rules.OPERATORS[type(sign)]
        arguments = [self._node(operand) for operand in operands]
        if _asks_about_gaps(function, rule, arguments):
            rule = rules.GAP_TEST
        return Call(code, function, arguments, rule)

    def _function(self, code: str, call: ast.Call) -> Node:
        if isinstance(call.func, ast.Name) and self._lookup(call.func.id, None) is None:
            raise FormulaError(
                f"The function {call.func.id} is not defined. Define or import it before the call."
            )
        function = self._constant(call.func)
        if kind := transform_class(function.value):
            return self._transform(code, kind, call)
        rule = rules.function_rule(function.value)
        if not call.keywords and not any(isinstance(part, _CONTAINERS) for part in call.args):
            return Call(code, function.value, [self._node(part) for part in call.args], rule)
        parts: list[Node] = [function]
        template = self._template_call(ast.Name("_0"), call, parts)
        if rule.gaps is Gaps.CHOSEN or _unpacks(call, rule):
            rule = rules.LOOKUP
        return Call(code, Template(ast.unparse(template)), parts, rule)

    def _method(self, code: str, tree: Any) -> Call:
        parts: list[Node] = []
        path: list[str] = []
        if isinstance(tree, _CONTAINERS):
            template = self._template(tree, parts)
        else:
            template = self._template_chain(tree, parts, path)
        rule = rules.method_rule(path, isinstance(parts[0], Column))
        keywords = {keyword.arg for keyword in getattr(tree, "keywords", ())}
        if keywords & rules.FILLING_KEYWORDS:
            rule = replace(rule, gaps=Gaps.OWN)
        is_plain_choice = len(parts) > 1 and parts[1].columns and keywords <= {"other"}
        if (rule.gaps is Gaps.CHOSEN and not is_plain_choice) or _unpacks(tree, rule):
            rule = rules.LOOKUP
        return Call(code, Template(ast.unparse(template)), parts, rule)

    # Templates: each of these copies some code with its parts numbered, and adds those to `parts`.

    def _template(self, tree: Any, parts: list[Node]) -> Any:
        if isinstance(tree, ast.Starred | ast.Slice) or (
            isinstance(tree, _CONTAINERS) and self._reads(tree)
        ):
            fields = {name: self._template_field(v, parts) for name, v in ast.iter_fields(tree)}
            return type(tree)(**fields)
        parts.append(self._node(tree))
        return ast.Name(f"_{len(parts) - 1}")

    def _template_field(self, field: Any, parts: list[Node]) -> Any:
        if isinstance(field, list):
            return [self._template_field(item, parts) for item in field]
        return self._template(field, parts) if isinstance(field, ast.expr) else field

    def _template_call(self, function: Any, call: ast.Call, parts: list[Node]) -> ast.Call:
        arguments = [self._template(argument, parts) for argument in call.args]
        keywords = [ast.keyword(k.arg, self._template(k.value, parts)) for k in call.keywords]
        return ast.Call(function, arguments, keywords)

    def _template_chain(self, tree: Any, parts: list[Node], path: list[str]) -> Any:
        """One method with the helpers before it, whose names are added to `path`."""
        step = tree.func if isinstance(tree, ast.Call) else tree
        if not isinstance(step, ast.Attribute | ast.Subscript):
            raise FormulaError(f"{ast.unparse(step)} is not a function.")
        before = step.value.func if isinstance(step.value, ast.Call) else step.value
        if (
            isinstance(before, ast.Attribute)
            and before.attr in rules.HELPERS
            and self._reads(before)
        ):
            owner = self._template_chain(step.value, parts, path)
        else:
            owner = self._template(step.value, parts)
        template: ast.expr
        if isinstance(step, ast.Attribute):
            path.append(step.attr)
            template = ast.Attribute(owner, step.attr)
        else:
            path.append("[]")
            template = ast.Subscript(owner, self._template(step.slice, parts))
        return (
            self._template_call(template, tree, parts) if isinstance(tree, ast.Call) else template
        )


def _asks_about_gaps(function: Any, rule: Rule, arguments: list[Node]) -> bool:
    """Whether an operator is like ``w.isna() | (w > 0)`` or ``g == ""``, and so keeps its rows."""
    if function in (rules.both, rules.either):
        return any(isinstance(n, Call) and n.rule == rules.GAP_TEST for n in nodes_in(arguments))
    texts = [n.value for n in arguments if isinstance(n, Constant) and isinstance(n.value, str)]
    return rule == rules.MATCH and any(not text.strip() for text in texts)


def _unpacks(tree: Any, rule: Rule) -> bool:
    """Whether a row-wise call is like ``x.clip(*bounds)``, whose operands the rule cannot see."""
    starred = any(isinstance(argument, ast.Starred) for argument in getattr(tree, "args", ()))
    return starred and rule.reads is Reads.OWN_ROW
