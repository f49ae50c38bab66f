"""Instruments with too many levels to be given a column each. Start at `projection`."""

from .columns import project_on_judges
from .projection import Judges
from .terms import judge_terms, set_judges_apart

__all__ = ["Judges", "judge_terms", "project_on_judges", "set_judges_apart"]
