"""The model's columns on changed rows or new ones, and their derivatives: what targets need."""

from .custom import evaluated, functional_rows, responds_to
from .derivatives import Slopes
from .linearised import Expansion, tangent_rows, values_along
from .new_rows import basis_on, on_new_rows, table_of_rows
from .scenarios import (
    Derivative,
    Difference,
    Joined,
    Level,
    Operation,
    Precomputed,
    Scenario,
    Weighted,
)
from .steps import check_continuous, no_derivative

__all__ = [
    "Derivative",
    "Difference",
    "Expansion",
    "Joined",
    "Level",
    "Operation",
    "Precomputed",
    "Scenario",
    "Slopes",
    "Weighted",
    "basis_on",
    "check_continuous",
    "evaluated",
    "functional_rows",
    "no_derivative",
    "on_new_rows",
    "responds_to",
    "table_of_rows",
    "tangent_rows",
    "values_along",
]
