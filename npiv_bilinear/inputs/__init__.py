"""The user's data, read one column at a time: its types, categories, groupings and times."""

from .absorbed import AbsorbedTerm, absorbed_names, absorbed_terms
from .columns import as_numbers, finished, float_type, positions, widened
from .groupings import (
    cells,
    check_discrete,
    crossed,
    first_rows,
    label_ids,
    labelled_rows,
    name_of,
    ways,
)
from .labels import Labels, text_of
from .shares import Sectors
from .tables import DataTable, PandasTable, as_series, as_table

__all__ = [
    "AbsorbedTerm",
    "DataTable",
    "Labels",
    "PandasTable",
    "Sectors",
    "absorbed_names",
    "absorbed_terms",
    "as_numbers",
    "as_series",
    "as_table",
    "cells",
    "check_discrete",
    "crossed",
    "finished",
    "first_rows",
    "float_type",
    "label_ids",
    "labelled_rows",
    "name_of",
    "positions",
    "text_of",
    "ways",
    "widened",
]
