"""A spline model on more rows than memory holds, generated partition by partition. Linux only."""

import argparse
import time
from functools import partial

import dask.dataframe as dd

import npiv_bilinear as nb

from .report import machine, publish
from .speed import SPLINES, linear_data, megabytes

PARTITION = 500_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e8)
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    args = parser.parse_args()
    seeds = range(int(args.rows) // PARTITION)
    frame = dd.from_map(partial(linear_data, PARTITION), seeds, meta=linear_data(0))
    start = time.perf_counter()
    res = nb.NPIV.from_formula(SPLINES, frame, targets=[nb.AverageDerivative("x")]).fit()
    print(res.summary())
    text = (
        f"{res.nobs:,} rows ({res.nobs * frame.shape[1] * 8 / 1e9:.0f} GB as floats) took "
        f"{time.perf_counter() - start:.0f} seconds, with a peak of {megabytes('VmHWM'):,.0f} MB. "
        f"The slope, which is 1, came out as {res.params.iloc[0]:.5f} ({res.bse.iloc[0]:.5f}).\n"
        f"{machine(['dask'])}"
    )
    publish("speed.md", "scale", text, args.write)


if __name__ == "__main__":
    main()
