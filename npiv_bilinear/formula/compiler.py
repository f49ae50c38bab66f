"""The controlled environment: what each name in a factor's code means."""

from __future__ import annotations

import ast
import builtins
import copy
import operator
import types
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import patsy

from ..errors import DataError, FormulaError
from .columns import Names
from .expressions import Call, Constant, Derived, Node, Transform, Variable
from .factors import Factor
from .transforms import DEFAULTS, SIEVES, transform_class


def _counted(value: Any) -> Any:
    """True + True is 2 to an economist, and True to NumPy."""
    return value * 1 if getattr(value, "dtype", None) == np.dtype(bool) else value


def _add(left: Any, right: Any) -> Any:
    return _counted(left) + right


def _subtract(left: Any, right: Any) -> Any:
    return _counted(left) - right


def _negative(value: Any) -> Any:
    return -_counted(value)


def _logical(value: Any) -> Any:
    """A dummy as True and False, since columns of integers arrive as floats."""
    if np.asarray(value).dtype != bool and not np.isin(value, (0, 1)).all():
        raise DataError("&, | and ~ take comparisons in parentheses, or columns of 0 and 1.")
    return value != 0


def _and(left: Any, right: Any) -> Any:
    return _logical(left) & _logical(right)


def _or(left: Any, right: Any) -> Any:
    return _logical(left) | _logical(right)


def _not(value: Any) -> Any:
    return ~_logical(value)


def _listed(*items: Any) -> list[Any]:
    return list(items)


def _tupled(*items: Any) -> tuple[Any, ...]:
    return items


