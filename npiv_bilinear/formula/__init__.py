"""From a formula to the columns of a model.

`specification.py`, one level up, runs these steps in order, and fixes the sample after the third.
The first file of each is the one to read, and the others serve it.

1. Split the formula into terms, and terms into factors: `parsing`.
2. Turn the code of each factor into a tree whose nodes carry a rule: `compiler`, `expressions`,
   `rules`, `lags`.
3. Evaluate the trees as pandas would, and see which rows each reads: `evaluation`, `values`,
   `rows`, `rows_read`.
4. Learn levels and knots: `factors`.
5. Code the terms as columns, and give them roles: `terms`, `sources`, `matrix`, `precision`.

`resizing` gives the same formula with other sieves, `constraints` reads restrictions, and `names`
knows a term in any spelling.
"""

from .compiler import Compiler
from .constraints import check_labels, restrictions
from .evaluation import evaluating
from .expressions import Call, Category, Column, Kind, Node, Transform, nodes_in
from .factors import Factor, SmoothPart, in_order, written
from .matrix import ModelMatrix, Subterm, places, stack
from .names import NamedFactor, factors_of, meaning, spelt_as
from .parsing import Formula, Term, codes_in, parse, parse_residuals
from .precision import Precision, rounding_of
from .resizing import candidate, endogenous_sieves, regression, regression_size
from .rows import Rows, spread_rows
from .rules import Reads
from .terms import Design, Terms, build

__all__ = [
    "Call",
    "Category",
    "Column",
    "Compiler",
    "Design",
    "Factor",
    "Formula",
    "Kind",
    "ModelMatrix",
    "NamedFactor",
    "Node",
    "Precision",
    "Reads",
    "Rows",
    "SmoothPart",
    "Subterm",
    "Term",
    "Terms",
    "Transform",
    "build",
    "candidate",
    "check_labels",
    "codes_in",
    "endogenous_sieves",
    "evaluating",
    "factors_of",
    "in_order",
    "meaning",
    "nodes_in",
    "parse",
    "parse_residuals",
    "places",
    "regression",
    "regression_size",
    "restrictions",
    "rounding_of",
    "spelt_as",
    "spread_rows",
    "stack",
    "written",
]
