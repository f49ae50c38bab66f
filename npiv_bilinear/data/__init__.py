"""Sources of blocks of rows: in memory, from Dask, and with effects absorbed."""
