"""Panels beside R's fixest and pyfixest, in processor seconds on one thread. Linux only."""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import pandas as pd

from . import fixest
from .families import clustered
from .report import machine, markdown, publish
from .speed import CONTROLS, LINEAR, Work, measure, ours, panel_data, pyfixest

MODELS = {
    "no effects, robust": ([], []),
    "unit and period effects, clustered by unit": (["unit", "period"], ["unit"]),
    "the same, clustered both ways": (["unit", "period"], ["unit", "period"]),
    "firm effects too, clustered by firm": (["unit", "period", "firm"], ["firm"]),
}


def compare(label: str, in_order: bool, repeats: int, with_pyfixest: bool) -> dict[str, str]:
    effects, groups = MODELS[label]
    parts = [f"y ~ {CONTROLS}", " + ".join(effects), "x ~ z0 + z1 + z2"]
    formula, ways = " | ".join(filter(None, parts)), " + ".join(groups)
    contenders = {
        "ours": partial(ours, LINEAR, {"absorb": effects}, clustered(groups) if groups else {}),
        "pyfixest": partial(pyfixest, formula, {"CRV1": ways} if groups else "hetero"),
    }
    work = Work(label, partial(panel_data, in_order=in_order), contenders)

    def measured(contender: str, count: int) -> tuple[float, float, float]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(measure, work, contender, count, time.process_time).result()

    seconds, peak, _ = measured("ours", repeats)
    row = {"model": label, "rows": "sorted" if in_order else "scattered", "ours": f"{seconds:.2f}"}
    if fixest.is_installed():
        theirs, version = fixest.seconds(
            work.data(), formula, f"~{ways}" if groups else "'hetero'", repeats
        )
        row |= {f"fixest {version}": f"{theirs:.2f}", "ours over fixest": f"{seconds / theirs:.2f}"}
    row["our peak MB"] = f"{peak:,.0f}"
    if with_pyfixest:
        theirs, peak, _ = measured("pyfixest", 1)
        row |= {"pyfixest": f"{theirs:.2f}", "its peak MB": f"{peak:,.0f}"}
    print(*row.values(), sep=" | ", flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-pyfixest", action="store_true")
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    args = parser.parse_args()
    for name in ("OMP", "OPENBLAS", "RAYON", "NUMBA"):
        os.environ[f"{name}_NUM_THREADS"] = "1"
    rows = [
        compare(label, in_order, args.repeats, not args.no_pyfixest)
        for label in MODELS
        for in_order in (False, True)
    ]
    packages = ["numpy", "scipy"] + ["pyfixest"] * (not args.no_pyfixest)
    publish(
        "speed.md", "panels", f"{markdown(pd.DataFrame(rows))}\n\n{machine(packages)}", args.write
    )


if __name__ == "__main__":
    main()
