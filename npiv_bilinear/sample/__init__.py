"""The rows of the user's data that a model uses, and their weights. Start at `reader`."""

from .frequencies import TOO_MANY_COPIES
from .reader import Reader
from .sample import Sample
from .selection import RowChoice, warn_of_singletons

__all__ = ["TOO_MANY_COPIES", "Reader", "RowChoice", "Sample", "warn_of_singletons"]