_OPERATORS: dict[type, Any] = {
    ast.Add: _add,
    ast.Sub: _subtract,
    ast.USub: _negative,
    ast.UAdd: operator.pos,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: _and,
    ast.BitOr: _or,
    ast.Invert: _not,
    ast.MatMult: operator.matmul,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ROWWISE = (np.where, np.clip, np.round)
_GAP_WORDS = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num", "isfinite"}


class Compiler:
    """Turns the code of factors into trees.

    A name is a column where it stands as a value, and a function where it is called. So columns
    may be named ``C``, ``np`` or ``spline``. Other names are the caller's, and are read once.
    """

    def __init__(self, names: Names, namespace: Mapping[str, Any]) -> None:
        self.names, self.namespace = names, namespace
        self.derived: dict[str, Derived] = {}
        # Python normalises identifiers, so "µ" in the code is not "µ" in the header.
        self._spellings = {unicodedata.normalize("NFKC", name): name for name in names}
        self._exact = self._within_derived = False

    def factor(self, code: str) -> Factor:
        try:
            tree = ast.parse(code.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise FormulaError(
                f'{code} cannot be read. Join terms with +, and quote an unusual name as Q("name").'
            ) from None
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            power = code.replace("^", "**").replace(" ** ", "**")
            power = power if power.startswith("I(") else f"I({power})"
            raise FormulaError(f"^ is not a power in Python. Write {power}.")
        self._exact = self._calls(tree) == "C"
        if isinstance(tree, ast.Call) and self._exact:
            factor = self._category(code, tree)
        else:
            factor = Factor(code, self._compile(tree))
        if not factor.node.columns:
            raise DataError(self.names.missing(code) + " A term must read a column of the data.")
        return factor

    def _category(self, code: str, call: ast.Call) -> Factor:
        given = dict(zip(("data", "contrast", "levels"), call.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        if "data" not in given or len(call.args) > 3 or set(given) - {"data", "contrast", "levels"}:
            raise FormulaError("C takes one column, and then contrast= and levels=.")
        options = {name: self._compile(tree) for name, tree in given.items()}
        return Factor(code, options.pop("data"), forced=True, options=options)

    def _calls(self, tree: ast.AST) -> str | None:
        """The name of the function that `tree` calls, if it is one that the package defines."""
        if not isinstance(tree, ast.Call):
            return None
        if isinstance(tree.func, ast.Name) and tree.func.id in ("C", "I", "Q", *SIEVES):
            return tree.func.id
        if isinstance(tree.func, ast.Attribute) and not self._reads(tree.func):
            function = self._constant(tree.func).value
            return next((n for n in "CIQ" if function is getattr(patsy.builtins, n)), None)
        return None

    def _column(self, tree: ast.AST) -> str | None:
        if isinstance(tree, ast.Name):
            return tree.id if tree.id in self.names else self._spellings.get(tree.id)
        if isinstance(tree, ast.Call) and self._calls(tree) == "Q":
            if len(tree.args) != 1 or self._reads(tree.args[0]):
                raise FormulaError('Q takes the name of one column, in quotes: Q("my column").')
            name = str(self._constant(tree.args[0]).value)
            self.names.place(name)
            return name
        return None

    def _reads(self, tree: ast.AST) -> bool:
        """Whether `tree` reads any column."""
        if self._column(tree) is not None:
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

    def _lookup(self, name: str, *default: Any) -> Any:
        if name in self.namespace:
            found = self.namespace[name]
            usable = callable(found) or isinstance(found, types.ModuleType)
            if usable or name not in DEFAULTS:
                return found
        return DEFAULTS[name] if name in DEFAULTS else getattr(builtins, name, *default)

    def _constant(self, tree: Any) -> Constant:
        code = ast.unparse(tree)
        absent, scope = object(), {}
        for name in (node.id for node in ast.walk(tree) if isinstance(node, ast.Name)):
            if (found := self._lookup(name, absent)) is not absent:
                scope[name] = found
        try:
            value = eval(
                compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval"), scope
            )
        except NameError as error:
            raise DataError(self.names.missing(str(error.name))) from None
        except Exception as error:
            raise FormulaError(f"{code} cannot be evaluated: {error!r}.") from error
        return Constant(code, copy.copy(value) if hasattr(value, "__len__") else value)

    def _function(self, call: ast.Call) -> Any:
        if isinstance(call.func, ast.Name) and self._lookup(call.func.id, None) is None:
            raise FormulaError(
                f"The function {call.func.id} is not defined. Define or import it before the call."
            )
        return self._constant(call.func).value

    def _compile(self, tree: Any) -> Node:
        code = ast.unparse(tree)
        if (name := self._column(tree)) is not None:
            return Variable(code if isinstance(tree, ast.Name) else name, name, self._exact)
        own = self._calls(tree)
        if own == "I" and len(tree.args) == 1 and not tree.keywords:
            return self._compile(tree.args[0])
        if own in ("C", "I"):
            raise FormulaError(f"{code} is misplaced: I takes one expression, and C stands alone.")
        if own is None and not self._reads(tree):
            return self._constant(tree)
        function, arguments, keywords, rowwise = self._parts(tree, own)
        stateful = own is not None or transform_class(function)
        if not (rowwise or stateful or self._within_derived or self._has_transform(tree)):
            return self._derive(code, tree)
        exact, self._exact = self._exact, self._exact and not stateful
        nodes = [self._compile(argument) for argument in arguments]
        named = {str(keyword.arg): self._compile(keyword.value) for keyword in keywords}
        self._exact = exact
        if stateful:
            return Transform(code, transform_class(function) or function, nodes, named)
        if rowwise and not self._within_derived:
            for node in nodes:
                if isinstance(node, Constant) and np.ndim(node.value):
                    raise DataError(
                        f"{node.code} is an array outside the data, so its rows cannot be matched. "
                        "Make it a column of the data."
                    )
        return Call(code, function, nodes, named)

    def _parts(self, tree: Any, own: str | None) -> tuple[Any, list[Any], list[ast.keyword], bool]:
        """The function that `tree` applies, its arguments, and whether it works row by row."""
        if isinstance(tree, ast.Call):
            if own is not None:
                return SIEVES[own], tree.args, tree.keywords, False
            if not isinstance(tree.func, ast.Name) and self._reads(tree.func):
                return operator.call, [tree.func, *tree.args], tree.keywords, False
            function = self._function(tree)
            known = isinstance(function, np.ufunc) and function.signature is None
            rowwise = known or any(function is other for other in _ROWWISE)
            rowwise = rowwise and function.__name__ not in _GAP_WORDS and not _has_text(tree)
            return function, tree.args, tree.keywords, rowwise and not _handles_gaps(tree)
        if isinstance(tree, ast.Attribute):
            return getattr, [tree.value, ast.Constant(tree.attr)], [], False
        if isinstance(tree, ast.Subscript):
            return operator.getitem, [tree.value, tree.slice], [], False
        if isinstance(tree, ast.List | ast.Tuple):
            return _listed if isinstance(tree, ast.List) else _tupled, tree.elts, [], False
        kind: type | None = None
        operands = []
        if isinstance(tree, ast.BinOp):
            kind, operands = type(tree.op), [tree.left, tree.right]
        elif isinstance(tree, ast.UnaryOp):
            kind, operands = type(tree.op), [tree.operand]
        elif isinstance(tree, ast.Compare) and len(tree.ops) == 1:
            kind, operands = type(tree.ops[0]), [tree.left, *tree.comparators]
        if kind not in _OPERATORS:
            raise FormulaError(
                f"{ast.unparse(tree)} does not work on whole columns. Use & and | between "
                "comparisons in parentheses, np.where, or .isin([...])."
            )
        constants = [self._constant(part).value for part in operands if not self._reads(part)]
        numeric = all(np.asarray(value).dtype.kind in "biuf" for value in constants)
        return _OPERATORS[kind], operands, [], numeric and kind is not ast.MatMult

    def _has_transform(self, tree: ast.AST) -> bool:
        return any(
            self._calls(call) in SIEVES
            or (not self._reads(call.func) and transform_class(self._function(call)))
            for call in ast.walk(tree)
            if isinstance(call, ast.Call) and self._calls(call) not in ("C", "I", "Q")
        )

    def _derive(self, code: str, tree: ast.AST) -> Derived:
        key = f"<{'exact ' * self._exact}{code}>"
        if key not in self.derived:
            self._within_derived = True
            source = self._compile(tree)
            self._within_derived = False
            self.derived[key] = Derived(code, key, self._exact, source, _handles_gaps(tree))
        return self.derived[key]


def _has_text(call: ast.Call) -> bool:
    return any(isinstance(a, ast.Constant) and isinstance(a.value, str) for a in call.args)


def _handles_gaps(tree: ast.AST) -> bool:
    return any(getattr(n, "attr", getattr(n, "id", None)) in _GAP_WORDS for n in ast.walk(tree))
