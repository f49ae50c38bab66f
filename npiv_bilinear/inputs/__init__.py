"""The user's data, read one column at a time: its types, categories, groupings and times."""

from .columns import as_numbers, finished, float_type, positions, widened
from .groupings import crossed, name_of, ways
from .labels import Labels, text_of
from .tables import DataTable, PandasTable, as_series, as_table

__all__ = [
    "DataTable",
    "Labels",
    "PandasTable",
    "as_numbers",
    "as_series",
    "as_table",
    "crossed",
    "finished",
    "float_type",
    "name_of",
    "positions",
    "text_of",
    "ways",
    "widened",
]
