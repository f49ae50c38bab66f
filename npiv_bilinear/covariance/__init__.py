"""How influence values are summed: by row, by cluster or over time."""
