"""From the ``smooth`` terms of a formula to the columns that the data choose. Start at `choice`."""
