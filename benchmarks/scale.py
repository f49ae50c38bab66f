"""Models on more rows than memory holds, generated partition by partition on two workers."""

import argparse
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import npiv_bilinear as nb

from .families import clustered
from .report import machine, publish
from .speed import LINEAR, SPLINES, linear_data

PARTITION, ROWS_OF_A_UNIT = 250_000, 100


def partition(seed: int, units: int, layout: str, log: Path) -> pd.DataFrame:
    """Each reading of the first partition leaves a mark in `log`."""
    if not seed:
        with log.open("a") as file:
            file.write(".")
    data, rng = linear_data(PARTITION, seed), np.random.default_rng([1, seed])
    if layout == "splines":
        return data
    unit = (seed * PARTITION + np.arange(PARTITION)) // ROWS_OF_A_UNIT
    unit = rng.integers(units, size=PARTITION) if layout == "scattered" else unit
    data = data.assign(unit=unit, period=rng.integers(20, size=PARTITION), x=data.x + np.sin(unit))
    return data.assign(y=data.y + 2 * np.sin(unit) + data.period / 10)


def watch(peak: list[float]) -> None:
    """Keep the greatest resident memory of this process and its workers together, in MB."""
    while True:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        try:
            peak[0] = max(peak[0], sum(process.memory_info().rss for process in processes) / 1e6)
        except psutil.NoSuchProcess:
            return
        time.sleep(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layout", choices=["sorted", "scattered", "splines"])
    parser.add_argument("--rows", type=float, default=1e8)
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    args, peak = parser.parse_args(), [0.0]
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(host="127.0.0.1", local_directory=folder, **options) as cluster,
        Client(cluster),
    ):
        log, units = Path(folder) / "passes", int(args.rows) // ROWS_OF_A_UNIT
        make = partial(partition, units=units, layout=args.layout, log=log)
        frame = dd.from_map(make, range(int(args.rows) // PARTITION), meta=make(1).head(0))
        threading.Thread(target=watch, args=[peak], daemon=True).start()
        start = time.perf_counter()
        if args.layout == "splines":
            res = nb.NPIV.from_formula(SPLINES, frame, targets=[nb.AverageDerivative("x")]).fit()
        else:
            model = nb.NPIV.from_formula(LINEAR, frame, absorb=["unit", "period"])
            res = model.fit(**clustered("unit"))
        print(res.summary())
        text = (
            f"{res.nobs:,} rows ({res.nobs * frame.shape[1] * 8 / 1e9:.0f} GB as floats) took "
            f"{time.perf_counter() - start:.0f} seconds and {len(log.read_text())} passes, with a "
            f"peak of {peak[0]:,.0f} MB. The slope, which is 1, came out as "
            f"{res.params.iloc[-1]:.5f} ({res.bse.iloc[-1]:.5f}).\n{machine(['dask'])}"
        )
    publish("speed.md", args.layout, text, args.write)


if __name__ == "__main__":
    main()
